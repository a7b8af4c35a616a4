//! A command line, made from a manifest's `args` and a call's arguments.

use serde_json::Value;

/// Fills in each `{key}` in `templates`.
///
/// Each template stays one argument, whatever the value holds. A template is left out if it names an
/// argument that the call does not have.
pub(super) fn expand(templates: &[String], arguments: &Value) -> Vec<String> {
    templates
        .iter()
        .filter_map(|template| fill(template, arguments))
        .collect()
}

fn fill(template: &str, arguments: &Value) -> Option<String> {
    let mut parts = template.split('{');
    let mut filled = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let Some((key, rest)) = part.split_once('}').filter(|(key, _)| is_key(key)) else {
            // Braces around anything else are the program's own, as in awk's `{print $1}`.
            filled.extend(["{", part]);
            continue;
        };
        match &arguments[key] {
            Value::Null => return None,
            Value::String(text) => filled.push_str(text),
            other => filled.push_str(&other.to_string()),
        }
        filled.push_str(rest);
    }
    Some(filled)
}

fn is_key(text: &str) -> bool {
    !text.is_empty()
        && text
            .chars()
            .all(|c| c.is_alphanumeric() || c == '_' || c == '-')
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_item_stays_one_argument() {
        let templates = ["--in={path}", "{n}", "{absent}", "{print $1}", "{}"].map(str::to_owned);
        let filled = expand(&templates, &json!({ "path": "a b {n}", "n": [1, 2] }));
        assert_eq!(filled, ["--in=a b {n}", "[1,2]", "{print $1}", "{}"]);
    }
}
