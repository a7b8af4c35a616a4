use serde_json::json;
use wit_parser::{Resolve, Type, TypeDefKind, WorldItem};

use super::*;

fn convert(time: &str, from: &str, to: &str) -> Result<Conversion, String> {
    Clock::convert_time(time.into(), from.into(), to.into())
}

#[test]
fn times_convert() {
    for (time, from, to, expected) in [
        (
            "2024-01-15T09:00",
            "America/New_York",
            "Asia/Tokyo",
            "2024-01-15T23:00:00+09:00",
        ),
        (
            "2024-07-15 09:00",
            "america/new_york",
            "UTC",
            "2024-07-15T13:00:00+00:00",
        ),
        (
            "2024-07-15",
            "+05:45",
            "-03:00",
            "2024-07-14T15:15:00-03:00",
        ),
        (
            "2024-07-15T09:00Z",
            "Asia/Tokyo",
            "Europe/Paris",
            "2024-07-15T11:00:00+02:00",
        ),
        (
            "2024-11-03T01:30-05:00",
            "America/New_York",
            "UTC",
            "2024-11-03T06:30:00+00:00",
        ),
        ("14:30", "UTC", "+02:00", "T16:30:00+02:00"),
        ("9:05", "UTC", "+02:00", "T11:05:00+02:00"),
    ] {
        let target = convert(time, from, to).unwrap().target.datetime;
        assert!(target.ends_with(expected), "{time} gave {target}");
    }
}

#[test]
fn bad_input_names_its_remedy() {
    for (time, from, expected) in [
        ("2024-03-10T02:30", "America/New_York", "does not exist"),
        (
            "2024-11-03T01:30",
            "America/New_York",
            "2024-11-03T01:30:00-04",
        ),
        ("noon", "UTC", "write `14:30`"),
        ("25:00", "UTC", "write `14:30`"),
        ("12:00", "new york", "did you mean `America/New_York`?"),
        ("12:00", "Mars/Olympus", "use an IANA name"),
        ("12:00", "", "use an IANA name"),
    ] {
        let error = convert(time, from, "UTC").unwrap_err();
        assert!(error.contains(expected), "{time} in {from} gave: {error}");
    }
}

#[test]
fn the_current_time_is_now_and_in_utc_by_default() {
    let before = Timestamp::now().as_second();
    let now = Clock::current_time(None).unwrap();
    let told = now.datetime.parse::<Timestamp>().unwrap().as_second();
    assert_eq!(now.timezone, "UTC");
    assert!((before..=Timestamp::now().as_second()).contains(&told));
}

#[test]
fn the_manifest_is_true_to_the_wit() {
    let mut resolve = Resolve::new();
    let package = resolve
        .push_str("time.wit", include_str!("../time.wit"))
        .unwrap();
    let world = &resolve.worlds[resolve.select_world(&[package], None).unwrap()];
    let is_optional =
        |ty| matches!(ty, Type::Id(id) if matches!(resolve.types[id].kind, TypeDefKind::Option(_)));

    let tools = checks::manifest_tools("manifests/time.yaml");
    assert_eq!(tools.len(), world.exports.len());
    for (tool, export) in tools.iter().zip(world.exports.values()) {
        let WorldItem::Function(function) = export else {
            panic!("{export:?} is no function");
        };
        assert_eq!(tool["export"], function.name);
        assert_eq!(tool["description"], json!(function.docs.contents));
        let schema = &tool["input_schema"];
        let properties = schema["properties"].as_object().unwrap();
        assert!(
            properties
                .keys()
                .eq(function.params.iter().map(|param| &param.name))
        );
        let required = function
            .params
            .iter()
            .filter(|param| !is_optional(param.ty));
        let required: Vec<_> = required.map(|param| &param.name).collect();
        assert_eq!(
            schema.get("required").unwrap_or(&json!([])),
            &json!(required)
        );
    }
}
