//! Finding every problem in a manifests folder, or in one manifest, in the operator file and in the state.
//!
//! A host refuses to open with a broken operator file. A check reports that as one problem among
//! the others, and goes on with an empty operator file in its place.

use std::path::{Path, PathBuf};
use std::{fs, io};

use tempfile::TempDir;

use crate::api::{Host, HostBuilder};
use crate::base::error::{Error, ErrorKind, Problem, Severity};
use crate::base::paths::is_absent;
use crate::base::paths::{absolute, resolved};
use crate::config::OperatorFile;
use crate::store::block_on;

/// A check in progress.
pub(crate) struct Checker {
    operator_problem: Option<Problem>,
    /// `None` if the operator file is broken and no other source names the manifests folder.
    host: Option<Host>,
    /// The real path of the one manifest to report on, if not on the whole folder.
    only_manifest: Option<PathBuf>,
    // Fields are dropped in order, and the folder must outlive the files that the host holds open.
    _scratch: Option<TempDir>,
}

/// What a check found, and how much it covered.
pub(crate) struct CheckReport {
    pub(crate) problems: Vec<Problem>,
    pub(crate) plugin_count: usize,
    pub(crate) tool_count: usize,
}

impl CheckReport {
    /// The number of problems of this severity.
    pub(crate) fn count(&self, severity: Severity) -> usize {
        self.problems
            .iter()
            .filter(|problem| problem.severity == severity)
            .count()
    }
}

/// What a check loads, and what it reports on.
struct Scope {
    folder: PathBuf,
    only_manifest: Option<PathBuf>,
}

impl Checker {
    /// Starts to check `path`, which is a folder or a manifest, or else the builder's own folder.
    pub(crate) async fn open(mut builder: HostBuilder, path: Option<&Path>) -> Result<Self, Error> {
        let operator_problem = operator_problem(&builder)?;
        let is_operator_file_broken = operator_problem.is_some();
        let own_folder = match builder.places() {
            Ok(places) => Some(places.manifests),
            Err(_) if path.is_some() || is_operator_file_broken => None,
            Err(error) => return Err(error),
        };
        let scope = if let Some(path) = path {
            Scope::of(path, own_folder.as_deref())?
        } else if let Some(folder) = own_folder.clone() {
            Scope {
                folder,
                only_manifest: None,
            }
        } else {
            return Ok(Self {
                operator_problem,
                host: None,
                only_manifest: None,
                _scratch: None,
            });
        };

        // The names and grants in the user's state belong to their own folder and operator file.
        // A check of anything else gets a temporary state, so that it does not disturb them.
        let mut scratch = None;
        if is_operator_file_broken || own_folder.as_ref() != Some(&scope.folder) {
            let temporary = tempfile::tempdir().map_err(scratch_error)?;
            builder = builder
                .manifests(scope.folder)
                .state(temporary.path().join("state"));
            if is_operator_file_broken {
                let empty_file = temporary.path().join("toolbay.yaml");
                fs::write(&empty_file, "{}").map_err(scratch_error)?;
                builder = builder.config(empty_file);
            }
            scratch = Some(temporary);
        }
        Ok(Self {
            operator_problem,
            host: Some(builder.open().await?),
            only_manifest: scope.only_manifest,
            _scratch: scratch,
        })
    }

    /// The host that loads the manifests. Wait until it has loaded before asking for the report.
    pub(crate) fn host(&self) -> Option<&Host> {
        self.host.as_ref()
    }

    /// What has been found so far. Fails if the one file to check was not read as a manifest.
    pub(crate) fn report(&self) -> Result<CheckReport, Error> {
        let mut report = CheckReport {
            problems: Vec::from_iter(self.operator_problem.clone()),
            plugin_count: 0,
            tool_count: 0,
        };
        let Some(host) = &self.host else {
            return Ok(report);
        };

        let snapshot = host.snapshot();
        let problems = snapshot
            .problems
            .iter()
            .filter(|problem| self.covers(&problem.file));
        report.problems.extend(problems.cloned());
        report.problems.extend(host.search_problem());
        for plugin in snapshot.plugins.values().map(|resolved| &resolved.plugin) {
            if plugin
                .manifest
                .as_ref()
                .is_some_and(|manifest| self.covers(&manifest.file))
            {
                report.plugin_count += 1;
                if plugin.is_loaded() {
                    report.tool_count += plugin.tools.len();
                }
            }
        }

        // Opening a host reads only a small part of the state.
        if self.only_manifest.is_none()
            && let Err(error) = block_on(host.0.executor.store.check_integrity())
        {
            report
                .problems
                .push(Problem::error(&host.places().state, error));
        }

        if let Some(file) = &self.only_manifest
            && report.plugin_count == 0
            && report.problems.is_empty()
        {
            return Err(ErrorKind::Invalid.because(format_args!(
                "{} is not read as a manifest: give a .yaml, .yml, .json, .tool.ts or .tool.js file \
                 whose name starts with no dot",
                file.display()
            )));
        }
        Ok(report)
    }

    fn covers(&self, file: &Path) -> bool {
        self.only_manifest
            .as_ref()
            .is_none_or(|manifest| resolved(file) == *manifest)
    }
}

impl Scope {
    /// The scope for a folder or a manifest. The user's own folder keeps the spelling that it has
    /// in `own_folder`, by whatever path it is reached.
    fn of(path: &Path, own_folder: Option<&Path>) -> Result<Self, Error> {
        let real_path = absolute(path)?.canonicalize().map_err(|error| {
            ErrorKind::Setup.because(format_args!("cannot check {}: {error}", path.display()))
        })?;
        if real_path.is_dir() {
            let folder = match own_folder {
                Some(own) if resolved(own) == real_path => own.to_owned(),
                _ => real_path,
            };
            return Ok(Self {
                folder,
                only_manifest: None,
            });
        }
        // The manifest's neighbours are loaded too, since it may depend on them.
        let folder = match own_folder {
            Some(own) if real_path.starts_with(resolved(own)) => own,
            _ => real_path.parent().unwrap_or(&real_path),
        };
        Ok(Self {
            folder: folder.to_owned(),
            only_manifest: Some(real_path),
        })
    }
}

/// What stops the operator file from loading. A missing file is left for opening the host to refuse.
fn operator_problem(builder: &HostBuilder) -> Result<Option<Problem>, Error> {
    // With a folder and a state chosen, the places are settled without reading the operator file.
    let places = builder.clone().manifests("/").state("/").places()?;
    Ok(OperatorFile::load(&places)
        .err()
        .filter(|problem| !is_absent(&problem.file)))
}

fn scratch_error(error: io::Error) -> Error {
    ErrorKind::Setup.because(format_args!("cannot use a temporary folder: {error}"))
}
