//! `grant` and `revoke`.

use std::collections::HashSet;
use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use super::list::say_remedies;
use super::setup::{self, PlaceFlags, binding};
use super::text::{BOLD, DIM, Text, WARN};
use super::{Failure, Outcome, output, prompt};
use crate::api::{Host, Proposal};
use crate::base::error::Error;
use crate::base::paths::{create_private_folder, write_atomically};
use crate::base::secret::SecretSource;
use crate::model::{Grant, GrantOptions, ToolFilter};

/// Let a plugin have what its manifest asks for
#[derive(Args)]
#[command(after_help = "\
Examples:
  toolbay grant files --folder workspace=./src --read-only
  toolbay grant fetch --http https://docs.example.com
  toolbay grant issues --secret token=env:TRACKER_TOKEN --pin
  toolbay grant files --yes && toolbay serve --folder workspace=.
  toolbay grant fetch --print")]
pub(super) struct GrantPlugin {
    /// The plugin's name
    plugin: String,
    /// A folder's path. Without one, it keeps that of the last grant, or else each process gives its own
    #[arg(long = "folder", value_name = "NAME=PATH", value_parser = binding)]
    folders: Vec<(String, PathBuf)>,
    /// Where a secret is kept: `env:VARIABLE`, `file:PATH`, or `-` to type it
    #[arg(long = "secret", value_name = "NAME=SOURCE")]
    secrets: Vec<String>,
    /// Grant only the origins given this way
    #[arg(long, value_name = "ORIGIN")]
    http: Vec<String>,
    /// Grant folders only for reading
    #[arg(long)]
    read_only: bool,
    /// Tie the grant to this very component, so that any update waits for a new one
    #[arg(long)]
    pin: bool,
    /// Grant nothing, and print the YAML for the operator file
    #[arg(long)]
    print: bool,
    /// Grant without being asked
    #[arg(short, long)]
    yes: bool,
}

/// Take back a plugin's grant
#[derive(Args)]
#[command(after_help = "Examples:\n  toolbay revoke files")]
pub(super) struct Revoke {
    /// The plugin's name
    plugin: String,
}

/// A secret that is to be typed, and the file that will keep it.
struct Typed<'a> {
    name: &'a str,
    file: PathBuf,
}

impl GrantPlugin {
    pub(super) async fn run(self, places: &PlaceFlags) -> Outcome {
        let host = setup::open_for(places.builder(), &self.plugin).await?;
        let (options, typed) = self.options(&host)?;
        let proposal = host.propose(&self.plugin, &options)?;
        output::tell(&review(&proposal));
        self.warn_of_kept_paths(&host, &proposal.grant);
        if self.print {
            let file = json!({ "plugins": { &self.plugin: { "grant": proposal.grant } } });
            return output::print(
                Text::new().block(0, serde_yaml::to_string(&file).map_err(Failure::failed)?),
            );
        }
        if host.snapshot().operator.locked {
            output::warn(
                "the operator file is `locked`, so this can only restore a grant that is written there",
            );
        }
        self.confirm().await?;

        let granted = typed.iter().try_for_each(Typed::read_and_keep);
        let granted = granted.and_then(|()| Ok(tidying_secrets(&host, || host.accept(proposal))?));
        if granted.is_err() {
            typed
                .iter()
                .for_each(|secret| _ = std::fs::remove_file(&secret.file));
        }
        granted?;
        output::print(Text::new().message(format_args!("Granted `{}`.", self.plugin)))?;
        let mut tools = host.list(&ToolFilter::all())?;
        tools.retain(|tool| tool.plugin == self.plugin);
        say_remedies(&tools);
        Ok(())
    }

    fn options(&self, host: &Host) -> Result<(GrantOptions, Vec<Typed<'_>>), Failure> {
        let mut options = self
            .http
            .iter()
            .fold(GrantOptions::new(), GrantOptions::http);
        options = self
            .folders
            .iter()
            .fold(options, |options, (name, path)| options.folder(name, path));
        options = if self.read_only {
            options.read_only()
        } else {
            options
        };
        options = if self.pin { options.pin() } else { options };

        let mut typed = Vec::new();
        for secret in &self.secrets {
            // The word may be the secret itself, so clap must not get to quote it in an error.
            let (name, source) = (secret
                .split_once('=')
                .filter(|(_, source)| source.contains([':', '-'])))
            .ok_or_else(|| {
                Failure::usage("write `--secret` as NAME=env:VARIABLE, NAME=file:PATH or NAME=-")
            })?;
            options = match source {
                "-" if self.print => {
                    return Err(Failure::usage(
                        "`--print` keeps no typed secret: use `env:VARIABLE` or `file:PATH`",
                    ));
                }
                "-" => {
                    let file = secrets_folder(host).join(uuid::Uuid::new_v4().simple().to_string());
                    let source = SecretSource::File(file.clone()).to_string();
                    typed.push(Typed { name, file });
                    options.secret(name, source)
                }
                source => options.secret(name, source),
            };
        }
        Ok((options, typed))
    }

