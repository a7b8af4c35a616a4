//! `test`: a manifest's examples, run in the sandbox under grants that end with the command.

use std::fs;
use std::path::PathBuf;

use clap::Args;
use serde_json::{Value, json};

use super::pair::{Pair, read_component};
use super::project::Project;
use super::trial::{Trial, tools_of};
use super::{cannot, toolchain};
use crate::api::Target;
use crate::base::text::{clip, excerpt};
use crate::config::Manifest;
use crate::frontend::cli::setup::{PlaceFlags, binding};
use crate::frontend::cli::text::{BAD, DIM, GOOD, Text, word};
use crate::frontend::cli::{Failure, Outcome, log, output, problems};
use crate::model::{Call, CallResult, Example, GrantOptions, Principal};

/// The most of a value that a report quotes.
const MAX_SHOWN_BYTES: usize = 2000;

/// Run a manifest's examples in the sandbox
#[derive(Args)]
#[command(after_help = "\
Examples:
  toolbay test
  toolbay test manifests/add.yaml
  toolbay test --folder workspace=./samples --secret token=env:TEST_TOKEN

For this run alone the plugin gets the origins and the dependencies that it asks for, an empty
folder for each folder, a placeholder for each secret, and no variables. A project is built first
if its sources have changed.")]
pub(in crate::frontend::cli) struct Test {
    /// The project's folder, or a manifest
    #[arg(default_value = ".")]
    path: PathBuf,
    /// Give this real folder in place of an empty one
    #[arg(long = "folder", value_name = "NAME=PATH", value_parser = binding)]
    folders: Vec<(String, PathBuf)>,
    /// Give this secret in place of a placeholder: `env:VARIABLE` or `file:PATH`
    #[arg(long = "secret", value_name = "NAME=SOURCE")]
    secrets: Vec<String>,
    /// Give this variable, which the manifest asks for
    #[arg(long = "env", value_name = "VARIABLE")]
    variables: Vec<String>,
}

impl Test {
    pub(super) async fn run(self, places: &PlaceFlags) -> Outcome {
        let projects = with_dependencies(Project::open(&self.path)?, places).await?;
        let (tested, dependencies) = (&projects[0], &projects[1..]);
        let mut pairs = vec![pair(
            tested,
            read_component(places, &component_to_test(tested)?)?,
        )?];
        for dependency in dependencies {
            pairs.push(pair(
                dependency,
                read_component(places, &dependency.component_beside())?,
            )?);
        }
        let trial = Trial::open(places, &pairs.iter().collect::<Vec<_>>()).await?;
        trial.check().await?;

        self.grant(&trial, &tested.manifest, true)?;
        dependencies
            .iter()
            .try_for_each(|dependency| self.grant(&trial, &dependency.manifest, false))?;
        run_examples(&trial, &tested.manifest.name).await
    }

    /// Switches a plugin on and grants it. The flags speak only for the plugin under test.
    fn grant(&self, trial: &Trial, manifest: &Manifest, is_tested: bool) -> Outcome {
        let (host, plugin, asked) = (&trial.host, &manifest.name, &manifest.capabilities);
        host.switch(&Principal::operator(), Target::Plugin(plugin), true)?;
        let has_flags = is_tested
            && !(self.folders.is_empty() && self.secrets.is_empty() && self.variables.is_empty());
        if host.plugin(plugin)?.asks.is_empty() && !has_flags {
            return Ok(());
        }

        let mut options = GrantOptions::new();
        for name in asked.folders.keys() {
            options = options.folder(&**name, trial.folder(&**name)?);
        }
        for name in asked.secrets.keys() {
            // No folder of a manifest's can have a name that starts with a dot.
            let file = trial.folder(".secrets")?.join(&**name);
            fs::write(&file, format!("placeholder-for-{name}")).map_err(cannot("write", &file))?;
            options = options.secret(&**name, format!("file:{}", file.display()));
        }
        if is_tested {
            options = self.apply_flags(options, manifest)?;
        }

        let mut proposal = host.propose(plugin, &options)?;
        // With the network open to it, a variable of the user's could be sent anywhere.
        proposal
            .grant
            .env
            .retain(|variable| is_tested && self.variables.contains(variable));
        for term in proposal.grant.terms() {
            output::tell(
                Text::new()
                    .styled(DIM, format_args!("`{plugin}` gets {term}"))
                    .end_line(),
            );
        }
        Ok(host.accept(proposal)?)
    }

    fn apply_flags(
        &self,
        mut options: GrantOptions,
        manifest: &Manifest,
    ) -> Result<GrantOptions, Failure> {
        if let Some(variable) = self
            .variables
            .iter()
            .find(|given| !manifest.capabilities.env.contains(given))
        {
            let variable = excerpt(variable);
            return Err(Failure::usage(format_args!(
                "`{variable}` is not under `capabilities.env`: add it there"
            )));
        }
        for (name, path) in &self.folders {
            options = options.folder(name, path);
        }
        for secret in &self.secrets {
            // The word may be the secret itself, so no error quotes it.
            let (name, source) = (secret
                .split_once('=')
                .filter(|(_, source)| source.contains(':')))
            .ok_or_else(|| {
                Failure::usage("write `--secret` as NAME=env:VARIABLE or NAME=file:PATH")
            })?;
            options = options.secret(name, source);
        }
        Ok(options)
    }
}

