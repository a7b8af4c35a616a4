//! A project: a manifest, with the sources or the component that lie beside it.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde_json::{Map, Value, json};

use super::AuthoringError;
use crate::api::Host;
use crate::base::document::Document;
use crate::base::error::{Error, ErrorKind, Problem};
use crate::base::name::Name;
use crate::base::paths::{absolute, resolved};
use crate::base::text::quoted_list;
use crate::config::{Manifest, implied_manifest, is_lone_script};
use crate::install::{PluginFiles, file_error};
use crate::model::{HostLimits, Runtime};

/// How far below a project its sources are looked for. The limit also ends a loop of symlinks.
const MAX_DEPTH: usize = 12;

/// The folders that build tools fill. A change in one is no reason to build again.
const GENERATED_FOLDERS: [&str; 3] = ["target", "node_modules", "__pycache__"];

/// A plugin's manifest as its author keeps it, which need not be in a manifests folder.
pub(crate) struct Project {
    folder: PathBuf,
    pub(in crate::api) document: Document,
    pub(in crate::api) manifest: Manifest,
}

impl Project {
    /// Opens the manifest or the lone script at `path`, or the only one in the folder at `path`.
    pub(crate) fn open(path: &Path) -> Result<Self, AuthoringError> {
        let path = absolute(path)?;
        let metadata = fs::metadata(&path).map_err(file_error("open", &path))?;
        let file = if metadata.is_dir() {
            find_manifest(&path)?
        } else {
            path
        };
        let document = read_document(&file).map_err(AuthoringError::Manifest)?;
        let manifest = Manifest::parse(&document).map_err(AuthoringError::Manifest)?;
        Ok(Self {
            folder: file.parent().unwrap_or(&file).to_owned(),
            document,
            manifest,
        })
    }

    /// The plugin's name.
    pub(crate) fn name(&self) -> &Name {
        &self.manifest.name
    }

    /// The language that the manifest says the sources are in.
    pub(crate) fn runtime(&self) -> Option<Runtime> {
        self.manifest.runtime
    }

