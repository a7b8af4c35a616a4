//! Changing which plugins are installed in a manifests folder, while servers may be running from it.
//!
//! Each version has a folder of its own, which discovery passes over. A plugin changes from one version to the next
//! at the one moment when its manifest is replaced. The lock is replaced just before, so after a kill between the
//! two the old version still serves, and `sync` or the same command again completes the change.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::Staging;
use super::files::{blocking, cannot_write};
use super::manifest_file::{self, files_folder, is_unedited};
use super::plugin_files::write_temporary;
use super::staging::{STAGING_FOLDER, digest_of, remove_folder};
use crate::base::document::Document;
use crate::base::name::Name;
use crate::base::paths::is_absent;
use crate::base::places::Places;
use crate::base::units::Size;
use crate::config::FILES_FOLDER;
use crate::config::{LockFile, LockedPlugin, Release};

/// Keeps the installed files out of a repository that holds the lock.
const GIT_IGNORE: &str = ".gitignore";

/// A manifests folder that no other command is installing into.
pub(crate) struct PluginFolder {
    root: PathBuf,
    lock: LockFile,
    manifest_limit: Size,
    _turn: File,
}

impl PluginFolder {
    /// Waits for any other install to end, and reads the lock.
    pub(crate) async fn open(places: &Places, manifest_limit: Size) -> Result<Self, String> {
        let state = places.state.clone();
        let turn = blocking(move || {
            let file = File::create(state.join("install.lock"));
            file.and_then(|file| file.lock().map(|()| file))
                .map_err(cannot_write(&state))
        })
        .await?;
        Ok(Self {
            root: places.manifests.clone(),
            lock: LockFile::read(&places.manifests).map_err(|problem| problem.to_string())?,
            manifest_limit,
            _turn: turn,
        })
    }

    pub(crate) fn lock(&self) -> &LockFile {
        &self.lock
    }

    pub(crate) fn stage(&self) -> Result<Staging, String> {
        Staging::create(&self.root)
    }

    pub(crate) fn manifest_file(&self, name: &Name) -> PathBuf {
        self.root.join(format!("{name}.yaml"))
    }

    /// `plugin`, with the edits that were made to its drafted manifest. Any other edited manifest is an error,
    /// since writing a new one would lose the edits.
    pub(crate) fn with_edits(
        &self,
        name: &Name,
        mut plugin: LockedPlugin,
    ) -> Result<LockedPlugin, String> {
        let Some(edited) = self.edited_manifest(name)? else {
            return Ok(plugin);
        };
        if plugin.current.has_manifest {
            return Err(format!(
                "{} has been edited: move your changes to the operator file, and delete it",
                edited.file.display()
            ));
        }
        plugin.draft = manifest_file::draft_in(&edited)?;
        Ok(plugin)
    }

    /// The manifest of `name`, if it is there and someone has changed it.
    pub(crate) fn edited_manifest(&self, name: &Name) -> Result<Option<Document>, String> {
        Ok(self
            .read_manifest(name)?
            .filter(|document| !is_unedited(&document.text)))
    }

    /// Whether the manifest of `name` leads to the files of `release`.
    pub(crate) fn names_release(
        &self,
        manifest: &Document,
        name: &Name,
        release: &Release,
    ) -> bool {
        let target = files_folder(name, release).unwrap_or_else(|| release.source.clone());
        manifest.text.contains(&target)
    }

    fn read_manifest(&self, name: &Name) -> Result<Option<Document>, String> {
        let file = self.manifest_file(name);
        if is_absent(&file) {
            return Ok(None);
        }
        let read = Document::read(&file, self.manifest_limit, "host.manifest");
        read.map(Some).map_err(|problem| problem.to_string())
    }

    /// Whether all the files of `release` are in place, and unchanged.
    pub(crate) async fn has_files(&self, name: &Name, release: &Release) -> bool {
        match files_folder(name, release) {
            Some(folder) => digest_of(self.root.join(folder)).await.ok() == release.files,
            None => true,
        }
    }

    /// Makes `plugin` the installed version of `name`. Its files are in place already, or arranged in `staging`.
    ///
    /// It says whether the manifest has changed.
    pub(crate) async fn commit(
        &mut self,
        name: &Name,
        plugin: LockedPlugin,
        staging: Option<&Staging>,
    ) -> Result<bool, String> {
        let files_root = staging.map_or(&*self.root, Staging::root);
        let manifest = manifest_file::render(files_root, name, &plugin, self.manifest_limit)?.text;
        let is_new = self
            .read_manifest(name)?
            .is_none_or(|old| old.text != manifest);
        let mut lock = self.lock.clone();
        lock.plugins.insert(name.clone(), plugin.clone());
        if !is_new && lock == self.lock && staging.is_none() {
            // So `sync` also passes on a folder that is right and cannot be written to.
            return Ok(false);
        }

        // All is written before anything is moved, so that a full disk changes nothing.
        let own_staging = staging.is_none().then(|| self.stage()).transpose()?;
        let mut replacements = Vec::new();
        if lock != self.lock {
            replacements.push(self.prepare(self.root.join(LockFile::FILE_NAME), &lock.text())?);
        }
        if is_new {
            replacements.push(self.prepare(self.manifest_file(name), &manifest)?);
        }
        if let Some(staging) = staging {
            self.take_files(name, &plugin.current, staging).await?;
        }
        replacements.into_iter().try_for_each(Replacement::apply)?;
        drop(own_staging);
        self.lock = lock;
        self.remove_unused_files();
        Ok(is_new)
    }

