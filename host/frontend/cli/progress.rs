//! Showing which components are being compiled, since that can keep a command waiting for long.

use std::convert::Infallible;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::output;
use crate::api::Host;

const SPINNER_FRAMES: [char; 4] = ['|', '/', '-', '\\'];
const SPINNER_INTERVAL: Duration = Duration::from_millis(100);
/// Without a terminal a line cannot be erased, so only a wait of this length gets one.
const PLAIN_NOTE_DELAY: Duration = Duration::from_secs(2);

/// Waits for `work`, and meanwhile shows what `host` is compiling.
pub(super) async fn show_while<T>(host: &Host, work: impl Future<Output = T>) -> T {
    let result = tokio::select! {
        biased;
        result = work => result,
        never = follow_compiles(host) => match never {},
    };
    output::clear_status();
    result
}

async fn follow_compiles(host: &Host) -> Infallible {
    let mut compiling = host.compiling();
    loop {
        let files = compiling.borrow_and_update().join(", ");
        tokio::select! {
            Ok(()) = compiling.changed() => {}
            never = show_files(&files) => match never {},
        }
        if !files.is_empty() {
            output::clear_status();
        }
    }
}

/// Shows that `files` are being compiled, until the future is dropped.
async fn show_files(files: &str) -> Infallible {
    if !files.is_empty() {
        if output::can_redraw() {
            spin(files).await;
        } else {
            sleep(PLAIN_NOTE_DELAY).await;
            output::note(format_args!("compiling {files}"));
        }
    }
    std::future::pending().await
}

async fn spin(files: &str) {
    let start = Instant::now();
    for frame in SPINNER_FRAMES.iter().cycle() {
        sleep(SPINNER_INTERVAL).await;
        let seconds = start.elapsed().as_secs();
        output::show_status(&format!("{frame} compiling {files} ({seconds}s)"));
    }
}
