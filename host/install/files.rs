//! The names of the files of an installed version, and helpers for working on the disk.

use std::io;
use std::path::Path;

/// The component of a plugin that has one.
pub(super) const COMPONENT: &str = "plugin.wasm";
/// The manifest that a plugin was published with. Its paths are relative to the version's own folder.
pub(super) const AUTHORS_MANIFEST: &str = "manifest.json";

/// Runs `work` on another thread, so that progress is still shown meanwhile.
pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    let finished = tokio::task::spawn_blocking(work).await;
    finished.map_err(|error| error.to_string())?
}

pub(super) fn cannot_write(path: &Path) -> impl FnOnce(io::Error) -> String {
    move |error| format!("cannot write to {}: {error}", path.display())
}
