//! Paths as models write them.

use serde_json::{Value, json};

use super::Workspace;
use crate::support::{Bay, Ran, call};

const COMPOSED: &str = "caf\u{e9}";
const DECOMPOSED: &str = "cafe\u{301}";

/// Calls a tool of `files` in a process whose home folder is `home`, and gives the result object.
fn call_at_home(bay: &Bay, folder: &str, tool: &str, arguments: Value) -> Value {
    let grant = format!("{{ folders: {{ workspace: {{ access: write, {folder} }} }} }}");
    bay.operator(&format!("plugins: {{ files: {{ grant: {grant} }} }}"));
    let mut command = bay.command(&["call", tool, &arguments.to_string()]);
    Ran::from(command.output().unwrap()).json()
}

#[test]
fn a_tilde_is_the_home_folder_if_that_leads_into_the_workspace() {
    let bay = Bay::new();
    bay.bundled("files").write("home/project/a", "text");
    let write = |folder: &str, path: &str| {
        call_at_home(
            &bay,
            folder,
            "write_file",
            json!({ "file_path": path, "content": "new" }),
        )
    };

    let written = write("path: ./home/project", "~/project/b");
    assert_eq!(written["output"]["path"], json!(bay.path("home/project/b")));
    let found = call_at_home(
        &bay,
        "path: ./home/project",
        "glob",
        json!({ "pattern": "~/project/b*" }),
    );
    assert_eq!(
        found["output"]["files"],
        json!([bay.path("home/project/b")])
    );

    for (folder, path, cause) in [
        ("path: ./home/project", "~/c", "outside the granted folder"),
        (
            "path: ./home/project",
            "~root/c",
            "another user's home folder",
        ),
        (
            "path: ./home/project, mount: /hidden",
            "~/project/c",
            "give a path relative to the workspace",
        ),
    ] {
        let message = write(folder, path)["error"]["message"].to_string();
        assert!(message.contains(cause), "{message}");
    }
    let count = |folder| std::fs::read_dir(bay.path(folder)).unwrap().count();
    assert_eq!([count("home"), count("home/project")], [1, 2]);
}

#[test]
fn the_home_folder_is_told_only_to_a_guest_that_sees_it_in_a_path() {
    let bay = Bay::new();
    let manifest = "{ name: files, tools: [{ name: context }], capabilities: { folders: { workspace: write } } }";
    bay.plugin("files", "probe", manifest);
    bay.write("home/project/a", "");
    bay.write("elsewhere/a", "");
    for (folder, expected) in [
        ("path: ./home/project", json!(bay.path("home"))),
        ("path: ./home/project, mount: /hidden", Value::Null),
        ("path: ./elsewhere", Value::Null),
    ] {
        let result = call_at_home(&bay, folder, "context", json!({}));
        assert_eq!(result["ok"], true, "{result}");
        assert_eq!(result["output"]["home"], expected, "{folder}");
    }
}

#[tokio::test]
async fn a_file_url_is_a_path_and_no_other_url_is() {
    let work = Workspace::with(&[("my notes", "text"), ("~draft", "tilde")]).await;
    let host_path = work.path("my%20notes").display().to_string();
    for url in [
        format!("file://{host_path}"),
        format!("file://localhost{host_path}"),
        format!("FILE:{host_path}"),
        "file:///workspace/my notes".to_owned(),
    ] {
        assert_eq!(work.read(&url).await, "text", "{url}");
    }
    assert_eq!(work.read("~draft").await, "tilde");

    let outside = format!("file://{}", work.bay.path("new").display());
    for (path, cause) in [
        (outside.as_str(), "outside the granted folder"),
        ("file://server/share/x", "not the URL of a local file"),
        ("https://example.com/x", "is a URL, not a path"),
    ] {
        work.refuses(
            "write_file",
            json!({ "file_path": path, "content": "" }),
            cause,
        )
        .await;
        work.refuses("create_directory", json!({ "path": path }), cause)
            .await;
    }
    assert_eq!(work.names(""), ["my notes", "~draft"]);
}