    /// Moves the files of `release` in from `staging`, unless they are here already.
    pub(crate) async fn take_files(
        &self,
        name: &Name,
        release: &Release,
        staging: &Staging,
    ) -> Result<(), String> {
        let Some(folder) = files_folder(name, release) else {
            return Ok(());
        };
        if self.has_files(name, release).await {
            return Ok(());
        }
        let target = self.root.join(&folder);
        let move_in = || {
            let all_files = self.root.join(FILES_FOLDER);
            fs::create_dir_all(&all_files)?;
            fs::write(all_files.join(GIT_IGNORE), "*\n")?;
            if !is_absent(&target) {
                fs::rename(&target, staging.root().join(".damaged"))?;
            }
            fs::rename(staging.root().join(&folder), &target)
        };
        move_in().map_err(cannot_write(&self.root))
    }

    /// Removes the manifest of `name`, so that the plugin stops serving.
    pub(crate) fn remove_manifest(&self, name: &Name) -> Result<(), String> {
        match fs::remove_file(self.manifest_file(name)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(cannot_write(&self.root)(error))
            }
            _ => Ok(()),
        }
    }

    /// Drops `name` from the lock, and deletes its files.
    pub(crate) fn forget(&mut self, name: &Name) -> Result<(), String> {
        let _staging = self.stage()?;
        self.lock.plugins.remove(name);
        self.prepare(self.root.join(LockFile::FILE_NAME), &self.lock.text())?
            .apply()?;
        self.remove_unused_files();
        Ok(())
    }

    /// The plugins whose manifests are just as an install wrote them, and that the lock no longer has.
    pub(crate) fn strays(&self) -> Vec<Name> {
        let is_stray = |name: &Name| {
            let is_ours = |document: Document| is_unedited(&document.text);
            !self.lock.plugins.contains_key(name)
                && self.read_manifest(name).ok().flatten().is_some_and(is_ours)
        };
        let files = file_names(&self.root);
        let names = files
            .iter()
            .filter_map(|file| file.strip_suffix(".yaml")?.parse().ok());
        names.filter(is_stray).collect()
    }

    /// Deletes the versions that neither the lock nor a manifest names, and whatever a killed command left.
    pub(crate) fn remove_unused_files(&self) {
        let mut used = HashSet::new();
        for (name, plugin) in &self.lock.plugins {
            let releases = plugin.previous.iter().chain([&plugin.current]);
            used.extend(releases.filter_map(|release| files_folder(name, release)));
        }
        for file in file_names(&self.root.join(FILES_FOLDER)) {
            let folder = format!("{FILES_FOLDER}/{file}");
            let Some(owner) = file
                .rsplit_once('-')
                .and_then(|(name, _)| name.parse().ok())
            else {
                continue;
            };
            let is_named = match self.read_manifest(&owner) {
                Ok(manifest) => manifest.is_some_and(|manifest| manifest.text.contains(&folder)),
                Err(_) => true,
            };
            if !used.contains(&folder) && !is_named {
                // Whatever stays is found again by the next command.
                _ = remove_folder(&self.root.join(folder));
            }
        }
    }

    /// Deletes the staging folder of a command that was killed.
    pub(crate) fn remove_leftovers(&self) {
        _ = remove_folder(&self.root.join(STAGING_FOLDER));
    }

    /// Writes `text` in the staging folder, which must exist.
    fn prepare(&self, path: PathBuf, text: &str) -> Result<Replacement, String> {
        let written = write_temporary(&self.root.join(STAGING_FOLDER), text.as_bytes());
        let synced = written.and_then(|file| file.as_file().sync_all().map(|()| file));
        let file = synced.map_err(cannot_write(&self.root))?;
        Ok(Replacement { file, path })
    }
}

/// A file that is written in full, and has yet to take its place.
struct Replacement {
    file: tempfile::NamedTempFile,
    path: PathBuf,
}

impl Replacement {
    fn apply(self) -> Result<(), String> {
        let persisted = self.file.persist(&self.path);
        persisted
            .map(drop)
            .map_err(|error| cannot_write(&self.path)(error.error))
    }
}

/// The names in `folder`, sorted. One that cannot be read has none.
fn file_names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<String> = entries
        .filter_map(|entry| entry.file_name().into_string().ok())
        .collect();
    names.sort();
    names
}
