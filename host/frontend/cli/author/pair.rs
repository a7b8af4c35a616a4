//! A manifest and its component, on their way into a manifests folder.

use std::io::Write as _;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::cannot;
use super::project::Project;
use crate::base::file::read_bounded;
use crate::frontend::cli::setup::PlaceFlags;
use crate::frontend::cli::{Failure, Outcome};

pub(super) struct Pair {
    /// The file that problems with the pair are reported against.
    pub(super) origin: PathBuf,
    /// The manifest's file name in the folder.
    pub(super) manifest: PathBuf,
    pub(super) text: String,
    /// The component's path from the manifest, as the manifest has it.
    pub(super) component: PathBuf,
    pub(super) bytes: Vec<u8>,
}

impl Pair {
    /// The project's manifest, under the plugin's name, with a component's `bytes`.
    pub(super) fn of(project: &Project, bytes: Vec<u8>) -> Self {
        let origin = project.document.file.clone();
        let is_json = origin
            .extension()
            .is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
        let manifest = Path::new(&*project.manifest.name).with_extension(if is_json {
            "json"
        } else {
            "yaml"
        });
        Self {
            component: project.manifest.component_name(&manifest),
            bytes,
            text: project.document.text.clone(),
            manifest,
            origin,
        }
    }

    /// Whether the component's path is a file name and no more, so that it cannot lead out of a folder.
    pub(super) fn is_side_by_side(&self) -> bool {
        let name = self.component.strip_prefix(".").unwrap_or(&self.component);
        name.file_name() == Some(name.as_os_str()) && name != self.manifest
    }

    /// Writes both files in full before either takes its place. The component goes first, so a
    /// server that looks in between never finds a manifest without one.
    pub(super) fn write_into(&self, folder: &Path) -> Outcome {
        debug_assert!(self.is_side_by_side());
        let component = draft(folder, &self.bytes).map_err(cannot("write in", folder))?;
        let manifest = draft(folder, self.text.as_bytes()).map_err(cannot("write in", folder))?;
        for (draft, name) in [(component, &self.component), (manifest, &self.manifest)] {
            let file = folder.join(name);
            draft
                .persist(&file)
                .map_err(|failed| cannot("write", &file)(failed.error))?;
        }
        Ok(())
    }
}

pub(super) fn read_component(places: &PlaceFlags, file: &Path) -> Result<Vec<u8>, Failure> {
    let operator =
        crate::config::OperatorFile::load(&places.builder().places()?).map_err(Failure::usage)?;
    read_bounded(file, operator.host.component, "host.component").map_err(cannot("read", file))
}

/// Its name starts with a dot, so no scan reads it.
fn draft(folder: &Path, bytes: &[u8]) -> std::io::Result<NamedTempFile> {
    let mut builder = tempfile::Builder::new();
    // As for any new file, the umask decides who may read it: a server may run as another user.
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
    let mut file = builder.prefix(".draft").tempfile_in(folder)?;
    file.write_all(bytes)?;
    Ok(file)
}
