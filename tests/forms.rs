//! Files as people really save them: each gives what the clean one gives, or a message that names the cause.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use toolbay::{Problem, Severity, Status};

use crate::support::{Bay, Ran, call, component, repository};

const MANIFEST: &str = r#"name: sum
description: "Add two numbers: a + b, naïvely."
version: "1.10"
tags: [math]
runtime: rust
limits: { timeout: 20s, memory: 64MiB, concurrency: 8, rate: 60/min }
tools:
  - name: sum
    export: add
    destructive: true
    input_schema:
      type: object
      properties:
        a: { type: [number, "null"] }
        b: {}
      required: [a]
"#;

const OPERATOR: &str = r#"limits: { timeout: 20s, memory: 64MiB }
approve_from: medium
principals:
  ci: { roles: ["1.10"] }
plugins:
  add:
    roles: ["1.10"]
    config: { motto: "naïve" }
  files:
    grant:
      folders:
        workspace: { path: "home/my 文件", access: read }
"#;

type Forms = Vec<(String, Vec<u8>)>;

/// The forms that any YAML file can take, and `clean` with each of `edits`.
fn forms(clean: &str, edits: &[(&str, &str)]) -> Forms {
    let utf16 =
        |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect();
    let crlf = clean.replace('\n', "\r\n");
    let as_data: Value = serde_yaml::from_str(clean).unwrap();
    let json = serde_json::to_string_pretty(&as_data).unwrap();
    let common: [(&str, Vec<u8>); 15] = [
        ("a byte-order mark", format!("\u{feff}{clean}").into()),
        (
            "UTF-16 from PowerShell",
            utf16(&format!("\u{feff}{crlf}"), u16::to_le_bytes),
        ),
        (
            "big-endian UTF-16",
            utf16(&format!("\u{feff}{clean}"), u16::to_be_bytes),
        ),
        ("UTF-16 with no mark", utf16(clean, u16::to_le_bytes)),
        ("CRLF", crlf.clone().into()),
        ("no last line end", clean.trim_end().into()),
        ("spaces at line ends", clean.replace('\n', " \t\n\n").into()),
        (
            "comments",
            format!("# It's [mine\n{}", clean.replace('\n', " # so\n")).into(),
        ),
        (
            "document marks",
            format!("%YAML 1.2\n---\n{clean}...\n").into(),
        ),
        (
            "empty documents",
            format!("---\n---\n{}---\n", clean.replace("\"1.10\"", "1.10")).into(),
        ),
        (
            "all indented",
            format!("  {}", clean.replace('\n', "\n  ")).into(),
        ),
        (
            "keys of one's own",
            format!("$schema: ./schema.json\nx-note: [1]\n{clean}").into(),
        ),
        ("JSON", json.clone().into()),
        (
            "JSON with tabs and a mark",
            format!("\u{feff}{}", json.replace("  ", "\t")).into(),
        ),
        ("JSON with a last comma", json.replace("\n}", ",\n}").into()),
    ];
    let shared = [
        ("\"1.10\"", "1.10"),
        ("20s", "20 s"),
        ("20s", "20000ms"),
        ("20s", "20 Seconds"),
        ("64MiB", "64MB"),
        ("64MiB", "64Mi"),
        ("64MiB", "64 mb"),
        (
            "timeout: 20s,",
            "<<: { timeout: 20s, memory: 1MiB }, output: ,",
        ),
        (
            "limits: { timeout: 20s,",
            "x-base: &base { timeout: 20s }\nlimits: { <<: [*base],",
        ),
    ];
    let edited = shared.iter().chain(edits).map(|(from, to)| {
        assert!(clean.contains(from), "{from}");
        (
            format!("`{to}` for `{from}`"),
            clean.replace(from, to).into(),
        )
    });
    common
        .into_iter()
        .map(|(form, bytes)| (form.to_owned(), bytes))
        .chain(edited)
        .collect()
}

