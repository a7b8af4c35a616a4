//! One call through the library, beside raw wasmtime doing the same.

use std::thread;

use serde_json::json;
use tokio::runtime::Runtime;
use toolbay::Call;

use crate::bay::{Bay, guests};
use crate::raw::Raw;
use crate::{ROUNDS, TURN, median, timings};

/// How many more calls two threads make than one.
fn scaling(add: impl Fn() + Sync) -> f64 {
    let calls = |threads: usize| {
        thread::scope(|scope| {
            let running: Vec<_> = (0..threads)
                .map(|_| scope.spawn(|| timings(TURN, &add).len()))
                .collect();
            running
                .into_iter()
                .map(|thread| thread.join().unwrap())
                .sum::<usize>() as f64
        })
    };
    median((0..ROUNDS).map(|_| calls(2) / calls(1)))
}

pub(crate) fn run() {
    let runtime = Runtime::new().unwrap();
    for (language, component) in guests() {
        let (bay, raws) = (Bay::with_add(&component).warm(), Raw::all(&component));
        let host = runtime.block_on(bay.builder().open()).unwrap();
        let add = || {
            let result =
                runtime.block_on(host.call(Call::new("add", json!({ "a": 2.5, "b": 2.5 }))));
            assert_eq!(result.outcome.unwrap().data.as_f64(), Some(5.0));
        };
        add();

        let (mut own, mut others) = (Vec::new(), vec![Vec::new(); raws.len()]);
        for _ in 0..3 * ROUNDS {
            own.push(median(timings(TURN / 5, add)));
            host.flush().unwrap();
            raws.iter()
                .zip(&mut others)
                .for_each(|(raw, turns)| turns.push(median(timings(TURN / 5, || raw.add()))));
        }
        let own = median(own);
        let (best, raw) = others
            .into_iter()
            .map(median)
            .zip(&raws)
            .min_by(|a, b| a.0.total_cmp(&b.0))
            .unwrap();
        println!(
            "{language:10} Toolbay {own:6.1} µs   raw wasmtime {best:6.1} µs ({})   {:.2}x   \
             two threads: Toolbay {:.2}x, raw {:.2}x",
            raw.label,
            own / best,
            scaling(add),
            scaling(|| raw.add()),
        );
    }
}
