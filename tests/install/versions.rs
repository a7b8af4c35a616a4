//! Updating, rolling back and uninstalling, and what each does to the grant.

use std::fs;

use serde_json::json;

use super::registry::Registry;
use super::{author, contents};
use crate::support::Bay;

const KEYS: &str = "capabilities: { key_value: 1MiB }";
const KEYS_AND_HTTP: &str = "capabilities: { key_value: 1MiB, http: ['https://api.example.com'] }";

fn granted() -> Bay {
    let bay = Bay::new();
    let manifest = author(&bay, "1.0.0", &["get_key", "set_key", "echo"], KEYS);
    bay.run(&["install", &manifest])
        .exits(0)
        .says("It waits for a grant: toolbay grant demo");
    assert_eq!(bay.standing("get_key"), "1.0.0 needs-grant");
    bay.sh("grant demo --yes").exits(0);
    bay.sh("call set_key key=k value=kept").exits(0);
    bay
}

#[test]
fn an_update_shows_its_changes_first_and_waits_for_what_it_adds() {
    let bay = granted();
    bay.sh("update").exits(0).prints("`demo` is up to date.");
    author(
        &bay,
        "2.0.0",
        &["get_key", "set_key", "http"],
        KEYS_AND_HTTP,
    );

    bay.refuses("update demo", "add `--yes`")
        .says("`demo`: 1.0.0 -> 2.0.0")
        .says("`http` is new")
        .says("`echo` is gone")
        .says("It now also asks to:\n  - make HTTP requests to https://api.example.com");
    bay.sh("update --yes").exits(0).says("It waits for a grant");
    assert_eq!(bay.standing("get_key"), "2.0.0 needs-grant");

    // The earlier version works under the old grant, and under the new one.
    bay.sh("rollback demo")
        .exits(0)
        .prints("Went back to `demo` 1.0.0");
    assert_eq!(bay.sh("call get_key key=k").gives(), "kept");
    bay.sh("update --yes").exits(0);
    bay.sh("grant demo --yes").exits(0);
    bay.sh("rollback demo").exits(0);
    assert_eq!(bay.standing("echo"), "1.0.0 ready");

    bay.sh("revoke demo").exits(0);
    for version in ["2.0.0", "1.0.0"] {
        bay.sh("rollback demo").exits(0);
        assert_eq!(bay.standing("get_key"), format!("{version} needs-grant"));
    }
}

#[test]
fn only_two_versions_are_kept_and_a_broken_one_replaces_none() {
    let bay = granted();
    bay.refuses("rollback demo", "it has no earlier version");
    for version in ["2.0.0", "3.0.0"] {
        author(&bay, version, &["get_key"], KEYS);
        bay.sh("update --yes").exits(0);
    }
    assert_eq!(
        contents(&bay)
            .keys()
            .filter(|path| path.ends_with("plugin.wasm"))
            .count(),
        2
    );

    author(&bay, "4.0.0", &["no_such_export"], KEYS);
    bay.refuses("update --yes", "it does not load");
    assert_eq!(bay.standing("get_key"), "3.0.0 ready");
}

#[test]
fn whatever_takes_an_uninstalled_name_inherits_nothing() {
    let by_hand = |bay: &Bay| {
        fs::remove_file(bay.path("manifests/demo.yaml")).unwrap();
        fs::remove_file(bay.path("manifests/toolbay.lock")).unwrap();
    };
    let by_command = |bay: &Bay| {
        bay.sh("uninstall demo").exits(0);
        assert!(
            !contents(bay)
                .keys()
                .any(|path| path.to_string_lossy().contains("demo"))
        );
        let count = bay
            .database()
            .query_one("SELECT count(*) FROM key_values", [], |row| row.get(0));
        assert_eq!(count, Ok(0));
        bay.refuses(
            "uninstall demo",
            "there is no installed plugin named `demo`",
        );
    };
    for remove in [&by_command as &dyn Fn(&Bay), &by_hand] {
        let bay = granted();
        remove(&bay);
        bay.sh("install author/demo.yaml").exits(0);
        assert_eq!(bay.standing("get_key"), "1.0.0 needs-grant");
        bay.sh("grant demo --yes").exits(0);
        assert_eq!(bay.sh("call get_key key=k").gives(), json!(null));
    }
}

#[test]
fn nothing_of_the_operators_own_is_overwritten() {
    let bay = granted();
    bay.bundled("add");
    bay.refuses(
        "install author/demo.wasm --name add",
        "the name `add` is taken",
    );
    bay.refuses("install author/demo.wasm --name demo", "uninstall it first");
    bay.refuses(
        "install author/demo.yaml --http https://a.example",
        "it brings its own manifest",
    );
    bay.refuses("uninstall add", "was not installed with `toolbay install`");

    bay.write(
        "manifests/demo.yaml",
        bay.text("manifests/demo.yaml") + "enabled: false\n",
    );
    author(&bay, "2.0.0", &["get_key"], KEYS);
    bay.refuses("update --yes", "has been edited");
    bay.sh("sync").exits(0).prints("keeps its edited manifest");
}

#[test]
fn sync_follows_the_lock_in_both_directions() {
    let (bay, oci) = (Bay::new(), Registry::start());
    let install = |version: &str| {
        bay.run(&[
            "publish",
            &author(&bay, version, &["echo"], ""),
            &oci.reference(version),
        ])
        .exits(0);
        bay.run(&["install", &oci.reference(version), "--yes"])
            .exits(0);
    };
    install("1.0.0");
    let other = bay.colleague();
    other.bundled("add");
    let pull = |lock: String| {
        other.write("manifests/toolbay.lock", lock.replace('\n', "\r\n"));
        other.sh("sync").exits(0)
    };
    install("2.0.0");
    pull(bay.text("manifests/toolbay.lock"));
    assert_eq!(other.standing("echo"), "2.0.0 ready");
    other.sh("rollback demo").exits(0);
    assert_eq!(other.standing("echo"), "1.0.0 ready");

    let mut forged = bay.lock();
    forged["plugins"]["demo"]["current"]["files"] = "ab".repeat(32).into();
    other.write("manifests/toolbay.lock", forged.to_string());
    other
        .sh("sync")
        .exits(1)
        .says("do not have the digest that the lock gives");
    assert_eq!(other.standing("echo"), "1.0.0 ready");
    other.write("manifests/toolbay.lock", "lock_version: 2\nnew: key");
    other.refuses("sync", "upgrade Toolbay");

    bay.sh("uninstall demo").exits(0);
    pull(bay.text("manifests/toolbay.lock")).prints("Removed `demo`.");
    assert_eq!(other.standing("echo"), "absent");
    assert_eq!(other.sh("call add a=1 b=1").gives(), 2);
}
