//! `#[tool]`, from the function to what the host sees.

use serde::Deserialize;
use toolbay_sdk::schemars::JsonSchema;
use toolbay_sdk::{Error, Output, Result, Value, config, json, testing, tool};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Case {
    Lower,
    Upper,
}

/// Repeat a word,
/// several times.
#[tool(name = "repeat", read_only, roles = ["writer"], limits(timeout = "5s"))]
fn repeat_word(
    /// What to repeat.
    word: &str,
    #[schemars(range(max = 9))] times: usize,
    case: Case,
) -> String {
    match case {
        Case::Lower => word.to_lowercase().repeat(times),
        Case::Upper => word.to_uppercase().repeat(times),
    }
}

#[tool]
fn parse(texts: &[String]) -> Result<Vec<f64>, std::num::ParseFloatError> {
    texts.iter().map(|text| text.parse()).collect()
}

#[tool]
fn setting() -> Result<Output> {
    #[derive(Deserialize)]
    struct Settings {
        project: String,
    }
    Ok(Output::new(config::<Settings>()?.project)?.with_message("From the config."))
}

fn data(tool: &str, arguments: Value) -> Result<String> {
    testing::call(tool, &arguments).map(|output| output.data)
}

#[test]
fn a_function_describes_itself() {
    assert_eq!(
        testing::describe()[1],
        json!({
            "name": "repeat",
            "description": "Repeat a word, several times.",
            "read_only": true,
            "roles": ["writer"],
            "limits": { "timeout": "5s" },
            "input_schema": {
                "type": "object",
                "properties": {
                    "word": { "type": "string", "description": "What to repeat." },
                    "times": { "type": "integer", "minimum": 0, "maximum": 9 },
                    "case": { "type": "string", "enum": ["lower", "upper"] },
                },
                "required": ["word", "times", "case"],
                "additionalProperties": false,
            },
        })
    );
    let no_arguments = json!({ "type": "object", "properties": {}, "additionalProperties": false });
    assert_eq!(
        testing::describe()[2],
        json!({ "name": "setting", "input_schema": no_arguments })
    );
}

#[test]
fn a_tool_is_still_a_function() {
    assert_eq!(repeat_word("Ab", 2, Case::Lower), "abab");
}

#[test]
fn whole_numbers_are_integers_in_both_directions() {
    let arguments = json!({ "word": "a", "times": 2.0, "case": "upper" });
    assert_eq!(data("repeat", arguments).unwrap(), r#""AA""#);
    let arguments = json!({ "texts": ["5.0", "-0.0", "0.1", "1e300"] });
    assert_eq!(data("parse", arguments).unwrap(), "[5,0,0.1,1e+300]");
}

#[test]
fn bad_arguments_are_told_from_failures() {
    for arguments in [
        json!({}),
        json!({ "texts": 1 }),
        json!({ "texts": [], "extra": 1 }),
    ] {
        assert!(matches!(
            data("parse", arguments),
            Err(Error::InvalidArguments(_))
        ));
    }
    assert_eq!(
        data("parse", json!({ "texts": ["x"] })),
        Err("invalid float literal".into())
    );
    assert_eq!(
        data("absent", json!({})),
        Err("this plugin has no function `absent`".into())
    );
}

#[test]
fn config_is_parsed_or_its_fault_named() {
    assert!(
        setting()
            .unwrap_err()
            .message()
            .contains("missing field `project`")
    );
    testing::set_config(json!({ "project": "demo" }));
    let output = testing::call("setting", &json!({})).unwrap();
    assert_eq!(
        output,
        Output::from_json(r#""demo""#).with_message("From the config.")
    );
}
