//! What a model must know reaches it, whether its client shows the content or the structured content.

use serde_json::{Value, json};

use super::{STDIO, bay, connect};

const SHAPES: &str = "
name: shapes
description: Gives what it is given.
input_schema: { type: object }
tools:
  - name: closed
    export: rich
    output_schema: { type: object, properties: { n: { type: integer } }, additionalProperties: false }
  - name: document
    export: rich
    output_schema:
      type: object
      properties: { title: { type: string }, body: { type: string, contentMediaType: text/plain } }
";

fn texts(result: &Value) -> Vec<&str> {
    let blocks = result["content"].as_array().unwrap();
    blocks
        .iter()
        .map(|block| block["text"].as_str().unwrap())
        .collect()
}

#[test]
fn messages_are_in_the_structured_content_too() {
    let bay = bay();
    bay.plugin("shapes", "probe", SHAPES);
    let mut client = connect(&bay, STDIO);
    for (tool, value, structured) in [
        (
            "rich",
            json!({ "n": 1 }),
            json!({ "toolbay_messages": ["Cut."], "n": 1 }),
        ),
        (
            "closed",
            json!({ "n": 1 }),
            json!({ "toolbay_messages": ["Cut."], "n": 1 }),
        ),
        (
            "rich",
            json!([1]),
            json!({ "toolbay_messages": ["Cut."], "result": [1] }),
        ),
    ] {
        let result = client.call(tool, json!({ "value": value, "messages": ["Cut."] }));
        assert_eq!(texts(&result), [&value.to_string(), "Cut."]);
        // As text, since the messages must come first: clients cut a long result at its end.
        assert_eq!(
            result["structuredContent"].to_string(),
            structured.to_string()
        );
    }
    let result = client.call("closed", json!({ "value": { "n": 1 } }));
    assert_eq!(result["structuredContent"], json!({ "n": 1 }));

    let listed = bay.run(&["describe", "--format", "mcp"]).json();
    let closed = listed
        .as_array()
        .unwrap()
        .iter()
        .find(|tool| tool["name"] == "closed");
    let schema = &closed.unwrap()["outputSchema"];
    assert_eq!(schema["properties"]["toolbay_messages"]["type"], "array");
    assert_eq!(schema["additionalProperties"], false);
}

#[test]
fn a_field_marked_as_plain_text_is_a_block_of_its_own() {
    let bay = bay();
    bay.plugin("shapes", "probe", SHAPES);
    let mut client = connect(&bay, STDIO);
    let body = "say \"hi\"\n\\n";
    for (value, expected) in [
        (
            json!({ "title": "a", "body": body }),
            vec![body, r#"{"title":"a"}"#],
        ),
        (json!({ "body": body }), vec![body]),
        // Providers refuse an empty block.
        (json!({ "body": "" }), vec![r#"{"body":""}"#]),
        (json!({ "title": "a" }), vec![r#"{"title":"a"}"#]),
    ] {
        let arguments = json!({ "value": value });
        let carried = json!({ "name": "document", "arguments": arguments });
        for result in [
            client.call("document", arguments),
            client.call("call_tool", carried),
        ] {
            assert_eq!(texts(&result), expected);
            assert_eq!(result["structuredContent"], value);
        }
    }
}
