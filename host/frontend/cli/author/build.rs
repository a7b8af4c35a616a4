//! `build`: from a project's sources to a plugin in the manifests folder.

use std::fs;
use std::path::{Path, PathBuf};

use clap::Args;

use super::pair::{Pair, read_component};
use super::project::{Project, manifest_at};
use super::trial::{Trial, tools_of};
use super::{cannot, toolchain};
use crate::api::Host;
use crate::base::error::Severity;
use crate::base::paths::resolved;
use crate::base::text::{excerpt, quoted_list};
use crate::frontend::cli::list::say_remedies;
use crate::frontend::cli::setup::{self, PlaceFlags};
use crate::frontend::cli::text::Text;
use crate::frontend::cli::{Failure, Outcome, output, problems, progress};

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
    pub(super) async fn run(self, places: &PlaceFlags) -> Outcome {
        let project = Project::open(&self.path)?;
        let language = project.language().ok_or_else(|| {
            Failure::usage(format_args!(
                "there is nothing to build beside {}: `runtime` is `rust` for a Cargo.toml, `python` for a \
                 main.py, or `javascript` for a main.js",
                project.document.file.display()
            ))
        })?;
        let manifests = places.builder().places()?.manifests;
        fs::create_dir_all(&manifests).map_err(cannot("create", &manifests))?;

        toolchain::build(&project, language)?;
        let mut pair = Pair::of(&project, read_component(places, &project.built())?);
        if !pair.is_side_by_side() {
            return Err(Failure::usage(format_args!(
                "`component` is `{}`: make it a plain file name, or leave it out",
                excerpt(&pair.component.to_string_lossy())
            )));
        }
        // What does not load never replaces what does. This also fills the cache for running servers.
        Trial::open(places, &[&pair]).await?.check().await?;

        let host = setup::open(places.builder()).await?;
        let folder = destination(&host, &project, &mut pair)?;
        pair.write_into(&folder)?;
        host.reload();
        progress::showing(&host, host.loaded()).await;
        report(&host, &project.manifest.name, &folder.join(&pair.manifest))
    }
}

/// The folder for the pair. A plugin that is there already is updated where it is, since its name
/// and its grant belong to that path.
fn destination(host: &Host, project: &Project, pair: &mut Pair) -> Result<PathBuf, Failure> {
    let (name, snapshot) = (&project.manifest.name, host.snapshot());
    let known = snapshot
        .plugins
        .get(name)
        .and_then(|installed| installed.plugin.manifest.as_ref());
    let file = known.map_or_else(
        || host.places().manifests.join(&pair.manifest),
        |known| known.file.clone(),
    );
    let folder = file.parent().unwrap_or(&file).to_owned();
    pair.manifest = file.file_name().unwrap_or_default().into();
    pair.component = project.manifest.component_name(&file);

    let component = resolved(&folder.join(&pair.component));
    let is_new = component_of(&file).as_ref() != Some(&component);
    let others = snapshot.plugins.iter().filter(|(other, _)| *other != name);
    let mut others = others
        .filter_map(|(other, installed)| Some((other, &installed.plugin.manifest.as_ref()?.file)));
    // Several manifests may share a component by design, but a newcomer must not replace another's.
    let clash = others.find(|(_, other)| {
        resolved(other) == resolved(&file)
            || (is_new && component_of(other).as_ref() == Some(&component))
    });
    match clash {
        Some((other, _)) => Err(Failure::usage(format_args!(
            "`{name}` would overwrite a file of the plugin `{other}` in {}: rename one of them",
            folder.display()
        ))),
        None => Ok(folder),
    }
}

fn component_of(file: &Path) -> Option<PathBuf> {
    Some(resolved(
        &file.with_file_name(manifest_at(file)?.component_name(file)),
    ))
}

fn report(host: &Host, plugin: &str, file: &Path) -> Outcome {
    // Such as a tool's name that another plugin has. Warnings were shown by the trial.
    let mut errors = host.problems();
    errors.retain(|problem| {
        problem.severity == Severity::Error && resolved(&problem.file) == resolved(file)
    });
    if !errors.is_empty() {
        errors
            .iter()
            .for_each(|problem| output::tell(&problems::render(problem)));
        return Err(Failure::Reported);
    }
    let tools = tools_of(host, plugin)?;
    let names = quoted_list(tools.iter().map(|tool| &tool.name));
    output::print(Text::new().message(format_args!(
        "ResolvedPlugin {} with {names}.",
        file.display()
    )))?;
    say_remedies(&tools);
    Ok(())
}
