//! Saying what a wait is for.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::output;
use crate::api::Host;

const REDRAW: Duration = Duration::from_millis(100);
/// Where a line cannot be taken back, only a wait this long is worth one.
const WORTH_A_LINE: Duration = Duration::from_secs(2);
const SPINNER: [char; 4] = ['|', '/', '-', '\\'];

/// Waits for `work`, and meanwhile shows what `host` is compiling.
pub(super) async fn showing<T>(host: &Host, work: impl Future<Output = T>) -> T {
    let done = tokio::select! {
        biased;
        done = work => done,
        never = show(host) => match never {},
    };
    output::clear_status();
    done
}

async fn show(host: &Host) -> std::convert::Infallible {
    let mut compiling = host.compiling();
    loop {
        let files = compiling.borrow_and_update().join(", ");
        tokio::select! {
            Ok(()) = compiling.changed() => {}
            () = count_time(&files) => {}
        }
        if !files.is_empty() {
            output::clear_status();
        }
    }
}

/// Never ends.
async fn count_time(files: &str) {
    match (files, output::can_redraw()) {
        ("", _) => {}
        (_, true) => {
            let start = Instant::now();
            for mark in SPINNER.iter().cycle() {
                sleep(REDRAW).await;
                output::status(&format!(
                    "{mark} compiling {files} ({}s)",
                    start.elapsed().as_secs()
                ));
            }
        }
        (_, false) => {
            sleep(WORTH_A_LINE).await;
            output::note(format_args!("compiling {files}"));
        }
    }
    std::future::pending().await
}
