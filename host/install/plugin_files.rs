//! Writing a manifest and its component into a folder that a running server may be watching.

use std::fs;
use std::io::{self, Write as _};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::base::error::{Error, ErrorKind};
use crate::base::paths::resolved;

/// A plugin's manifest and component, held in memory until they are written into a folder.
#[derive(Clone)]
pub(crate) struct PluginFiles {
    /// The file that problems with the plugin are reported against.
    pub(crate) source: PathBuf,
    /// The file name that the manifest gets.
    pub(crate) manifest_name: PathBuf,
    pub(crate) manifest_text: String,
    /// The component's path, relative to the manifest, as the manifest gives it.
    pub(crate) component_name: PathBuf,
    /// A script or an MCP server has none.
    pub(crate) component: Option<Vec<u8>>,
    /// The folders of its assets, relative to `source`. They stay on the disk.
    pub(crate) assets: Vec<PathBuf>,
}

impl PluginFiles {
    /// Whether the component's path is a bare file name, which cannot lead out of the folder.
    pub(crate) fn has_plain_component_name(&self) -> bool {
        let path = &self.component_name;
        let name = path.strip_prefix(".").unwrap_or(path);
        name.file_name() == Some(name.as_os_str()) && name != self.manifest_name
    }

    /// Writes both files in full before either takes its place.
    ///
    /// The component is moved into place first, so a server that scans the folder in between never
    /// finds a manifest without its component.
    pub(crate) fn write_into(&self, folder: &Path) -> Result<(), Error> {
        debug_assert!(self.has_plain_component_name());
        let write = |bytes| write_temporary(folder, bytes).map_err(file_error("write in", folder));
        let component = self.component.as_deref().map(write).transpose()?;
        let manifest = write(self.manifest_text.as_bytes())?;
        if let Some(component) = component {
            move_into_place(component, &folder.join(&self.component_name))?;
        }
        move_into_place(manifest, &folder.join(&self.manifest_name))
    }

    /// Copies the assets into `folder`, which is new and has its symlinks resolved.
    ///
    /// Those that are out of bounds are left out, and loading the copy reports them.
    pub(crate) fn copy_assets_into(&self, folder: &Path) -> Result<(), Error> {
        let home = resolved(self.source.parent().unwrap_or(&self.source));
        for path in &self.assets {
            let from = resolved(&home.join(path));
            let to = resolved(&folder.join(path));
            let leads_down = !path.iter().any(|name| name == "..") && to.starts_with(folder);
            if leads_down && from.starts_with(&home) && from != home && from.is_dir() {
                copy_tree(&from, &to).map_err(file_error("copy", &from))?;
            }
        }
        Ok(())
    }
}

/// Copies files, folders and links. No link is followed, and what is there already is kept.
fn copy_tree(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let kind = entry.file_type()?;
        let copy = to.join(entry.file_name());
        if kind.is_dir() {
            copy_tree(&entry.path(), &copy)?;
        } else if copy.symlink_metadata().is_ok() {
            continue;
        } else if kind.is_file() {
            fs::copy(entry.path(), &copy)?;
        } else if kind.is_symlink() {
            #[cfg(unix)]
            std::os::unix::fs::symlink(fs::read_link(entry.path())?, &copy)?;
        }
    }
    Ok(())
}

/// Writes a temporary file whose name starts with a dot, so that discovery passes over it.
pub(super) fn write_temporary(folder: &Path, bytes: &[u8]) -> io::Result<NamedTempFile> {
    let mut builder = tempfile::Builder::new();
    // A server may run as another user, so the umask decides who may read it, as for any new file.
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
    let mut file = builder.prefix(".draft").tempfile_in(folder)?;
    file.write_all(bytes)?;
    Ok(file)
}

fn move_into_place(temporary: NamedTempFile, path: &Path) -> Result<(), Error> {
    temporary
        .persist(path)
        .map_err(io::Error::from)
        .map_err(file_error("write", path))?;
    Ok(())
}

/// Makes a function for `map_err` that says what could not be done to which file.
pub(crate) fn file_error(verb: &str, path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |error| ErrorKind::Setup.because(format_args!("cannot {verb} {}: {error}", path.display()))
}
