//! Seeded mutation fuzzing of what the host parses itself.
//!
//! It is quick by default. `TOOLBAY_FUZZ_RUNS` sets the executions of each target, and `TOOLBAY_FUZZ_SEED`
//! the first seed: `TOOLBAY_FUZZ_RUNS=100000 cargo test --lib fuzz -- --nocapture`.

pub(crate) mod mutate;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use fastrand::Rng;

/// Runs `target` once for each seed. It says whether its input was accepted, and both answers must occur.
pub(crate) fn run(name: &str, quick_runs: u64, target: impl Fn(&mut Rng) -> bool) {
    let setting = |variable| {
        std::env::var(variable)
            .ok()
            .map(|text| text.parse::<u64>().unwrap())
    };
    let runs = setting("TOOLBAY_FUZZ_RUNS").unwrap_or(quick_runs);
    let first = setting("TOOLBAY_FUZZ_SEED").unwrap_or(0);

    let (mut accepted, mut slowest) = (0, (Duration::ZERO, first));
    for seed in first..first + runs {
        let start = Instant::now();
        let Ok(is_accepted) = catch_unwind(AssertUnwindSafe(|| target(&mut Rng::with_seed(seed))))
        else {
            panic!("{name}: repeat it with TOOLBAY_FUZZ_SEED={seed} TOOLBAY_FUZZ_RUNS=1");
        };
        accepted += u64::from(is_accepted);
        slowest = slowest.max((start.elapsed(), seed));
    }
    println!(
        "{name}: {runs} executions, {accepted} accepted; seed {} was slowest, at {:?}",
        slowest.1, slowest.0
    );
    assert!(
        runs < quick_runs || (0 < accepted && accepted < runs),
        "{name}: {accepted} of {runs} accepted"
    );
}
