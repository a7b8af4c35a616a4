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
/// Memory, open files and the state are measured between phases, when no call runs.
const PHASES: u32 = 8;
const REPLY_TIMEOUT: Duration = Duration::from_secs(120);

/// The log is the one part of the state that grows with each call, so it gets a limit that a short run passes.
const OPERATOR_FILE: &str = "log: { max_size: 64KiB }";
/// Room for the log, the statistics and the other tables. Each phase logs more than this.
const MAX_STATE_DATA: u64 = 256 << 10;
/// The files also hold free pages, and SQLite's write-ahead log, which it starts again at about 4 MiB.
const MAX_STATE_FILES: u64 = 16 << 20;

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

#[derive(Default)]
struct Counts {
    calls: u64,
    errors: u64,
}

struct Soak {
    bay: Bay,
    api: Api,
    /// The newest version of the tool `version` that was written.
    written: Cell<u32>,
    /// The newest version that a reply has shown.
    seen: Cell<u32>,
    /// Grows before and after each switch. So `switched` is on at 0 modulo 4, off at 2, and either in between.
    switches: Cell<u32>,
    /// Each tool's calls and failures, as the clients saw them.
    counts: RefCell<BTreeMap<&'static str, Counts>>,
}

impl Soak {
    /// The output, or the error's code.
    async fn call(&self, name: &'static str, arguments: Value, id: &str) -> Value {
        let reply = timeout(
            REPLY_TIMEOUT,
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
        let counts = counts.entry(name).or_default();
        counts.calls += 1;
        counts.errors += u64::from(failed);
        if failed {
            result["error"]["code"].take()
        } else {
            result["output"].take()
        }
    }

    async fn call_any(&self, random: &mut Rng) {
        let number = random.u32(..);
        let id = random.u64(..).to_string();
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
        let is_on = answer == 1;
        let is_off = answer == "TOOL_DISABLED";
        let is_steady = before == self.switches.get();
        let is_right = match before % 4 {
            0 if is_steady => is_on,
            2 if is_steady => is_off,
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

    /// Logs more than the state may hold, however few calls a slow machine manages in a phase.
    async fn overfill_log(&self) {
        const PRINTED: u64 = 16 << 10;
        for _ in 0..=MAX_STATE_DATA / PRINTED {
            let arguments = json!({ "stdout": "x".repeat(PRINTED as usize), "times": 1 });
            assert_eq!(self.call("print", arguments, "filler").await, "printed");
        }
        // Reading the statistics makes the server write out its log.
        self.api.get("/v1/stats").await;
    }

    /// Runs the clients for `length`, while the operator edits plugins and switches a tool.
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

/// What the server holds at one moment.
#[derive(Debug)]
struct Footprint {
    resident_mib: u64,
    /// Open files, other than the clients' connections.
    open_files: usize,
    /// The bytes in the database's pages that are in use.
    state_data: u64,
    /// The bytes in the files of the state's folder.
    state_files: u64,
}

fn state_data(bay: &Bay) -> u64 {
    let query = "SELECT (page_count - freelist_count) * page_size
                 FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
    bay.database()
        .query_one(query, [], |row| row.get(0))
        .unwrap()
}

fn state_files(bay: &Bay) -> u64 {
    let files = fs::read_dir(bay.path("state")).unwrap();
    files
        .map(|file| file.unwrap().metadata().unwrap().len())
        .sum()
}

fn footprint(bay: &Bay, pid: u32) -> Footprint {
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
    Footprint {
        resident_mib: resident.parse::<u64>().unwrap() >> 10,
        open_files: open.len() - sockets,
        state_data: state_data(bay),
        state_files: state_files(bay),
    }
}

#[tokio::test]
async fn every_reply_is_right_and_nothing_grows() {
    let seconds =
        std::env::var("TOOLBAY_SOAK_SECONDS").map_or(DEFAULT_SECONDS, |text| text.parse().unwrap());
    let bay = Bay::new();
    bay.operator(OPERATOR_FILE);
    bay.bundled("add").plugin("probe", "probe", PROBE);
    bay.pair("manifests/version", "version", 0)
        .pair("manifests/switched", "switched", 1);
    bay.run(&["check", "--compile"]).exits(0);
    let server = Served::start(bay.command(SERVE)).await;
    let soak = Soak {
        bay,
        api: server.api.clone(),
        written: Cell::new(0),
        seen: Cell::new(0),
        switches: Cell::new(0),
        counts: RefCell::default(),
    };

    let mut random = Rng::with_seed(64);
    let mut footprints = Vec::new();
    for _ in 0..PHASES {
        soak.phase(Duration::from_secs(seconds) / PHASES, &mut random)
            .await;
        soak.overfill_log().await;
        footprints.push(footprint(&soak.bay, server.pid()));
    }

    let stats = soak.api.get("/v1/stats").await;
    let counts = soak.counts.take();
    for (tool, Counts { calls, errors }) in &counts {
        let counted = &stats["tools"][tool];
        assert_eq!(
            (&counted["callCount"], &counted["errorCount"]),
            (&json!(calls), &json!(errors)),
            "{tool}"
        );
    }
    assert_eq!(
        stats["totalCalls"],
        counts.values().map(|counts| counts.calls).sum::<u64>()
    );
    println!(
        "{} calls, {} of them meant to fail; {} versions; {} switches; after each phase: {footprints:#?}",
        stats["totalCalls"],
        stats["totalErrors"],
        soak.written.get(),
        soak.switches.get() / 2
    );

    for footprint in &footprints {
        assert!(footprint.state_data <= MAX_STATE_DATA, "{footprint:?}");
        assert!(footprint.state_files <= MAX_STATE_FILES, "{footprint:?}");
    }

    // Pools fill in the first half, so the end is compared with the middle. Taking the lesser of two
    // readings leaves out a compiler that was running just then.
    let memory = |phase: usize| {
        footprints[phase]
            .resident_mib
            .min(footprints[phase + 1].resident_mib)
    };
    let files = |phase: usize| {
        footprints[phase]
            .open_files
            .min(footprints[phase + 1].open_files)
    };
    assert!(
        memory(6) <= memory(3) + memory(3) / 4 + 16,
        "{footprints:?}"
    );
    assert!(files(6) <= files(3) + 12, "{footprints:?}");
}