/// All that the host makes of its files, less what differs from run to run.
fn listing(bay: &Bay, args: &[&str]) -> Value {
    let mut tools = bay
        .run(&[&["list", "--json"], args].concat())
        .exits(0)
        .json();
    for tool in tools.as_array_mut().unwrap() {
        tool["registeredAt"].take();
    }
    tools
}

#[test]
fn every_form_of_a_manifest_gives_the_same_tool() {
    let listed = |file: &str, bytes: &[u8]| {
        let bay = Bay::new();
        let file = bay.write(&format!("manifests/{file}"), bytes);
        fs::copy(component("add"), file.with_extension("wasm")).unwrap();
        listing(&bay, &[])
    };
    let clean = listed("sum.yaml", MANIFEST.as_bytes());
    assert_eq!(
        [&clean[0]["status"], &clean[0]["version"]],
        ["ready", "1.10"]
    );
    assert_eq!(
        [
            &clean[0]["limits"]["timeout"],
            &clean[0]["limits"]["memory"]
        ],
        ["20s", "64MiB"]
    );

    let edits = [
        ("[math]", "math"),
        ("[math]", "\n- math\n- math"),
        (
            "runtime: rust",
            "runtime: Rust\nauthor:\ncategory: ~\nconfig: null\ncapabilities:\n  http:",
        ),
        ("version: \"1.10\"", "x-v: &v 1.10\nversion: *v"),
        ("version: \"1.10\"", "<<: { version: 1.10 }"),
        ("name: sum\nd", "manifest_version: 1\nname: 'sum'\nd"),
        (
            "\"Add two numbers: a + b, naïvely.\"",
            ">\n  Add two numbers:\n  a + b, naïvely.",
        ),
        ("concurrency: 8", "concurrency: \"8\""),
        ("concurrency: 8", "concurrency: 8.0"),
        ("60/min", "60 / minute"),
        ("tools:", "commands:"),
        ("  - name: sum", "    name: sum"),
        ("destructive: true", "destructive: yes"),
        ("destructive: true", "destructive: \"True\""),
        ("\"null\"", "null"),
        ("b: {}", "b:"),
        ("required: [a]", "required: a\n      description:"),
    ];
    for (form, bytes) in forms(MANIFEST, &edits) {
        assert_eq!(listed("sum.yaml", &bytes), clean, "{form}");
    }
    for file in [
        "SUM.YAML",
        "sum.yml",
        "sum.v1.2.Yaml",
        "my tools/отдел 数学/the sum.yaml",
    ] {
        assert_eq!(listed(file, MANIFEST.as_bytes()), clean, "{file}");
    }
}

#[test]
fn every_form_of_the_operator_file_gives_the_same_settings() {
    let bay = Bay::new();
    bay.bundled("add")
        .bundled("files")
        .write("home/my 文件/note.txt", "");
    let settings = |bytes: &[u8]| {
        bay.write("toolbay.yaml", bytes);
        let shown = |name| {
            bay.run(&["show", "--plugin", name, "--json"])
                .exits(0)
                .stdout
        };
        (listing(&bay, &["--as", "ci"]), shown("add"), shown("files"))
    };
    let clean = settings(OPERATOR.as_bytes());
    let tools = clean.0.as_array().unwrap();
    let read_file = tools
        .iter()
        .find(|tool| tool["name"] == "read_file")
        .unwrap();
    assert_eq!(
        json!([read_file["status"], read_file["requiresApproval"]]),
        json!(["ready", true])
    );
    assert_eq!(
        json!([tools[0]["roles"], tools[0]["limits"]["timeout"]]),
        json!([["1.10"], "20s"])
    );
    assert!(
        clean.1.contains("naïve") && clean.2.contains("my 文件"),
        "{clean:?}"
    );

    let edits = [
        ("[\"1.10\"]", "1.10"),
        ("medium", "Medium\nlocked: no\nceilings:\nlog:\ncomponents:"),
        ("\"home/my 文件\"", "~/my 文件"),
        ("\"home/my 文件\"", "./manifests/../home/my 文件/"),
        (", access: read", ""),
    ];
    for (form, bytes) in forms(OPERATOR, &edits) {
        assert_eq!(settings(&bytes), clean, "{form}");
    }
}

