//! A name belongs to one manifest until that file goes.

use serde_json::json;

use crate::support::{Bay, eventually};
use crate::tiny::{answer, comes_to_answer, comes_to_report, errors};

#[tokio::test]
async fn a_newcomer_waits_until_the_owner_goes() {
    let bay = Bay::new();
    let host = bay
        .pair("manifests/m", "tool", 1)
        .pair("manifests/z", "tool", 2)
        .host()
        .await;
    bay.pair("manifests/a", "tool", 3);
    comes_to_report(&host, "a.yaml").await;
    assert_eq!(answer(&host, "tool").await, Some(json!(1)));
    drop(host);

    // Neither a restart nor a broken owner frees the name.
    assert_eq!(bay.run(&["call", "tool"]).json()["output"], 1);
    bay.write("manifests/m.yaml", "name: [");
    let host = bay.host().await;
    assert_eq!(answer(&host, "tool").await, None);
    bay.pair("manifests/m", "tool", 1);
    comes_to_answer(&host, "tool", 1).await;

    bay.remove("manifests/m.yaml");
    comes_to_answer(&host, "tool", 3).await;
    assert!(errors(&host).contains("z.yaml"));
}

#[tokio::test]
async fn a_host_that_has_not_seen_the_owner_does_not_free_its_name() {
    let bay = Bay::new();
    let unaware = bay
        .pair("manifests/old", "old", 1)
        .builder()
        .open()
        .await
        .unwrap();
    bay.pair("manifests/z", "tool", 2)
        .run(&["disable", "old"])
        .exits(0);
    eventually("it has read the state", async || {
        !unaware.tool("old").unwrap().enabled
    })
    .await;

    bay.pair("manifests/a", "tool", 3);
    assert_eq!(bay.run(&["call", "tool"]).json()["output"], 2);
}

#[tokio::test]
async fn a_missing_folder_frees_no_name() {
    let bay = Bay::new();
    let host = bay
        .pair("manifests/z", "tool", 1)
        .builder()
        .open()
        .await
        .unwrap();
    bay.remove("manifests");
    host.reload();
    bay.pair("manifests/z", "tool", 1)
        .pair("manifests/a", "tool", 2);
    host.reload();
    assert_eq!(answer(&host, "tool").await, Some(json!(1)));
}
