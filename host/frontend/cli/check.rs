//! `check`: every problem in a folder and the operator file.

use std::path::{Path, PathBuf};

use clap::Args;

use super::setup::{self, PlaceFlags};
use super::text::{BAD, GOOD, Text, counted};
use super::{Failure, Outcome, output, problems, progress};
use crate::base::error::{Problem, Severity};
use crate::base::paths::{absolute, resolved};
use crate::catalog::Snapshot;

/// Report every problem in the manifests and the operator file
#[derive(Args)]
#[command(after_help = "\
Examples:
  toolbay check
  toolbay check ./plugins --strict
  toolbay check ./plugins/issues.yaml
  toolbay check --compile")]
pub(super) struct Check {
    /// A folder or one manifest [default: the manifests folder]
    path: Option<PathBuf>,
    /// Fail on a warning too
    #[arg(long)]
    strict: bool,
    /// Compile every component, so that no first call waits for it
    #[arg(long)]
    compile: bool,
    /// Print the problems as JSON
    #[arg(long)]
    json: bool,
}

struct Findings {
    problems: Vec<Problem>,
    plugins: usize,
    tools: usize,
}

impl Check {
    pub(super) async fn run(self, places: &PlaceFlags) -> Outcome {
        let findings = self.examine(places.clone()).await?;
        let errors = findings
            .problems
            .iter()
            .filter(|problem| problem.severity == Severity::Error)
            .count();
        let warnings = findings.problems.len() - errors;
        let has_failed = errors > 0 || (self.strict && warnings > 0);
        if self.json {
            output::json(&findings.problems)?;
        } else {
            findings
                .problems
                .iter()
                .try_for_each(|problem| output::print(&problems::render(problem)))?;
            let verdict = match (errors, warnings) {
                (0, 0) => "no problems".to_owned(),
                _ => format!(
                    "{}, {}",
                    counted(errors, "error"),
                    counted(warnings, "warning")
                ),
            };
            let checked = format!(
                "{}, {}: ",
                counted(findings.plugins, "plugin"),
                counted(findings.tools, "tool")
            );
            output::print(
                Text::new()
                    .plain(checked)
                    .styled(if has_failed { BAD } else { GOOD }, verdict)
                    .end_line(),
            )?;
        }
        if has_failed {
            Err(Failure::Reported)
        } else {
            Ok(())
        }
    }

    async fn examine(&self, mut places: PlaceFlags) -> Result<Findings, Failure> {
        let problems = Vec::from_iter(operator_problem(&places)?);
        let (is_operator_broken, mut findings) = (
            !problems.is_empty(),
            Findings {
                problems,
                plugins: 0,
                tools: 0,
            },
        );
        let usual = places.builder().places().map(|places| places.manifests);
        let (folder, manifest) = match (&self.path, &usual) {
            (Some(path), usual) => locate(path, usual.as_deref().ok())?,
            (None, Ok(usual)) => (usual.clone(), None),
            // The broken operator file may name the folder.
            (None, Err(_)) if is_operator_broken => return Ok(findings),
            (None, Err(error)) => return Err(Failure::usage(error)),
        };

        // Names and grants belong to the usual folder, and a look at another must not disturb them.
        let is_apart = is_operator_broken || usual.ok().as_ref() != Some(&folder);
        let unusable =
            |error| Failure::usage(format_args!("cannot use a temporary folder: {error}"));
        let scratch = is_apart
            .then(tempfile::tempdir)
            .transpose()
            .map_err(unusable)?;
        if let Some(scratch) = &scratch {
            (places.manifests, places.state) = (Some(folder), Some(scratch.path().join("state")));
            if is_operator_broken {
                let blank = places.config.insert(scratch.path().join("toolbay.yaml"));
                std::fs::write(blank, "{}").map_err(unusable)?;
            }
        }

        let host = setup::open_loaded(places.builder()).await?;
        if self.compile {
            progress::showing(&host, host.compile_all()).await;
        }
        findings.add(&host.snapshot(), manifest.as_deref());
        match manifest {
            Some(file) if findings.plugins == 0 && findings.problems.is_empty() => {
                let remedy = "give a .yaml, .yml or .json file whose name starts with no dot";
                Err(Failure::usage(format_args!(
                    "{} is not read as a manifest: {remedy}",
                    file.display()
                )))
            }
            _ => Ok(findings),
        }
    }
}

impl Findings {
    /// Adds all that `snapshot` holds, or only what concerns one manifest.
    fn add(&mut self, snapshot: &Snapshot, only: Option<&Path>) {
        let is_wanted = |file: &Path| only.is_none_or(|manifest| resolved(file) == manifest);
        self.problems.extend(
            snapshot
                .problems
                .iter()
                .filter(|problem| is_wanted(&problem.file))
                .cloned(),
        );
        for plugin in snapshot.plugins.values().map(|installed| &installed.plugin) {
            if plugin
                .manifest
                .as_ref()
                .is_some_and(|manifest| is_wanted(&manifest.file))
            {
                self.plugins += 1;
                self.tools += if plugin.is_loaded() {
                    plugin.tools.len()
                } else {
                    0
                };
            }
        }
    }
}

/// What stops the operator file from loading. To any other command, that is a fault of the set-up.
fn operator_problem(places: &PlaceFlags) -> Result<Option<Problem>, Failure> {
    // With a folder and a state named, settling the places does not read the file.
    let places = places.builder().manifests("/").state("/").places()?;
    Ok(crate::config::OperatorFile::load(&places)
        .err()
        .filter(|problem| problem.file.exists()))
}

/// The folder to load for `path`, and the one manifest in it to report on.
fn locate(path: &Path, usual: Option<&Path>) -> Result<(PathBuf, Option<PathBuf>), Failure> {
    let real = absolute(path)?.canonicalize();
    let real = real.map_err(|error| {
        Failure::usage(format_args!("cannot check {}: {error}", path.display()))
    })?;
    if real.is_dir() {
        return Ok((
            usual
                .filter(|usual| resolved(usual) == real)
                .map_or(real, Path::to_owned),
            None,
        ));
    }
    // Its neighbours are loaded too, since it may depend on them.
    let folder = usual
        .filter(|usual| real.starts_with(resolved(usual)))
        .or(real.parent())
        .unwrap_or(&real);
    Ok((folder.to_owned(), Some(real)))
}
