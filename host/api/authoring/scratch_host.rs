//! A throwaway host in a temporary folder.
//!
//! It shares two things with the user's own host: the limits, so that a plugin behaves as it will
//! there, and the cache of compiled code, so that nothing is compiled twice.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::api::{Host, HostBuilder};
use crate::base::document::Document;
use crate::base::error::{Error, ErrorKind, Problem};
use crate::base::paths::is_absent;
use crate::base::paths::resolved;
use crate::config;
use crate::install::{PluginFiles, file_error};

/// A host whose manifests and state are deleted when it is dropped.
pub(crate) struct ScratchHost {
    host: Host,
    copies: Vec<PluginCopy>,
    // Fields are dropped in order, and the folder must outlive the files that the host holds open.
    root: TempDir,
}

/// Where a plugin was copied to, and which file it came from.
struct PluginCopy {
    folder: PathBuf,
    source: PathBuf,
    /// A manifest that was changed for the trial is all on one line, which says nothing about the source.
    has_lines: bool,
}

impl ScratchHost {
    /// Opens a host on copies of `plugins`, without waiting for them to load.
    pub(in crate::api) async fn open(
        builder: HostBuilder,
        plugins: &[PluginFiles],
    ) -> Result<Self, Error> {
        let root = temporary_folder()?;
        let manifests = resolved(root.path()).join("manifests");
        let mut copies = Vec::new();
        for (index, plugin) in plugins.iter().enumerate() {
            let folder = manifests.join(index.to_string());
            fs::create_dir_all(&folder).map_err(file_error("create", &folder))?;
            plugin.copy_assets_into(&folder)?;
            plugin.write_into(&folder)?;
            copies.push(PluginCopy {
                folder,
                source: plugin.source.clone(),
                has_lines: plugin.manifest_text.contains('\n'),
            });
        }

        // Which files a script needs is known only once it is loaded, so it is read where it lies.
        let scripts = plugins.iter().filter(|plugin| plugin.component.is_none());
        let script_folders = scripts.filter_map(|plugin| plugin.source.parent());
        let builder = builder.script_folders(script_folders.map(resolved).collect());
        let host = open_host(builder, &manifests, &root).await?;
        Ok(Self { host, copies, root })
    }

    /// Opens a host on the plugins in `manifests`, where they lie.
    pub(in crate::api) async fn on_folder(
        builder: HostBuilder,
        manifests: &Path,
    ) -> Result<Self, Error> {
        let root = temporary_folder()?;
        let host = open_host(builder, manifests, &root).await?;
        Ok(Self {
            host,
            copies: Vec::new(),
            root,
        })
    }

    pub(crate) fn host(&self) -> &Host {
        &self.host
    }

    /// The host's problems, each naming the author's own file in place of its copy.
    pub(crate) fn problems(&self) -> Vec<Problem> {
        let mut problems = self.host.problems();
        for problem in &mut problems {
            let mut copies = self.copies.iter();
            if let Some(copy) = copies.find(|copy| problem.file.starts_with(&copy.folder)) {
                problem.file.clone_from(&copy.source);
                problem.line = problem.line.filter(|_| copy.has_lines);
            }
        }
        problems
    }

    /// Makes an empty folder that is deleted together with this host.
    pub(super) fn create_folder(&self, name: impl AsRef<Path>) -> Result<PathBuf, Error> {
        let folder = self.root.path().join("folders").join(name);
        fs::create_dir_all(&folder).map_err(file_error("create", &folder))?;
        Ok(folder)
    }
}

fn temporary_folder() -> Result<TempDir, Error> {
    tempfile::tempdir().map_err(file_error("write in", &std::env::temp_dir()))
}

/// Opens a host whose operator file and state are in `root`.
async fn open_host(builder: HostBuilder, manifests: &Path, root: &TempDir) -> Result<Host, Error> {
    let root = resolved(root.path());
    let operator_file = root.join("toolbay.yaml");
    fs::write(&operator_file, operator_limits(&builder)?.to_string())
        .map_err(file_error("write", &operator_file))?;
    let builder = builder.manifests(manifests).config(operator_file);
    builder.state(root.join("state")).open().await
}

/// The limits of the user's operator file, without its grants, its principals or any other key.
fn operator_limits(builder: &HostBuilder) -> Result<Value, Error> {
    let Some(file) = builder.places()?.config.filter(|file| !is_absent(file)) else {
        return Ok(json!({}));
    };
    let settings: Value = Document::read(&file, config::MAX_FILE_SIZE, "")
        .and_then(|document| document.parse())
        .map_err(|problem| ErrorKind::Setup.because(problem))?;
    Ok(json!({
        "host": settings["host"],
        "limits": settings["limits"],
        "ceilings": settings["ceilings"],
    }))
}
