//! `read_file` on files of every size.

use std::fs::File;
use std::io::{Seek as _, SeekFrom, Write as _};

use serde_json::json;

use super::Workspace;

#[tokio::test]
async fn lines_are_numbered_on_request_and_read_from_either_end() {
    let work = Workspace::with(&[("a", "one\r\ntwo\nthree"), ("empty", "")]).await;
    for (arguments, expected) in [
        (
            json!({ "file_path": "a", "offset": 2, "line_numbers": true }),
            json!({ "content": "     2\ttwo\n     3\tthree", "totalLines": 3 }),
        ),
        (
            json!({ "file_path": "a", "tail": 2, "line_numbers": true }),
            json!({ "content": "     2\ttwo\n     3\tthree", "firstLine": 2, "totalLines": 3 }),
        ),
        (
            json!({ "file_path": "a", "tail": 9, "offset": 0 }),
            json!({ "content": "one\r\ntwo\nthree", "firstLine": 1, "totalLines": 3 }),
        ),
        (
            json!({ "file_path": "a", "offset": 2, "column": 3 }),
            json!({ "content": "o\nthree", "totalLines": 3 }),
        ),
        (
            json!({ "file_path": "empty", "tail": 1 }),
            json!({ "content": "", "totalLines": 0 }),
        ),
    ] {
        assert_eq!(work.value("read_file", arguments).await, expected);
    }
    for (arguments, cause) in [
        (
            json!({ "file_path": "a", "offset": 4 }),
            "the file has 3 lines",
        ),
        (
            json!({ "file_path": "a", "offset": 2, "column": 5 }),
            "past the end of line 2",
        ),
        (
            json!({ "file_path": "a", "offset": 2, "tail": 1 }),
            "leave out offset",
        ),
    ] {
        work.refuses("read_file", arguments, cause).await;
    }
}

#[tokio::test]
async fn pages_are_40_kb_and_following_their_remarks_gives_the_whole_file() {
    let text = format!(
        "{0}{1}\n{0}",
        "a short line\n".repeat(4000),
        "é".repeat(50_001)
    );
    let work = Workspace::with(&[("a", &text)]).await;
    let mut arguments = json!({ "file_path": "a" });
    let mut joined = String::new();
    loop {
        let page = work.output("read_file", arguments).await;
        let content = page.data["content"].as_str().unwrap();
        assert!(content.len() <= 40_000);
        assert_eq!(page.data["totalLines"], 8001);
        joined += content;
        let Some(remark) = page.messages.first() else {
            break;
        };
        let number_after = |word: &str| {
            let (_, rest) = remark.split_once(word)?;
            rest.split([' ', '.']).next()?.parse::<u64>().ok()
        };
        arguments = json!({ "file_path": "a", "offset": number_after("offset "), "column": number_after("column ") });
    }
    assert!(joined == text);

    // A caller who names a number of lines gets them, up to a larger bound.
    let page = work
        .value("read_file", json!({ "file_path": "a", "limit": 4000 }))
        .await;
    assert_eq!(page["content"].as_str().unwrap().len(), 52_000);
    assert_eq!(page.get("truncated"), None);
}

#[tokio::test]
async fn a_file_larger_than_the_guests_memory_is_read_and_searched() {
    let line = format!("{}\n", "x".repeat(99));
    let log = line.repeat(400_000) + "the last line\n";
    let one_line = format!("{0}needle{0}end", "y".repeat(20_000_000));
    let work = Workspace::with(&[("log", &log), ("one-line", &one_line)]).await;

    let page = work
        .value(
            "read_file",
            json!({ "file_path": "log", "offset": 400_000 }),
        )
        .await;
    assert_eq!(
        page,
        json!({ "content": format!("{line}the last line\n"), "totalLines": 400_001 })
    );
    let page = work
        .output("read_file", json!({ "file_path": "log", "tail": 1000 }))
        .await;
    assert_eq!(page.data["firstLine"], 399_602);
    assert_eq!(
        page.messages,
        ["Only the last 400 lines fit; read earlier ones with offset."]
    );

    let found = work
        .output("grep", json!({ "pattern": "needle|last" }))
        .await;
    assert_eq!(found.messages, [""; 0]);
    let matches = &found.data["matches"];
    assert_eq!(
        matches[0],
        json!({ "path": "log", "line": 400_001, "text": "the last line" })
    );
    assert_eq!(matches[1]["column"], 20_000_001);

    let page = work
        .value(
            "read_file",
            json!({ "file_path": "one-line", "column": matches[1]["column"] }),
        )
        .await;
    assert!(page["content"] == one_line[20_000_000..20_040_000]);
    let page = work
        .value("read_file", json!({ "file_path": "one-line", "tail": 1 }))
        .await;
    assert!(page["content"] == one_line[one_line.len() - 40_000..]);
}

#[tokio::test]
async fn both_ends_of_a_file_too_large_to_count_are_read_without_its_middle() {
    let work = Workspace::with(&[("huge", &"head\n".repeat(3000))]).await;
    // The file is sparse, and too large for an offset of 32 bits.
    let mut file = File::options().write(true).open(work.path("huge")).unwrap();
    file.seek(SeekFrom::Start(5 << 30)).unwrap();
    file.write_all(b"\nalmost\nthe end\n").unwrap();

    let page = work
        .output("read_file", json!({ "file_path": "huge" }))
        .await;
    assert_eq!(
        page.data,
        json!({ "content": "head\n".repeat(2000), "truncated": true })
    );
    assert_eq!(
        page.messages,
        ["Cut after line 2000; go on with offset 2001."]
    );
    let page = work
        .value("read_file", json!({ "file_path": "huge", "tail": 2 }))
        .await;
    assert_eq!(page, json!({ "content": "almost\nthe end\n" }));
}
