//! `grep` and `glob`.

use serde_json::{Value, json};

use super::Workspace;

#[tokio::test]
async fn a_negated_glob_chooses_every_other_file() {
    let files = ["a.md", "a.rs", "src/b.rs", "src/tests/c.md", "tests/d.md"];
    let work = Workspace::with(&files.map(|name| (name, "needle"))).await;
    for (glob, expected) in [
        ("!*.rs", json!(["a.md", "src/tests/c.md", "tests/d.md"])),
        ("!*.{rs,md}", json!([])),
        ("!tests", json!(["a.md", "a.rs", "src/b.rs"])),
        ("!src/", json!(["a.md", "a.rs", "tests/d.md"])),
        (
            "!tests/**",
            json!(["a.md", "a.rs", "src/b.rs", "src/tests/c.md"]),
        ),
        (
            "!/workspace/src/**/*.md",
            json!(["a.md", "a.rs", "src/b.rs", "tests/d.md"]),
        ),
        ("!missing/**", json!(files)),
    ] {
        let found = work
            .value(
                "grep",
                json!({ "pattern": "needle", "glob": glob, "files_only": true }),
            )
            .await;
        assert_eq!(found["files"], expected, "{glob}");
        let found = work.value("glob", json!({ "pattern": glob })).await;
        assert_eq!(found["files"], expected, "{glob}");
    }
}

#[tokio::test]
async fn a_pattern_with_a_line_feed_spans_lines_whatever_their_ends() {
    let text = "zero\n#[test]\nfn one() {\n}\nlast \\n\n";
    let work = Workspace::with(&[("dos", &text.replace('\n', "\r\n")), ("unix", text)]).await;
    let two_lines = json!({ "line": 2, "endLine": 3, "text": "#[test]\nfn one() {" });
    for (mut arguments, expected) in [
        (json!({ "pattern": r"test\]\nfn" }), two_lines.clone()),
        (json!({ "pattern": "test\\]\nfn" }), two_lines.clone()),
        (
            json!({ "pattern": r"test\]\r?\n+\s*fn" }),
            two_lines.clone(),
        ),
        (json!({ "pattern": r"test\][\r\n]+fn" }), two_lines.clone()),
        (
            json!({ "pattern": "#[test]\nfn", "literal": true }),
            two_lines.clone(),
        ),
        (
            json!({ "pattern": r"zero\n" }),
            json!({ "line": 1, "text": "zero" }),
        ),
        (
            json!({ "pattern": r"\{\n\}", "context": 1 }),
            json!({ "line": 3, "endLine": 4, "text": "fn one() {\n}", "before": ["#[test]"], "after": ["last \\n"] }),
        ),
        // These do not ask for a line feed, and so stay within a line.
        (
            json!({ "pattern": r"\\n" }),
            json!({ "line": 5, "text": "last \\n" }),
        ),
        (json!({ "pattern": r"zero[^\n]*\s+#" }), Value::Null),
    ] {
        for path in ["dos", "unix"] {
            arguments["path"] = path.into();
            let mut wanted = Vec::new();
            if let Value::Object(mut fields) = expected.clone() {
                fields.insert("path".to_owned(), path.into());
                wanted.push(fields);
            }
            let found = work.value("grep", arguments.clone()).await;
            assert_eq!(found["matches"], json!(wanted), "{arguments}");
        }
    }
}

#[tokio::test]
async fn a_default_page_of_matches_is_40_kb() {
    let line = format!("needle {}\n", "x".repeat(390));
    let work = Workspace::with(&[("a", &line.repeat(100))]).await;
    let found = work.output("grep", json!({ "pattern": "needle" })).await;
    assert!((39_000..40_100).contains(&found.data.to_string().len()));
    assert!(found.messages[0].ends_with("narrow the search or raise the limit."));

    let found = work
        .value("grep", json!({ "pattern": "needle", "limit": 100 }))
        .await;
    assert_eq!(found["truncated"], false);
}

#[tokio::test]
async fn a_stray_byte_hides_no_match() {
    let work = Workspace::with(&[]).await;
    work.bay.write("work/mixed", b"caf\xe9\ncaf\xc3\xa9\n");
    let found = work.value("grep", json!({ "pattern": "café" })).await;
    assert_eq!(found["matches"].as_array().unwrap().len(), 2, "{found}");
}
