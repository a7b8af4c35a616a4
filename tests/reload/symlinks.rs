//! Deployments that swap a symlink, and symlinks that lead astray.

use serde_json::json;
use toolbay::{ErrorCode, Status};

use crate::support::{Bay, call, eventually};
use crate::tiny::{answer, comes_to_answer, errors};

#[tokio::test]
async fn the_root_or_a_folder_above_it_may_be_swapped() {
    for (root, inner) in [("current", "."), ("current/tools", "tools")] {
        let bay = Bay::new();
        bay.pair(&format!("release-1/{inner}/tool"), "tool", 1)
            .link("current", "release-1");
        let host = bay
            .builder()
            .manifests(bay.path(root))
            .watch(true)
            .open()
            .await
            .unwrap();
        comes_to_answer(&host, "tool", 1).await;

        bay.pair(&format!("release-2/{inner}/tool"), "tool", 2)
            .link("current", "release-2");
        comes_to_answer(&host, "tool", 2).await;
        bay.pair(&format!("release-2/{inner}/tool"), "tool", 3);
        comes_to_answer(&host, "tool", 3).await;
        bay.link("current", "release-1");
        comes_to_answer(&host, "tool", 1).await;
    }
}

#[tokio::test]
async fn a_kubernetes_volume_is_followed_without_a_failed_call() {
    let bay = Bay::new();
    let mount = |version: u32| {
        bay.pair(&format!("manifests/..{version}/top"), "top", version);
        bay.pair(
            &format!("manifests/..{version}/sub/nested"),
            "nested",
            version,
        );
        bay.link("manifests/..data", &format!("..{version}"));
    };
    mount(1);
    for name in ["top.yaml", "top.wasm", "sub"] {
        bay.link(&format!("manifests/{name}"), &format!("..data/{name}"));
    }
    let host = bay.host().await;

    for version in 2..8 {
        mount(version);
        bay.remove(&format!("manifests/..{}", version - 1));
        for tool in ["top", "nested"] {
            let has_arrived = async || call(&host, tool, json!({})).await.unwrap() == version;
            eventually("the new version answers", has_arrived).await;
        }
    }
    host.reload();
    assert_eq!(host.problems(), []);
}

#[tokio::test]
async fn an_operator_file_behind_a_symlink_is_followed() {
    let bay = Bay::new();
    bay.write("dotfiles/toolbay.yaml", "{}");
    bay.link("toolbay.yaml", "dotfiles/toolbay.yaml");
    let host = bay.pair("manifests/tool", "tool", 1).host().await;
    bay.write(
        "dotfiles/toolbay.yaml",
        "plugins: { tool: { enabled: false } }",
    );
    eventually("the tool is off", async || {
        !host.tool("tool").unwrap().enabled
    })
    .await;
}

#[tokio::test]
async fn symlinks_are_followed_only_inside_the_root() {
    let bay = Bay::new();
    bay.pair("outside/tool", "outside", 1)
        .pair("manifests/.store/tool", "inside", 2);
    bay.write("manifests/borrower.yaml", "name: borrower");
    let links = [
        ("inside", ".store"),
        ("folder", "../outside"),
        ("tool.yaml", "../outside/tool.yaml"),
        ("borrower.wasm", "../outside/tool.wasm"),
        ("circle", "circle"),
        ("itself", "."),
        ("dangling.yaml", "nowhere"),
    ];
    links
        .iter()
        .for_each(|(link, target)| bay.link(&format!("manifests/{link}"), target));
    let host = bay.host().await;

    assert_eq!(answer(&host, "inside").await, Some(json!(2)));
    assert_eq!(
        call(&host, "outside", json!({})).await.unwrap_err().code,
        ErrorCode::ToolNotFound
    );
    assert_eq!(host.tool("borrower").unwrap().status, Status::Broken);
    assert!(errors(&host).contains("is outside the manifests folder"));
    let passed_over = host
        .problems()
        .into_iter()
        .filter(|problem| problem.message.contains("leads out"));
    let passed_over: Vec<_> = passed_over.map(|problem| problem.file).collect();
    assert_eq!(
        passed_over,
        [
            bay.path("manifests/folder"),
            bay.path("manifests/tool.yaml")
        ]
    );
}
