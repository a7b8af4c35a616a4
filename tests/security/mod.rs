//! Guests that misbehave, against the real host. Every request goes to a server that the test started.

mod budgets;
mod dependencies;
mod exposure;
#[cfg(unix)]
mod extism;
mod fairness;
mod https;
mod kept;
mod key_value;
mod model;
mod network;
mod packages;
mod server;
#[cfg(unix)]
mod suite;
mod updates;
mod withdrawal;

use std::fmt::Debug;
use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};
use toolbay::{CallError, ErrorCode, Host, Status};

use crate::support::Bay;

/// Adds the probe as a plugin whose tools are `NAME_FUNCTION`, with these further keys in its manifest.
fn probe(bay: &Bay, name: &str, functions: &[&str], mut manifest: Value) {
    let tool = |function| json!({ "name": format!("{name}_{function}"), "export": function });
    manifest["name"] = name.into();
    manifest["tools"] = functions.iter().map(tool).collect();
    bay.plugin(name, "probe", &manifest.to_string());
}

fn folder(bay: &Bay, relative: &str) -> PathBuf {
    let path = bay.path(relative);
    fs::create_dir_all(&path).unwrap();
    path
}

/// Takes in what the test has written.
async fn refresh(host: &Host) {
    host.reload();
    host.loaded().await;
}

#[track_caller]
fn assert_fails(outcome: Result<impl Debug, CallError>, code: ErrorCode, cause: &str) {
    let error = outcome.unwrap_err();
    assert!(
        error.code == code && error.message.contains(cause),
        "wanted {code} with `{cause}`, got {error}"
    );
}

#[track_caller]
fn assert_stopped(host: &Host, tool: &str, status: Status, cause: &str) {
    let tool = host.tool(tool).unwrap();
    let reason = tool.reason.unwrap_or_default();
    assert!(
        tool.status == status && reason.contains(cause),
        "wanted `{cause}`, got {:?}: {reason}",
        tool.status
    );
}
