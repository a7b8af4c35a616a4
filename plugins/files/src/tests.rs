//! The tools, called as the host calls them, on real files.

use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;
use toolbay_sdk::{Value, json, testing};

use crate::grep::{OVERLAP_BYTES, WINDOW_BYTES};
use crate::results::{DEFAULT_PAGE_BYTES, MAX_PAGE_BYTES};

struct Folder(TempDir);

impl Folder {
    fn with(files: &[(&str, &[u8])]) -> Self {
        let folder = Self(TempDir::new().unwrap());
        for (name, bytes) in files {
            fs::create_dir_all(folder.path(name).parent().unwrap()).unwrap();
            fs::write(folder.path(name), bytes).unwrap();
        }
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn bytes(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// Gives the output and messages, or the error, with all paths relative to this folder.
    fn call(&self, tool: &str, mut arguments: Value) -> Result<(Value, String), String> {
        let key = if tool.ends_with("_file") {
            "file_path"
        } else {
            "path"
        };
        arguments[key] = json!(self.path(arguments[key].as_str().unwrap_or("")));
        let relative = |text: &str| text.replace(self.path("").to_str().unwrap(), "");
        let output = testing::call(tool, &arguments).map_err(|error| relative(error.message()))?;
        Ok((
            relative(&output.data).parse().unwrap(),
            relative(&output.messages.join(" ")),
        ))
    }

    fn output(&self, tool: &str, arguments: Value) -> Value {
        self.call(tool, arguments).unwrap().0
    }

    fn edit(&self, name: &str, old: &str, new: &str) -> Result<(Value, String), String> {
        self.call(
            "edit_file",
            json!({ "file_path": name, "old_string": old, "new_string": new }),
        )
    }
}

#[test]
fn the_manifest_is_true_to_the_source() {
    checks::assert_manifest_matches_tools("manifests/files.yaml");
}

#[test]
fn a_range_of_lines_is_read_as_it_is() {
    let folder = Folder::with(&[("a", b"one\r\ntwo\nthree"), ("empty", b"")]);
    for (arguments, content, total) in [
        (json!({ "file_path": "a" }), "one\r\ntwo\nthree", 3),
        (
            json!({ "file_path": "a", "offset": 2, "limit": 1 }),
            "two\n",
            3,
        ),
        (
            json!({ "file_path": "a", "offset": 0, "limit": 1 }),
            "one\r\n",
            3,
        ),
        (
            json!({ "file_path": "a", "offset": 3, "limit": 9 }),
            "three",
            3,
        ),
        (json!({ "file_path": "empty" }), "", 0),
    ] {
        let expected = json!({ "content": content, "totalLines": total });
        assert_eq!(
            folder.call("read_file", arguments),
            Ok((expected, String::new()))
        );
    }
}

#[test]
fn a_cut_read_says_how_to_go_on() {
    let many = "x\n".repeat(2500);
    let wide = format!("{}\n", "x".repeat(999)).repeat(150);
    let long = "é".repeat(60_000);
    let folder = Folder::with(&[
        ("many", many.as_bytes()),
        ("wide", wide.as_bytes()),
        ("long", long.as_bytes()),
    ]);
    for (name, length, expected) in [
        ("many", 4000, "offset 2001"),
        ("wide", DEFAULT_PAGE_BYTES, "offset 41"),
        ("long", DEFAULT_PAGE_BYTES, "offset 1 and column 40001"),
    ] {
        let (output, messages) = folder
            .call("read_file", json!({ "file_path": name }))
            .unwrap();
        assert_eq!(output["content"].as_str().unwrap().len(), length);
        assert_eq!(output["truncated"], true);
        assert!(messages.contains(expected), "{messages}");
    }
}

#[test]
fn what_is_not_text_is_named() {
    let folder = Folder::with(&[
        ("d/image", b"\x89PNG\0\0"),
        ("utf32", b"\xff\xfe\0\0a\0\0\0"),
        ("a", b"one\n"),
    ]);
    for (name, offset, expected) in [
        ("d/image", 1, "`d/image` is a binary file of 6 bytes"),
        ("utf32", 1, "binary"),
        ("d", 1, "`d` is a folder"),
        ("missing", 1, "`missing` does not exist"),
        ("a", 2, "past the end"),
    ] {
        let error = folder
            .call("read_file", json!({ "file_path": name, "offset": offset }))
            .unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn an_edit_keeps_encoding_and_line_ends() {
    let cases: [(&[u8], _, _, &[u8]); 10] = [
        (b"\xef\xbb\xbfa\xe9", "a", "b", b"\xef\xbb\xbfb\xe9"),
        (
            b"a\r\nb\r\nc\r\n",
            "a\nb",
            "1\n2\n3",
            b"1\r\n2\r\n3\r\nc\r\n",
        ),
        (b"a\r\nb\r\nc", "\nb\n", "\n", b"a\r\nc"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"a\r\nb\nc\r\n", "b", "1\r\n2", b"a\r\n1\n2\nc\r\n"),
        (b"\xef\xbb\xbfa", "a", "é", b"\xef\xbb\xbf\xc3\xa9"),
        (
            b"\xff\xfea\0\r\0\n\0",
            "a",
            "b\nc",
            b"\xff\xfeb\0\r\0\n\0c\0\r\0\n\0",
        ),
        (b"\xfe\xff\0a", "a", "😀", b"\xfe\xff\xd8\x3d\xde\x00"),
        (b"caf\xe9 \x80", "café", "thé", b"th\xe9 \x80"),
        (b"price", "price", "$1 $0", b"$1 $0"),
    ];
    for (before, old, new, after) in cases {
        let folder = Folder::with(&[("f", before)]);
        folder.edit("f", old, new).unwrap();
        assert_eq!(folder.bytes("f"), after, "{old:?} to {new:?}");
        assert_eq!(fs::read_dir(folder.path("")).unwrap().count(), 1);
    }
}

#[test]
fn a_refused_edit_changes_nothing() {
    let original = b"x = 1\n\tx = 1\naaa \xe9\n";
    let folder = Folder::with(&[("f", original)]);
    for (old, new, expected) in [
        ("x = 1", "y", "occurs 2 times (at lines 1, 2)"),
        ("aa", "b", "occurs 2 times (at lines 3, 3)"),
        ("  aaa", "b", "first line is at line 3"),
        ("z", "b", "not in the file"),
        ("", "b", "is empty"),
        ("aaa", "aaa", "the same"),
        ("aaa", "€", "Latin-1 has no `€`"),
    ] {
        let error = folder.edit("f", old, new).unwrap_err();
        assert!(error.contains(expected), "{error}");
        assert_eq!(folder.bytes("f"), original);
    }
}

#[test]
fn replace_all_counts_its_replacements() {
    let folder = Folder::with(&[("f", b"a\r\na\na")]);
    let arguments =
        json!({ "file_path": "f", "old_string": "a", "new_string": "b", "replace_all": true });
    assert_eq!(
        folder.output("edit_file", arguments),
        json!({ "path": "f", "replacements": 3 })
    );
    assert_eq!(folder.bytes("f"), b"b\r\nb\nb");
}

#[cfg(unix)]
#[test]
fn an_edit_goes_through_a_link_and_leaves_it_a_link() {
    let folder = Folder::with(&[("d/real", b"a")]);
    std::os::unix::fs::symlink("real", folder.path("d/link")).unwrap();
    folder.edit("d/link", "a", "b").unwrap();
    assert_eq!(folder.bytes("d/real"), b"b");
    assert!(folder.path("d/link").is_symlink());
}

#[test]
fn a_write_makes_folders_and_keeps_an_old_files_form() {
    let folder = Folder::with(&[("dos", b"\xef\xbb\xbfold\r\n"), ("latin", b"\xe9")]);
    let cases: [(_, _, &[u8], _); 3] = [
        ("a/b/new", "x\n", b"x\n", true),
        ("dos", "x\n", b"\xef\xbb\xbfx\r\n", false),
        ("latin", "€", "€".as_bytes(), false),
    ];
    for (name, content, bytes, created) in cases {
        let output = folder.output(
            "write_file",
            json!({ "file_path": name, "content": content }),
        );
        assert_eq!(
            output,
            json!({ "path": name, "bytes": bytes.len(), "created": created })
        );
        assert_eq!(folder.bytes(name), bytes);
    }
    for name in ["a", "other/"] {
        let error = folder
            .call("write_file", json!({ "file_path": name, "content": "" }))
            .unwrap_err();
        assert!(error.contains("a folder"), "{error}");
    }
}

fn project() -> Folder {
    Folder::with(&[
        (".git/info/exclude", b"private.rs\n"),
        (".gitignore", b"\xef\xbb\xbf/target/\r\n*.log\r\n"),
        ("image.png", b"needle\0"),
        ("main.rs", b"one\r\nNeedle\r\nthree\r\n"),
        ("private.rs", b"needle"),
        ("src/.ignore", b"!keep.log\n"),
        ("src/deep/lib.rs", b"needle(\n"),
        ("src/drop.log", b"needle"),
        ("src/keep.log", b"needle"),
        ("target/out.rs", b"needle"),
        ("z/keep.log", b"needle"),
    ])
}

#[test]
fn listings_respect_ignore_files_from_any_start() {
    let folder = project();
    for (arguments, expected) in [
        (
            json!({}),
            json!([".gitignore", "image.png", "main.rs", "src/", "z/"]),
        ),
        (
            json!({ "path": "src", "depth": 2 }),
            json!([
                "src/.ignore",
                "src/deep/",
                "src/deep/lib.rs",
                "src/keep.log"
            ]),
        ),
        (json!({ "path": "target" }), json!(["target/out.rs"])),
        (
            json!({ "path": "z", "include_ignored": true }),
            json!(["z/keep.log"]),
        ),
    ] {
        assert_eq!(
            folder.output("list_files", arguments),
            json!({ "entries": expected, "truncated": false })
        );
    }
}

#[test]
fn globs_match_names_paths_and_absolute_paths() {
    let folder = project();
    for (pattern, expected) in [
        ("*.rs", json!(["main.rs", "src/deep/lib.rs"])),
        ("./*.rs", json!(["main.rs"])),
        ("src/*.rs", json!([])),
        ("missing/*.rs", json!([])),
        ("**/*.{log,png}", json!(["image.png", "src/keep.log"])),
        (
            folder.path("src/**/l?b.rs").to_str().unwrap(),
            json!(["src/deep/lib.rs"]),
        ),
    ] {
        assert_eq!(
            folder.output("glob", json!({ "pattern": pattern }))["files"],
            expected,
            "{pattern}"
        );
    }
    assert!(
        folder
            .call("glob", json!({ "pattern": "{a" }))
            .unwrap_err()
            .contains("not a glob")
    );
}

#[test]
fn grep_finds_lines_in_text_that_is_not_ignored() {
    let folder = project();
    let arguments =
        json!({ "pattern": "^needle$", "ignore_case": true, "glob": "*.rs", "context": 5 });
    assert_eq!(
        folder.output("grep", arguments)["matches"],
        json!([{ "path": "main.rs", "line": 2, "text": "Needle", "before": ["one"], "after": ["three"] }])
    );
    let arguments = json!({ "pattern": "needle", "files_only": true });
    assert_eq!(
        folder.output("grep", arguments)["files"],
        json!(["src/deep/lib.rs", "src/keep.log"])
    );
    let arguments = json!({ "pattern": "needle(", "literal": true, "path": "src/deep/lib.rs" });
    assert_eq!(
        folder.output("grep", arguments)["matches"][0]["text"],
        "needle("
    );
    assert!(
        folder
            .call("grep", json!({ "pattern": "needle(" }))
            .unwrap_err()
            .contains("`literal`")
    );
}

#[test]
fn results_are_bounded_and_say_so() {
    let long = format!("{0}needle{0}\n", "é".repeat(1000)).repeat(400);
    let folder = Folder::with(&[("a", long.as_bytes()), ("b", b"")]);
    let (output, messages) = folder
        .call("grep", json!({ "pattern": "needle", "limit": 1000 }))
        .unwrap();
    let text = output["matches"][0]["text"].as_str().unwrap();
    assert!(text.starts_with('…') && text.contains("needle") && text.ends_with('…'));
    assert!(output["truncated"] == true && messages.starts_with("Cut after"));
    assert!(output.to_string().len() < MAX_PAGE_BYTES);

    assert_eq!(
        folder.output("list_files", json!({ "limit": 1 })),
        json!({ "entries": ["a"], "truncated": true })
    );
    assert_eq!(
        folder.output("list_files", json!({ "limit": 2 }))["truncated"],
        false
    );
}

#[test]
fn a_file_that_an_edit_would_damage_or_cannot_hold_is_refused() {
    let folder = Folder::with(&[("lone-surrogate", b"\xff\xfea\0\x00\xd8")]);
    let huge = fs::File::create(folder.path("huge")).unwrap();
    huge.set_len(crate::text::MAX_EDITED_BYTES + 1).unwrap();
    for (name, expected) in [("lone-surrogate", "binary"), ("huge", "too large to edit")] {
        let error = folder.edit(name, "a", "b").unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn characters_survive_the_boundaries_of_chunks_and_pages() {
    // Each padding puts another byte of the emoji at each boundary.
    for padding in ["", "a", "aa", "aaa"] {
        let text = format!("{padding}{}{padding}", "😀".repeat(300_000));
        let marked = format!("\u{feff}{text}");
        let utf16: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let folder = Folder::with(&[("utf8", text.as_bytes()), ("utf16", &utf16)]);
        for name in ["utf8", "utf16"] {
            let column = (1 << 20) - 1000;
            let page = folder.output("read_file", json!({ "file_path": name, "column": column }));
            let start = text.floor_char_boundary(column - 1);
            let expected = &text[start..start + DEFAULT_PAGE_BYTES];
            assert!(page["content"] == expected, "{name}, {padding:?}");

            let page = folder.output("read_file", json!({ "file_path": name, "tail": 1 }));
            let start = text.ceil_char_boundary(text.len() - DEFAULT_PAGE_BYTES);
            assert!(page["content"] == text[start..], "{name}, {padding:?}");
        }
    }
}

#[test]
fn a_match_is_found_once_wherever_it_lies_among_the_windows() {
    let line = format!("{}\r\n", "x".repeat(1022));
    let passage = "before\r\nneedle one\r\nneedle two\r\nafter\r\n";
    let searched = WINDOW_BYTES - OVERLAP_BYTES;
    for boundary in [searched, WINDOW_BYTES] {
        for shift in [0, 7, 8, 11, 19, 20, 31, 36] {
            let lines_before = boundary / line.len();
            let lead = &line.repeat(lines_before)[shift..];
            let text = format!("{lead}{passage}{}", line.repeat(1024));
            let folder = Folder::with(&[("f", text.as_bytes())]);
            let grep = |pattern: &str| {
                let arguments = json!({ "pattern": pattern, "path": "f", "context": 1 });
                folder.output("grep", arguments)["matches"].take()
            };
            let first = lines_before + 2;
            let expected = json!([
                { "path": "f", "line": first, "text": "needle one", "before": ["before"], "after": ["needle two"] },
                { "path": "f", "line": first + 1, "text": "needle two", "before": ["needle one"], "after": ["after"] },
            ]);
            assert_eq!(grep("^needle|^$"), expected, "{boundary} - {shift}");
            let expected = json!([{
                "path": "f", "line": first, "endLine": first + 1, "text": "needle one\nneedle two",
                "before": ["before"], "after": ["after"],
            }]);
            assert_eq!(grep(r"one\nneedle"), expected, "{boundary} - {shift}");
        }
    }
}

#[test]
fn a_line_longer_than_a_window_is_one_line() {
    let filler = "x".repeat(2 * WINDOW_BYTES);
    let text = format!("first\nstart{filler}needle{filler}needle\nlast");
    let folder = Folder::with(&[("f", text.as_bytes())]);
    let grep = |pattern: &str| {
        let arguments = json!({ "pattern": pattern, "path": "f", "context": 1 });
        folder.output("grep", arguments)["matches"].take()
    };
    let expected = json!([{
        "path": "f", "line": 2, "column": filler.len() + 6,
        "text": format!("…{}needle{}…", &filler[..100], &filler[..294]),
        "before": ["first"], "after": ["last"],
    }]);
    assert_eq!(grep("needle"), expected);
    assert_eq!(
        grep("^last$")[0]["before"],
        json!([format!("start{}…", &filler[..395])])
    );
    assert_eq!(grep("^x|x$"), json!([]));
}
