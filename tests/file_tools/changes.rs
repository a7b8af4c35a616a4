//! Editing, moving, deleting and making folders.

use std::fs;

use serde_json::json;

use super::Workspace;

#[tokio::test]
async fn several_edits_are_made_in_order_or_not_at_all() {
    let work = Workspace::with(&[("a.rs", "fn old() {}\r\nold(); old();\r\n")]).await;
    let rename = json!({ "old_string": "old", "new_string": "new", "replace_all": true });

    let edits = json!([rename, { "old_string": "fn old", "new_string": "pub fn" }]);
    let cause = "edit 2 of 2 failed, so nothing was changed: old_string is not in the file";
    work.refuses(
        "edit_file",
        json!({ "file_path": "a.rs", "edits": edits }),
        cause,
    )
    .await;
    assert_eq!(work.text("a.rs"), "fn old() {}\r\nold(); old();\r\n");

    let edits = json!([rename, { "old_string": "fn new", "new_string": "#[inline]\nfn new" }]);
    let edited = work
        .value("edit_file", json!({ "file_path": "a.rs", "edits": edits }))
        .await;
    assert_eq!(edited, json!({ "path": "a.rs", "replacements": 4 }));
    assert_eq!(
        work.text("a.rs"),
        "#[inline]\r\nfn new() {}\r\nnew(); new();\r\n"
    );
    assert_eq!(work.names(""), ["a.rs"]);
}

#[tokio::test]
async fn an_edit_is_given_in_exactly_one_form() {
    let work = Workspace::with(&[("a", "one two")]).await;
    let edits = json!([{ "old_string": "one", "new_string": "1" }]);
    for (mut arguments, cause) in [
        (json!({}), "give old_string and new_string, or else edits"),
        (json!({ "old_string": "one" }), "new_string is missing"),
        (
            json!({ "old_string": "two", "new_string": "2", "edits": edits }),
            "inside each edit",
        ),
        (
            json!({ "replace_all": true, "edits": edits }),
            "inside each edit",
        ),
    ] {
        arguments["file_path"] = "a".into();
        work.refuses("edit_file", arguments, cause).await;
    }
    assert_eq!(work.text("a"), "one two");

    let padded = json!({ "file_path": "a", "old_string": "", "new_string": "", "edits": edits });
    work.value("edit_file", padded).await;
    let padded = json!({ "file_path": "a", "old_string": "two", "new_string": "2", "edits": [] });
    work.value("edit_file", padded).await;
    assert_eq!(work.text("a"), "1 2");
}

#[tokio::test]
async fn an_empty_content_or_new_string_is_a_value() {
    let work = Workspace::with(&[("a", "one two"), ("b", "text")]).await;
    work.value(
        "edit_file",
        json!({ "file_path": "a", "old_string": " two", "new_string": "" }),
    )
    .await;
    work.value("write_file", json!({ "file_path": "b", "content": "" }))
        .await;
    assert_eq!([work.text("a"), work.text("b")], ["one", ""]);
}

#[cfg(unix)]
#[tokio::test]
async fn a_change_keeps_the_owner_and_the_mode() {
    use std::os::unix::fs::{MetadataExt as _, PermissionsExt as _, chown};

    let work = Workspace::with(&[("edited", "a"), ("written", "a"), ("linked", "a")]).await;
    fs::hard_link(work.path("linked"), work.path("second-name")).unwrap();
    // Only root can give a file away. For anyone else, the owner to keep is oneself.
    let own = fs::metadata(work.path("edited")).unwrap();
    let (user, group) = if own.uid() == 0 {
        (4321, 8765)
    } else {
        (own.uid(), own.gid())
    };
    for name in ["edited", "written", "linked"] {
        chown(work.path(name), Some(user), Some(group)).unwrap();
        fs::set_permissions(work.path(name), fs::Permissions::from_mode(0o750)).unwrap();
    }

    for name in ["edited", "linked"] {
        work.value(
            "edit_file",
            json!({ "file_path": name, "old_string": "a", "new_string": "b" }),
        )
        .await;
    }
    work.value(
        "write_file",
        json!({ "file_path": "written", "content": "b" }),
    )
    .await;
    for name in ["edited", "written", "linked"] {
        let after = fs::metadata(work.path(name)).unwrap();
        assert_eq!(work.text(name), "b");
        assert_eq!(
            [after.uid(), after.gid(), after.mode() & 0o7777],
            [user, group, 0o750],
            "{name}"
        );
    }
}

