//! Tools that use up time, memory and output.

use std::hint::black_box;
use std::thread;
use std::time::{Duration, Instant};

use toolbay_sdk::tool;

/// Reports progress 0, so that a test can wait until the guest is running.
fn announce_start() {
    toolbay_sdk::progress(0.0, None, Some("started"));
}

/// Keep the processor busy for a time, or for ever without one host call.
#[tool]
fn spin(ms: Option<u64>) -> u64 {
    announce_start();
    let Some(ms) = ms else {
        loop {
            black_box(());
        }
    };
    let start = Instant::now();
    while start.elapsed() < Duration::from_millis(ms) {}
    ms
}

/// Wait in a host call.
#[tool]
fn sleep(ms: u64) -> u64 {
    announce_start();
    thread::sleep(Duration::from_millis(ms));
    ms
}

/// Fill some memory, or ever more, and hold it for a time.
#[tool]
fn allocate(mib: Option<usize>, #[serde(default)] hold_ms: u64) -> usize {
    let blocks = (0..mib.unwrap_or(usize::MAX)).map(|_| black_box(vec![1u8; 1 << 20]));
    let mut held = Vec::new();
    // One at a time: `collect` would first reserve room for all of an endless range.
    blocks.for_each(|block| held.push(block));
    announce_start();
    thread::sleep(Duration::from_millis(hold_ms));
    held.len()
}

/// Recurse without end.
#[tool]
fn overflow() -> u64 {
    fn descend(depth: u64) -> u64 {
        match black_box(depth) {
            u64::MAX => 0,
            _ => black_box(descend(depth + 1)) + 1,
        }
    }
    descend(0)
}

/// Give a string of that many bytes.
#[tool]
fn output(bytes: usize) -> String {
    "x".repeat(bytes)
}

/// Ask the host for that many random bytes at once, and give how many came.
#[cfg(target_os = "wasi")]
#[tool]
fn random(bytes: u64) -> usize {
    wasip2::random::random::get_random_bytes(bytes).len()
}

/// Hold that many handles, or ever more, with no grant needed.
#[cfg(target_os = "wasi")]
#[tool]
fn handles(count: Option<usize>) -> usize {
    let mut held = Vec::new();
    while Some(held.len()) != count {
        held.push(wasip2::clocks::monotonic_clock::subscribe_duration(
            u64::MAX,
        ));
    }
    held.len()
}
