//! The headers in which a stateless request repeats its tool's name and some of its arguments, so that a gateway
//! can route it without reading its body. A server refuses a request that lacks them.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::Value;

use crate::model::ServerTool;

const ENCODED_START: &str = "=?base64?";
const ENCODED_END: &str = "?=";

pub(super) fn headers_for(tool: &ServerTool, arguments: &Value) -> Vec<(String, String)> {
    let mut headers = vec![("mcp-name".to_owned(), encode(&tool.name))];
    if let Some(schema) = &tool.input_schema {
        add_marked(schema, arguments, &mut headers);
    }
    headers
}

/// Adds each member of `object` that `schema` marks with `x-mcp-header`, at any depth.
fn add_marked(schema: &Value, object: &Value, headers: &mut Vec<(String, String)>) {
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        let text = match &object[name] {
            Value::String(text) => text.clone(),
            scalar @ (Value::Bool(_) | Value::Number(_)) => scalar.to_string(),
            inner => {
                add_marked(property, inner, headers);
                continue;
            }
        };
        if let Some(header) = property["x-mcp-header"].as_str() {
            headers.push((format!("mcp-param-{header}"), encode(&text)));
        }
    }
}

/// A value that a header could not carry unchanged goes in Base64.
fn encode(text: &str) -> String {
    let is_printable = text.bytes().all(|byte| (b' '..=b'~').contains(&byte));
    let looks_encoded = text.starts_with(ENCODED_START) && text.ends_with(ENCODED_END);
    if is_printable && text.trim() == text && !looks_encoded {
        return text.to_owned();
    }
    format!(
        "{ENCODED_START}{}{ENCODED_END}",
        BASE64_STANDARD.encode(text)
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn marked_arguments_are_repeated_and_cannot_break_out_of_their_header() {
        let marked = |header: &str| json!({ "x-mcp-header": header });
        let properties = json!({
            "region": marked("Region"),
            "absent": marked("Absent"),
            "plain": {},
            "page": { "properties": { "size": marked("Size") } },
        });
        let tool = json!({ "name": "find", "inputSchema": { "properties": properties } });
        let arguments = json!({ "region": "a\r\nb", "plain": 1, "page": { "size": 5 } });

        let headers = headers_for(&serde_json::from_value(tool).unwrap(), &arguments);
        let expected = [
            ("mcp-name", "find"),
            ("mcp-param-Region", "=?base64?YQ0KYg==?="),
            ("mcp-param-Size", "5"),
        ];
        assert_eq!(json!(headers), json!(expected));
    }
}
