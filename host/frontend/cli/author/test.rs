//! `test`: runs a manifest's examples in the sandbox, under grants that end with the command.

use std::path::PathBuf;

use clap::Args;
use serde_json::Value;

use super::language::Toolchain;
use super::{check_plugins, toolchain};
use crate::api::Host;
use crate::api::authoring::{AuthoringError, Project, ScratchHost, TestInputs, is_expected_output};
use crate::base::text::{clip, excerpt};
use crate::frontend::cli::setup::{PlaceFlags, parse_folder_binding};
use crate::frontend::cli::text::{DIM, ERROR, SUCCESS, Text, serialized};
use crate::frontend::cli::{CommandError, CommandResult, list, log, output, problems};
use crate::model::{Call, CallResult, Example};

/// The most of a value that a report quotes.
const MAX_SHOWN_BYTES: usize = 2000;

/// Run a manifest's examples in the sandbox
#[derive(Args)]
#[command(after_help = "\
Examples:
  toolbay test
  toolbay test greet.tool.ts
  toolbay test manifests/add.yaml
  toolbay test --folder workspace=./samples --secret token=env:TEST_TOKEN

For this run alone the plugin gets the origins and the dependencies that it asks for, an empty
folder for each folder, a placeholder for each secret, and no variables. For a folder or a secret
of a dependency, write PLUGIN.NAME. A project is built first if its sources have changed.")]
pub(in crate::frontend::cli) struct Test {
    /// The project's folder, a manifest, or a lone script
    #[arg(default_value = ".")]
    path: PathBuf,
    /// Give this real folder in place of an empty one
    #[arg(long = "folder", value_name = "NAME=PATH", value_parser = parse_folder_binding)]
    folders: Vec<(String, PathBuf)>,
    /// Give this secret in place of a placeholder: `env:VARIABLE` or `file:PATH`
    #[arg(long = "secret", value_name = "NAME=SOURCE")]
    secrets: Vec<String>,
    /// Give this variable, which the manifest asks for
    #[arg(long = "env", value_name = "VARIABLE")]
    variables: Vec<String>,
}

impl Test {
    pub(super) async fn run(self, places: &PlaceFlags) -> CommandResult {
        let project = Project::open(&self.path)?;
        let dependencies = find_dependencies(&project, places).await?;
        let component = component_to_test(&project)?;
        let scratch =
            ScratchHost::for_test(places.builder(), &project, &component, &dependencies).await?;
        check_plugins(&scratch).await?;

        // A flag speaks only for the plugin under test, unless it names a dependency.
        let mut inputs = self.into_inputs()?;
        for dependency in &dependencies {
            grant(&scratch, dependency, &inputs.take_for(dependency.name()))?;
        }
        grant(&scratch, &project, &inputs)?;
        run_examples(scratch.host(), project.name()).await
    }

    fn into_inputs(self) -> CommandResult<TestInputs> {
        let secrets = self.secrets.iter().map(|flag| parse_secret(flag));
        Ok(TestInputs {
            secrets: secrets.collect::<CommandResult<_>>()?,
            folders: self.folders,
            variables: self.variables,
        })
    }
}

/// Splits `NAME=SOURCE`. This is not left to clap, whose errors quote the word, because a mistaken
/// word may be the secret itself.
fn parse_secret(flag: &str) -> CommandResult<(String, String)> {
    match flag.split_once('=') {
        Some((name, source)) if source.contains(':') => Ok((name.to_owned(), source.to_owned())),
        _ => Err(CommandError::usage(
            "write `--secret` as NAME=env:VARIABLE or NAME=file:PATH",
        )),
    }
}

/// The plugins of the user's manifests folder that the project depends on.
async fn find_dependencies(project: &Project, places: &PlaceFlags) -> CommandResult<Vec<Project>> {
    if !project.has_dependencies() {
        return Ok(Vec::new());
    }
    let host = places.builder().open().await?;
    let dependencies = project.dependencies_in(&host);
    if let Err(AuthoringError::MissingDependency(_)) = dependencies {
        // The dependency may be there, with a manifest that did not load.
        problems::note_load_errors(&host);
    }
    Ok(dependencies?)
}

/// The project's build, brought up to date, or else the component that the manifest names.
fn component_to_test(project: &Project) -> CommandResult<PathBuf> {
    let Some(toolchain) = Toolchain::of(project) else {
        return Ok(project.declared_component());
    };
    if !project.is_up_to_date() {
        toolchain::build(project, toolchain)?;
    }
    Ok(project.built_component())
}

fn grant(scratch: &ScratchHost, project: &Project, inputs: &TestInputs) -> CommandResult {
    for term in scratch.grant_for_test(project, inputs)? {
        output::eprint(Text::new().line(DIM, format_args!("`{}` gets {term}", project.name())));
    }
    Ok(())
}

async fn run_examples(host: &Host, plugin: &str) -> CommandResult {
    let mut passed = 0;
    let mut failed = 0;
    for tool in list::tools_of_plugin(&host.as_operator(), plugin)? {
        for (index, example) in tool.examples.iter().enumerate() {
            let call = Call::new(&tool.name, example.arguments.clone().into()).approved();
            let failure = explain_failure(example, &host.call(call).await);

            let title = match &example.description {
                Some(description) => format!(" {}: {}", tool.name, excerpt(description.trim())),
                None => format!(" {}: example {}", tool.name, index + 1),
            };
            let mut text = Text::new();
            if let Some(failure) = failure {
                failed += 1;
                text.styled(ERROR, "FAILED")
                    .plain(title)
                    .end_line()
                    .append(&failure);
            } else {
                passed += 1;
                text.styled(SUCCESS, "ok    ").plain(title).end_line();
            }
            output::print(&text)?;
        }
    }

    if passed + failed == 0 {
        return Err(CommandError::failed(format_args!(
            "`{plugin}` has no examples: give a tool `examples: [{{ arguments: {{ … }}, output: … }}]`"
        )));
    }
    let summary = format!("{passed} passed, {failed} failed");
    if failed > 0 {
        output::print(Text::new().line(ERROR, summary))?;
        return Err(CommandError::AlreadyReported);
    }
    output::print(Text::new().line(SUCCESS, summary))
}

/// Says how `result` falls short of `example`. Returns `None` if the example passed.
fn explain_failure(example: &Example, result: &CallResult) -> Option<Text> {
    let shortened = |value: &Value| clip(&value.to_string(), MAX_SHOWN_BYTES).into_owned();
    let mut text = Text::new();
    text.plain("    arguments: ")
        .message(shortened(&example.arguments.clone().into()));
    match &result.outcome {
        Err(error) => {
            text.plain("    error:     ").message(error);
        }
        Ok(output) => {
            // An example without an `output` passes as soon as the call succeeds.
            let expected = example.output.as_ref()?;
            if is_expected_output(expected, &output.data) {
                return None;
            }
            text.plain("    expected:  ").message(shortened(expected));
            text.plain("    got:       ")
                .message(shortened(&output.data));
        }
    }
    if let Some(diagnostics) = &result.diagnostics {
        for line in &diagnostics.logs {
            text.plain(format_args!("    {}: ", serialized(line.level)))
                .message(&line.message);
        }
        text.append(&log::render_denials_and_trace(diagnostics, 4));
    }
    Some(text)
}
