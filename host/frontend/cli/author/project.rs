//! A manifest, and the sources or the component beside it.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::{Language, cannot};
use crate::base::document::Document;
use crate::base::error::Problem;
use crate::base::paths::absolute;
use crate::base::text::quoted_list;
use crate::config::Manifest;
use crate::frontend::cli::{Failure, output, problems};
use crate::model::{HostLimits, Runtime};

/// How far below a project its sources are looked for. It also ends a loop of symlinks.
const MAX_DEPTH: usize = 12;

pub(super) struct Project {
    pub(super) folder: PathBuf,
    pub(super) document: Document,
    pub(super) manifest: Manifest,
}

impl Project {
    /// Opens a manifest, or the one in a folder.
    pub(super) fn open(path: &Path) -> Result<Self, Failure> {
        let path = absolute(path)?;
        let is_folder = fs::metadata(&path).map_err(cannot("open", &path))?.is_dir();
        let file = if is_folder { manifest_in(&path)? } else { path };
        let parsed = read(&file).and_then(|document| Ok((Manifest::parse(&document)?, document)));
        let (manifest, document) = parsed.map_err(|problem| {
            output::tell(&problems::render(&problem));
            Failure::Reported
        })?;
        Ok(Self {
            folder: file.parent().unwrap_or(&file).to_owned(),
            document,
            manifest,
        })
    }

    /// The language of the sources beside the manifest, if there are any.
    pub(super) fn language(&self) -> Option<Language> {
        let candidates: &[Language] = match self.manifest.runtime {
            Some(Runtime::Rust) => &[Language::Rust],
            Some(Runtime::Python) => &[Language::Python],
            Some(Runtime::Javascript) => &[Language::Javascript],
            Some(Runtime::Native) => &[],
            None => &[Language::Rust, Language::Python, Language::Javascript],
        };
        candidates
            .iter()
            .copied()
            .find(|language| self.folder.join(language.marker()).is_file())
    }

    /// Where the manifest itself says that its component is.
    pub(super) fn component_beside(&self) -> PathBuf {
        self.folder
            .join(self.manifest.component_name(&self.document.file))
    }

    /// Where the last build was left.
    pub(super) fn built(&self) -> PathBuf {
        self.folder
            .join("target/toolbay")
            .join(format!("{}.wasm", self.manifest.name))
    }

    /// Whether the last build is newer than every source.
    pub(super) fn is_built(&self) -> bool {
        let built = fs::metadata(self.built()).and_then(|file| file.modified());
        built.is_ok_and(|built| !self.has_changed(&self.folder, built, MAX_DEPTH))
    }

    fn has_changed(&self, folder: &Path, since: SystemTime, depth: usize) -> bool {
        fs::read_dir(folder)
            .into_iter()
            .flatten()
            .flatten()
            .any(|entry| {
                let (name, path) = (entry.file_name(), entry.path());
                let is_source = !name.as_encoded_bytes().starts_with(b".")
                    && !["target", "node_modules", "__pycache__"]
                        .iter()
                        .any(|made| name == *made)
                    && path != self.document.file
                    && path != self.component_beside();
                match fs::metadata(&path) {
                    Ok(file) if is_source && file.is_dir() => {
                        depth > 0 && self.has_changed(&path, since, depth - 1)
                    }
                    Ok(file) if is_source => file.modified().is_ok_and(|changed| changed > since),
                    _ => false,
                }
            })
    }
}

fn read(file: &Path) -> Result<Document, Problem> {
    Document::read(file, HostLimits::default().manifest, "")
}

/// The manifest at `file`, if it is a sound one.
pub(super) fn manifest_at(file: &Path) -> Option<Manifest> {
    Manifest::parse(&read(file).ok()?).ok()
}

fn manifest_in(folder: &Path) -> Result<PathBuf, Failure> {
    let entries = fs::read_dir(folder).map_err(cannot("read", folder))?;
    let mut files: Vec<PathBuf> = entries
        .flatten()
        .map(|entry| entry.path())
        .filter(|file| is_manifest(file))
        .collect();
    files.sort();
    match &files[..] {
        [file] => Ok(file.clone()),
        [] => Err(Failure::usage(format_args!(
            "there is no manifest in {}: name one, or start a project with `toolbay new`",
            folder.display()
        ))),
        _ => Err(Failure::usage(format_args!(
            "there are several manifests in {}: name one of {}",
            folder.display(),
            quoted_list(
                files
                    .iter()
                    .filter_map(|file| Some(file.file_name()?.display()))
            )
        ))),
    }
}

/// Goes by looks, so that a manifest with a mistake is found and the mistake reported.
fn is_manifest(file: &Path) -> bool {
    let name = file
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase();
    let names_plugin =
        |document: Document| document.text.lines().any(|line| line.starts_with("name:"));
    match name.rsplit_once('.') {
        _ if name.starts_with('.') => false,
        Some((_, "yaml" | "yml")) => {
            read(file).is_ok_and(names_plugin) || manifest_at(file).is_some()
        }
        Some((stem, "json")) => stem != "package" && manifest_at(file).is_some(),
        _ => false,
    }
}
