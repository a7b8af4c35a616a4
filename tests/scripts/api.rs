//! What a script's tool can do in a call.

use std::fs;

use toolbay::{Call, ErrorCode, GrantOptions, Principal};

use super::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_script_has_the_whole_api_within_its_grant() {
    let bay = Bay::new();
    bay.bundled("add").write("work/note.txt", "a note");
    let execute = r"() => {
        console.log('printed');
        toolbay.log('halfway', 'warn');
        fs.writeFileSync('/work/copy.txt', fs.readFileSync('note.txt'));
        const { keyValue } = toolbay;
        keyValue.set('gone', { a: 1 });
        keyValue.delete('gone');
        const kept = [keyValue.increment('n', 2), keyValue.update('é', (list = []) => [...list, 'ü']), keyValue.keys()];
        const data = [toolbay.call('add', { a: 2, b: 3 }), toolbay.context().cwd, ...kept];
        return new toolbay.Output(data, { messages: ['a remark'], media: [{ mimeType: 'image/png', bytes: Uint8Array.of(0, 255) }] });
    }";
    bay.write(
        "manifests/main.ts",
        source("all", "import fs from 'node:fs';", execute),
    );
    bay.write(
        "manifests/all.yaml",
        "{ name: all, script: main.ts, dependencies: [add], capabilities: { folders: { work: write }, key_value: 1KiB } }",
    );
    let host = bay.host().await;
    host.grant("all", &GrantOptions::new().folder("work", bay.path("work")))
        .unwrap();

    run(&host, "all").await.unwrap();
    let output = host
        .call(Call::new("all", json!({})))
        .await
        .outcome
        .unwrap();
    assert_eq!(
        output.data,
        json!([5, bay.path("work"), 4, ["ü", "ü"], ["n", "é"]])
    );
    assert_eq!(output.messages, ["a remark"]);
    assert_eq!(output.media[0].bytes, [0, 255]);
    let shown = bay.run(&["call", "all", "--verbose"]).exits(0).stderr;
    assert_contains(&shown, "halfway");
    assert_contains(&shown, "printed");
    assert_eq!(
        fs::read_to_string(bay.path("work/copy.txt")).unwrap(),
        "a note"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failure_gives_its_code_and_the_line_of_the_source() {
    let failed = ErrorCode::ToolExecutionFailed;
    let cases = [
        (
            "() => { throw new Error('boom') }",
            failed,
            "boom (t0.tool.ts:6:",
        ),
        (
            "async () => { await 0; (null as any).x }",
            failed,
            "(t1.tool.ts:6:",
        ),
        (
            "() => new Promise(() => setTimeout(() => { throw new Error('late') }))",
            failed,
            "late (t2.tool.ts:6:",
        ),
        (
            "() => { throw new toolbay.InvalidArguments('no city') }",
            ErrorCode::InvalidArguments,
            "no city",
        ),
        (
            "() => new Promise(() => {})",
            failed,
            "a promise that nothing will settle",
        ),
        (
            "() => toolbay.keyValue.get('a')",
            failed,
            "`capabilities.key_value`",
        ),
        (
            "() => fetch('https://example.invalid')",
            failed,
            "must list it under `capabilities.http`",
        ),
        ("() => 'x'.repeat(9e6)", ErrorCode::ResourceLimit, "output"),
        (
            "() => new toolbay.Output(1, { messages: Array(1e6).fill('a remark') })",
            ErrorCode::ResourceLimit,
            "output",
        ),
    ];
    let bay = Bay::new();
    for (index, (execute, ..)) in cases.iter().enumerate() {
        bay.script(
            &format!("t{index}"),
            "type Gone = {\n  a: 1;\n\n};",
            execute,
        );
    }
    let host = bay.host().await;
    for (index, (_, code, cause)) in cases.iter().enumerate() {
        let error = run(&host, &format!("t{index}")).await.unwrap_err();
        assert_contains(&error.message, cause);
        assert_eq!(error.code, *code, "{cause}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_kept_script_has_one_state_for_each_principal() {
    let bay = Bay::new();
    bay.write(
        "manifests/main.js",
        source("count", "let calls = 0;", "() => ++calls"),
    );
    bay.write(
        "manifests/count.yaml",
        "{ name: count, script: main.js, instance: kept }",
    );
    let host = bay.host().await;
    for (name, expected) in [("a", 1), ("a", 2), ("b", 1)] {
        let call = Call::new("count", json!({})).principal(Principal::new(name, [""; 0]));
        assert_eq!(host.call(call).await.outcome.unwrap().data, expected);
    }
}
