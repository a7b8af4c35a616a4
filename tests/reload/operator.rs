//! The operator file, broken at the start and later.

use toolbay::ErrorKind;

use crate::support::{Bay, eventually};
use crate::tiny::{comes_to_answer, comes_to_report, errors};

#[tokio::test]
async fn a_host_does_not_start_on_a_broken_operator_file() {
    let bay = Bay::new();
    bay.operator("locked: true\nplugnis: {}");
    let error = bay.builder().open().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Setup);
    assert!(
        error.to_string().contains("toolbay.yaml:2") && error.to_string().contains("plugins"),
        "{error}"
    );
    assert!(
        bay.run(&["serve"])
            .exits(2)
            .stderr
            .contains("toolbay.yaml:2")
    );

    bay.remove("toolbay.yaml");
    assert!(bay.run(&["serve"]).exits(2).stderr.contains("toolbay.yaml"));
}

#[tokio::test]
async fn the_last_good_operator_file_holds_while_it_is_broken_empty_or_gone() {
    const OFF: &str = "plugins: { tool: { enabled: false } }";
    let bay = Bay::new();
    let host = bay
        .pair("manifests/tool", "tool", 1)
        .operator(OFF)
        .host()
        .await;

    for content in [
        Some("plugins: ["),
        Some("plugins: { tool: { enabeld: true } }"),
        Some(""),
        None,
    ] {
        match content {
            Some(content) => _ = bay.operator(content),
            None => bay.remove("toolbay.yaml"),
        }
        comes_to_report(&host, "the last good version is in use").await;
        assert!(!host.tool("tool").unwrap().enabled, "{content:?}");
        bay.operator(OFF);
        eventually("the problem is gone", async || errors(&host).is_empty()).await;
    }
    bay.operator("{}");
    comes_to_answer(&host, "tool", 1).await;
}
