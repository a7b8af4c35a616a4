//! The real server under 64 clients, good and misbehaving tools, reloads and switches.
//!
//! `TOOLBAY_SOAK_SECONDS=600 cargo test --test integration soak:: -- --nocapture` runs it for ten minutes.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fs;
use std::time::{Duration, Instant};

use fastrand::Rng;
use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::served::{Api, SERVE, Served};
use crate::support::Bay;
use crate::tiny::{answering, uncompilable};

const CLIENTS: u64 = 64;
const DEFAULT_SECONDS: u64 = 8;
/// Memory and open files are measured between phases, when no call runs.
const PHASES: u32 = 8;
const PATIENCE: Duration = Duration::from_secs(120);

const PROBE: &str = "
name: probe
limits: { memory: 8MiB, output: 64KiB, timeout: 2min }
tools:
  - { name: echo }
  - { name: counter }
  - { name: fail }
  - { name: trap }
  - { name: overflow }
  - { name: allocate }
  - { name: output }
  - { name: handles }
  - { name: print }
  - { name: spin, limits: { timeout: 20ms } }
  - { name: sleep, limits: { timeout: 20ms } }
";

struct Soak {
    bay: Bay,
    api: Api,
    /// The newest version of the tool `version` that was written, and that a reply has shown.
    written: Cell<u32>,
    seen: Cell<u32>,
    /// Grows before and after each switch. So `switched` is on at 0 modulo 4, off at 2, and either in between.
    switches: Cell<u32>,
    /// Each tool's calls and failures, as the clients saw them.
    counts: RefCell<BTreeMap<&'static str, [u64; 2]>>,
}

impl Soak {
    /// The output, or the error's code.
    async fn call(&self, name: &'static str, arguments: Value, id: &str) -> Value {
        let reply = timeout(
            PATIENCE,
            self.api
                .call(json!({ "id": id, "name": name, "arguments": arguments })),
        )
        .await;
        let mut result = reply
            .ok()
            .flatten()
            .unwrap_or_else(|| panic!("`{name}` got no reply"));
        assert_eq!(
            (&result["toolCallId"], &result["toolName"]),
            (&json!(id), &json!(name)),
            "{result}"
        );
        assert_ne!(result["error"]["code"], "TOOL_UNAVAILABLE", "{result}");
        let failed = result["ok"] == false;
        let mut counts = self.counts.borrow_mut();
        let [calls, errors] = counts.entry(name).or_default();
        (*calls, *errors) = (*calls + 1, *errors + u64::from(failed));
        if failed {
            result["error"]["code"].take()
        } else {
            result["output"].take()
        }
    }

    async fn call_any(&self, random: &mut Rng) {
        let (number, id) = (random.u32(..), random.u64(..).to_string());
        let (name, arguments, expected) = match random.u8(..100) {
            0 => ("spin", json!({}), json!("TIMEOUT")),
            1 => ("sleep", json!({ "ms": 60_000 }), json!("TIMEOUT")),
            2 => ("trap", json!({}), json!("TOOL_EXECUTION_FAILED")),
            3 => ("overflow", json!({}), json!("TOOL_EXECUTION_FAILED")),
            4 => (
                "fail",
                json!({ "message": id }),
                json!("TOOL_EXECUTION_FAILED"),
            ),
            5 => ("allocate", json!({}), json!("RESOURCE_LIMIT")),
            6 => (
                "output",
                json!({ "bytes": 100_000 }),
                json!("RESOURCE_LIMIT"),
            ),
            7 => ("handles", json!({}), json!("RESOURCE_LIMIT")),
            8 => (
                "print",
                json!({ "stdout": id, "times": 100 }),
                json!("printed"),
            ),
            9 => ("add", json!({ "a": id }), json!("INVALID_ARGUMENTS")),
            10..25 => ("counter", json!({}), json!(1)),
            25..45 => ("echo", json!({ "id": id }), json!({ "id": id })),
            45..70 => (
                "add",
                json!({ "a": number, "b": 1 }),
                json!(u64::from(number) + 1),
            ),
            70..85 => return self.call_reloaded(&id).await,
            _ => return self.call_switched(&id).await,
        };
        assert_eq!(self.call(name, arguments, &id).await, expected, "{name}");
    }

    async fn call_reloaded(&self, id: &str) {
        let oldest = self.seen.get();
        let answer = self.call("version", json!({}), id).await;
        let version = answer
            .as_u64()
            .unwrap_or_else(|| panic!("a reload gave {answer}")) as u32;
        assert!(
            (oldest..=self.written.get()).contains(&version),
            "version {version} came after {oldest}"
        );
        self.seen.set(self.seen.get().max(version));
    }

