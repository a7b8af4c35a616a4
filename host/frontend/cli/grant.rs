//! `grant` and `revoke`: showing the operator what a plugin would get, and recording the answer.

use std::path::PathBuf;

use anstyle::Style;
use clap::Args;
use serde_json::json;

use super::setup::{self, PlaceFlags, parse_folder_binding};
use super::text::{BOLD, DIM, PLAIN, Text, WARNING};
use super::{CommandError, CommandResult, list, output, prompt};
use crate::api::{GrantPreview, Host, TypedSecret};
use crate::model::{Grant, GrantOptions};

/// Let a plugin have what its manifest asks for
#[derive(Args)]
#[command(after_help = "\
Examples:
  toolbay grant files --folder workspace=./src --read-only
  toolbay grant fetch --http https://docs.example.com
  toolbay grant fetch --allow-private 'https://*.corp.example'
  toolbay grant issues --secret token=env:TRACKER_TOKEN --pin
  toolbay grant issues --secret token@ada=env:ADA_TOKEN --secret token@role:support=file:support.token
  toolbay grant files --yes && toolbay serve --folder workspace=.
  toolbay grant fetch --print")]
pub(super) struct GrantPlugin {
    /// The plugin's name
    plugin: String,
    /// A folder's path. Without one, it keeps that of the last grant, or else each process gives its own
    #[arg(long = "folder", value_name = "NAME=PATH", value_parser = parse_folder_binding)]
    folders: Vec<(String, PathBuf)>,
    /// Where a secret is kept: `env:VARIABLE`, `file:PATH`, or `-` to type it. With `@PRINCIPAL` or `@role:ROLE`,
    /// it is only for those callers
    #[arg(long = "secret", value_name = "NAME[@WHO]=SOURCE")]
    secrets: Vec<String>,
    /// Grant only the origins given this way
    #[arg(long, value_name = "ORIGIN")]
    http: Vec<String>,
    /// Let these origins' names lead to private addresses, or any granted name into this private range
    #[arg(long, value_name = "ORIGIN|RANGE")]
    allow_private: Vec<String>,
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

impl GrantPlugin {
    pub(super) async fn run(self, places: &PlaceFlags) -> CommandResult {
        let host = setup::open_for(places.builder(), &self.plugin).await?;
        let (options, typed_secrets) = self.options(&host)?;
        let preview = host.preview_grant(&self.plugin, &options)?;
        output::eprint(&render_preview(&preview));
        self.warn_of_kept_paths(&host, &preview.grant);
        if self.print {
            let operator_file = json!({ "plugins": { &self.plugin: { "grant": preview.grant } } });
            return output::print_yaml(&operator_file);
        }
        if host.is_locked() {
            output::warn(
                "the operator file is `locked`, so this can only restore a grant that is written there",
            );
        }
        prompt::require_yes(self.yes, "Grant this?", "granted").await?;

        host.accept_with_secrets(preview, &typed_secrets, prompt::read_secret)?;
        output::print_line(format_args!("Granted `{}`.", self.plugin))?;
        list::note_missing_grants(&list::tools_of_plugin(&host.as_operator(), &self.plugin)?);
        Ok(())
    }

    /// The options that the flags spell, and the secrets among them that have yet to be typed.
    fn options(&self, host: &Host) -> CommandResult<(GrantOptions, Vec<TypedSecret>)> {
        let mut options = GrantOptions::new();
        for origin in &self.http {
            options = options.http(origin);
        }
        for exception in &self.allow_private {
            options = options.allow_private(exception);
        }
        for (name, path) in &self.folders {
            options = options.folder(name, path);
        }
        if self.read_only {
            options = options.read_only();
        }
        if self.pin {
            options = options.pin();
        }

        let mut typed_secrets = Vec::new();
        for flag in &self.secrets {
            let (name, source) = parse_secret(flag)?;
            if source != "-" {
                options = options.secret(name, source);
            } else if host.places().database.is_some() {
                return Err(CommandError::usage(
                    "a typed secret would stay on this machine, where no other replica finds it: use `env:VARIABLE` or `file:PATH`",
                ));
            } else if self.print {
                return Err(CommandError::usage(
                    "`--print` keeps no typed secret: use `env:VARIABLE` or `file:PATH`",
                ));
            } else {
                let secret = host.typed_secret(name);
                options = options.secret(name, secret.source().to_string());
                typed_secrets.push(secret);
            }
        }
        Ok((options, typed_secrets))
    }

    /// Warns of each folder that keeps its path from the last grant. An operator who leaves a path
    /// out may mean each process to bind its own, and a kept path would defeat that.
    fn warn_of_kept_paths(&self, host: &Host, grant: &Grant) {
        let has_flag = |name: &str| self.folders.iter().any(|(given, _)| given == name);
        for (name, folder) in &grant.folders {
            if folder.path.is_some() && !has_flag(name) {
                let revoke = host.places().command(&format!("revoke {}", self.plugin));
                output::warn(format_args!(
                    "`{name}` keeps the path of the last grant; to let each process bind its own, \
                     first run `{revoke}`"
                ));
            }
        }
    }
}

impl Revoke {
    pub(super) async fn run(self, places: &PlaceFlags) -> CommandResult {
        let host = setup::open(places.builder()).await?;
        let plugin = host.as_operator().plugin(&self.plugin);
        let had_no_grant = plugin.is_ok_and(|plugin| plugin.grant.is_none());
        host.revoke(&self.plugin)?;
        let remark = if had_no_grant {
            ", which had no grant"
        } else {
            ""
        };
        output::print_line(format_args!("Revoked `{}`{remark}.", self.plugin))
    }
}

/// Splits `NAME=SOURCE`. This is not left to clap, whose errors quote the word, because a mistaken
/// word may be the secret itself.
fn parse_secret(flag: &str) -> CommandResult<(&str, &str)> {
    match flag.split_once('=') {
        Some((name, source)) if source.contains([':', '-']) => Ok((name, source)),
        _ => Err(CommandError::usage(
            "write `--secret` as NAME=env:VARIABLE, NAME=file:PATH or NAME=-",
        )),
    }
}

/// What the plugin asks for, what has changed since its last grant, and what a yes would give it.
fn render_preview(preview: &GrantPreview) -> Text {
    let grant = &preview.grant;
    let asks: Vec<String> = grant
        .asked
        .iter()
        .flat_map(|request| request.asks())
        .map(|ask| ask.to_string())
        .collect();
    let gained = grant.terms();
    let mut lost = preview.last.as_ref().map(Grant::terms).unwrap_or_default();
    lost.retain(|term| !gained.contains(term));

    let manifest = grant.manifest.as_deref().unwrap_or_default();
    let asks_title = format!("`{}` ({manifest}) asks to:", preview.plugin());
    let mut text = Text::new();
    add_section(&mut text, BOLD, &asks_title, &asks);
    add_section(
        &mut text,
        WARNING.bold(),
        "Changed since its last grant:",
        preview.changes(),
    );
    add_section(&mut text, BOLD, "It would get:", &gained);
    add_section(&mut text, BOLD, "In place of:", &lost);
    text.end_line();
    text
}

/// Adds a list under its title, or nothing if the list is empty.
pub(super) fn add_section(text: &mut Text, style: Style, title: &str, items: &[String]) {
    if !items.is_empty() {
        text.heading(style, title);
    }
    for item in items {
        text.styled(DIM, "  - ").line(PLAIN, item);
    }
}
