//! Turning the servers of another client into plugins, and into entries for the operator file.
//!
//! Each variable and header is a secret unless the operator says otherwise. A secret's value goes only into a
//! private file in the state folder.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Map, Value, json};

use super::{GrantHints, InstallRequest, Installer};
use crate::base::error::{Error, ErrorKind};
use crate::base::name::Name;
use crate::base::origin::Origin;
use crate::base::secret::SecretSource;
use crate::install::import::{ImportedServer, ImportedValue, ServerKind};
use crate::install::{DraftChoices, SecretTarget, Source};
use crate::model::FolderAccess;

/// What the operator says that a program's variable is.
#[derive(Clone)]
pub(crate) enum VariableChoice {
    /// A secret for the host to add to the requests for one origin.
    Secret(SecretTarget),
    /// No secret, so its value may be written in the manifest.
    Plain,
    /// A secret that the server must hold itself. It is taken from Toolbay's own environment.
    Pass,
}

/// How one server would be imported. Nothing has been written for it.
pub(crate) struct ImportPlan {
    name: Name,
    source: Source,
    choices: DraftChoices,
    pub(crate) hints: GrantHints,
    /// The values for the host to hold, with their names and origins.
    held: Vec<(Name, Origin, String)>,
    /// The variables that the server will not get.
    pub(crate) left_out: Vec<String>,
    /// The variables that Toolbay must be started with.
    pub(crate) needed_variables: Vec<String>,
}

impl ImportPlan {
    /// Plans a plugin for a package or a remote server. A local server becomes none.
    pub(crate) fn new(
        name: &Name,
        server: &ImportedServer,
        variables: &BTreeMap<String, VariableChoice>,
    ) -> Result<Option<Self>, String> {
        let (ServerKind::Package { source, .. } | ServerKind::Remote(source)) = &server.kind else {
            return Ok(None);
        };
        let mut plan = Self {
            name: name.clone(),
            source: source.clone(),
            choices: DraftChoices::default(),
            hints: GrantHints::default(),
            held: Vec::new(),
            left_out: Vec::new(),
            needed_variables: Vec::new(),
        };
        if let ServerKind::Package { bin, args, .. } = &server.kind {
            plan.choices.bin.clone_from(bin);
            plan.choices.args.clone_from(args);
            args.iter().for_each(|arg| plan.ask_for_folder(arg));
        }
        for (key, value) in &server.values {
            match source {
                Source::Remote(remote) => plan.add_header(&remote.origin, key, value)?,
                _ => plan.add_variable(key, value, variables.get(key))?,
            }
        }
        Ok(Some(plan))
    }

    /// An argument that is a folder is meant to be used. A granted folder is seen at its own path too.
    fn ask_for_folder(&mut self, arg: &str) {
        let path = Path::new(arg);
        if !(path.is_absolute() && path.is_dir()) {
            return;
        }
        let own_name = path
            .file_name()
            .and_then(|name| Name::nearest(&name.to_string_lossy()));
        let numbered = || Name::nearest(&format!("folder{}", self.hints.folders.len() + 1));
        if let Some(name) = own_name
            .filter(|name| !self.hints.folders.contains_key(name))
            .or_else(numbered)
        {
            self.choices
                .folders
                .push((name.clone(), FolderAccess::Write));
            self.hints.folders.insert(name, arg.to_owned());
        }
    }

    fn add_header(
        &mut self,
        origin: &Origin,
        header: &str,
        value: &ImportedValue,
    ) -> Result<(), String> {
        let (prefix, value) = match value {
            ImportedValue::Variable { prefix, .. } | ImportedValue::Unknown { prefix } => {
                (prefix.as_str(), value.clone())
            }
            // Held without its scheme, a token is also recognised and redacted where it is echoed alone.
            ImportedValue::Literal(text) => match text.strip_prefix("Bearer ") {
                Some(token) => ("Bearer ", ImportedValue::Literal(token.to_owned())),
                None => ("", value.clone()),
            },
        };
        let target = SecretTarget::header(
            origin.clone(),
            header,
            Some(prefix).filter(|prefix| !prefix.is_empty()),
        );
        self.add_secret(target, header, &value, false)
    }

