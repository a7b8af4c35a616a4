use serde_json::json;

use super::*;

fn names(ran: Ran) -> String {
    column(ran.exits(0).json().as_array().unwrap(), "/name").join(" ")
}

#[test]
fn list_and_search_filter_by_tag_switch_and_principal() {
    let bay = bay_with(&["echo", "counter"], "tags: [test]\nroles: [admin]");
    bay.operator("principals: { ci: {} }")
        .sh("disable counter")
        .exits(0);
    assert_eq!(names(bay.sh("list --json")), "add counter echo");
    assert_eq!(names(bay.sh("list --json --tag test")), "counter echo");
    assert_eq!(names(bay.sh("list --json --enabled")), "add echo");
    assert_eq!(names(bay.sh("list --json --as ci")), "add");
    assert_eq!(
        names(bay.sh("search sum two numbers --limit 1 --json")),
        "add"
    );
    assert_eq!(names(bay.sh("search echo --as ci --json")), "");
    assert_eq!(
        bay.sh("search zebra")
            .exits(0)
            .says("No tool matches")
            .stdout,
        ""
    );
    Bay::new().sh("list").exits(0).says("No tools yet");
}

#[test]
fn a_table_is_cut_to_the_width_counting_wide_characters_twice() {
    let bay = Bay::new();
    bay.bundled("time").plugin(
        "add",
        "add",
        &format!("name: add\ndescription: {}", "漢".repeat(60)),
    );
    let table = |columns: &str| {
        Ran::from(
            bay.command(&["list"])
                .env("COLUMNS", columns)
                .output()
                .unwrap(),
        )
        .stdout
    };
    for width in [24, 40, 60, 61] {
        let table = table(&width.to_string());
        let widths = table
            .lines()
            .map(|line| line.chars().count() + line.matches('漢').count());
        assert!(widths.max().unwrap() <= width, "{table}");
        assert_eq!(table.lines().count(), 4, "{table}");
        assert_eq!(table.contains("漢…"), width >= 60, "{table}");
    }
    assert!(table("").contains(&"漢".repeat(60)));

    let shown = Ran::from(
        bay.command(&["show", "add"])
            .env("COLUMNS", "64")
            .output()
            .unwrap(),
    );
    shown.prints(&format!("add\n    {0}\n    {0}\n\n", "漢".repeat(30)));
}

#[test]
fn show_takes_a_tool_or_a_plugin() {
    let bay = Bay::new();
    bay.bundled("files")
        .bundled("add")
        .operator("principals: { ci: { tools: [add] } }");
    let shown = bay
        .sh("show read_file")
        .exits(0)
        .prints("needs-grant")
        .prints("toolbay grant files --folder");
    shown
        .prints("file_path  string, required")
        .prints("read and change the folder `workspace`");
    bay.sh("show files").exits(0).prints("edit_file");
    assert_eq!(
        bay.sh("show add --json").json()["inputSchema"]["required"],
        json!(["a", "b"])
    );
    assert_eq!(
        bay.sh("show add --plugin --json").json()["tools"],
        json!(["add"])
    );
    bay.sh("show read_fil")
        .exits(2)
        .says("did you mean `read_file`");
    for hidden in [
        "show read_file --as ci",
        "show files --as ci",
        "show files --plugin --as ci",
    ] {
        assert_eq!(bay.sh(hidden).exits(2).stdout, "");
    }
}

#[test]
fn describe_writes_each_format() {
    let bay = Bay::new();
    bay.bundled("add")
        .sh("describe")
        .exits(0)
        .prints("Add two numbers.");
    for format in ["openai", "openai-responses", "anthropic", "gemini", "mcp"] {
        assert!(
            bay.sh(&format!("describe --format {format}"))
                .exits(0)
                .prints("\"add\"")
                .json()
                .is_array()
        );
    }
    assert!(names(bay.sh("describe --format mcp --defer all")).contains("search_tools"));
    bay.sh("describe --format xml").exits(2).says("anthropic");
}