    async fn call_switched(&self, id: &str) {
        let before = self.switches.get();
        let answer = self.call("switched", json!({}), id).await;
        let (is_on, is_off) = (answer == 1, answer == "TOOL_DISABLED");
        let is_right = match (before == self.switches.get(), before % 4) {
            (true, 0) => is_on,
            (true, 2) => is_off,
            _ => is_on || is_off,
        };
        assert!(is_right, "the switched tool gave {answer} at step {before}");
    }

    async fn switch(&self) {
        let verb = if self.switches.get().is_multiple_of(4) {
            "disable"
        } else {
            "enable"
        };
        self.switches.update(|step| step + 1);
        let reply = self
            .api
            .send(&format!("POST /v1/tools/switched/{verb}"), Value::Null)
            .await
            .unwrap();
        assert!(reply.get("error").is_none(), "{reply}");
        self.switches.update(|step| step + 1);
    }

    fn edit(&self, random: &mut Rng) {
        let (file, content) = match random.u8(..8) {
            0 => ("version.yaml", "name: [".into()),
            1 => ("version.wasm", uncompilable(random.u32(..))),
            2 => ("version.wasm", answering(0)[..20].to_vec()),
            3 => (
                "probe.yaml",
                format!("{PROBE}description: Edit {}.", random.u32(..)).into(),
            ),
            _ => {
                self.bay.write("manifests/version.yaml", "name: version");
                self.written.update(|version| version + 1);
                ("version.wasm", answering(self.written.get()))
            }
        };
        self.bay.write(&format!("manifests/{file}"), content);
    }

    async fn phase(&self, length: Duration, random: &mut Rng) {
        let end = Instant::now() + length;
        let clients: Vec<_> = (0..CLIENTS).map(|_| random.fork()).collect();
        let clients = clients.into_iter().map(async |mut random| {
            while Instant::now() < end {
                self.call_any(&mut random).await;
            }
        });
        let operator = async {
            while Instant::now() < end {
                self.edit(random);
                self.switch().await;
                sleep(Duration::from_millis(random.u64(..400))).await;
            }
        };
        tokio::join!(join_all(clients), operator);
    }
}

/// Resident memory in MiB, and open files other than the clients' connections.
fn footprint(pid: u32) -> (u64, usize) {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let resident = status
        .lines()
        .find_map(|line| line.strip_prefix("VmRSS:")?.trim().strip_suffix(" kB"))
        .unwrap();
    let open = fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten();
    let open: Vec<_> = open
        .filter_map(|entry| fs::read_link(entry.path()).ok())
        .collect();
    let sockets = open
        .iter()
        .filter(|target| target.to_string_lossy().starts_with("socket:"))
        .count();
    assert!(
        sockets <= 2 * CLIENTS as usize,
        "{sockets} sockets are open"
    );
    (resident.parse::<u64>().unwrap() >> 10, open.len() - sockets)
}

#[tokio::test]
async fn every_reply_is_right_and_nothing_grows() {
    let seconds =
        std::env::var("TOOLBAY_SOAK_SECONDS").map_or(DEFAULT_SECONDS, |text| text.parse().unwrap());
    let bay = Bay::new();
    bay.bundled("add").plugin("probe", "probe", PROBE);
    bay.pair("manifests/version", "version", 0)
        .pair("manifests/switched", "switched", 1);
    bay.run(&["check", "--compile"]).exits(0);
    let server = Served::start(bay.command(SERVE)).await;
    let (written, seen, switches, counts) = Default::default();
    let soak = Soak {
        bay,
        api: server.api.clone(),
        written,
        seen,
        switches,
        counts,
    };

    let (mut random, mut footprints) = (Rng::with_seed(64), Vec::new());
    for _ in 0..PHASES {
        soak.phase(Duration::from_secs(seconds) / PHASES, &mut random)
            .await;
        footprints.push(footprint(server.pid()));
    }

    let (stats, counts) = (soak.api.get("/v1/stats").await, soak.counts.take());
    for (tool, [calls, errors]) in &counts {
        let counted = &stats["tools"][tool];
        assert_eq!(
            (&counted["callCount"], &counted["errorCount"]),
            (&json!(calls), &json!(errors)),
            "{tool}"
        );
    }
    assert_eq!(
        stats["totalCalls"],
        counts.values().map(|[calls, _]| calls).sum::<u64>()
    );
    println!(
        "{} calls, {} of them meant to fail; {} versions; {} switches; (MiB, open files) after each phase: {footprints:?}",
        stats["totalCalls"],
        stats["totalErrors"],
        soak.written.get(),
        soak.switches.get() / 2
    );

    // Pools fill in the first half. The least of two readings leaves out a compiler that was running just then.
    let least = |pair: &[(u64, usize)]| (pair[0].0.min(pair[1].0), pair[0].1.min(pair[1].1));
    let (middle, end) = (least(&footprints[3..]), least(&footprints[6..]));
    assert!(
        end.0 <= middle.0 + middle.0 / 4 + 16 && end.1 <= middle.1 + 12,
        "{footprints:?}"
    );
}
