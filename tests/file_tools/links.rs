//! Symbolic links, above all absolute ones, which the host has to resolve for a guest.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;

use super::Workspace;
use crate::support::{Bay, call};

impl Workspace {
    /// Makes a link that holds the host's path of `target`, which is relative to the workspace.
    fn link_absolutely(&self, link: &str, target: &str) {
        symlink(self.path(target), self.path(link)).unwrap();
    }
}

#[tokio::test]
async fn an_absolute_link_that_stays_inside_is_followed() {
    for grant in [
        json!({ "path": "./work" }),
        json!({ "path": "./work", "mount": "/project" }),
    ] {
        let work =
            Workspace::granted(Bay::new(), grant, &[("real/a", "one"), ("x/y/other", "")]).await;
        work.link_absolutely("x/y/file", "real/a");
        work.link_absolutely("folder", "real");
        work.link_absolutely("chain", "folder/../x/y/file");
        work.link_absolutely("root", "");
        symlink("x/y", work.path("relative")).unwrap();

        for path in [
            "x/y/file",
            "folder/a",
            "chain",
            "root/root/real/a",
            "relative/file",
        ] {
            assert_eq!(work.read(path).await, "one", "{path}");
        }
        let listed = work.value("list_files", json!({ "path": "folder" })).await;
        assert_eq!(listed["entries"], json!(["folder/a"]));
        let found = work
            .value("grep", json!({ "pattern": "one", "path": "folder/" }))
            .await;
        assert_eq!(found["matches"][0]["path"], "folder/a");

        let edit =
            json!({ "file_path": "relative/file", "old_string": "one", "new_string": "two" });
        work.value("edit_file", edit).await;
        assert_eq!(work.text("real/a"), "two");
        assert!(work.path("x/y/file").is_symlink());

        work.value(
            "write_file",
            json!({ "file_path": "folder/new/b", "content": "b" }),
        )
        .await;
        work.value(
            "move_file",
            json!({ "source": "folder/new/b", "destination": "root/real/c" }),
        )
        .await;
        work.value("delete_file", json!({ "file_path": "folder/new" }))
            .await;
        work.value("delete_file", json!({ "file_path": "folder/a" }))
            .await;
        assert_eq!(work.names("real"), ["c"]);
    }
}

#[tokio::test]
async fn no_absolute_link_leads_outside_or_shows_a_hidden_path() {
    let grant = json!({ "path": "./work", "mount": "/project" });
    let work = Workspace::granted(Bay::new(), grant, &[("d/a", "inside")]).await;
    let private = work.bay.write("work-private/file", "private");
    symlink(&private, work.path("sibling")).unwrap();
    work.link_absolutely("climbing", "d/../../work-private/file");
    work.link_absolutely("indirect", "sibling");
    work.link_absolutely("returning", "../work/d/a");
    work.link_absolutely("loop", "loop");
    work.link_absolutely("root", "");

    let hidden = work.bay.path("").display().to_string();
    for path in [
        "sibling",
        "climbing",
        "indirect",
        "returning",
        "loop",
        "root/../work-private/file",
    ] {
        for (tool, arguments) in [
            ("read_file", json!({ "file_path": path })),
            (
                "write_file",
                json!({ "file_path": path, "content": "changed" }),
            ),
        ] {
            let message = work
                .refuses(tool, arguments, "outside the granted folder")
                .await;
            assert!(!message.contains(&hidden), "{message}");
        }
    }
    assert_eq!(fs::read_to_string(private).unwrap(), "private");
}

#[tokio::test]
async fn a_guest_reads_an_absolute_link_as_a_relative_one_or_not_at_all() {
    let bay = Bay::new();
    let manifest =
        "{ name: read_link, export: read_link, capabilities: { folders: { work: read } } }";
    let grant = "{ folders: { work: { path: ./work, access: read, mount: /project } } }";
    bay.plugin("read_link", "probe", manifest)
        .operator(&format!("plugins: {{ read_link: {{ grant: {grant} }} }}"))
        .write("work/d/e/a", "");
    for (link, target, expected) in [
        ("top", "work/d/e/a", Some("d/e/a")),
        ("d/e/deep", "work/d/missing", Some("../../d/missing")),
        ("root", "work", Some(".")),
        ("outside", "state", None),
        ("returning", "work/../work/d", None),
    ] {
        symlink(bay.path(target), bay.path("work").join(link)).unwrap();
        let read = call(&bay.host().await, "read_link", json!({ "path": link })).await;
        assert_eq!(read.ok(), expected.map(|target| json!(target)), "{link}");
    }
}

#[tokio::test]
async fn a_pipe_behind_an_absolute_link_is_not_opened() {
    let bay = Bay::new();
    let manifest = "{ name: read, export: read, capabilities: { folders: { work: read } } }";
    bay.plugin("read", "probe", manifest)
        .operator(
            "plugins: { read: { grant: { folders: { work: { path: ./work, access: read } } } } }",
        )
        .write("work/a", "");
    let made = std::process::Command::new("mkfifo")
        .arg(bay.path("work/pipe"))
        .status();
    assert!(made.unwrap().success());
    symlink(bay.path("work/pipe"), bay.path("work/link")).unwrap();

    let refusal = call(&bay.host().await, "read", json!({ "path": "link" }))
        .await
        .unwrap_err();
    assert!(
        refusal.message.contains("neither a file nor a folder"),
        "{refusal}"
    );
}

#[tokio::test]
async fn a_link_is_moved_and_deleted_without_what_it_leads_to() {
    let work = Workspace::with(&[("real/a", "kept"), ("doomed/b", "")]).await;
    work.link_absolutely("link", "real");
    work.link_absolutely("doomed/absolute", "real");
    symlink("../real", work.path("doomed/relative")).unwrap();

    work.value(
        "move_file",
        json!({ "source": "link/", "destination": "moved" }),
    )
    .await;
    let deleted = work
        .value(
            "delete_file",
            json!({ "file_path": "moved/.", "recursive": true }),
        )
        .await;
    assert_eq!(deleted["kind"], "link");
    work.value(
        "delete_file",
        json!({ "file_path": "doomed", "recursive": true }),
    )
    .await;
    assert_eq!(work.names(""), ["real"]);
    assert_eq!(work.text("real/a"), "kept");
}

#[tokio::test]
async fn a_workspace_granted_by_a_link_is_the_same_under_its_real_path() {
    let bay = Bay::new();
    symlink("work", bay.path("alias")).unwrap();
    let work = Workspace::granted(bay, json!({ "path": "./alias" }), &[("a", "kept")]).await;
    work.link_absolutely("by-real-path", "a");
    symlink(work.bay.path("alias/a"), work.path("by-alias")).unwrap();
    assert_eq!(
        [work.read("by-real-path").await, work.read("by-alias").await],
        ["kept"; 2]
    );

    let delete = json!({ "file_path": work.bay.path("work"), "recursive": true });
    assert!(call(&work.host, "delete_file", delete).await.is_err());
    assert_eq!(work.text("a"), "kept");
}

#[tokio::test]
async fn a_link_does_not_replace_the_file_that_it_leads_to() {
    let work = Workspace::with(&[("real", "kept")]).await;
    symlink("real", work.path("link")).unwrap();
    let onto_its_target = json!({ "source": "link", "destination": "real", "overwrite": true });
    work.refuses("move_file", onto_its_target, "a link does not replace")
        .await;
    assert_eq!(work.text("real"), "kept");
}
