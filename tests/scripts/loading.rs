//! Finding scripts, and following their edits.

use toolbay::Status;

use super::*;
use crate::support::eventually;

async fn answers(host: &Host, tool: &str, expected: Value) {
    let holds = async || run(host, tool).await.is_ok_and(|value| value == expected);
    eventually(&format!("`{tool}` gives {expected}"), holds).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dropped_file_answers_and_so_does_each_edit_of_what_it_imports() {
    let bay = Bay::new();
    let host = bay.host().await;
    bay.write("manifests/other.ts", "this is no script");
    bay.write(
        "manifests/lib/word.ts",
        "export enum Word { Value = 'one' }",
    );
    bay.script(
        "say",
        "import { Word } from './lib/word.js';",
        "(): string => Word.Value",
    );
    answers(&host, "say", json!("one")).await;
    assert_eq!(host.problems(), []);

    bay.write(
        "manifests/lib/word.ts",
        "export enum Word { Value = 'two' }",
    );
    answers(&host, "say", json!("two")).await;
    bay.script("say", "", "() => 3");
    answers(&host, "say", json!(3)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_broken_edit_names_its_line_and_the_last_good_version_serves() {
    let bay = Bay::new();
    bay.write("manifests/word.js", "export const word = 'good';");
    let import = "import { word } from './word.js';";
    let host = bay.script("say", import, "() => word").host().await;

    for (prelude, cause) in [
        ("const a: = 1;", "(say.tool.ts:2:10)"),
        ("const a = {\n  b: 1\n  c: 2,\n};", "(say.tool.ts:4:3)"),
        (
            "interface A {\n  a: 1\n}\nthrow new Error('at the top');",
            "at the top (say.tool.ts:5:",
        ),
        (
            "import './missing.js';",
            "cannot find the file `./missing.js`: check its name (say.tool.ts:2)",
        ),
        (
            "import 'left-pad';",
            "cannot find the module `left-pad`: install its package",
        ),
        ("import { other } from './word.js'; other();", "other"),
        (
            "await new Promise(() => {});",
            "a promise that nothing will settle",
        ),
        ("process.exit(3);", "exited with status 3"),
    ] {
        bay.script("say", prelude, "() => 'bad'");
        eventually(cause, async || {
            errors_in(&host, "say.tool.ts").contains(cause)
        })
        .await;
        assert_eq!(run(&host, "say").await.unwrap(), "good");
    }

    bay.script("say", import, "() => word");
    bay.write("manifests/word.js", "\nexport const word = ;");
    eventually("the import is blamed", async || {
        errors_in(&host, "say.tool.ts").contains("(word.js:2")
    })
    .await;
    assert_eq!(run(&host, "say").await.unwrap(), "good");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_script_loads_once_what_it_lacked_arrives() {
    let bay = Bay::new();
    let prelude = "import a from './lib/a.js'; import b from 'b';";
    let host = bay.script("sum", prelude, "() => a + b").host().await;
    assert_eq!(host.tool("sum").unwrap().status, Status::Broken);
    bay.write("manifests/lib/a.js", "export default 1;");
    bay.write("manifests/node_modules/b/index.js", "module.exports = 2;");
    answers(&host, "sum", json!(3)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_manifest_takes_over_a_lone_script_and_tools_keep_their_names() {
    let bay = Bay::new();
    let second = "toolbay.buildTool({ name: 'unit', execute: () => toolbay.context().config.unit ?? null });";
    let host = bay.script("measure", second, "() => 1").host().await;
    assert_eq!(run(&host, "unit").await.unwrap(), Value::Null);

    bay.write(
        "manifests/measure.yaml",
        "{ name: measure, script: measure.tool.ts, config: { unit: km } }",
    );
    answers(&host, "unit", json!("km")).await;
    assert_eq!(run(&host, "measure").await.unwrap(), 1);
    assert_eq!(
        errors_in(&host, "measure.tool.ts") + &errors_in(&host, "measure.yaml"),
        ""
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_file_as_people_save_it_gives_the_same_tool() {
    let bay = Bay::new();
    let text = |name: &str| source(name, "", "() => 'größe'");
    let utf16 = format!("\u{feff}{}", text("wide"));
    bay.write(
        "manifests/wide.tool.ts",
        Vec::from_iter(utf16.encode_utf16().flat_map(u16::to_le_bytes)),
    );
    bay.write(
        "manifests/marked.tool.js",
        format!("\u{feff}{}", text("marked").replace('\n', "\r\n")),
    );
    bay.write(
        "manifests/shell.TOOL.TS",
        format!("#!/usr/bin/env node\n{}", text("shell")),
    );
    bay.write(
        "manifests/old.tool.js",
        text("old").replace(
            "import * as toolbay from 'toolbay'",
            "const toolbay = require('toolbay')",
        ),
    );
    bay.write("manifests/package.json", r#"{ "type": "commonjs" }"#);
    let host = bay.host().await;
    for name in ["wide", "marked", "shell", "old"] {
        assert_eq!(run(&host, name).await.unwrap(), "größe", "{name}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn what_can_be_no_tool_says_why() {
    let bay = Bay::new();
    bay.write("outside.ts", source("outside", "", "() => 1"));
    bay.write("manifests/notes.txt", "");
    bay.write("manifests/main.ts", source("main", "", "() => 1"));
    let cases = [
        ("empty.tool.ts", "", "the script declares no tool"),
        ("empty.yaml", "name: other", "add `script: empty.tool.ts`"),
        ("two words.tool.js", "", "rename the file"),
        (
            "a.yaml",
            "{ name: a, script: gone.ts }",
            "`gone.ts` is missing",
        ),
        (
            "b.yaml",
            "{ name: b, script: ../outside.ts }",
            "outside its manifest's folder",
        ),
        (
            "c.yaml",
            "{ name: c, script: notes.txt }",
            "must end in `.ts` or `.js`",
        ),
        (
            "d.yaml",
            "{ name: d, script: main.ts, component: d.wasm }",
            "either `component` or `script`",
        ),
        (
            "e.yaml",
            "{ name: e, script: main.ts, export: mian }",
            "did you mean `export: main`?",
        ),
    ];
    for (file, text, _) in cases {
        bay.write(&format!("manifests/{file}"), text);
    }
    let host = bay.host().await;
    for (file, _, cause) in cases {
        assert_contains(&errors_in(&host, file), cause);
    }
}

#[test]
fn a_pinned_grant_ends_when_an_imported_file_changes() {
    let bay = Bay::new();
    bay.write("manifests/node_modules/b/index.js", "module.exports = 1;");
    bay.write(
        "manifests/main.ts",
        source("pinned", "import b from 'b';", "() => b"),
    );
    bay.write(
        "manifests/pinned.yaml",
        "{ name: pinned, script: main.ts, capabilities: { key_value: 1KiB } }",
    );
    bay.run(&["grant", "pinned", "--pin", "--yes"]).exits(0);
    assert_eq!(bay.run(&["call", "pinned"]).json()["output"], 1);

    bay.write("manifests/node_modules/b/index.js", "module.exports = 2;");
    assert_contains(&bay.run(&["call", "pinned"]).stdout, "pinned to");
}

#[tokio::test(flavor = "multi_thread")]
async fn no_plugin_can_take_a_script_for_its_assets() {
    let bay = Bay::new();
    bay.write("manifests/team/own.tool.ts", source("own", "", "() => 1"));
    bay.plugin("greedy", "add", "{ name: greedy, assets: { /team: team } }");
    bay.write(
        "manifests/data/search.tool.js",
        "export const partOfAServer = 1;",
    );
    bay.plugin("fair", "add", "{ name: fair, assets: { /data: data } }");

    let host = bay.host().await;
    assert_contains(
        &errors_in(&host, "greedy.yaml"),
        "holds another plugin, `own.tool.ts`",
    );
    assert_eq!(run(&host, "own").await.unwrap(), 1);
    assert_eq!(
        errors_in(&host, "fair.yaml") + &errors_in(&host, "search.tool.js"),
        ""
    );
}
