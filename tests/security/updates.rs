//! A grant holds for what the operator saw, and for nothing that came later.

use std::fs;

use futures_util::future::join_all;
use serde_json::{Value, json};
use toolbay::{ErrorCode, GrantOptions, Host, Status};

use super::server::Server;
use super::{assert_fails, assert_stopped, folder, probe, refresh};
use crate::support::{Bay, call, component, eventually};

/// Changes keys of the granted manifest. Null removes one.
fn install(bay: &Bay, stem: &str, changes: Value) {
    let mut manifest = json!({
        "name": "notes",
        "export": "read",
        "capabilities": { "folders": { "work": "read" } },
        "read_only": true,
        "requires_approval": true,
        "roles": ["staff"],
    });
    let keys = manifest.as_object_mut().unwrap();
    keys.extend(changes.as_object().unwrap().clone());
    keys.retain(|_, value| !value.is_null());
    bay.plugin(stem, "probe", &manifest.to_string());
}

fn notes_bay() -> Bay {
    let bay = Bay::new();
    bay.bundled("add").write("work/note", "tide tables");
    install(&bay, "notes", json!({}));
    bay
}

fn grant(bay: &Bay, host: &Host, options: GrantOptions) {
    host.grant("notes", &options.folder("work", folder(bay, "work")))
        .unwrap();
}

const WRITTEN_GRANT: &str =
    "plugins: {notes: {grant: {folders: {work: {path: work, access: read}}}}}";

async fn read(host: &Host) -> Result<Value, toolbay::CallError> {
    let call = toolbay::Call::new("notes", json!({ "path": "note" })).approved();
    host.call(call).await.outcome.map(|output| output.data)
}

fn asking(key: &str, more: Value) -> Value {
    json!({ "capabilities": { "folders": { "work": "read" }, key: more } })
}

#[tokio::test]
async fn a_plugin_that_asks_waits_and_names_the_command() {
    let bay = notes_bay();
    let host = bay.host().await;
    assert_fails(
        read(&host).await,
        ErrorCode::ToolUnavailable,
        "grant notes --folder work=PATH",
    );
    grant(&bay, &host, GrantOptions::new());
    assert_eq!(read(&host).await.unwrap(), "tide tables");
}

#[tokio::test]
async fn an_update_that_asks_for_more_or_drops_a_guard_waits_again() {
    for in_the_file in [false, true] {
        let bay = notes_bay();
        let host = bay
            .operator(if in_the_file { WRITTEN_GRANT } else { "" })
            .host()
            .await;
        if !in_the_file {
            grant(&bay, &host, GrantOptions::new());
        }
        for (update, cause) in [
            (
                asking("folders", json!({ "work": "write" })),
                "change the folder `work`",
            ),
            (
                asking("folders", json!({ "work": "read", "home": "read" })),
                "the folder `home`",
            ),
            (
                asking("http", json!(["https://example.com"])),
                "https://example.com",
            ),
            (asking("env", json!(["TZ"])), "`TZ`"),
            (json!({ "dependencies": ["add"] }), "`add`"),
            (json!({ "read_only": null }), "`read_only`"),
            (json!({ "requires_approval": null }), "`requires_approval`"),
            (json!({ "roles": null }), "`roles`"),
            (json!({ "roles": ["staff", "guests"] }), "`roles`"),
            (
                json!({ "export": null, "tools": [{ "name": "notes", "export": "read" }, { "name": "open", "export": "read", "roles": [] }] }),
                "`open`",
            ),
        ] {
            install(
                &bay,
                "notes",
                json!({ "version": "2.0.0", "roles": ["staff"] }),
            );
            refresh(&host).await;
            assert_eq!(read(&host).await.unwrap(), "tide tables");

            install(&bay, "notes", update);
            refresh(&host).await;
            assert_fails(read(&host).await, ErrorCode::ToolUnavailable, cause);
            assert_stopped(&bay.host().await, "notes", Status::NeedsGrant, cause);
        }
        grant(&bay, &host, GrantOptions::new());
        assert_eq!(read(&host).await.unwrap(), "tide tables");
    }
}