#[tokio::test]
async fn a_move_makes_its_folders_and_takes_a_folder_whole() {
    let work = Workspace::with(&[("util.rs", "util"), ("old/deep/a", "a")]).await;
    let moved = work
        .value(
            "move_file",
            json!({ "source": "util.rs", "destination": "src/text/mod.rs" }),
        )
        .await;
    assert_eq!(
        moved,
        json!({ "source": "util.rs", "destination": "src/text/mod.rs", "replaced": false })
    );
    work.value(
        "move_file",
        json!({ "source": "old/", "destination": "/workspace/src/new/" }),
    )
    .await;

    assert_eq!(
        [work.text("src/text/mod.rs"), work.text("src/new/deep/a")],
        ["util", "a"]
    );
    assert_eq!(work.names(""), ["src"]);
}

#[tokio::test]
async fn a_move_replaces_only_a_file_and_only_when_asked() {
    let work = Workspace::with(&[("a", "a"), ("b", "b"), ("d/c", "c")]).await;
    for (source, destination, overwrite, cause) in [
        ("a", "b", false, "`b` already exists; set overwrite"),
        ("a", "d", true, "give `d/a` as the destination"),
        ("a", "new/", true, "give `new/a` as the destination"),
        ("d", "b", true, "a folder cannot replace"),
        ("d", "d/e/f", true, "into itself"),
        ("a", "/workspace/a", true, "are the same"),
        ("a", "b/c", true, "uses a file as if it were a folder"),
        ("a", "../out", true, "outside the granted folder"),
        ("a", "", true, "destination is empty"),
        ("missing", "new/x", true, "`missing` does not exist"),
        (".", "new", true, "the workspace itself"),
    ] {
        let arguments =
            json!({ "source": source, "destination": destination, "overwrite": overwrite });
        work.refuses("move_file", arguments, cause).await;
    }
    assert_eq!(work.names(""), ["a", "b", "d"]);
    assert_eq!(work.names("d"), ["c"]);
    assert_eq!(work.text("b"), "b");

    let moved = work
        .value(
            "move_file",
            json!({ "source": "a", "destination": "b", "overwrite": true }),
        )
        .await;
    assert_eq!(moved["replaced"], true);
    assert_eq!(work.names(""), ["b", "d"]);
    assert_eq!(work.text("b"), "a");
}

#[tokio::test]
async fn a_full_folder_is_deleted_only_when_asked() {
    let work = Workspace::with(&[("a", ""), ("full/deep/b", "")]).await;
    fs::create_dir(work.path("empty")).unwrap();
    // More than one read of the folder gives, and more than a guest may hold open.
    for number in 0..600 {
        fs::write(work.path(&format!("full/file-number-{number}")), "").unwrap();
    }
    work.refuses(
        "delete_file",
        json!({ "file_path": "full" }),
        "not empty; set recursive",
    )
    .await;
    assert_eq!(work.names("full").len(), 601);

    for (name, recursive, kind) in [
        ("a", false, "file"),
        ("empty", false, "folder"),
        ("full", true, "folder"),
    ] {
        let deleted = work
            .value(
                "delete_file",
                json!({ "file_path": name, "recursive": recursive }),
            )
            .await;
        assert_eq!(deleted, json!({ "path": name, "kind": kind }));
    }
    assert_eq!(work.names(""), [""; 0]);
    work.refuses(
        "delete_file",
        json!({ "file_path": "a" }),
        "`a` does not exist",
    )
    .await;
}

#[tokio::test]
async fn the_workspace_itself_is_never_deleted() {
    let work = Workspace::with(&[("d/e/a", "kept")]).await;
    let host_path = work.bay.path("work").display().to_string();
    let itself = "the workspace itself";
    for (path, cause) in [
        (".", itself),
        ("./", itself),
        ("d/..", itself),
        ("/workspace", itself),
        ("/workspace/", itself),
        ("file:///workspace", itself),
        (&host_path, itself),
        ("", "file_path is empty"),
        ("d/e/..", "name the folder itself"),
        ("..", "outside the granted folder"),
        ("/", "outside the granted folder"),
    ] {
        work.refuses(
            "delete_file",
            json!({ "file_path": path, "recursive": true }),
            cause,
        )
        .await;
    }
    assert_eq!(work.text("d/e/a"), "kept");
}

#[tokio::test]
async fn a_folder_is_created_once() {
    let work = Workspace::with(&[("file", "")]).await;
    for created in [true, false] {
        let made = work
            .value("create_directory", json!({ "path": "a/b" }))
            .await;
        assert_eq!(made, json!({ "path": "a/b", "created": created }));
        assert!(work.path("a/b").is_dir());
    }
    work.refuses(
        "create_directory",
        json!({ "path": "file" }),
        "exists, and is not a folder",
    )
    .await;
    work.refuses(
        "create_directory",
        json!({ "path": "../out" }),
        "outside the granted folder",
    )
    .await;
}
