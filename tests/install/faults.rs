//! Installs that are killed, run out of disk, race each other, or happen under a running server.

use std::fs;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use serde_json::json;

use super::{author, contents};
use crate::faults::limited;
use crate::support::{Bay, Ran, call, eventually};

/// Writes a version whose manifest and assets both say which it is, so that a mixture shows.
fn release(bay: &Bay, number: usize) {
    for file in ["a", "b"] {
        bay.write(&format!("author/share/{file}"), number.to_string());
    }
    author(
        bay,
        &number.to_string(),
        &["read"],
        "assets: { /share: share }",
    );
}

/// The version that serves, if any. It must be whole.
fn serving(bay: &Bay) -> Option<usize> {
    let standing = bay.standing("read");
    if standing == "absent" {
        assert!(!bay.path("manifests/demo.yaml").exists());
        return None;
    }
    let number = standing
        .strip_suffix(" ready")
        .unwrap_or_else(|| panic!("{standing}"));
    assert_eq!(bay.sh("call read path=/share/b").gives(), number);
    Some(number.parse().unwrap())
}

#[test]
fn a_hundred_kills_each_leave_the_old_version_or_the_new() {
    let bay = Bay::new();
    let mut random = fastrand::Rng::with_seed(17);
    let mut outcomes = [0, 0];
    let mut installed = None;
    for number in 1..=100 {
        release(&bay, number);
        let line: &[&str] = if installed.is_some() {
            &["update", "--yes"]
        } else {
            &["install", "author/demo.yaml", "--yes"]
        };
        let lock_before = fs::read(bay.path("manifests/toolbay.lock")).ok();
        let folders =
            || fs::read_dir(bay.path("manifests/toolbay_modules")).map_or(0, Iterator::count);
        let folders_before = folders();
        // Timing alone would seldom hit the last steps, so each kill waits for a sign of one step.
        let step = random.usize(..4);
        let has_come_far_enough = || match step {
            0 => bay.path("manifests/.toolbay-staging").exists(),
            1 => bay.path("manifests/.toolbay-staging/demo.yaml").exists(),
            2 => folders() != folders_before,
            _ => fs::read(bay.path("manifests/toolbay.lock")).ok() != lock_before,
        };

        let mut child = bay
            .command(line)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let start = Instant::now();
        while !has_come_far_enough() && child.try_wait().unwrap().is_none() {
            assert!(start.elapsed().as_secs() < 120);
            std::thread::yield_now();
        }
        child.kill().unwrap();
        child.wait().unwrap();

        let now = serving(&bay);
        assert!(
            now == installed || now == Some(number),
            "{now:?} after {installed:?}"
        );
        outcomes[usize::from(now == Some(number))] += 1;
        installed = now;
        if number % 10 == 0 && installed.is_some() {
            bay.sh("uninstall demo").exits(0);
            installed = None;
        }
    }
    assert!(outcomes.iter().all(|count| *count > 0), "{outcomes:?}");

    bay.sh("install author/demo.yaml --yes").exits(0);
    assert_eq!(serving(&bay), Some(100));
    assert!(!bay.path("manifests/.toolbay-staging").exists());
}

#[test]
fn sync_or_update_completes_a_change_that_reached_only_the_lock() {
    for command in ["sync", "update"] {
        let bay = Bay::new();
        release(&bay, 1);
        bay.sh("install author/demo.yaml").exits(0);
        let old_manifest = bay.text("manifests/demo.yaml");
        release(&bay, 2);
        bay.sh("update --yes").exits(0);
        bay.write("manifests/demo.yaml", old_manifest);

        assert_eq!(serving(&bay), Some(1));
        bay.sh(command).exits(0);
        assert_eq!(serving(&bay), Some(2));
    }
}

#[test]
fn a_full_disk_changes_nothing() {
    let bay = Bay::new();
    release(&bay, 1);
    bay.sh("install author/demo.yaml").exits(0);
    let before = contents(&bay);
    release(&bay, 2);
    bay.write("author/share/large", vec![1; 4 << 20]);

    let update = limited("-f 4000", &bay.command(&["update", "--yes"])).output();
    Ran::from(update.unwrap()).exits(1).says("File too large");
    assert_eq!(contents(&bay), before);
}

#[test]
fn installs_at_the_same_time_all_reach_the_lock() {
    let bay = Bay::new();
    release(&bay, 1);
    let start = |name| {
        bay.command(&["install", "author/demo.yaml", "--name", name])
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
    };
    for child in ["a", "b", "c", "d"].map(start) {
        Ran::from(child.unwrap().wait_with_output().unwrap()).exits(0);
    }
    assert_eq!(bay.lock()["plugins"].as_object().unwrap().len(), 4);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_running_server_answers_throughout_from_one_version_or_the_next() {
    let bay = Bay::new();
    release(&bay, 1);
    bay.sh("install author/demo.yaml").exits(0);
    let host = bay.host().await;
    let read = async || {
        call(&host, "read", json!({ "path": "/share/a" }))
            .await
            .unwrap()
    };

    for number in 2..=6 {
        release(&bay, number);
        let is_done = AtomicBool::new(false);
        let update = async {
            let mut command = tokio::process::Command::from(bay.command(&["update", "--yes"]));
            Ran::from(command.output().await.unwrap()).exits(0);
            let expected = number.to_string();
            eventually("the server follows", async || read().await == expected).await;
            is_done.store(true, Ordering::Relaxed);
        };
        let watch = eventually("the update ends", async || {
            let seen: usize = read().await.as_str().unwrap().parse().unwrap();
            assert!(seen == number || seen == number - 1);
            assert!(host.problems().is_empty(), "{:?}", host.problems());
            is_done.load(Ordering::Relaxed)
        });
        tokio::join!(update, watch);
    }
}