/// The project, then each plugin of the manifests folder that it depends on, directly or not.
async fn with_dependencies(project: Project, places: &PlaceFlags) -> Result<Vec<Project>, Failure> {
    let mut wanted = project.manifest.dependencies.clone();
    let mut projects = vec![project];
    if wanted.is_empty() {
        return Ok(projects);
    }
    let host = places.builder().open().await?;
    while let Some(dependency) = wanted.pop() {
        if projects
            .iter()
            .any(|known| known.manifest.name == dependency.name)
        {
            continue;
        }
        let Some(file) = host
            .plugin(&dependency.name)
            .ok()
            .and_then(|plugin| plugin.manifest)
        else {
            problems::mention(&host);
            let (name, folder) = (dependency.name, host.places().manifests.display());
            return Err(Failure::usage(format_args!(
                "the dependency `{name}` is not in {folder}: put it there"
            )));
        };
        let project = Project::open(file.as_ref())?;
        wanted.extend(project.manifest.dependencies.iter().cloned());
        projects.push(project);
    }
    Ok(projects)
}

fn component_to_test(project: &Project) -> Result<PathBuf, Failure> {
    let Some(language) = project.language() else {
        return Ok(project.component_beside());
    };
    if !project.is_built() {
        toolchain::build(project, language)?;
    }
    Ok(project.built())
}

/// The pair for a trial, in which a component that lives elsewhere is brought beside its manifest.
fn pair(project: &Project, bytes: Vec<u8>) -> Result<Pair, Failure> {
    let mut pair = Pair::of(project, bytes);
    if !pair.is_side_by_side() {
        let mut manifest: Value = project.document.parse().map_err(Failure::failed)?;
        manifest["component"] = "component.wasm".into();
        // As a number, `1.10` would have lost its last digit.
        manifest["version"] = json!(project.manifest.version);
        (pair.text, pair.component) = (manifest.to_string(), "component.wasm".into());
    }
    Ok(pair)
}

async fn run_examples(trial: &Trial, plugin: &str) -> Outcome {
    let (mut passed, mut failed) = (0, 0);
    for tool in tools_of(&trial.host, plugin)? {
        for (index, example) in tool.examples.iter().enumerate() {
            let call = Call::new(&tool.name, example.arguments.clone().into()).approved();
            let fault = fault(example, &trial.host.call(call).await);
            let (style, verdict, count) = if fault.is_some() {
                (BAD, "FAILED", &mut failed)
            } else {
                (GOOD, "ok    ", &mut passed)
            };
            *count += 1;

            let title = example
                .description
                .clone()
                .unwrap_or_else(|| format!("example {}", index + 1));
            let mut text = Text::new();
            text.styled(style, verdict)
                .plain(format_args!(" {}: {}", tool.name, excerpt(title.trim())))
                .end_line();
            output::print(text.append(&fault.unwrap_or_default()))?;
        }
    }
    if passed + failed == 0 {
        return Err(Failure::failed(format_args!(
            "`{plugin}` has no examples: give a tool `examples: [{{ arguments: {{ … }}, output: … }}]`"
        )));
    }
    let style = if failed > 0 { BAD } else { GOOD };
    output::print(
        Text::new()
            .styled(style, format_args!("{passed} passed, {failed} failed"))
            .end_line(),
    )?;
    if failed > 0 {
        Err(Failure::Reported)
    } else {
        Ok(())
    }
}

/// How `result` falls short of `example`, if it does.
fn fault(example: &Example, result: &CallResult) -> Option<Text> {
    let shown = |value: &Value| clip(&value.to_string(), MAX_SHOWN_BYTES).into_owned();
    let mut text = Text::new();
    text.plain("    arguments: ")
        .message(shown(&example.arguments.clone().into()));
    match (&result.outcome, &example.output) {
        (Err(error), _) => text.plain("    error:     ").message(error),
        (Ok(output), Some(expected)) if !is_same(expected, &output.data) => {
            text.plain("    expected:  ").message(shown(expected));
            text.plain("    got:       ").message(shown(&output.data))
        }
        (Ok(_), _) => return None,
    };
    if let Some(diagnostics) = &result.diagnostics {
        for line in &diagnostics.logs {
            text.plain(format_args!("    {}: ", word(line.level)))
                .message(&line.message);
        }
        text.append(&log::denials_and_trace(diagnostics, 4));
    }
    Some(text)
}

/// JSON Schema's equality, in which 5 is 5.0.
fn is_same(expected: &Value, actual: &Value) -> bool {
    jsonschema::draft202012::is_valid(&json!({ "const": expected }), actual)
}
