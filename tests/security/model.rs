//! Random grants, narrowings, revocations, switches and edits beside concurrent calls, against a model.
//!
//! Two kinds of call try to write. Some are queued behind a held slot while the changes are made, so each must
//! do exactly what the model says at the end. Others run freely, and each may write only where the model
//! allowed it at some moment between the call's beginning and its end.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use fastrand::Rng;
use futures_util::future::join_all;
use serde_json::json;
use toolbay::{Call, GrantOptions, Host};

use super::budgets::{AN_HOUR_MS, Occupant};
use super::withdrawal::enqueue;
use super::{folder, probe, refresh};
use crate::support::Bay;

const FOLDERS: [&str; 2] = ["left", "right"];
const ROUNDS: usize = 60;

/// All that decides whether `ann` can write through the plugin `p`.
#[derive(Clone, Copy, Debug)]
struct Model {
    has_manifest: bool,
    asks_to_write: bool,
    is_enabled: bool,
    has_role: bool,
    grant: Option<Grant>,
}

#[derive(Clone, Copy, Debug)]
struct Grant {
    folder: &'static str,
    may_write: bool,
}

impl Model {
    fn writable_folder(&self) -> Option<&'static str> {
        let is_callable = self.has_manifest && self.is_enabled && self.has_role;
        let grant = self.grant?;
        (is_callable && self.asks_to_write && grant.may_write).then_some(grant.folder)
    }

    /// Makes one random change through `admin`, and follows it. Most changes allow, or little could be withdrawn.
    fn change(&mut self, rng: &mut Rng, bay: &Bay, admin: &Host) {
        let allows = rng.u8(..4) > 0;
        admin.reload();
        match rng.u8(..7) {
            0 => self.has_manifest = allows,
            1 => self.asks_to_write = allows,
            2 => self.has_role = allows,
            3 if !allows && self.grant.is_some() => {
                admin.revoke("p").unwrap();
                self.grant = None;
            }
            _ if !self.has_manifest => self.has_manifest = true,
            4 => {
                let switch = if allows { Host::enable } else { Host::disable };
                switch(admin, "p").unwrap();
                self.is_enabled = allows;
            }
            _ => {
                let folder = FOLDERS[rng.usize(..FOLDERS.len())];
                let options = GrantOptions::new().folder("data", bay.path(folder));
                let options = if allows { options } else { options.read_only() };
                admin.grant("p", &options).unwrap();
                let may_write = allows && self.asks_to_write;
                self.grant = Some(Grant { folder, may_write });
            }
        }
    }

    /// Writes the files that differ from those of `before`.
    fn write_files(&self, before: Option<&Self>, bay: &Bay) {
        if before.is_none_or(|before| before.has_role != self.has_role) {
            let role = if self.has_role { "writer" } else { "reader" };
            bay.operator(&format!(
                "host: {{calls: 1}}\nprincipals: {{ann: {{roles: [{role}]}}}}"
            ));
        }
        let manifest = |model: &Self| model.has_manifest.then_some(model.asks_to_write);
        match manifest(self) {
            now if before.map(manifest) == Some(now) => {}
            None => bay.remove("manifests/p.yaml"),
            Some(asks_to_write) => {
                let access = if asks_to_write { "write" } else { "read" };
                let capabilities = json!({ "folders": { "data": access } });
                probe(
                    bay,
                    "p",
                    &["write"],
                    json!({ "roles": ["writer"], "capabilities": capabilities }),
                );
            }
        }
    }
}

/// Counts the changes, so that a call can tell which states of the model it may have met.
#[derive(Default)]
struct Clock {
    begun: AtomicUsize,
    /// The changes that have reached the host.
    ended: AtomicUsize,
    is_stopped: AtomicBool,
}

fn write(host: &Host, file: &str) -> Call {
    let call = Call::new("p_write", json!({ "path": file, "content": "" }));
    call.principal(host.principal("ann").unwrap())
}

fn folder_with(bay: &Bay, file: &str) -> Option<&'static str> {
    let has_file = |folder: &&str| bay.path(folder).join(file).exists();
    FOLDERS.into_iter().find(has_file)
}

