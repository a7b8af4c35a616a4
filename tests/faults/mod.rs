//! Crashes, damaged files and scarce resources: a clear message or a safe recovery, and never a switch undone.

mod cache;
mod contention;
#[cfg(unix)]
mod crashes;
#[cfg(target_os = "linux")]
mod scarcity;
mod state;

#[cfg(target_os = "linux")]
use std::process::Command;

use serde_json::Value;

use crate::support::Bay;

/// The tools `on`, which answers 1, and `off`, which was switched off at run time.
fn switched() -> Bay {
    let bay = Bay::new();
    bay.pair("manifests/on", "on", 1)
        .pair("manifests/off", "off", 2)
        .run(&["disable", "off"])
        .exits(0);
    bay
}

#[track_caller]
fn assert_still_switched(bay: &Bay) {
    assert_eq!(bay.run(&["call", "on"]).exits(0).json()["output"], 1);
    assert_eq!(
        code(&bay.run(&["call", "off"]).exits(1).json()),
        "TOOL_DISABLED"
    );
}

fn code(result: &Value) -> &str {
    result["error"]["code"].as_str().unwrap_or("ok")
}

/// `command`, run by way of `wrapper`, which takes it as its last arguments.
#[cfg(target_os = "linux")]
fn wrapped(wrapper: &[&str], command: &Command) -> Command {
    let mut wrapped = Command::new(wrapper[0]);
    wrapped
        .args(&wrapper[1..])
        .arg(command.get_program())
        .args(command.get_args());
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => wrapped.env(name, value),
            None => wrapped.env_remove(name),
        };
    }
    wrapped
}

/// `command`, bound by the permissions of files even when the tests run as root.
#[cfg(target_os = "linux")]
fn unprivileged(command: Command) -> Command {
    let without_capabilities = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"];
    if rustix::process::geteuid().is_root() {
        wrapped(&without_capabilities, &command)
    } else {
        command
    }
}

/// `command` under `ulimit`. A write past a limit on size then fails, as on a full disk.
#[cfg(target_os = "linux")]
pub(crate) fn limited(limit: &str, command: &Command) -> Command {
    wrapped(
        &["sh", "-c", &format!("ulimit {limit} && exec \"$@\""), "sh"],
        command,
    )
}