#[tokio::test]
async fn a_name_that_only_looks_the_same_is_found_and_gets_no_twin() {
    for (stored, written) in [
        (COMPOSED, DECOMPOSED),
        (DECOMPOSED, COMPOSED),
        ("Shot 9.41\u{202f}AM", "Shot 9.41 AM"),
        ("Shot 9.41 AM", "Shot 9.41\u{202f}AM"),
    ] {
        let file = format!("{stored}/{stored}.txt");
        let retyped = format!("{written}/{written}.txt");
        let work = Workspace::with(&[(&file, "one"), ("other", "")]).await;

        assert_eq!(work.read(&retyped).await, "one");
        assert_eq!(work.read(&format!("/workspace/{retyped}")).await, "one");
        let found = work
            .value("glob", json!({ "pattern": format!("**/{written}.*") }))
            .await;
        assert_eq!(found["files"], json!([file]));

        let saved = work
            .value(
                "write_file",
                json!({ "file_path": retyped, "content": "two" }),
            )
            .await;
        assert_eq!(saved["created"], false);
        work.value(
            "write_file",
            json!({ "file_path": format!("{written}/new"), "content": "" }),
        )
        .await;
        let made = work
            .value("create_directory", json!({ "path": written }))
            .await;
        assert_eq!(made["created"], false);
        work.refuses(
            "move_file",
            json!({ "source": "other", "destination": retyped }),
            "already exists",
        )
        .await;

        assert_eq!(work.text(&file), "two");
        assert_eq!(work.names("").len(), 2);
        assert_eq!(
            work.names(stored),
            [format!("{stored}.txt"), "new".to_owned()]
        );
    }
}

#[tokio::test]
async fn the_workspaces_own_path_may_be_retyped_too() {
    let bay = Bay::new();
    bay.write(&format!("{DECOMPOSED}/a"), "text");
    let work = Workspace::granted(bay, json!({ "path": format!("./{DECOMPOSED}") }), &[]).await;
    let retyped = work.bay.path(COMPOSED).join("a");
    assert_eq!(work.read(retyped.to_str().unwrap()).await, "text");
}

/// Other systems' file systems may take such names for one.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn twins_that_exist_are_told_apart_and_can_be_renamed() {
    let composed = format!("{COMPOSED} 1");
    let decomposed = format!("{DECOMPOSED} 1");
    let work = Workspace::with(&[(&composed, "composed"), (&decomposed, "decomposed")]).await;
    assert_eq!(work.read(&composed).await, "composed");
    assert_eq!(work.read(&decomposed).await, "decomposed");
    let neither = json!({ "file_path": format!("{COMPOSED}\u{202f}1") });
    work.refuses("delete_file", neither, "write one of them exactly")
        .await;

    work.value("delete_file", json!({ "file_path": composed }))
        .await;
    work.value(
        "move_file",
        json!({ "source": decomposed, "destination": composed }),
    )
    .await;
    assert_eq!(work.names(""), [composed]);
}

#[tokio::test]
async fn empty_text_for_an_optional_argument_means_absent() {
    let work = Workspace::with(&[("a", "text")]).await;
    for (tool, arguments, key) in [
        ("list_files", json!({ "path": "" }), "entries"),
        ("glob", json!({ "pattern": "*", "path": "" }), "files"),
        (
            "grep",
            json!({ "pattern": "text", "path": "", "glob": "", "files_only": true }),
            "files",
        ),
    ] {
        assert_eq!(
            work.value(tool, arguments).await[key],
            json!(["a"]),
            "{tool}"
        );
    }

    let bay = Bay::new();
    let host = bay.bundled("time").host().await;
    let now = call(&host, "current_time", json!({ "timezone": "" })).await;
    assert_eq!(now.unwrap()["timezone"], "UTC");
}
