//! Showing what a command is waiting for, such as a compile or a download.

use std::convert::Infallible;
use std::time::Duration;

use tokio::time::sleep;

use super::output;
use crate::api::Host;

const SPINNER_FRAMES: [char; 4] = ['|', '/', '-', '\\'];
const SPINNER_INTERVAL: Duration = Duration::from_millis(100);
/// Without a terminal a line cannot be erased, so only a wait of this length gets one.
const PLAIN_NOTE_DELAY: Duration = Duration::from_secs(2);
const PLAIN_NOTE_INTERVAL: Duration = Duration::from_secs(15);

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

/// Waits for `work`, and meanwhile shows what `describe` gives.
pub(super) async fn describe_while<T>(
    describe: impl Fn() -> String,
    work: impl Future<Output = T>,
) -> T {
    let result = tokio::select! {
        biased;
        result = work => result,
        never = keep_showing(describe) => match never {},
    };
    output::clear_status();
    result
}

/// Waits for the search model, however long that takes. The host itself reports a failure.
pub(super) async fn prepare_search(host: &Host) {
    let describe = || host.search_activity().unwrap_or_default();
    _ = describe_while(describe, host.prepare_search()).await;
}

async fn follow_compiles(host: &Host) -> Infallible {
    let mut compiling = host.compiling();
    loop {
        // The sender lives as long as the host.
        _ = compiling.wait_for(|files| !files.is_empty()).await;
        let latest = compiling.clone();
        let describe = || {
            let files: Vec<String> = latest.borrow().iter().map(ToString::to_string).collect();
            format!("compiling {}", files.join(", "))
        };
        tokio::select! {
            biased;
            _ = compiling.wait_for(Vec::is_empty) => {}
            never = keep_showing(describe) => match never {},
        }
        output::clear_status();
    }
}

/// Shows what `describe` gives, again and again, until the future is dropped.
async fn keep_showing(describe: impl Fn() -> String) -> Infallible {
    if output::can_redraw() {
        loop {
            for frame in SPINNER_FRAMES {
                sleep(SPINNER_INTERVAL).await;
                output::show_status(&format!("{frame} {}", describe()));
            }
        }
    }
    sleep(PLAIN_NOTE_DELAY).await;
    loop {
        output::note(describe());
        sleep(PLAIN_NOTE_INTERVAL).await;
    }
}
