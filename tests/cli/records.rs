use serde_json::json;

use super::*;

#[test]
fn figures_add_up_across_processes_and_outlive_the_manifest() {
    let bay = bay_with(&["sleep", "echo"], "");
    bay.sh("call sleep ms=30").exits(0);
    let lines = [
        "call add a=1 b=2",
        "call add a=1 b=2",
        "call add a=1 b=2",
        "call add a=1",
    ];
    std::thread::scope(|scope| {
        for line in lines.repeat(2).into_iter().chain(["call nope"]) {
            scope.spawn(|| bay.sh(line));
        }
    });

    let stats = bay.sh("stats --json").exits(0).json();
    let totals =
        ["totalTools", "enabledTools", "totalCalls", "totalErrors"].map(|key| stats[key].clone());
    assert_eq!(totals, [3, 3, 9, 2]);
    assert_eq!(
        (&stats["tools"]["add"]["errorRate"], &stats["avgErrorRate"]),
        (&json!(0.25), &json!(0.25 / 3.0))
    );
    assert!(stats["tools"]["sleep"]["avgDurationMs"].as_f64().unwrap() >= 30.0);
    bay.sh("stats")
        .prints("25.0%")
        .prints("3 tools, 3 enabled; 9 calls, 2 errors");
    bay.sh("stats probe")
        .prints("2 tools, 2 enabled; 1 call, 0 errors");
    bay.sh("stats nope").exits(2);

    std::fs::remove_file(bay.path("manifests/add.yaml")).unwrap();
    assert_eq!(
        bay.sh("stats add --json").json()["tools"]["add"]["callCount"],
        8
    );
}

#[test]
fn the_log_is_filtered() {
    let bay = bay_with(&["log"], "");
    bay.operator("principals: { ci: {} }");
    for line in [
        "call add a=1 b=2 --id 1",
        "call add --id 2 --as ci",
        "call log message=hi --id 3",
        "disable add",
    ] {
        bay.sh(line);
    }
    for (flags, ids) in [
        ("--since 1h --until 2999-01-01", "1 2 3 -"),
        ("--tool log", "3"),
        ("--principal ci", "2"),
        ("--outcome ok", "1 3"),
        ("--outcome error", "2"),
        ("--outcome invalid_arguments", "2"),
        ("--limit 2", "3 -"),
        ("--until 1h", ""),
        ("--since 2999-01-01T00:00Z", ""),
    ] {
        let entries = bay.sh(&format!("log --json {flags}")).exits(0).json();
        assert_eq!(
            column(entries.as_array().unwrap(), "/callId").join(" "),
            ids,
            "{flags}"
        );
    }
    bay.sh("log --verbose")
        .prints("INVALID_ARGUMENTS")
        .prints("info: hi")
        .prints("disable");
    bay.sh("log --outcome bad").exits(2);
    bay.sh("log --since yesterday").exits(2).says("10min");
}

#[test]
fn following_shows_each_new_entry_once() {
    let bay = bay_with(&["echo"], "");
    bay.sh("call echo --id old");
    let log = bay.start("log --follow --json --tool echo");
    line_with(&log.stdout, "old");
    for id in ["first", "second"] {
        bay.sh("call add a=1 b=2");
        bay.sh(&format!("call echo --id {id}"));
        assert!(line_with(&log.stdout, "").contains(id));
    }
}
