//! Seeded mutation fuzzing of what the host parses itself.
//!
//! It is quick by default. `TOOLBAY_FUZZ_RUNS` sets the executions of each target, and `TOOLBAY_FUZZ_SEED`
//! the first seed: `TOOLBAY_FUZZ_RUNS=100000 cargo test --lib fuzz -- --nocapture`.

pub(crate) mod mutate;

use std::fmt::{Debug, Display};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::str::FromStr;
use std::time::{Duration, Instant};

use fastrand::Rng;

/// Runs `target` once for each seed.
///
/// `target` returns whether its input was accepted. Both answers must occur, or the inputs test too little.
pub(crate) fn run(name: &str, quick_runs: u64, target: impl Fn(&mut Rng) -> bool) {
    let setting = |variable| {
        std::env::var(variable)
            .ok()
            .map(|text| text.parse::<u64>().unwrap())
    };
    let runs = setting("TOOLBAY_FUZZ_RUNS").unwrap_or(quick_runs);
    let first = setting("TOOLBAY_FUZZ_SEED").unwrap_or(0);

    let mut accepted = 0;
    let mut slowest_time = Duration::ZERO;
    let mut slowest_seed = first;
    for seed in first..first + runs {
        let start = Instant::now();
        let Ok(is_accepted) = catch_unwind(AssertUnwindSafe(|| target(&mut Rng::with_seed(seed))))
        else {
            panic!("{name}: repeat it with TOOLBAY_FUZZ_SEED={seed} TOOLBAY_FUZZ_RUNS=1");
        };
        accepted += u64::from(is_accepted);
        let time = start.elapsed();
        if time > slowest_time {
            slowest_time = time;
            slowest_seed = seed;
        }
    }
    println!(
        "{name}: {runs} executions, {accepted} accepted; seed {slowest_seed} was slowest, at {slowest_time:?}"
    );
    assert!(
        runs < quick_runs || (0 < accepted && accepted < runs),
        "{name}: {accepted} of {runs} accepted"
    );
}

/// Parses a mutation of one of `samples`, and returns whether it was accepted.
/// What is accepted must print as something that reads back the same.
pub(crate) fn survives_printing<T>(rng: &mut Rng, samples: &[&str]) -> bool
where
    T: FromStr<Err = String> + Display + Debug + PartialEq,
{
    let sample = mutate::pick(rng, samples);
    let text = mutate::text(rng, sample);
    let Ok(value) = text.parse::<T>() else {
        return false;
    };
    assert_eq!(value.to_string().parse(), Ok(value), "{text:?}");
    true
}
