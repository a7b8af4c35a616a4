use serde_json::json;

use super::*;

#[test]
fn switches_apply_to_a_tool_or_a_plugin_until_reset() {
    let bay = bay_with(&["echo", "counter"], "");
    let enabled = || {
        column(
            bay.sh("list --enabled --json").json().as_array().unwrap(),
            "/name",
        )
        .join(" ")
    };
    bay.sh("disable probe").exits(0).prints("`counter`, `echo`");
    bay.sh("call echo").fails_with("TOOL_DISABLED");
    bay.sh("enable echo").exits(0);
    assert_eq!(enabled(), "add echo");
    bay.sh("reset probe --plugin").exits(0);
    assert_eq!(enabled(), "add counter echo");
    bay.sh("disable echo --plugin")
        .exits(2)
        .says("`echo` is a tool: name its plugin, `probe`");
    bay.sh("disable ehco").exits(2).says("did you mean `echo`");
}

#[test]
fn config_is_read_by_its_schema_and_reaches_the_tool() {
    let schema =
        "config_schema: { properties: { project: { type: string }, size: { type: integer } } }";
    let bay = bay_with(
        &["context"],
        &format!("config: {{ project: demo }}\n{schema}"),
    );
    let changed = json!({ "project": "42", "size": 7 });
    assert_eq!(
        bay.sh("configure probe project=42 size=7").exits(0).json(),
        changed
    );
    bay.sh("configure probe size=big").exits(2).says("/size");
    assert_eq!(bay.sh("call context").gives()["config"], changed);
    assert_eq!(
        bay.sh("configure probe --unset project").json(),
        json!({ "project": "demo", "size": 7 })
    );
    bay.operator("locked: true")
        .sh("configure probe size=1")
        .exits(2)
        .says("locked");
}

#[test]
fn without_a_schema_a_string_stays_one() {
    let bay = bay_with(&["context"], "config: { release: '1.9' }");
    assert_eq!(
        bay.sh("configure probe release=1.10 n=1").json(),
        json!({ "release": "1.10", "n": 1 })
    );
}
