//! Read-only files that ship with a plugin.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;
use toolbay::{GrantOptions, Host, Status};

use super::{FORMS, assert_fails, assert_has_problem, manifest, run};
use crate::support::Bay;

const ASSETS: &str = "assets: { /usr/share: ./share }";

async fn with_assets(bay: &Bay, form: &str, keys: &str) -> Host {
    bay.write("manifests/run/share/words", "shipped");
    let manifest = manifest(&format!("{ASSETS}\n{keys}"));
    bay.plugin("run/run", form, &manifest).host().await
}

#[tokio::test]
async fn assets_can_be_read_with_no_grant_and_never_changed() {
    for form in FORMS {
        let bay = Bay::new();
        bay.write("manifests/run/share/data.json", r#"{ "name": "data" }"#);
        bay.write("manifests/run/share/deep/broken.yaml", "[");
        let link = bay.path("manifests/run/share/out");
        symlink("../../../toolbay.yaml", link).unwrap();
        let host = with_assets(&bay, form, "").await;

        assert_eq!(host.problems(), []);
        assert!(host.tool("data").is_err());
        assert!(host.tool("run").unwrap().read_only);
        assert_eq!(
            run(&host, "cat /usr/share/words").await,
            Ok(json!("shipped"))
        );
        assert_fails(
            run(&host, "write /usr/share/words x").await,
            "assets are always read-only",
        );
        assert_fails(run(&host, "cat /usr/share/out").await, "leads outside");
        assert_fails(
            run(&host, "cat /usr/share/../run.yaml").await,
            "leads outside",
        );
        assert_fails(run(&host, "cat words").await, "No such file");
    }
}

#[tokio::test]
async fn assets_lie_in_a_subfolder_that_holds_no_plugin() {
    let bay = Bay::new();
    bay.write("manifests/beside/file", "");
    bay.write("manifests/run/file", "");
    bay.write("manifests/run/.git/config", "");
    bay.plugin("run/inner/add", "add", "name: add");
    symlink("../beside", bay.path("manifests/run/link")).unwrap();
    let host = bay.host().await;
    for (path, words) in [
        (".", "not a subfolder"),
        ("../beside", "not a subfolder"),
        ("link", "not a subfolder"),
        (bay.path("state").to_str().unwrap(), "not a subfolder"),
        (".git", "starts with a dot"),
        ("file", "not a folder"),
        ("missing", "not a folder"),
        ("inner", "holds another plugin, `add`"),
    ] {
        let keys = format!("assets: {{ /share: '{path}' }}");
        bay.plugin("run/run", "command-p1", &manifest(&keys));
        host.reload();
        assert_has_problem(&host, words);
        assert_eq!(host.tool("run").unwrap().status, Status::Broken, "{path}");
        assert_eq!(host.tool("add").unwrap().status, Status::Ready, "{path}");
    }
}

#[tokio::test]
async fn assets_expose_no_token_and_keep_to_the_size_limit() {
    let bay = Bay::new();
    let token = bay.write("manifests/run/share/token", "t".repeat(40));
    let operator = format!(
        "principals: {{ ann: {{ token: 'file:{}' }} }}",
        token.display()
    );
    let host = with_assets(bay.operator(&operator), "command-p1", "").await;
    assert_fails(
        run(&host, "cat /usr/share/token").await,
        "would expose a secret",
    );

    let bay = Bay::new();
    bay.write("manifests/run/share/large", vec![0; 1 << 20]);
    let host = with_assets(bay.operator("host: { component: 1MiB }"), "command-p1", "").await;
    assert_has_problem(&host, "raise `host.component`");
}

#[tokio::test]
async fn a_pin_covers_the_assets_and_no_earlier_version_serves_changed_ones() {
    let bay = Bay::new();
    let wrong = format!("sha256: '{}'", "0".repeat(64));
    let host = with_assets(&bay, "command-p1", &wrong).await;
    let message = host.problems().remove(0).message;
    let (_, digest) = message.split_once("its assets is ").unwrap();
    let pin = format!("sha256: '{}'", &digest[..64]);

    // A copy has other times and inodes, and the same digest.
    let bay = Bay::new();
    let host = with_assets(&bay, "command-p1", &pin).await;
    let read = || run(&host, "cat /usr/share/words");
    assert_eq!(read().await, Ok(json!("shipped")));
    bay.write("manifests/run/run.yaml", "name: [");
    host.reload();
    assert_eq!(read().await, Ok(json!("shipped")));

    bay.write(
        "manifests/run/run.yaml",
        manifest(&format!("{ASSETS}\n{pin}")),
    );
    for (file, text) in [("words", "changed"), ("added", "")] {
        let changed = bay.write(&format!("manifests/run/share/{file}"), text);
        host.reload();
        assert_fails(read().await, "update the pin");
        fs::remove_file(changed).unwrap();
        bay.write("manifests/run/share/words", "shipped");
        host.reload();
        assert_eq!(read().await, Ok(json!("shipped")));
    }
}

#[tokio::test]
async fn a_pinned_grant_ends_when_the_assets_change() {
    let bay = Bay::new();
    let host = with_assets(&bay, "command-p1", "capabilities: { env: [PATH] }").await;
    host.grant("run", &GrantOptions::new().pin()).unwrap();
    assert_eq!(host.tool("run").unwrap().status, Status::Ready);
    bay.write("manifests/run/share/words", "changed");
    host.reload();
    assert_eq!(host.tool("run").unwrap().status, Status::NeedsGrant);
}

#[test]
fn an_authors_test_has_the_assets() {
    let bay = Bay::new();
    bay.write("manifests/run/share/words", "shipped");
    let example = "examples: [{ arguments: { words: [cat, /usr/share/words] }, output: shipped }]";
    bay.plugin(
        "run/run",
        "command-p1",
        &manifest(&format!("{ASSETS}\n{example}")),
    );
    bay.run(&["test", "manifests/run"]).exits(0);
}

#[tokio::test]
async fn assets_that_become_a_symlink_before_the_next_scan_are_not_opened() {
    let bay = Bay::new();
    bay.write("private/words", "private");
    drop(with_assets(&bay, "command-p1", "").await);
    let host = bay.builder().open().await.unwrap();
    assert_eq!(
        run(&host, "cat /usr/share/words").await,
        Ok(json!("shipped"))
    );
    bay.remove("manifests/run/share");
    symlink(bay.path("private"), bay.path("manifests/run/share")).unwrap();
    assert_fails(run(&host, "cat /usr/share/words").await, "symlink");
}
