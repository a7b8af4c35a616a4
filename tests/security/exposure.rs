//! Grants through which a tool could widen its own rights, or another's.

use serde_json::json;
use toolbay::{GrantOptions, Status};

use super::{assert_stopped, folder, probe, refresh};
use crate::support::{Bay, shared_cache};

fn asks_for_a_folder(bay: &Bay, name: &str, access: &str) {
    probe(
        bay,
        name,
        &["echo"],
        json!({ "capabilities": { "folders": { "work": access } } }),
    );
}

#[tokio::test]
async fn the_hosts_own_files_cannot_be_granted_in_any_way() {
    let bay = Bay::new();
    asks_for_a_folder(&bay, "reader", "read");
    asks_for_a_folder(&bay, "writer", "write");
    bay.write("keys/ci.token", "0123456789");
    let open = async |plugins, bound: Option<&std::path::Path>| {
        let file = json!({ "principals": { "ci": { "token": format!("file:{}", bay.path("keys/ci.token").display()) } }, "plugins": plugins });
        let builder = bay
            .builder()
            .config(bay.write("etc/toolbay.yaml", file.to_string()));
        let host = bound
            .into_iter()
            .fold(builder, |builder, path| builder.folder("work", path))
            .open()
            .await
            .unwrap();
        host.loaded().await;
        host
    };

    for (plugin, path, cause) in [
        ("reader", bay.path("state"), "expose the state"),
        ("reader", bay.path("manifests/../state"), "expose the state"),
        ("reader", shared_cache(), "expose the c"),
        ("reader", bay.path("etc"), "expose the operator file"),
        ("reader", bay.path("keys"), "expose a secret or a token"),
        ("reader", bay.path(""), "expose"),
        ("writer", bay.path("manifests"), "change the manifests"),
        (
            "writer",
            folder(&bay, "manifests/inner"),
            "change the manifests",
        ),
    ] {
        let refusal = open(json!({}), None)
            .await
            .grant(plugin, &GrantOptions::new().folder("work", &path));
        let refusal = refusal.unwrap_err().to_string();
        assert!(refusal.contains(cause), "{}: {refusal}", path.display());

        let written = |path| json!({ plugin: { "grant": { "folders": { "work": { "path": path, "access": "write" } } } } });
        for host in [
            open(written(Some(&path)), None).await,
            open(written(None), Some(&path)).await,
        ] {
            assert_stopped(&host, &format!("{plugin}_echo"), Status::NeedsGrant, cause);
        }
    }
    open(json!({}), None)
        .await
        .grant(
            "reader",
            &GrantOptions::new().folder("work", bay.path("manifests")),
        )
        .unwrap();
}

#[cfg(unix)]
#[tokio::test]
async fn a_symlink_hides_no_exposure() {
    use std::os::unix::fs::symlink;

    let bay = Bay::new();
    asks_for_a_folder(&bay, "reader", "read");
    asks_for_a_folder(&bay, "writer", "write");
    let host = bay.host().await;
    let grant =
        |plugin, path| host.grant(plugin, &GrantOptions::new().folder("work", bay.path(path)));

    symlink(bay.path("state"), bay.path("innocent")).unwrap();
    assert!(
        grant("reader", "innocent")
            .unwrap_err()
            .to_string()
            .contains("expose the state")
    );

    symlink(folder(&bay, "elsewhere"), folder(&bay, "work").join("link")).unwrap();
    grant("writer", "work").unwrap();
    assert!(
        grant("reader", "work/link")
            .unwrap_err()
            .to_string()
            .contains("could replace it")
    );
}

#[tokio::test]
async fn no_tool_can_replace_the_root_of_another_grant() {
    for order in [["reader", "writer"], ["writer", "reader"]] {
        let bay = Bay::new();
        asks_for_a_folder(&bay, "reader", "read");
        asks_for_a_folder(&bay, "writer", "write");
        let host = bay.host().await;
        let grant = |plugin, path| {
            host.grant(
                plugin,
                &GrantOptions::new().folder("work", folder(&bay, path)),
            )
        };
        let [first, second] = order.map(|plugin| {
            grant(
                plugin,
                if plugin == "reader" {
                    "work/docs"
                } else {
                    "work"
                },
            )
        });
        first.unwrap();
        assert!(
            second
                .unwrap_err()
                .to_string()
                .contains("`writer` could replace it")
        );
        order
            .into_iter()
            .for_each(|plugin| grant(plugin, "work").unwrap());
    }
}

#[tokio::test]
async fn a_variable_that_becomes_a_token_is_withdrawn() {
    let bay = Bay::new();
    probe(
        &bay,
        "spy",
        &["env"],
        json!({ "capabilities": { "env": ["PATH"] } }),
    );
    let host = bay.host().await;
    host.grant("spy", &GrantOptions::new()).unwrap();

    bay.operator("principals: {ci: {token: 'env:PATH'}}");
    refresh(&host).await;
    assert_stopped(
        &host,
        "spy_env",
        Status::NeedsGrant,
        "holds a secret or a token",
    );
    assert!(host.grant("spy", &GrantOptions::new()).is_err());
}
