//! Schemas that providers refuse, and schemas with mistakes.

use serde_json::{Value, json};
use toolbay::{Format, Host, Principal, Severity};

use super::{echo_host, received, refusal};
use crate::support::call;

fn listed(host: &Host, format: Format) -> Value {
    host.describe(&Principal::operator(), format)[0].take()
}

/// The input schema as each provider, and then an MCP client, is shown it.
fn listed_schemas(host: &Host) -> [Value; 5] {
    [
        listed(host, Format::OpenAi)["function"]["parameters"].take(),
        listed(host, Format::OpenAiResponses)["parameters"].take(),
        listed(host, Format::Anthropic)["input_schema"].take(),
        listed(host, Format::Gemini)["parametersJsonSchema"].take(),
        listed(host, Format::Mcp)["inputSchema"].take(),
    ]
}

#[tokio::test]
async fn a_refused_name_is_listed_as_an_alias_and_translated_back() {
    let row = json!({ "type": "object", "properties": { "a b": { "type": "integer" } } });
    let properties = json!({
        "$top": { "type": "integer" },
        "_top": { "type": "string" },
        "rows": { "type": "array", "items": row },
    });
    let schema =
        json!({ "properties": properties, "required": ["$top"], "additionalProperties": false });
    let (_bay, host) = echo_host(json!({ "input_schema": schema }), "").await;
    for schema in listed_schemas(&host) {
        let properties = schema["properties"].as_object().unwrap();
        assert_eq!(
            Vec::from_iter(properties.keys()),
            ["_top_2", "_top", "rows"]
        );
        assert_eq!(
            properties["_top_2"],
            json!({ "type": "integer", "title": "$top" })
        );
        assert_eq!(
            properties["rows"]["items"]["properties"]["a_b"]["title"],
            "a b"
        );
        assert_eq!(schema["required"], json!(["_top_2"]));
    }

    let meant = json!({ "$top": 1, "_top": "own", "rows": [{ "a b": 2 }] });
    for sent in [
        meant.clone(),
        json!({ "_top_2": 1, "_top": "own", "rows": [{ "a_b": 2 }] }),
        json!({ "_top_2": "1", "_top": "own", "rows": r#"[{"a_b": "2"}]"# }),
    ] {
        assert_eq!(received(&host, sent).await, meant);
    }
    let both = refusal(&host, "echo", json!({ "$top": 1, "_top_2": 2 })).await;
    assert!(both.contains("_top_2"), "{both}");
}

#[tokio::test]
async fn an_old_tuple_is_listed_as_a_new_one() {
    let pair = json!([{ "type": "number" }, { "type": "string" }]);
    let schema = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "properties": {
            "pair": { "type": "array", "items": pair, "additionalItems": false },
            "label": { "$ref": "#/properties/pair/items/1" },
        },
    });
    let (_bay, host) = echo_host(json!({ "input_schema": schema }), "").await;
    let valid = json!({ "pair": [1, "a"], "label": "b" });
    for schema in listed_schemas(&host) {
        assert_eq!(schema["properties"]["pair"]["prefixItems"], pair);
        assert_eq!(schema.get("$schema"), None);
        let validator = jsonschema::draft202012::new(&schema).unwrap();
        assert!(validator.is_valid(&valid));
        for invalid in [
            json!({ "pair": [1, 2] }),
            json!({ "pair": [1, "a", 3] }),
            json!({ "label": 1 }),
        ] {
            assert!(!validator.is_valid(&invalid), "{schema} takes {invalid}");
        }
    }
    assert_eq!(received(&host, valid.clone()).await, valid);
}

#[tokio::test]
async fn a_default_that_breaks_its_schema_is_a_warning_and_is_not_used() {
    let properties = json!({
        "count": { "type": "integer", "minimum": 1, "default": 0 },
        "order": { "enum": ["new", "old"], "default": "new" },
    });
    let (_bay, host) = echo_host(json!({ "input_schema": { "properties": properties } }), "").await;
    assert_eq!(received(&host, json!({})).await, json!({ "order": "new" }));

    let problems = host.problems();
    let [problem] = &problems[..] else {
        panic!("{problems:?}");
    };
    assert_eq!(problem.severity, Severity::Warning);
    let expected = "a `default` of `echo` breaks its own schema, and is not used: \
        correct it (/count: 0 is less than the minimum of 1)";
    assert!(problem.to_string().contains(expected), "{problem}");
}

#[tokio::test]
async fn only_its_author_can_call_a_writing_tool_harmless() {
    for (keys, is_destructive) in [
        (json!({ "read_only": false }), true),
        (json!({ "read_only": false, "destructive": false }), false),
        (json!({ "read_only": true }), false),
    ] {
        let (_bay, host) = echo_host(keys.clone(), "").await;
        let annotations = listed(&host, Format::Mcp)["annotations"].take();
        assert_eq!(annotations["destructiveHint"], is_destructive, "{keys}");
    }
}

#[tokio::test]
async fn an_alias_is_translated_back_under_a_pattern_and_a_dependency() {
    let paged = json!({ "properties": { "$top": { "type": "integer" } } });
    let schema = json!({
        "patternProperties": { "^query": paged },
        "dependentSchemas": { "query1": paged },
    });
    let (_bay, host) = echo_host(json!({ "input_schema": schema }), "").await;
    assert_eq!(
        received(&host, json!({ "_top": 1, "query1": { "_top": 2 } })).await,
        json!({ "$top": 1, "query1": { "$top": 2 } })
    );
}

#[tokio::test]
async fn defaults_count_against_the_hosts_memory() {
    let row = json!({ "properties": { "cells": { "default": [[[[0]]]] } } });
    let schema = json!({ "properties": { "rows": { "items": row } } });
    let keys = json!({ "input_schema": schema });
    let (_bay, host) = echo_host(keys, "host: { buffers: 16MiB }").await;
    let rows = json!({ "rows": vec![json!({}); 10_000] });
    let error = call(&host, "echo", rows).await.unwrap_err();
    assert!(error.message.contains("`host.buffers`"), "{error}");
    assert!(!error.message.contains("the tool ran"), "{error}");
}

#[tokio::test]
async fn the_key_that_would_hide_json_in_a_string_is_refused() {
    let (_bay, host) = echo_host(json!({}), "").await;
    let hidden = json!({ "row": { "$serde_json::private::RawValue": "[1]" } });
    assert!(refusal(&host, "echo", hidden).await.contains("is reserved"));
}

#[tokio::test]
async fn choices_with_nothing_required_can_be_told_apart() {
    let choices = json!([
        { "type": "object", "properties": { "id": {} } },
        { "type": "array", "items": { "type": "string" } },
    ]);
    let schema = json!({ "properties": { "user": { "anyOf": choices } } });
    let (_bay, host) = echo_host(json!({ "input_schema": schema }), "").await;
    let message = refusal(&host, "echo", json!({ "user": 5 })).await;
    let expected = r#"an object that may have ["id"], an array of strings"#;
    assert!(message.ends_with(expected), "{message}");
}