#[tokio::test]
async fn a_secret_does_not_follow_an_update_to_another_place() {
    let bay = notes_bay();
    let sending = |origin: &str, header: &str| {
        let secrets = json!({ "token": { "origin": origin, "header": header } });
        json!({ "capabilities": { "http": ["*"], "secrets": secrets } })
    };
    install(
        &bay,
        "notes",
        sending("https://api.example.com", "Authorization"),
    );
    let (host, token) = (bay.host().await, bay.write("token", "0123456789"));
    host.grant(
        "notes",
        &GrantOptions::new().secret("token", format!("file:{}", token.display())),
    )
    .unwrap();
    assert_eq!(host.tool("notes").unwrap().status, Status::Ready);

    for (origin, header) in [
        ("https://api.example.com", "X-Public"),
        ("https://example.org", "Authorization"),
    ] {
        install(&bay, "notes", sending(origin, header));
        refresh(&host).await;
        assert_stopped(&host, "notes", Status::NeedsGrant, "the secret `token`");
    }
    assert!(
        host.grant("notes", &GrantOptions::new())
            .unwrap_err()
            .to_string()
            .contains("--secret token=")
    );
}

#[tokio::test]
async fn only_a_pinned_grant_stops_at_a_changed_component() {
    let changed = [
        fs::read(component("probe")).unwrap(),
        b"\x00\x02\x01x".to_vec(),
    ]
    .concat();
    for (options, expected) in [
        (GrantOptions::new(), Status::Ready),
        (GrantOptions::new().pin(), Status::NeedsGrant),
    ] {
        let bay = notes_bay();
        let host = bay.host().await;
        grant(&bay, &host, options);
        assert_eq!(host.tool("notes").unwrap().status, Status::Ready);
        bay.write("manifests/notes.wasm", &changed);
        assert_eq!(bay.host().await.tool("notes").unwrap().status, expected);
    }
}

#[tokio::test]
async fn a_component_that_breaks_its_manifests_pin_does_not_run() {
    let bay = Bay::new();
    bay.plugin(
        "add",
        "add",
        &format!("{{name: add, sha256: '{}'}}", "ab".repeat(32)),
    );
    assert_fails(
        call(&bay.host().await, "add", json!({ "a": 1, "b": 1 })).await,
        ErrorCode::ToolUnavailable,
        "sha256",
    );
}

#[tokio::test]
async fn a_second_manifest_takes_neither_the_name_nor_the_grant() {
    for in_the_file in [false, true] {
        let bay = notes_bay();
        let host = bay
            .operator(if in_the_file { WRITTEN_GRANT } else { "" })
            .host()
            .await;
        if !in_the_file {
            grant(&bay, &host, GrantOptions::new());
        }
        // Both sort before the owner. One wants the plugin's name, and one its tool's.
        install(&bay, "a", json!({ "export": "list" }));
        bay.plugin(
            "b",
            "probe",
            "{name: b, tools: [{name: notes, export: echo}]}",
        );
        refresh(&host).await;
        for host in [&host, &bay.host().await] {
            assert_eq!(read(host).await.unwrap(), "tide tables");
            let problems = host.problems();
            assert_eq!(
                problems
                    .iter()
                    .filter(|p| p.to_string().contains("belongs to notes.yaml"))
                    .count(),
                2
            );
        }

        for gone in ["manifests/b.yaml", "manifests/notes.yaml"] {
            fs::remove_file(bay.path(gone)).unwrap();
        }
        refresh(&host).await;
        eventually("the name has passed on", async || {
            host.tool("notes")
                .is_ok_and(|tool| tool.status == Status::NeedsGrant)
        })
        .await;
        assert_fails(
            read(&host).await,
            ErrorCode::ToolUnavailable,
            "another manifest",
        );
    }
}

#[tokio::test]
async fn a_plugin_gets_only_what_is_both_asked_for_and_granted() {
    let bay = notes_bay();
    let manifest = "{name: notes, capabilities: {folders: {work: read}}, tools: [{name: write}, {name: context}]}";
    bay.plugin("notes", "probe", manifest)
        .write("more/note", "");
    bay.operator(
        "plugins: {notes: {grant: {folders: {work: {path: work, access: write}, more: {path: more}}}}}",
    );
    let host = bay.host().await;
    let written = call(
        &host,
        "write",
        json!({ "path": "/work/note", "content": "" }),
    )
    .await;
    assert_eq!(written.unwrap_err().code, ErrorCode::ToolExecutionFailed);
    let folders = call(&host, "context", json!({})).await.unwrap()["folders"].to_string();
    assert!(
        folders.contains("work") && !folders.contains("more"),
        "{folders}"
    );
}

