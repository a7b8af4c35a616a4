//! A WASI command's arguments and output.

use serde_json::Value;

/// Fills in each `{key}`. An item stays one argument, and is left out if it names an argument that is absent.
pub(super) fn argv(templates: &[String], arguments: &Value) -> Vec<String> {
    templates
        .iter()
        .filter_map(|template| fill(template, arguments))
        .collect()
}

fn fill(template: &str, arguments: &Value) -> Option<String> {
    let is_key = |key: &str| {
        !key.is_empty()
            && key
                .chars()
                .all(|c| c.is_alphanumeric() || c == '_' || c == '-')
    };
    let mut parts = template.split('{');
    let mut filled = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        match part.split_once('}').filter(|(key, _)| is_key(key)) {
            Some((key, rest)) => {
                let value = arguments.get(key).filter(|value| !value.is_null())?;
                filled.extend([
                    &value
                        .as_str()
                        .map_or_else(|| value.to_string(), str::to_owned),
                    rest,
                ]);
            }
            None => filled.extend(["{", part]),
        }
    }
    Some(filled)
}

/// Stdout as JSON where it parses, and otherwise as text.
pub(super) fn output(stdout: &[u8]) -> Value {
    serde_json::from_slice(stdout).unwrap_or_else(|_| String::from_utf8_lossy(stdout).into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_item_stays_one_argument() {
        let templates = ["--in={path}", "{n}", "{absent}", "{print $1}", "{}"].map(str::to_owned);
        let filled = argv(&templates, &json!({ "path": "a b {n}", "n": [1, 2] }));
        assert_eq!(filled, ["--in=a b {n}", "[1,2]", "{print $1}", "{}"]);
    }
}