/// The bad files in a folder of fixtures. Each has its messages beside it, in a `.txt` file.
fn bad_files(folder: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(repository().join("tests/fixtures").join(folder)).unwrap();
    let files = entries.map(|entry| entry.unwrap().path());
    let files: Vec<_> = files
        .filter(|file| file.extension().unwrap() != "txt")
        .collect();
    assert!(!files.is_empty());
    files
}

/// With `TOOLBAY_BLESS` set, rewrites the messages beside `file` first.
fn assert_messages(file: &Path, messages: &str) {
    assert!(!messages.is_empty(), "{} has no problem", file.display());
    if std::env::var_os("TOOLBAY_BLESS").is_some() {
        fs::write(file.with_extension("txt"), messages).unwrap();
    }
    assert_eq!(
        messages,
        fs::read_to_string(file.with_extension("txt")).unwrap(),
        "{}",
        file.display()
    );
}

#[tokio::test]
async fn each_bad_manifest_gets_its_message_and_the_rest_load() {
    let bay = Bay::new();
    bay.bundled("add").write(
        "manifests/types.wasm",
        fs::read(component("types")).unwrap(),
    );
    let files = bad_files("manifests");
    for file in &files {
        fs::copy(file, bay.path("manifests").join(file.file_name().unwrap())).unwrap();
    }
    let host = bay.host().await;
    let digest = bay
        .run(&["show", "--plugin", "warn-example", "--json"])
        .json()["digest"]
        .take();

    for file in &files {
        let name = file.file_name().unwrap();
        let problems = host
            .problems()
            .into_iter()
            .filter(|problem| problem.file.ends_with(name));
        let messages = problems.map(|mut problem| {
            problem.file = name.into();
            format!("{:?}: {problem}\n", problem.severity)
                .replace(digest.as_str().unwrap(), "DIGEST")
        });
        assert_messages(file, &messages.collect::<String>());
    }
    assert_eq!(
        call(&host, "add", json!({ "a": 2, "b": 3 })).await,
        Ok(json!(5))
    );
    assert_eq!(host.tool("warn-ceiling").unwrap().status, Status::Ready);
    assert_eq!(host.tool("pin-wrong").unwrap().status, Status::Broken);
}

#[tokio::test]
async fn each_bad_operator_file_stops_the_host_with_its_message() {
    for file in bad_files("operator") {
        let error = Bay::new()
            .builder()
            .config(&file)
            .open()
            .await
            .err()
            .unwrap()
            .to_string();
        let folder = format!(
            "{}{}",
            file.parent().unwrap().display(),
            std::path::MAIN_SEPARATOR
        );
        assert_messages(&file, &format!("{}\n", error.replace(&folder, "")));
    }
}

