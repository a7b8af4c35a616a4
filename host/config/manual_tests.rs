//! Checks that the manual's pages on files and limits agree with the types that they describe.

use schemars::{JsonSchema, schema_for};
use serde_json::{Value, json};

use crate::base::document::from_value;
use crate::config::{Manifest, OperatorFile};
use crate::model::{HostLimits, LimitChanges, Limits, LogPolicy};

const MANIFEST: &str = include_str!("../../docs/manifest.md");
const TEAMS: &str = include_str!("../../docs/teams.md");
const OPERATING: &str = include_str!("../../docs/operating.md");
const LIMITS: &str = include_str!("../../docs/limits.md");

fn keys(schema: &Value) -> impl Iterator<Item = &String> {
    schema["properties"]
        .as_object()
        .into_iter()
        .flat_map(|properties| properties.keys())
}

#[test]
fn the_table_of_limits_has_every_key_with_its_default_and_ceiling() {
    let mut file = json!({});
    for line in LIMITS.lines() {
        let row: Vec<&str> = line.split('|').map(str::trim).collect();
        let ["", _, key, default, ceiling, ""] = row[..] else {
            continue;
        };
        let Some((section, key)) = key.trim_matches('`').split_once('.') else {
            continue;
        };
        let value = |cell: &str| json!(Some(cell).filter(|cell| *cell != "none"));
        file[section][key] = value(default);
        if section == "limits" {
            file["ceilings"][key] = value(ceiling);
        }
    }
    for (section, schema) in [
        ("limits", schema_for!(LimitChanges)),
        ("host", schema_for!(HostLimits)),
        ("log", schema_for!(LogPolicy)),
    ] {
        let mut missing = keys(schema.as_value()).filter(|key| file[section].get(key).is_none());
        assert_eq!(missing.find(|key| *key != "payloads"), None, "{section}");
    }
    let written: OperatorFile = from_value(&file).unwrap();
    assert_eq!(Limits::CEILINGS.with(&written.limits), Limits::DEFAULT);
    assert_eq!(Limits::DEFAULT.with(&written.ceilings), Limits::CEILINGS);
    assert_eq!((written.host, written.log), Default::default());
}

#[test]
fn the_reference_pages_name_every_key() {
    fn missing<T: JsonSchema>(page: &str) -> Vec<String> {
        // The limits have their own page, and only the host writes what a manifest once asked.
        let elsewhere = ["Limits", "HostLimits", "Request", "Guard"];
        let root = schema_for!(T).to_value();
        let parts = root["$defs"]
            .as_object()
            .unwrap()
            .iter()
            .filter(|(name, _)| !elsewhere.contains(&name.as_str()));
        let all = parts.map(|(_, part)| part).chain([&root]).flat_map(keys);
        all.filter(|key| !page.contains(&format!("`{key}`")))
            .cloned()
            .collect()
    }
    assert_eq!(missing::<Manifest>(MANIFEST), [""; 0]);
    assert_eq!(
        missing::<OperatorFile>(&format!("{OPERATING}{MANIFEST}{TEAMS}")),
        [""; 0]
    );
}
