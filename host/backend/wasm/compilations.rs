//! The files that are being compiled, for whoever wants to show why a call or a command is waiting.

use std::convert::Infallible;
use std::fmt;
use std::path::Path;
use std::time::{Duration, Instant};

use tokio::sync::watch;

use crate::base::digest::Digest;

/// How often a server's log says how far a compile has come.
const LOG_INTERVAL: Duration = Duration::from_secs(15);

/// A file that is being compiled. It is shown as `pandoc.wasm (42s, 37%)`.
#[derive(Clone, Debug)]
pub(crate) struct Compilation {
    digest: Digest,
    file_name: String,
    started: Instant,
    /// The part of its functions that is done. Only a child of this process reports it.
    percent: Option<u8>,
}

impl fmt::Display for Compilation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = self.started.elapsed().as_secs();
        match self.percent {
            Some(percent) => write!(f, "{} ({seconds}s, {percent}%)", self.file_name),
            None => write!(f, "{} ({seconds}s)", self.file_name),
        }
    }
}

/// Keeps a file in the list of compilations until it is dropped.
pub(super) struct Listed<'a> {
    list: &'a watch::Sender<Vec<Compilation>>,
    digest: Digest,
}

impl<'a> Listed<'a> {
    pub(super) fn new(
        list: &'a watch::Sender<Vec<Compilation>>,
        digest: Digest,
        file: &Path,
    ) -> Self {
        let file_name = file.file_name().unwrap_or_default().to_string_lossy();
        list.send_modify(|list| {
            list.push(Compilation {
                digest,
                file_name: file_name.into_owned(),
                started: Instant::now(),
                percent: None,
            });
        });
        Self { list, digest }
    }

    pub(super) fn set_percent(&self, percent: u8) {
        self.list.send_modify(|list| {
            if let Some(own) = list.iter_mut().find(|entry| entry.digest == self.digest) {
                own.percent = Some(percent);
            }
        });
    }

    /// Logs the progress at intervals, until the future is dropped.
    pub(super) async fn keep_logging(&self) -> Infallible {
        loop {
            tokio::time::sleep(LOG_INTERVAL).await;
            let list = self.list.borrow();
            if let Some(own) = list.iter().find(|entry| entry.digest == self.digest) {
                tracing::info!("compiling {own}");
            }
        }
    }
}

impl Drop for Listed<'_> {
    fn drop(&mut self) {
        self.list
            .send_modify(|list| list.retain(|entry| entry.digest != self.digest));
    }
}