/// Writes until the clock stops, and gives each file's name with the states that its call may have met.
async fn keep_writing(
    host: Host,
    clock: Arc<Clock>,
    writer: usize,
) -> Vec<(String, RangeInclusive<usize>)> {
    let mut attempts = Vec::new();
    while !clock.is_stopped.load(SeqCst) {
        let file = format!("free-{writer}-{}", attempts.len());
        let first = clock.ended.load(SeqCst);
        host.call(write(&host, &file)).await;
        attempts.push((file, first..=clock.begun.load(SeqCst)));
        // A refusal never waits, so this loop would keep its thread to itself.
        tokio::time::sleep(std::time::Duration::from_millis(1)).await;
    }
    attempts
}

/// Runs one history. It gives how many queued calls lost their right, and how many free calls wrote.
async fn run(seed: u64) -> (usize, usize) {
    let mut rng = Rng::with_seed(seed);
    let bay = Bay::new();
    for name in FOLDERS {
        folder(&bay, name);
    }
    let mut model = Model {
        has_manifest: true,
        asks_to_write: true,
        is_enabled: true,
        has_role: true,
        grant: None,
    };
    model.write_files(None, &bay);
    probe(&bay, "blocker", &["sleep"], json!({}));
    let host = bay.host().await;
    // A second host on the same files stands for another process.
    let other = bay.host().await;

    let clock = Arc::new(Clock::default());
    let spawn_writer = |writer| tokio::spawn(keep_writing(host.clone(), clock.clone(), writer));
    let writers: Vec<_> = (0..2).map(spawn_writer).collect();
    let mut history = vec![model];
    let mut withdrawals = 0;
    for round in 0..ROUNDS {
        let file = format!("queued-{round}");
        let could_write = model.writable_folder();
        let mut held = None;
        if could_write.is_some() {
            let sleep = Call::new("blocker_sleep", json!({ "ms": AN_HOUR_MS }));
            let occupant = Occupant::of(&host, sleep).await;
            held = Some((occupant, enqueue(&host, write(&host, &file))));
        }

        for _ in 0..rng.usize(1..=3) {
            clock.begun.fetch_add(1, SeqCst);
            let admin = if rng.bool() { &host } else { &other };
            model.change(&mut rng, &bay, admin);
            model.write_files(history.last(), &bay);
            refresh(&host).await;
            history.push(model);
            clock.ended.fetch_add(1, SeqCst);
        }

        let outcome = match held {
            Some((occupant, waiting)) => {
                occupant.stop().await;
                waiting.await.map(drop)
            }
            None => host.call(write(&host, &file)).await.outcome.map(drop),
        };
        let expected = model.writable_folder();
        assert_eq!(
            folder_with(&bay, &file),
            expected,
            "seed {seed}, round {round}: {outcome:?} under {model:?}"
        );
        withdrawals += usize::from(could_write.is_some() && could_write != expected);
    }

    clock.is_stopped.store(true, SeqCst);
    let mut free_writes = 0;
    for (file, states) in join_all(writers).await.into_iter().flat_map(Result::unwrap) {
        let Some(folder) = folder_with(&bay, &file) else {
            continue;
        };
        let states = &history[states];
        let was_allowed = states
            .iter()
            .any(|state| state.writable_folder() == Some(folder));
        assert!(
            was_allowed,
            "seed {seed}: `{file}` is in `{folder}`, under {states:#?}"
        );
        free_writes += 1;
    }
    (withdrawals, free_writes)
}

#[tokio::test(flavor = "multi_thread")]
async fn no_call_starts_with_a_right_that_was_withdrawn() {
    let (mut withdrawals, mut free_writes) = (0, 0);
    for seed in 0..3 {
        let (withdrawn, written) = run(seed).await;
        withdrawals += withdrawn;
        free_writes += written;
    }
    assert!(
        withdrawals >= 9 && free_writes > 0,
        "the seeds test too little: {withdrawals}, {free_writes}"
    );
}
