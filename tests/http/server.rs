//! `toolbay serve --http` as a child process, and the plugins and principals that the tests share.

use std::io::{BufRead as _, BufReader, Lines};
use std::process::{Child, ChildStdout, Stdio};

use super::client::Client;
use crate::support::{Bay, wait_until};

pub(super) const PERMISSIONS: [&str; 6] = [
    "execute",
    "enable",
    "disable",
    "configure",
    "approve",
    "audit",
];

pub(super) const PROBE: &str = "
name: probe
tags: [testing]
config: { colour: red }
config_schema: { type: object, properties: { colour: { type: string } } }
tools:
  - { name: echo, description: Repeat the arguments. }
  - { name: context }
  - { name: fail }
  - { name: output }
  - { name: sleep }
  - { name: spin, limits: { timeout: 5min } }
  - { name: guarded, export: echo, requires_approval: true }
  - { name: staff_only, export: echo, roles: [staff] }
";

/// A bay with `add` and the probe, and no principals.
pub(super) fn solo() -> Bay {
    let bay = Bay::new();
    bay.bundled("add").plugin("probe", "probe", PROBE);
    bay
}

/// The same with the principals `admin`, `ann`, `bob` (of the role `staff`), and one named after each permission.
/// Each one's token is `NAME-token`.
pub(super) fn team(more_settings: &str) -> Bay {
    let bay = solo();
    let all = PERMISSIONS.map(|permission| format!("'tool:{permission}'"));
    let single = PERMISSIONS
        .iter()
        .zip(&all)
        .map(|(name, permission)| (*name, format!("permissions: [{permission}]")));
    let named = [
        ("admin", format!("permissions: [{}]", all.join(", "))),
        ("ann", String::new()),
        ("bob", "roles: [staff]".into()),
    ];
    let mut settings = format!("{more_settings}\nprincipals:\n");
    for (name, rights) in single.chain(named) {
        bay.write(&format!("{name}.token"), format!("{name}-token\n"));
        settings.push_str(&format!(
            "  {name}: {{ token: 'file:{name}.token', {rights} }}\n"
        ));
    }
    bay.operator(&settings);
    bay
}

pub(super) struct Server {
    pub(super) process: Child,
    pub(super) address: String,
    /// What it prints after its address.
    printed: Lines<BufReader<ChildStdout>>,
}

impl Server {
    pub(super) fn start(bay: &Bay, flags: &[&str]) -> Self {
        let mut command = bay.command(&["serve", "--http", "127.0.0.1:0"]);
        let mut process = command
            .args(flags)
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let mut printed = BufReader::new(process.stdout.take().unwrap()).lines();
        let url = printed.next().expect("the server starts").unwrap();
        let server = Self {
            process,
            address: url.strip_prefix("http://").unwrap().to_owned(),
            printed,
        };
        wait_until("the server is ready", || {
            server.stranger().get("/readyz").status == 200
        });
        server
    }

    pub(super) fn stranger(&self) -> Client {
        Client::new(&self.address)
    }

    pub(super) fn principal(&self, name: &str) -> Client {
        self.stranger().token(&format!("{name}-token"))
    }

    /// The console's link, as its address and its token.
    pub(super) fn link(&mut self) -> (String, String) {
        let line = self.printed.next().unwrap().unwrap();
        let (url, token) = line
            .split_whitespace()
            .last()
            .unwrap()
            .split_once("#token=")
            .unwrap();
        (url.to_owned(), token.to_owned())
    }

    /// Waits until /metrics has this series at this value.
    #[track_caller]
    pub(super) fn reaches(&self, series: &str, value: usize) {
        let line = format!("toolbay_{series} {value}");
        wait_until(&line, || {
            self.principal("audit")
                .get("/metrics")
                .body
                .lines()
                .any(|shown| shown == line)
        });
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