#[test]
fn untrusted_text_is_inert_in_every_command() {
    const HOSTILE: &str = "<b>MARK</b>\x1b]0;title\x07\x1b[2J\r\u{9b}31m\u{202e}\u{2066}\x7f";
    let yaml = r#""<b>MARK</b>\e]0;title\a\e[2J\r\u009b31m\u202e\u2066\x7f""#;
    let keys = format!(
        "description: {yaml}\nauthor: {yaml}\ntags: [{yaml}]\nconfig: {{ {yaml}: {yaml} }}"
    );
    let bay = Bay::new();
    bay.operator(
        "log: { payloads: true }\nplugins: { probe: { tools: { echo: { requires_approval: true } } } }",
    );
    let tools = format!(
        "tools: [{{ name: echo, description: {yaml} }}, {{ name: panic }}, {{ name: identity }}]"
    );
    bay.plugin("probe", "probe", &format!("name: probe\n{keys}\n{tools}"));
    if cfg!(unix) {
        bay.write(
            &format!("manifests/{}.yaml", HOSTILE.replace('/', "")),
            format!("name: x\n{HOSTILE}: 1"),
        );
    }

    let (message, value) = (format!("message={HOSTILE}"), format!("value={HOSTILE}"));
    assert_eq!(bay.run(&["call", "identity", &value]).gives(), HOSTILE);
    bay.run(&["call", "echo", &value])
        .fails_with("APPROVAL_REQUIRED");
    let calls = [
        vec!["call", "identity", &value],
        vec!["call", "panic", &message, "-v"],
        vec!["call", HOSTILE],
    ];
    let lines = [
        "list",
        "list --json",
        "search echo",
        "show echo",
        "show echo --json",
        "show probe",
        "describe",
        "describe --format mcp",
        "configure probe",
        "approvals",
        "approvals --json",
        "log -v",
        "log --json",
        "check",
        "check --json",
    ];
    for args in calls
        .into_iter()
        .chain(lines.map(|line| line.split(' ').collect()))
    {
        // With colour on, nothing is stripped on the way out.
        let ran = Ran::from(
            bay.command(&args)
                .env("CLICOLOR_FORCE", "1")
                .env_remove("NO_COLOR")
                .output()
                .unwrap(),
        );
        let shown = ran.stdout + &ran.stderr;
        assert!(shown.contains("MARK"), "{args:?}: {shown}");
        for active in [
            "\x1b]", "\x1b[2J", "\x07", "\r", "\u{9b}", "\u{202e}", "\u{2066}", "\x7f",
        ] {
            assert!(!shown.contains(active), "{args:?}: {shown:?}");
        }
    }
}

#[test]
fn a_closed_pipe_is_quiet_and_changes_no_exit_status() {
    let bay = bay_with(&["echo"], "");
    bay.write("calls", "{\"name\":\"echo\"}\n");
    for (line, code) in [
        ("list", 0),
        ("call echo", 0),
        ("call nope", 1),
        ("batch calls", 0),
        ("log --follow", 0),
        ("completions zsh", 0),
        ("--help", 0),
    ] {
        let closed = std::io::pipe().unwrap().1;
        let ran = Ran::from(
            bay.command(&line.split(' ').collect::<Vec<_>>())
                .stdout(closed)
                .output()
                .unwrap(),
        );
        assert!(
            ran.stderr
                .lines()
                .all(|line| line.starts_with("manifests: ")),
            "{ran:#?}"
        );
        ran.exits(code);
    }
    assert_eq!(bay.sh("stats --json").json()["totalCalls"], 2);
}

#[test]
fn completions_know_the_commands() {
    for shell in ["bash", "zsh", "fish", "powershell"] {
        Bay::new()
            .sh(&format!("completions {shell}"))
            .exits(0)
            .prints("approvals")
            .prints("public-url");
    }
}
