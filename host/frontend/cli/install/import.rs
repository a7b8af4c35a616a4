//! `import`: bringing over the servers of another client. It changes none of that client's files.

use std::collections::BTreeSet;
use std::path::PathBuf;

use clap::Args;
use serde_json::{Map, Value, json};

use super::import_questions::{Answers, Interview};
use super::{Failures, StatusLine, summary};
use crate::api::install::{ClientConfig, ImportPlan, ImportedServer, Installer};
use crate::base::name::Name;
use crate::base::paths::absolute;
use crate::base::text::{excerpt, quoted_list};
use crate::frontend::cli::setup::PlaceFlags;
use crate::frontend::cli::{CommandError, CommandResult, output};

/// Turn the servers of Claude Desktop, Claude Code, Cursor or VS Code into plugins
#[derive(Args)]
#[command(after_help = "\
Every variable and header counts as a secret until you say otherwise. It grants nothing.

Examples:
  toolbay import ~/.cursor/mcp.json
  toolbay import .vscode/mcp.json --yes --plain LOG_LEVEL --secret GITHUB_TOKEN=https://api.github.com")]
pub(in crate::frontend::cli) struct Import {
    /// The client's file
    file: PathBuf,
    #[command(flatten)]
    answers: Answers,
}

/// An import in progress.
struct Importer {
    status: StatusLine,
    installer: Installer,
    interview: Interview,
    has_yes_flag: bool,
    /// The client's names for the servers that Toolbay now has.
    imported: Vec<String>,
    local_servers: Map<String, Value>,
    /// The variables that Toolbay must be started with.
    needed_variables: BTreeSet<String>,
}

impl Import {
    pub(super) async fn run(self, places: &PlaceFlags) -> CommandResult {
        let config = ClientConfig::read(&absolute(&self.file)?).map_err(CommandError::usage)?;
        let interview = self.answers.interview()?;
        let status = StatusLine::default();
        let mut importer = Importer {
            installer: status.open_installer(places).await?,
            status,
            interview,
            has_yes_flag: self.answers.yes,
            imported: Vec::new(),
            local_servers: Map::new(),
            needed_variables: BTreeSet::new(),
        };

        let mut failures = Failures::default();
        let mut names = BTreeSet::new();
        for (label, server) in &config.servers {
            let name = Name::nearest(label).filter(|name| names.insert(name.clone()));
            match (server, name) {
                (Ok(server), Some(name)) => {
                    failures.note(importer.import(label, &name, server).await)
                }
                (Ok(_), None) => output::warn(format_args!(
                    "`{}` is left out: give it a plainer name",
                    excerpt(label)
                )),
                (Err(cause), _) => {
                    output::warn(format_args!("`{}` is left out: {cause}", excerpt(label)))
                }
            }
        }
        importer.print_next_steps(config.key)?;
        failures.into_result()
    }
}

impl Importer {
    async fn import(&mut self, label: &str, name: &Name, server: &ImportedServer) -> CommandResult {
        let Some(variables) = self.interview.about(name, server).await? else {
            output::note(format_args!("`{name}` is left out."));
            return Ok(());
        };
        let plan = ImportPlan::new(name, server, &variables);
        match plan
            .map_err(|cause| CommandError::failed(format_args!("`{name}` is left out: {cause}")))?
        {
            Some(plan) => self.install(&plan).await?,
            None => {
                let (entry, needed) = self
                    .installer
                    .local_server_entry(name, server, &variables)?;
                self.local_servers.insert(name.to_string(), entry);
                self.needed_variables.extend(needed);
            }
        }
        self.imported.push(excerpt(label));
        Ok(())
    }

    async fn install(&mut self, plan: &ImportPlan) -> CommandResult {
        let Self {
            status, installer, ..
        } = self;
        let candidate = status
            .attempt(installer.prepare_install(plan.request()))
            .await?;
        let name =
            summary::confirm_and_commit(status, installer, candidate, self.has_yes_flag).await?;
        installer.hold_secrets(plan)?;
        let report = status
            .show_while(installer.report(&name, &plan.hints))
            .await;
        summary::print("Installed", &name, &report)?;
        if !plan.left_out.is_empty() {
            output::warn(format_args!(
                "`{name}` does not get {}, which may be secret: import again with `--secret NAME=ORIGIN`, \
                 `--plain NAME` or `--pass NAME`",
                quoted_list(plan.left_out.iter().map(|variable| excerpt(variable)))
            ));
        }
        self.needed_variables
            .extend(plan.needed_variables.iter().cloned());
        Ok(())
    }

    /// Prints what belongs in the operator file, and the entry for the client's file, under its `key`.
    fn print_next_steps(&self, key: &str) -> CommandResult {
        let places = self.installer.host().places();
        if !self.local_servers.is_empty() {
            let file = places
                .config
                .as_ref()
                .map(|file| format!(", {}", file.display()));
            output::print_line("")?;
            output::print_line(format_args!(
                "# These cannot be sandboxed. To serve them too, add this to the operator file{}:",
                file.unwrap_or_default()
            ))?;
            output::print_yaml(&json!({ "servers": self.local_servers }))?;
        }
        if self.imported.is_empty() {
            return Ok(());
        }

        // A desktop program does not have the shell's PATH.
        let program = std::env::current_exe().unwrap_or_else(|_| "toolbay".into());
        let args: Vec<String> = ["serve".to_owned()]
            .into_iter()
            .chain(places.flags())
            .collect();
        output::print_line("")?;
        output::print_line(format_args!(
            "# In the client's file, this replaces {}:",
            quoted_list(&self.imported)
        ))?;
        output::print_json(
            &json!({ key: { "toolbay": { "command": program.to_string_lossy(), "args": args } } }),
        )?;
        if !self.needed_variables.is_empty() {
            output::note(format_args!(
                "Give that entry {} under `env`.",
                quoted_list(&self.needed_variables)
            ));
        }
        Ok(())
    }
}
