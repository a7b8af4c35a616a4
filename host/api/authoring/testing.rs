//! Setting up a scratch host in which a project's examples can run.
//!
//! Each plugin is granted the origins and dependencies that it asks for. In place of the user's
//! data it gets empty folders, placeholder secrets and no variables, unless the user gives more.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{AuthoringError, Project, ScratchHost, read_component};
use crate::api::HostBuilder;
use crate::base::error::{Error, ErrorKind};
use crate::base::text::excerpt;
use crate::install::{PluginFiles, file_error};
use crate::model::GrantOptions;

/// The real things that the user gives to a plugin under test.
#[derive(Default)]
pub(crate) struct TestInputs {
    /// Paths, by folder name.
    pub(crate) folders: Vec<(String, PathBuf)>,
    /// Sources such as `env:TOKEN`, by secret name.
    pub(crate) secrets: Vec<(String, String)>,
    /// The names of environment variables.
    pub(crate) variables: Vec<String>,
}

impl TestInputs {
    /// Takes out the folders and secrets whose names start with `plugin` and a dot, under the rest of those names.
    pub(crate) fn take_for(&mut self, plugin: &str) -> Self {
        let prefix = format!("{plugin}.");
        Self {
            folders: take_prefixed(&mut self.folders, &prefix),
            secrets: take_prefixed(&mut self.secrets, &prefix),
            variables: Vec::new(),
        }
    }

    fn is_empty(&self) -> bool {
        self.folders.is_empty() && self.secrets.is_empty() && self.variables.is_empty()
    }
}

fn take_prefixed<T>(named: &mut Vec<(String, T)>, prefix: &str) -> Vec<(String, T)> {
    let taken = named.extract_if(.., |(name, _)| name.starts_with(prefix));
    taken
        .map(|(name, value)| (name[prefix.len()..].to_owned(), value))
        .collect()
}

impl ScratchHost {
    /// Opens a host that holds `project`, with the component in `component_file`, and the plugins
    /// that it depends on.
    pub(crate) async fn for_test(
        builder: HostBuilder,
        project: &Project,
        component_file: &Path,
        dependencies: &[Project],
    ) -> Result<Self, AuthoringError> {
        let mut plugins = vec![files_for_test(&builder, project, component_file)?];
        for dependency in dependencies {
            plugins.push(files_for_test(
                &builder,
                dependency,
                &dependency.declared_component(),
            )?);
        }
        Ok(Self::open(builder, &plugins).await?)
    }

    /// Switches the project's plugin on and grants it. Returns what it got, in plain words.
    pub(crate) fn grant_for_test(
        &self,
        project: &Project,
        inputs: &TestInputs,
    ) -> Result<Vec<String>, Error> {
        let host = self.host();
        let plugin = project.name();
        let operator = host.as_operator();
        operator.enable_plugin(plugin)?;
        if operator.plugin(plugin)?.asks.is_empty() && inputs.is_empty() {
            return Ok(Vec::new());
        }

        let requested = &project.manifest.capabilities.env;
        if let Some(variable) = inputs
            .variables
            .iter()
            .find(|given| !requested.contains(given))
        {
            return Err(ErrorKind::Invalid.because(format_args!(
                "`{}` is not under `capabilities.env`: add it there",
                excerpt(variable)
            )));
        }
        let mut options = self.placeholders_for(project)?;
        for (name, path) in &inputs.folders {
            options = options.folder(name, path);
        }
        for (name, source) in &inputs.secrets {
            options = options.secret(name, source);
        }

        let mut preview = host.preview_grant(plugin, &options)?;
        // The plugin may reach the network, so it could send any variable of the user's anywhere.
        preview
            .grant
            .env
            .retain(|variable| inputs.variables.contains(variable));
        let terms = preview.terms();
        host.accept_grant(preview)?;
        Ok(terms)
    }

    /// An empty folder for each folder that the project asks for, and a dummy for each secret.
    fn placeholders_for(&self, project: &Project) -> Result<GrantOptions, Error> {
        let requested = &project.manifest.capabilities;
        let mut options = GrantOptions::new();
        for name in requested.folders.keys() {
            options = options.folder(name.to_string(), self.create_folder(&**name)?);
        }
        for name in requested.secrets.keys() {
            // A manifest cannot name a folder with a leading dot, so no plugin is given this one.
            let file = self.create_folder(".secrets")?.join(name.to_string());
            fs::write(&file, format!("placeholder-for-{name}"))
                .map_err(file_error("write", &file))?;
            options = options.secret(name.to_string(), format!("file:{}", file.display()));
        }
        Ok(options)
    }
}

/// The project's files. The copy of the manifest is changed if it would not lead to the code.
fn files_for_test(
    builder: &HostBuilder,
    project: &Project,
    component_file: &Path,
) -> Result<PluginFiles, AuthoringError> {
    const COMPONENT_NAME: &str = "component.wasm";

    if project.is_script() {
        return project.script_files();
    }
    if project.manifest.mcp.is_some() {
        return Ok(project.files(None));
    }
    let mut files = project.files(Some(read_component(builder, component_file)?));
    if !files.has_plain_component_name() {
        files.manifest_text = project.manifest_with("component", COMPONENT_NAME.into())?;
        files.component_name = COMPONENT_NAME.into();
    }
    Ok(files)
}

/// Whether a tool's output is the one that an example expects. This is JSON Schema's equality, in
/// which 5 equals 5.0.
pub(crate) fn is_expected_output(expected: &Value, actual: &Value) -> bool {
    jsonschema::draft202012::is_valid(&json!({ "const": expected }), actual)
}