    fn add_variable(
        &mut self,
        key: &str,
        value: &ImportedValue,
        choice: Option<&VariableChoice>,
    ) -> Result<(), String> {
        match (choice, value) {
            (Some(VariableChoice::Secret(target)), _) => {
                self.add_secret(target.clone(), key, value, true)?
            }
            (Some(VariableChoice::Plain), ImportedValue::Literal(text)) => {
                self.choices
                    .fixed_variables
                    .push((key.to_owned(), text.clone()));
            }
            (Some(VariableChoice::Plain | VariableChoice::Pass), _) => {
                self.choices.passed_variables.push(key.to_owned());
                self.needed_variables.push(key.to_owned());
            }
            (None, _) => self.left_out.push(key.to_owned()),
        }
        Ok(())
    }

    fn add_secret(
        &mut self,
        target: SecretTarget,
        key: &str,
        value: &ImportedValue,
        is_variable: bool,
    ) -> Result<(), String> {
        let (name, usage) = target.named(key, is_variable)?;
        match value {
            ImportedValue::Literal(text) => {
                self.held
                    .push((name.clone(), usage.origin.clone(), text.clone()))
            }
            ImportedValue::Variable { name: variable, .. } => {
                self.hints
                    .secrets
                    .insert(name.clone(), format!("env:{variable}"));
                self.needed_variables.push(variable.clone());
            }
            ImportedValue::Unknown { .. } => {}
        }
        self.choices.secrets.push((name, usage));
        Ok(())
    }

    pub(crate) fn request(&self) -> InstallRequest {
        InstallRequest {
            source: self.source.clone(),
            name: Some(self.name.clone()),
            choices: self.choices.clone(),
        }
    }
}

impl Installer {
    /// Keeps the secrets of a plugin that has been installed, for its grant to find.
    pub(crate) fn hold_secrets(&self, plan: &ImportPlan) -> Result<(), Error> {
        for (secret, origin, value) in &plan.held {
            self.host.hold_secret(
                &self.host.held_secret_file(&plan.name, secret, origin),
                secret,
                value,
            )?;
        }
        Ok(())
    }

    /// The operator file's entry for a local server, and the variables that Toolbay must be started with for it.
    pub(crate) fn local_server_entry(
        &self,
        name: &Name,
        server: &ImportedServer,
        variables: &BTreeMap<String, VariableChoice>,
    ) -> Result<(Value, Vec<String>), Error> {
        let ServerKind::Local { command, cwd } = &server.kind else {
            return Err(ErrorKind::Invalid.because(format_args!("`{name}` is not a local server")));
        };
        // A client gives its servers these without being told to, and programs such as `uvx` need them.
        let usual = ["PATH", "HOME"]
            .into_iter()
            .filter(|variable| std::env::var_os(variable).is_some());
        let mut env: Map<String, Value> = usual
            .map(|variable| (variable.to_owned(), format!("env:{variable}").into()))
            .collect();
        let mut needed = Vec::new();
        for (key, value) in &server.values {
            let choice = variables.get(key);
            let written = match value {
                ImportedValue::Literal(text)
                    if text.is_empty() || matches!(choice, Some(VariableChoice::Plain)) =>
                {
                    text.clone()
                }
                ImportedValue::Literal(text) if !matches!(choice, Some(VariableChoice::Pass)) => {
                    let file = self.host.held_variable_file(name, key);
                    self.host.hold_secret(&file, key, text)?;
                    SecretSource::File(file).to_string()
                }
                _ => {
                    let variable = match value {
                        ImportedValue::Variable { prefix, name } if prefix.is_empty() => name,
                        _ => key,
                    };
                    needed.push(variable.clone());
                    format!("env:{variable}")
                }
            };
            env.insert(key.clone(), written.into());
        }
        let mut entry = json!({ "command": command, "env": env });
        if let Some(cwd) = cwd {
            entry["cwd"] = json!(cwd.to_string_lossy());
        }
        Ok((entry, needed))
    }
}