#[tokio::test]
async fn reset_does_not_bring_back_what_was_revoked() {
    let bay = notes_bay();
    let host = bay.operator(WRITTEN_GRANT).host().await;
    assert_eq!(read(&host).await.unwrap(), "tide tables");
    host.revoke("notes").unwrap();
    for _ in 0..2 {
        host.reset("notes").unwrap();
        assert_fails(
            read(&host).await,
            ErrorCode::ToolUnavailable,
            "needs a grant",
        );
        assert_stopped(
            &bay.host().await,
            "notes",
            Status::NeedsGrant,
            "needs a grant",
        );
        grant(&bay, &host, GrantOptions::new());
        assert_eq!(read(&host).await.unwrap(), "tide tables");
    }
}

#[tokio::test]
async fn a_locked_file_decides() {
    let bay = notes_bay();
    let host = bay.host().await;
    grant(&bay, &host, GrantOptions::new());
    host.enable("add").unwrap();

    bay.operator("{locked: true, plugins: {add: {enabled: false}}}");
    refresh(&host).await;
    assert_fails(
        read(&host).await,
        ErrorCode::ToolUnavailable,
        "needs a grant",
    );
    assert_eq!(host.tool("add").unwrap().status, Status::Disabled);
    let config = json!({ "key": 1 }).as_object().unwrap().clone();
    for change in [
        host.grant("notes", &GrantOptions::new()),
        host.enable("add"),
        host.configure("notes", config),
    ] {
        assert!(change.unwrap_err().to_string().contains("`locked`"));
    }

    bay.operator(&format!("locked: true\n{WRITTEN_GRANT}"));
    refresh(&host).await;
    host.disable("notes").unwrap();
    assert_fails(read(&host).await, ErrorCode::ToolDisabled, "notes");
    host.enable("notes").unwrap();
    assert_eq!(read(&host).await.unwrap(), "tide tables");
}

#[tokio::test]
async fn a_broken_operator_file_loosens_nothing() {
    let bay = notes_bay();
    let host = bay
        .operator("plugins: {add: {enabled: false}}")
        .host()
        .await;
    bay.operator("plugins: {add: {enable: false}}");
    refresh(&host).await;
    assert_eq!(host.tool("add").unwrap().status, Status::Disabled);
    assert!(host.problems()[0].to_string().contains("`enabled`"));
    assert!(bay.builder().open().await.is_err());
}

#[tokio::test]
async fn the_command_that_a_denial_suggests_allows_that_and_changes_nothing_else() {
    let (bay, servers) = (
        Bay::new(),
        [
            Server::http().await,
            Server::http().await,
            Server::http().await,
        ],
    );
    let origins = servers.each_ref().map(|server| &server.origin);
    let capabilities = json!({ "folders": { "work": "write" }, "http": origins });
    probe(
        &bay,
        "notes",
        &["http", "write"],
        json!({ "capabilities": capabilities }),
    );
    grant(
        &bay,
        &bay.host().await,
        GrantOptions::new().read_only().http(origins[0]),
    );

    let [first, second, third] = origins.map(|origin| ("notes_http", json!({ "url": origin })));
    let attempts = [
        first,
        second,
        ("notes_write", json!({ "path": "note", "content": "" })),
        third,
    ];
    for allowed in 1..=3 {
        let host = bay.host().await;
        let outcomes = join_all(
            attempts
                .iter()
                .map(|(tool, arguments)| call(&host, tool, arguments.clone())),
        )
        .await;
        assert!(
            outcomes
                .iter()
                .enumerate()
                .all(|(at, outcome)| outcome.is_ok() == (at < allowed)),
            "{outcomes:?}"
        );

        let message = &outcomes[allowed].as_ref().unwrap_err().message;
        let command = message
            .split_once("can run: toolbay ")
            .unwrap()
            .1
            .split(" --manifests")
            .next()
            .unwrap();
        bay.run(&command.split(' ').chain(["--yes"]).collect::<Vec<_>>())
            .exits(0);
    }
}
