//! Toolbay's speed, beside its peers'. `docs/performance.md` explains each figure.
//!
//! Validation, statistics, the call log and a fresh instance are all left on, and every reply is checked.

mod bay;
mod churn;
mod client;
mod crash;
mod files;
mod http;
mod kinds;
mod library;
mod load;
mod native;
mod overload;
mod raw;
mod replicas;
mod scale;
mod scripts;
mod servers;
mod stdio;
mod withdrawal;

use std::time::Duration;

/// Contestants take turns this many times, and each figure is the median of its turns.
const ROUNDS: usize = 21;
/// Short, so that all meet the same noise from the machine's neighbours; long enough to hold a write of the log.
const TURN: Duration = Duration::from_millis(300);

fn main() {
    let wanted: Vec<String> = std::env::args()
        .skip(1)
        .filter(|argument| argument != "--bench")
        .collect();
    if wanted == [native::SWITCH] {
        return native::serve();
    }
    let sections: [(&str, fn()); 18] = [
        ("library", library::run),
        ("kinds", kinds::run),
        ("servers", servers::run),
        ("scripts", scripts::run),
        ("stdio", stdio::run),
        ("http", http::run),
        ("files", files::run),
        ("load", load::run),
        ("start", stdio::start),
        ("scale", scale::run),
        ("size", load::size),
        ("idle", load::idle),
        ("churn", churn::run),
        ("crash", crash::run),
        ("withdrawal", withdrawal::run),
        ("replicas", replicas::run),
        ("memory", overload::memory),
        ("fairness", overload::fairness),
    ];
    if let Some(unknown) = wanted
        .iter()
        .find(|name| sections.iter().all(|(known, _)| known != name))
    {
        panic!(
            "there is no section `{unknown}`, only {:?}",
            sections.map(|(name, _)| name)
        );
    }
    for (name, run) in sections {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            println!("\n## {name}");
            run();
        }
    }
}

fn percentile(values: impl IntoIterator<Item = f64>, percent: usize) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[(values.len() * percent / 100).min(values.len() - 1)]
}

fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    percentile(values, 50)
}

fn micros(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e6
}

fn millis(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}

/// The microseconds of each run of `work`, repeated for `period`.
fn timings(period: Duration, mut work: impl FnMut()) -> Vec<f64> {
    let (start, mut timings) = (std::time::Instant::now(), Vec::new());
    while start.elapsed() < period {
        let before = std::time::Instant::now();
        work();
        timings.push(micros(before.elapsed()));
    }
    timings
}