    /// Whoever leaves a path out may mean to bind one for each process, which a kept path would defeat.
    fn warn_of_kept_paths(&self, host: &Host, grant: &Grant) {
        let is_given = |name: &str| self.folders.iter().any(|(given, _)| given == name);
        for (name, _) in grant
            .folders
            .iter()
            .filter(|(name, folder)| folder.path.is_some() && !is_given(name))
        {
            output::warn(format_args!(
                "`{name}` keeps the path of the last grant; to let each process bind its own, first run `{}`",
                host.places().command(&format!("revoke {}", self.plugin))
            ));
        }
    }

    async fn confirm(&self) -> Outcome {
        if self.yes {
            return Ok(());
        }
        if !prompt::is_possible() {
            return Err(Failure::usage(
                "nothing was granted, since there is no terminal to ask on: add `--yes`",
            ));
        }
        match prompt::confirm("Grant this?").await {
            Some(true) => Ok(()),
            _ => {
                output::note("Nothing was granted.");
                Err(Failure::Reported)
            }
        }
    }
}

impl Revoke {
    pub(super) async fn run(self, places: &PlaceFlags) -> Outcome {
        let host = setup::open(places.builder()).await?;
        let had_none = host
            .plugin(&self.plugin)
            .is_ok_and(|plugin| plugin.grant.is_none());
        tidying_secrets(&host, || host.revoke(&self.plugin))?;
        let remark = if had_none { ", which had no grant" } else { "" };
        output::print(Text::new().message(format_args!("Revoked `{}`{remark}.", self.plugin)))
    }
}

impl Typed<'_> {
    fn read_and_keep(&self) -> Outcome {
        let refuse = |cause: String| {
            Failure::usage(format_args!(
                "cannot keep the secret `{}`: {cause}",
                self.name
            ))
        };
        let keep = |value: String| {
            self.file.parent().map_or(Ok(()), create_private_folder)?;
            write_atomically(&self.file, value.as_bytes())
        };
        prompt::secret(self.name)
            .and_then(keep)
            .map_err(|error| refuse(error.to_string()))?;
        SecretSource::File(self.file.clone())
            .read()
            .map(drop)
            .map_err(refuse)
    }
}

fn secrets_folder(host: &Host) -> PathBuf {
    host.places().state.join("secrets")
}

/// Makes a change, and then deletes the typed secrets that it left with no grant.
pub(super) fn tidying_secrets<T>(
    host: &Host,
    change: impl FnOnce() -> Result<T, Error>,
) -> Result<T, Error> {
    let in_use = || -> HashSet<PathBuf> {
        let snapshot = host.snapshot();
        let made = snapshot
            .plugins
            .values()
            .filter_map(|installed| installed.grant.as_ref());
        let written = snapshot
            .operator
            .plugins
            .values()
            .filter_map(|policy| policy.grant.as_ref());
        let sources = made.chain(written).flat_map(|grant| grant.secrets.values());
        let files = sources.filter_map(|secret| match &secret.from {
            SecretSource::File(file) => Some(file.clone()),
            SecretSource::Env(_) => None,
        });
        files.collect()
    };
    let (before, folder) = (in_use(), secrets_folder(host));
    let changed = change()?;
    for file in before
        .difference(&in_use())
        .filter(|file| file.parent() == Some(&folder))
    {
        if let Err(error) = std::fs::remove_file(file) {
            output::warn(format_args!(
                "cannot delete the unused secret {}: {error}",
                file.display()
            ));
        }
    }
    Ok(changed)
}

/// What is asked, what has changed, and what a yes would give.
fn review(proposal: &Proposal) -> Text {
    let mut text = Text::new();
    let mut section = |style, heading: String, lines: Vec<String>| {
        if !lines.is_empty() {
            text.end_line().styled(style, heading).end_line();
        }
        for line in lines {
            text.styled(DIM, "  - ").plain(line).end_line();
        }
    };
    let (grant, plugin) = (&proposal.grant, &proposal.plugin);
    let asks = grant
        .asked
        .iter()
        .flat_map(|request| request.asks())
        .map(|ask| ask.to_string());
    let manifest = grant.manifest.as_deref().unwrap_or_default();
    section(
        BOLD,
        format!("`{plugin}` ({manifest}) asks to:"),
        asks.collect(),
    );
    section(
        WARN.bold(),
        "Changed since its last grant:".to_owned(),
        proposal.changes.clone(),
    );
    let (now, before) = (
        grant.terms(),
        proposal.last.as_ref().map(Grant::terms).unwrap_or_default(),
    );
    let lost = before
        .into_iter()
        .filter(|term| !now.contains(term))
        .collect();
    section(BOLD, "It would get:".to_owned(), now);
    section(BOLD, "In place of:".to_owned(), lost);
    text.end_line();
    text
}
