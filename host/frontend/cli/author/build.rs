//! `build`: from a project's sources to a plugin in the manifests folder.

use std::fs;
use std::path::{Path, PathBuf};

use clap::Args;

use super::language::Toolchain;
use super::{cannot, check_plugins, toolchain};
use crate::api::Host;
use crate::api::authoring::{BuiltPlugin, Project};
use crate::base::error::Severity;
use crate::base::paths::resolved;
use crate::base::text::quoted_list;
use crate::frontend::cli::setup::{self, PlaceFlags};
use crate::frontend::cli::{CommandError, CommandResult, list, output, problems, progress};

/// Build a project, and put the plugin into the manifests folder
#[derive(Args)]
#[command(after_help = "\
Examples:
  toolbay build
  toolbay build plugins/lint --manifests ./tools

This runs the project's own build, outside the sandbox: use it on sources that you trust.")]
pub(in crate::frontend::cli) struct Build {
    /// The project's folder, or its manifest
    #[arg(default_value = ".")]
    path: PathBuf,
}

impl Build {
    pub(super) async fn run(self, places: &PlaceFlags) -> CommandResult {
        let project = Project::open(&self.path)?;
        let manifests = places.builder().places()?.manifests;
        if project.is_script() {
            return Err(CommandError::usage(format_args!(
                "`{}` is a script, which needs no build: it runs once its files are in {}",
                project.name(),
                manifests.display()
            )));
        }
        let Some(toolchain) = Toolchain::of(&project) else {
            return Err(CommandError::usage(format_args!(
                "there is nothing to build beside {}: `runtime` is `rust` for a Cargo.toml, \
                 `python` for a main.py, or `javascript` for a main.js",
                project.manifest_file().display()
            )));
        };
        fs::create_dir_all(&manifests).map_err(cannot("create", &manifests))?;

        if project.has_dependencies() {
            project.check_dependencies_in(&setup::open(places.builder()).await?)?;
        }
        toolchain::build(&project, toolchain)?;
        let plugin = BuiltPlugin::read(&project, &places.builder())?;
        // A build that does not load must not replace one that does. Trying it out also compiles
        // it, so running servers find it in the cache.
        check_plugins(&plugin.try_out(places.builder()).await?).await?;

        let host = setup::open(places.builder()).await?;
        let manifest_file = plugin.install(&host)?;
        progress::show_while(&host, host.loaded()).await;
        fail_on_errors_in(&host, &manifest_file)?;

        let tools = list::tools_of_plugin(&host.as_operator(), project.name())?;
        let names = quoted_list(tools.iter().map(|tool| &tool.name));
        output::print_line(format_args!(
            "Installed {} with {names}.",
            manifest_file.display()
        ))?;
        list::note_missing_grants(&tools);
        Ok(())
    }
}

/// Shows the errors that appear only beside other plugins, such as a tool's name that is taken.
/// The warnings were shown when the plugin was tried out.
fn fail_on_errors_in(host: &Host, manifest_file: &Path) -> CommandResult {
    let real_file = resolved(manifest_file);
    let mut result = Ok(());
    for problem in host.problems() {
        if problem.severity == Severity::Error && resolved(&problem.file) == real_file {
            problems::eprint(&problem);
            result = Err(CommandError::AlreadyReported);
        }
    }
    result
}
