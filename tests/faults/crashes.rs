//! Processes that are killed with no warning.

use std::os::unix::process::ExitStatusExt as _;
use std::process::Stdio;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio::process::Command;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::code;
use crate::served::{Api, SERVE, Served};
use crate::support::{Bay, eventually};

const KILLS: usize = 100;

/// A setting that is changed over and over. Only the change that a kill cut short may or may not have been made.
#[derive(Debug)]
struct Ledger<T> {
    acknowledged: T,
    attempted: T,
}

impl<T: Copy + PartialEq + std::fmt::Debug> Ledger<T> {
    fn new(value: T) -> Self {
        Self {
            acknowledged: value,
            attempted: value,
        }
    }

    /// Says whether the change was acknowledged.
    async fn change(&mut self, value: T, request: impl Future<Output = Option<Value>>) -> bool {
        self.attempted = value;
        let Some(reply) = request.await else {
            return false;
        };
        assert_eq!(code(&reply), "ok", "{reply}");
        self.acknowledged = value;
        true
    }

    #[track_caller]
    fn check(&mut self, found: T) {
        assert!(
            found == self.acknowledged || found == self.attempted,
            "found {found:?} after {self:?}"
        );
        *self = Self::new(found);
    }
}

/// Calls until the server is gone, and says how many calls were sent.
async fn keep_calling(api: &Api) -> u64 {
    let mut sent = 1;
    while let Some(result) = api.call(json!({ "name": "called" })).await {
        assert_eq!(result["output"], 1, "{result}");
        sent += 1;
    }
    sent
}

#[tokio::test]
async fn a_hundred_kills_lose_no_acknowledged_change() {
    let bay = Bay::new();
    bay.pair("manifests/called", "called", 1)
        .pair("manifests/switched", "switched", 2)
        .pair("manifests/granted", "", 3);
    bay.write(
        "manifests/granted.yaml",
        "name: granted\ncapabilities: { env: [TZ] }",
    );
    bay.run(&["call", "called"]).exits(0);
    let started = Instant::now();
    bay.run(&["configure", "called", "serial=0"]).exits(0);
    let command_time = started.elapsed();

    let mut random = fastrand::Rng::with_seed(9);
    let (mut enabled, mut serial, mut granted) =
        (Ledger::new(true), Ledger::new(0), Ledger::new(false));
    let (mut sent, mut counted, mut finished_commands) = (1, 1, 0);
    for round in 0..=KILLS {
        let Served { mut process, api } = Served::start(bay.command(SERVE)).await;
        enabled.check(api.get("/v1/tools/switched").await["enabled"] == true);
        granted.check(api.get("/v1/tools/granted").await["status"] == "ready");
        serial.check(
            api.get("/v1/plugins/called/config").await["serial"]
                .as_u64()
                .unwrap(),
        );
        let count = api.get("/v1/tools/called").await["stats"]["callCount"]
            .as_u64()
            .unwrap();
        assert!(
            (counted..=sent).contains(&count),
            "{count} calls are counted, after {counted} of {sent}"
        );
        counted = count;
        if round == KILLS {
            break;
        }

        granted.attempted = !granted.acknowledged;
        let words: &[&str] = if granted.attempted {
            &["grant", "granted", "--yes"]
        } else {
            &["revoke", "granted"]
        };
        let mut command = Command::from(bay.command(words))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        // The moments are in terms of this machine's pace, so that on a slow one they do not all come first.
        let (pace, mut paces) = watch::channel((0, Duration::ZERO));
        let keep_changing = async {
            for turn in 1.. {
                let (on, next, started) = (
                    !enabled.acknowledged,
                    serial.acknowledged + 1,
                    Instant::now(),
                );
                let switch = format!(
                    "POST /v1/tools/switched/{}",
                    if on { "enable" } else { "disable" }
                );
                let configure =
                    api.send("PUT /v1/plugins/called/config", json!({ "serial": next }));
                if !(enabled.change(on, api.send(&switch, Value::Null)).await
                    && serial.change(next, configure).await)
                {
                    break;
                }
                pace.send_replace((turn, started.elapsed()));
            }
            drop(pace);
        };
        let (turns, share, command_share) = (random.u32(1..3), random.f64(), 3.0 * random.f64());
        let kill_server = async {
            let turn_time = paces.wait_for(|(turn, _)| *turn >= turns).await.unwrap().1;
            sleep(turn_time.mul_f64(share)).await;
            process.kill().await.unwrap();
        };
        let kill_command = async {
            _ = timeout(command_time.mul_f64(command_share), command.wait()).await;
            _ = command.start_kill();
            command.wait().await.unwrap()
        };
        let (calls, (), (), status) =
            tokio::join!(keep_calling(&api), keep_changing, kill_server, kill_command);
        sent += calls;
        assert!(
            status.success() || status.signal().is_some(),
            "{words:?}: {status}"
        );
        if status.success() {
            granted.acknowledged = granted.attempted;
            finished_commands += 1;
        }
    }

    assert!(counted > 1, "no call was counted");
    println!(
        "{KILLS} kills, {} changes of config, {finished_commands} of grants, {counted} of {sent} calls counted",
        serial.acknowledged
    );
    let ask = |sql: &str| {
        bay.database()
            .query_one(sql, [], |row| row.get::<_, String>(0))
            .unwrap()
    };
    assert_eq!(ask("PRAGMA integrity_check"), "ok");
    assert_eq!(
        ask("SELECT '' || count(*) FROM log WHERE action = 'call'"),
        counted.to_string()
    );
    assert_eq!(
        ask("SELECT '' || (count(*) - 1) FROM changes WHERE action = 'configure'"),
        serial.acknowledged.to_string()
    );
}

#[tokio::test]
async fn statistics_reach_the_disk_without_an_exit() {
    let bay = Bay::new();
    let mut server = Served::start(bay.pair("manifests/tool", "tool", 1).command(SERVE)).await;
    for _ in 0..10 {
        server.api.call(json!({ "name": "tool" })).await.unwrap();
    }
    let counted = || bay.run(&["stats", "--json"]).json()["totalCalls"] == 10;
    eventually("another process sees the calls", async || counted()).await;
    server.process.kill().await.unwrap();
    assert!(counted());
}

#[tokio::test]
async fn a_call_whose_outcome_was_lost_in_a_crash_is_not_run_again() {
    let bay = Bay::new();
    bay.plugin("probe", "probe", "name: probe\ntools: [{ name: sleep }]");
    let finished = json!({ "id": "1", "name": "sleep", "arguments": { "ms": 1 }, "idempotencyKey": "finished" });
    let cut_short =
        json!({ "name": "sleep", "arguments": { "ms": 25_000 }, "idempotencyKey": "cut short" });

    let Served { mut process, api } = Served::start(bay.command(SERVE)).await;
    let first = api.call(finished.clone()).await.unwrap();
    assert_eq!(first["output"], 1);
    let kill = async {
        let keys = || {
            bay.database()
                .query_one("SELECT count(*) FROM idempotency", [], |row| row.get(0))
        };
        eventually("the second key is claimed", async || keys() == Ok(2)).await;
        process.kill().await.unwrap();
    };
    assert_eq!(tokio::join!(api.call(cut_short.clone()), kill).0, None);

    let server = Served::start(bay.command(SERVE)).await;
    let retried = server.api.call(cut_short).await.unwrap();
    assert_eq!(code(&retried), "IDEMPOTENCY_CONFLICT");
    assert!(
        retried["error"]["message"]
            .as_str()
            .unwrap()
            .contains("outcome is lost"),
        "{retried}"
    );
    assert_eq!(server.api.call(finished).await, Some(first));
}
