//! The functions that hyper-mcp adds to Extism's. Each takes and gives blocks of JSON.
//!
//! Logs and progress reach the caller. To any request for the client, the keyring or a token, a plugin
//! gets the answer that hyper-mcp gives when it cannot help, so plugins already cope with it.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use wasmtime::{Caller, Linker, Result};

use crate::backend::wasm::Guest;
use crate::base::json::parse_within;
use crate::model::LogLevel;

/// The module in which an Extism host defines functions of its own.
pub(in crate::backend) const MODULE: &str = "extism:host/user";

const LOG: &str = "notify_logging_message";
const PROGRESS: &str = "notify_progress";
const LIST_ROOTS: &str = "list_roots";
/// The requests that take an argument, with their answers.
const DECLINED_REQUESTS: [(&str, &str); 4] = [
    ("create_elicitation", r#"{"action":"decline"}"#),
    (
        "create_message",
        r#"{"role":"assistant","model":"none","stopReason":"error","content":{"type":"text","text":"This host does not offer sampling."}}"#,
    ),
    ("get_access_token", "null"),
    ("get_keyring_secret", ""),
];
/// The ignored notifications that take an argument.
const IGNORED_EVENTS: [&str; 2] = [
    "notify_resource_updated",
    "notify_url_elicitation_completed",
];
/// The ignored notifications that take none. A plugin's tools are listed once for each version.
const IGNORED_LIST_CHANGES: [&str; 3] = [
    "notify_tool_list_changed",
    "notify_prompt_list_changed",
    "notify_resource_list_changed",
];
/// A notification is dropped if it is longer than this, or takes more memory once parsed.
const MAX_NOTIFICATION_LEN: usize = 64 << 10;
const MAX_NOTIFICATION_WEIGHT: usize = 1 << 20;

type Host<'a> = Caller<'a, Guest>;

#[derive(Deserialize)]
struct LogMessage {
    level: String,
    data: Value,
}

#[derive(Deserialize)]
struct Progress {
    progress: f64,
    total: Option<f64>,
    message: Option<String>,
}

pub(in crate::backend) fn is_provided(name: &str) -> bool {
    [LOG, PROGRESS, LIST_ROOTS].contains(&name)
        || DECLINED_REQUESTS
            .iter()
            .any(|(request, _)| *request == name)
        || IGNORED_EVENTS.contains(&name)
        || IGNORED_LIST_CHANGES.contains(&name)
}

pub(in crate::backend) fn add_to_linker(linker: &mut Linker<Guest>) -> Result<()> {
    linker.func_wrap(MODULE, LOG, log)?;
    linker.func_wrap(MODULE, PROGRESS, report_progress)?;
    linker.func_wrap(MODULE, LIST_ROOTS, |mut host: Host<'_>| {
        host.data_mut().new_block(br#"{"roots":[]}"#)
    })?;
    for (name, answer) in DECLINED_REQUESTS {
        linker.func_wrap(MODULE, name, move |mut host: Host<'_>, _request: u64| {
            host.data_mut().new_block(answer.as_bytes())
        })?;
    }
    for name in IGNORED_EVENTS {
        linker.func_wrap(MODULE, name, |_event: u64| ())?;
    }
    for name in IGNORED_LIST_CHANGES {
        linker.func_wrap(MODULE, name, || ())?;
    }
    Ok(())
}

fn log(host: Host<'_>, handle: u64) -> Result<()> {
    let guest = host.data();
    let Some(LogMessage { level, data }) = read_notification(guest.block(handle)?) else {
        return Ok(());
    };
    let level = match level.as_str() {
        "debug" => LogLevel::Debug,
        "info" | "notice" => LogLevel::Info,
        "warning" => LogLevel::Warn,
        _ => LogLevel::Error,
    };
    let message = match data {
        Value::String(text) => text,
        other => other.to_string(),
    };
    guest.invocation.log(level, message);
    Ok(())
}

fn report_progress(host: Host<'_>, handle: u64) -> Result<()> {
    let guest = host.data();
    if let Some(report) = read_notification::<Progress>(guest.block(handle)?) {
        guest
            .invocation
            .progress(report.progress, report.total, report.message);
    }
    Ok(())
}

/// A notification that cannot be read is no reason to fail the call.
fn read_notification<T: DeserializeOwned>(json: &[u8]) -> Option<T> {
    if json.len() > MAX_NOTIFICATION_LEN {
        return None;
    }
    let value = parse_within(json, MAX_NOTIFICATION_WEIGHT).ok()?;
    serde_json::from_value(value).ok()
}