#[tokio::test]
async fn a_file_that_is_no_text_or_no_component_is_named_for_what_it_is() {
    let (real, module) = (
        fs::read(component("add")).unwrap(),
        fs::read(component("command-p1")).unwrap(),
    );
    let wat = |text: &str| wat::parse_str(text).unwrap();
    let components: [(Vec<u8>, &str); 17] = [
        (Vec::new(), "is empty"),
        (
            "version https://git-lfs.github.com/spec/v1\noid sha256:9f2c\nsize 1\n".into(),
            "Git LFS pointer",
        ),
        (
            "\n<!DOCTYPE html><title>Sign in</title>".into(),
            "HTML page",
        ),
        ("(component)".into(), "WebAssembly text"),
        (b"\x1f\x8b\x08".into(), "an archive"),
        (b"\x7fELF\x02".into(), "native code"),
        ("404: Not Found".into(), "not WebAssembly"),
        (real[..3].into(), "cut short"),
        (real[..8].into(), "cut short"),
        (real[..real.len() / 2].into(), "cut short"),
        (real[..real.len() - 1].into(), "cut short"),
        (module[..module.len() / 2].into(), "cut short"),
        (
            [&real[..8], b"\x63\x01\x00"].concat(),
            "not valid WebAssembly",
        ),
        (
            wat(r#"(module (import "spin:host/env" "alloc" (func)))"#),
            "`spin:host/env#alloc`",
        ),
        (
            wat(r#"(module (func (export "add")))"#),
            "made for another host",
        ),
        (
            wat(r#"(component (import "spin:app/store" (instance (export "open" (func)))))"#),
            "`spin:app/store`",
        ),
        (
            wat(r#"(component (instance $i) (export "toolbay:tool/tools@2.0.0" (instance $i)))"#),
            "upgrade Toolbay",
        ),
    ];
    let texts: [Vec<u8>; 3] = [
        b"name: latin\ndescription: na\xefve".into(),
        "\u{feff}name: wide"
            .chars()
            .flat_map(|c| u32::from(c).to_le_bytes())
            .collect(),
        real.clone(),
    ];
    let bay = Bay::new();
    let mut expected = Vec::new();
    for (at, (bytes, cause)) in components.iter().enumerate() {
        bay.write(&format!("manifests/c{at}.wasm"), bytes);
        expected.push((
            bay.write(&format!("manifests/c{at}.yaml"), format!("name: c{at}")),
            *cause,
        ));
    }
    for (at, bytes) in texts.iter().enumerate() {
        expected.push((
            bay.write(&format!("manifests/t{at}.yaml"), bytes),
            "save it as UTF-8",
        ));
    }

    let host = bay.bundled("add").host().await;
    let problems = host.problems();
    for (file, cause) in expected {
        let found = problems.iter().find(|problem| problem.file == file);
        let is_named = |problem: &Problem| {
            problem.severity == Severity::Error && problem.message.contains(cause)
        };
        assert!(found.is_some_and(is_named), "{cause}: {found:?}");
    }
    assert_eq!(
        call(&host, "add", json!({ "a": 2, "b": 3 })).await,
        Ok(json!(5))
    );
}

#[test]
fn the_manuals_examples_load() {
    let examples = |page: &str| {
        let page = fs::read_to_string(repository().join("docs").join(page)).unwrap();
        let blocks = page
            .split("```yaml\n")
            .skip(1)
            .map(|rest| rest.split("```").next().unwrap().to_owned());
        blocks.collect::<Vec<_>>()
    };
    let [add, issues, search, files, vowels, notes] = &examples("manifest.md")[..] else {
        panic!("give each example a component")
    };
    let [operator] = &examples("operating.md")[..] else {
        panic!("load each example")
    };
    let bay = Bay::new();
    bay.plugin("add", "add", add)
        .plugin(
            "issues",
            "probe",
            &issues.replace("export: close", "export: echo"),
        )
        .plugin("search", "command", search)
        .plugin(
            "files",
            "command-p1",
            &format!("name: files\ndescription: Look.\n{files}"),
        )
        .plugin("vowels", "extism-probe", &format!("{vowels}export: shout"))
        .plugin("notes", "add", notes);
    bay.write("manifests/share/words", "");
    bay.operator(operator).write("admin.token", "one");
    bay.write("src/main.rs", "");

    let run = |args| {
        Ran::from(
            bay.command(args)
                .envs([("CI_TOKEN", "two"), ("TRACKER_TOKEN", "three")])
                .output()
                .unwrap(),
        )
    };
    run(&["check", "--strict"]).exits(0);
    let tools = run(&["list", "--json"]).json();
    let statuses = tools
        .as_array()
        .unwrap()
        .iter()
        .map(|tool| json!([tool["name"], tool["status"]]));
    assert_eq!(
        statuses.collect::<Value>(),
        json!([
            ["add", "ready"],
            ["close_issue", "ready"],
            ["count_vowels", "ready"],
            ["files", "needs-grant"],
            ["notes", "ready"],
            ["search", "needs-grant"]
        ])
    );
}