    pub(crate) fn is_script(&self) -> bool {
        self.manifest.script_name(self.manifest_file()).is_some()
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    pub(crate) fn manifest_file(&self) -> &Path {
        &self.document.file
    }

    /// The component file that the manifest names.
    pub(crate) fn declared_component(&self) -> PathBuf {
        self.folder
            .join(self.manifest.component_name(self.manifest_file()))
    }

    /// The file in which a build leaves the component.
    pub(crate) fn built_component(&self) -> PathBuf {
        self.folder
            .join("target/toolbay")
            .join(format!("{}.wasm", self.name()))
    }

    /// Whether there is a build that is newer than every source file.
    pub(crate) fn is_up_to_date(&self) -> bool {
        let built_at = fs::metadata(self.built_component()).and_then(|file| file.modified());
        built_at.is_ok_and(|built_at| !self.has_newer_source(&self.folder, built_at, MAX_DEPTH))
    }

    pub(crate) fn has_dependencies(&self) -> bool {
        !self.manifest.dependencies.is_empty()
    }

    /// Fails unless `host` has each plugin that this project names as a dependency.
    pub(crate) fn check_dependencies_in(&self, host: &Host) -> Result<(), AuthoringError> {
        let mut dependencies = self.manifest.dependencies.iter();
        dependencies
            .try_for_each(|dependency| manifest_of_dependency(host, &dependency.name).map(drop))
    }

    /// Opens each plugin of `host` that this project depends on, directly or through another.
    pub(crate) fn dependencies_in(&self, host: &Host) -> Result<Vec<Self>, AuthoringError> {
        let mut found: Vec<Self> = Vec::new();
        let mut wanted = self.manifest.dependencies.clone();
        while let Some(dependency) = wanted.pop() {
            let name = &dependency.name;
            if name == self.name() || found.iter().any(|project| project.name() == name) {
                continue;
            }
            let project = Self::open(&manifest_of_dependency(host, name)?)?;
            wanted.extend_from_slice(&project.manifest.dependencies);
            found.push(project);
        }
        Ok(found)
    }

    /// The project's manifest, in a file named after the plugin, together with any `component`.
    pub(super) fn files(&self, component: Option<Vec<u8>>) -> PluginFiles {
        let source = self.manifest_file().to_owned();
        let is_json = source
            .extension()
            .is_some_and(|found| found.eq_ignore_ascii_case("json"));
        let extension = if is_json { "json" } else { "yaml" };
        let manifest_name = PathBuf::from(format!("{}.{extension}", self.name()));
        PluginFiles {
            source,
            component_name: self.manifest.component_name(&manifest_name),
            component,
            assets: self
                .manifest
                .own_folders()
                .values()
                .map(PathBuf::from)
                .collect(),
            manifest_name,
            manifest_text: self.document.text.clone(),
        }
    }

    /// As [`Self::files`], for a script. The manifest names it where it lies, since only loading it tells what it imports.
    pub(in crate::api) fn script_files(&self) -> Result<PluginFiles, AuthoringError> {
        let name = self.manifest.script_name(self.manifest_file());
        let script = resolved(&self.folder).join(name.unwrap_or_default());
        let mut files = self.files(None);
        files.manifest_text = self.manifest_with("script", script.to_string_lossy().into())?;
        Ok(files)
    }

    /// The text of the manifest with one key replaced, for a copy that is only tried out.
    pub(super) fn manifest_with(&self, key: &str, value: Value) -> Result<String, AuthoringError> {
        let mut keys: Map<String, Value> =
            self.document.parse().map_err(AuthoringError::Manifest)?;
        // Read as a plain number, the version `1.10` has lost its last digit.
        keys.insert("version".to_owned(), json!(self.manifest.version));
        keys.insert(key.to_owned(), value);
        Ok(Value::Object(keys).to_string())
    }

    fn has_newer_source(&self, folder: &Path, since: SystemTime, depth: usize) -> bool {
        let Ok(entries) = fs::read_dir(folder) else {
            return false;
        };
        let is_newer = |path: PathBuf| match fs::metadata(&path) {
            Ok(metadata) if metadata.is_dir() => {
                depth > 0 && self.has_newer_source(&path, since, depth - 1)
            }
            Ok(metadata) => metadata.modified().is_ok_and(|modified| modified > since),
            Err(_) => false,
        };
        entries
            .flatten()
            .map(|entry| entry.path())
            .filter(|path| self.is_source(path))
            .any(is_newer)
    }

    /// Whether a change to this file or folder could change what a build makes.
    fn is_source(&self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        !name.starts_with('.')
            && !GENERATED_FOLDERS.contains(&&*name)
            && path != self.manifest_file()
            && path != self.declared_component()
    }
}

fn manifest_of_dependency(host: &Host, name: &str) -> Result<PathBuf, AuthoringError> {
    manifest_file_of(host, name).ok_or_else(|| {
        AuthoringError::MissingDependency(format!(
            "the dependency `{name}` is not in {}: put it there",
            host.places().manifests.display()
        ))
    })
}

/// The manifest that `host` loaded `plugin` from.
pub(super) fn manifest_file_of(host: &Host, plugin: &str) -> Option<PathBuf> {
    let snapshot = host.snapshot();
    let manifest = snapshot.plugins.get(plugin)?.plugin.manifest.as_ref()?;
    Some(manifest.file.clone())
}

/// The manifest in `file`, if it can be read and has no mistake.
pub(super) fn read_valid_manifest(file: &Path) -> Option<Manifest> {
    let document = read_document(file).ok()?;
    Manifest::parse(&document).ok()
}

fn read_document(file: &Path) -> Result<Document, Problem> {
    implied_manifest(file)
        .unwrap_or_else(|| Document::read(file, HostLimits::default().manifest, ""))
}

/// Finds the only manifest in `folder`. If it has none, a lone script will do.
fn find_manifest(folder: &Path) -> Result<PathBuf, Error> {
    let entries = fs::read_dir(folder).map_err(file_error("read", folder))?;
    let paths = entries.flatten().map(|entry| entry.path());
    let (mut files, others): (Vec<_>, Vec<_>) = paths.partition(|file| looks_like_manifest(file));
    if files.is_empty() {
        files.extend(others.into_iter().filter(|file| is_lone_script(file)));
    }
    files.sort();

    let folder = folder.display();
    match &files[..] {
        [file] => Ok(file.clone()),
        [] => Err(ErrorKind::Setup.because(format_args!(
            "there is no manifest in {folder}: name one, or start a project with `toolbay new`"
        ))),
        _ => {
            let names = files.iter().filter_map(|file| file.file_name());
            let names = quoted_list(names.map(|name| name.display()));
            Err(ErrorKind::Setup.because(format_args!(
                "there are several manifests in {folder}: name one of {names}"
            )))
        }
    }
}

/// A YAML file with a `name:` line counts even if it does not parse, so that its mistake is
/// reported in place of "there is no manifest".
fn looks_like_manifest(file: &Path) -> bool {
    let name = file
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase();
    if name.starts_with('.') {
        return false;
    }
    let has_name_key =
        |document: Document| document.text.lines().any(|line| line.starts_with("name:"));
    match name.rsplit_once('.') {
        Some((_, "yaml" | "yml")) => {
            read_document(file).is_ok_and(has_name_key) || read_valid_manifest(file).is_some()
        }
        Some((stem, "json")) => stem != "package" && read_valid_manifest(file).is_some(),
        _ => false,
    }
}
