//! The ways in which files come and go.

use std::fs::{self, File};
use std::io::Write as _;

use serde_json::json;
use tokio::sync::{Notify, mpsc};
use toolbay::{Call, GrantOptions, NativeTool, Status, ToolFilter};

use crate::support::{Bay, call, eventually};
use crate::tiny::{answer, answering, comes_to_answer, comes_to_report, errors};

#[tokio::test]
async fn either_half_may_come_first() {
    let bay = Bay::new();
    let host = bay.host().await;

    bay.write("manifests/second.wasm", answering(2));
    bay.write("manifests/first.yaml", "name: first");
    comes_to_report(&host, "`first.wasm` is missing").await;
    assert_eq!(host.tool("first").unwrap().status, Status::Broken);

    bay.write("manifests/first.wasm", answering(1));
    comes_to_answer(&host, "first", 1).await;
    bay.write("manifests/second.yaml", "name: second");
    comes_to_answer(&host, "second", 2).await;
    assert_eq!(errors(&host), "");
}

#[tokio::test]
async fn no_call_fails_while_a_component_is_copied_byte_by_byte() {
    let bay = Bay::new();
    let host = bay.pair("manifests/tool", "tool", 1).host().await;

    let mut file = File::create(bay.path("manifests/tool.wasm")).unwrap();
    for byte in answering(2) {
        host.reload();
        // A component is whole before the names at its end have come.
        assert!(
            answer(&host, "tool")
                .await
                .is_some_and(|answer| answer == 1 || answer == 2)
        );
        file.write_all(&[byte]).unwrap();
    }
    comes_to_answer(&host, "tool", 2).await;
}

#[tokio::test]
async fn each_way_of_saving_shows() {
    let bay = Bay::new();
    let host = bay.pair("manifests/tool", "tool", 1).host().await;
    let (manifest, component) = (
        bay.path("manifests/tool.yaml"),
        bay.path("manifests/tool.wasm"),
    );
    let shows = async |text: &str| {
        eventually(text, async || {
            host.tool("tool")
                .is_ok_and(|tool| tool.description == text && !tool.stale)
        })
        .await;
    };

    bay.write(
        "manifests/tool.yaml",
        "name: tool\ndescription: Renamed over it.",
    );
    shows("Renamed over it.").await;

    fs::rename(&manifest, bay.path("manifests/tool.yaml~")).unwrap();
    fs::write(&manifest, "name: tool\ndescription: With a backup.").unwrap();
    shows("With a backup.").await;

    let mut truncated = File::create(&manifest).unwrap();
    eventually("the empty file is seen", async || {
        host.tool("tool").unwrap().stale
    })
    .await;
    assert_eq!(answer(&host, "tool").await, Some(json!(1)));
    truncated
        .write_all(b"name: tool\ndescription: Truncated first.")
        .unwrap();
    shows("Truncated first.").await;

    // As `cp -p` and `rsync` do: neither the size nor the time of modification gives the change away.
    let modified = component.metadata().unwrap().modified().unwrap();
    for version in 2..6 {
        let mut file = File::create(&component).unwrap();
        file.write_all(&answering(version))
            .and_then(|()| file.set_modified(modified))
            .unwrap();
        comes_to_answer(&host, "tool", version).await;
    }
}

#[tokio::test]
async fn subfolders_are_followed_as_they_come_move_and_go() {
    let bay = Bay::new();
    let host = bay.host().await;

    bay.pair("manifests/a/b/c/tool", "tool", 1);
    comes_to_answer(&host, "tool", 1).await;
    fs::rename(bay.path("manifests/a"), bay.path("manifests/moved")).unwrap();
    bay.pair("manifests/moved/b/c/tool", "tool", 2);
    comes_to_answer(&host, "tool", 2).await;

    bay.remove("manifests/moved");
    eventually("the tool is gone", async || host.tool("tool").is_err()).await;
}

#[tokio::test]
async fn the_folder_may_be_deleted_and_made_again() {
    let bay = Bay::new();
    let host = bay.pair("manifests/tool", "tool", 1).host().await;

    bay.remove("manifests");
    comes_to_report(&host, "the manifests folder does not exist").await;
    assert!(host.tool("tool").is_err());

    for version in 2..5 {
        bay.pair("manifests/tool", "tool", version);
        comes_to_answer(&host, "tool", version).await;
        assert_eq!(errors(&host), "");
        bay.remove("manifests");
    }
}

#[tokio::test]
async fn some_names_are_passed_over() {
    let bay = Bay::new();
    let stems = [
        ".hidden",
        ".git/tool",
        "node_modules/tool",
        "deep/target/tool",
        "targets/kept",
    ];
    for (number, stem) in (0..).zip(stems) {
        bay.pair(
            &format!("manifests/{stem}"),
            &format!("tool{number}"),
            number,
        );
    }
    for leftover in ["tool.yaml~", "tool.yaml.bak", "#tool.yaml#", "README.md"] {
        bay.write(&format!("manifests/{leftover}"), "name: leftover");
    }
    let host = bay.host().await;
    let names: Vec<_> = host
        .list(&ToolFilter::all())
        .unwrap()
        .into_iter()
        .map(|tool| tool.name)
        .collect();
    assert_eq!((names, host.problems()), (vec!["tool4".to_owned()], vec![]));
}

#[tokio::test]
async fn a_deleted_tool_keeps_its_statistics_and_its_switch() {
    let bay = Bay::new();
    let host = bay.pair("manifests/tool", "tool", 1).host().await;
    assert_eq!(answer(&host, "tool").await, Some(json!(1)));
    host.disable("tool").unwrap();

    bay.remove("manifests/tool.yaml");
    eventually("the tool is gone", async || host.tool("tool").is_err()).await;
    assert_eq!(host.stats().unwrap().total_tools, 0);

    bay.pair("manifests/elsewhere", "tool", 2);
    eventually("the tool is back", async || host.tool("tool").is_ok()).await;
    let tool = host.tool("tool").unwrap();
    assert_eq!((tool.stats.call_count, tool.status), (1, Status::Disabled));
}

#[tokio::test]
async fn calls_in_flight_finish_on_the_version_that_they_began_with() {
    let bay = Bay::new();
    bay.plugin(
        "probe",
        "probe",
        "name: probe\ndependencies: [gate]\ntools: [{ name: nested }]",
    );
    let host = bay.host().await;
    let (entered, mut has_entered) = mpsc::unbounded_channel();
    static OPEN: Notify = Notify::const_new();
    let gate = NativeTool::new("gate", "Wait.", json!({}), move |_| {
        entered.send(()).unwrap();
        async {
            OPEN.notified().await;
            Ok(json!("through"))
        }
    });
    host.register(gate).unwrap();
    host.grant("probe", &GrantOptions::new()).unwrap();

    let meddle = async {
        has_entered.recv().await;
        bay.pair("manifests/probe", "nested", 2);
        comes_to_answer(&host, "nested", 2).await;
        bay.remove("manifests");
        eventually("the tool is gone", async || {
            call(&host, "nested", json!({})).await.is_err()
        })
        .await;
        OPEN.notify_one();
    };
    let (result, ()) = tokio::join!(
        host.call(Call::new("nested", json!({ "tool": "gate" }))),
        meddle
    );
    assert_eq!(result.outcome.unwrap().data, "through");
}
