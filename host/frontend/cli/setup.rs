//! The flags that commands share, and opening a host as they say.

use std::path::PathBuf;

use clap::{Args, ValueEnum, ValueHint};

use super::text::{DIM, Text};
use super::{CommandResult, output, progress};
use crate::api::{Access, Host, HostBuilder};
use crate::base::text::excerpt;
use crate::model::Principal;

// Where the host's files are. A doc comment here would replace the program's own line in `--help`.
#[derive(Args)]
#[command(next_help_heading = "Places")]
pub(super) struct PlaceFlags {
    /// The folder of manifests and components [env: TOOLBAY_MANIFESTS]
    #[arg(long, global = true, value_name = "DIR", value_hint = ValueHint::DirPath)]
    manifests: Option<PathBuf>,
    /// The operator file [env: TOOLBAY_CONFIG]
    #[arg(long, global = true, value_name = "FILE", value_hint = ValueHint::FilePath)]
    config: Option<PathBuf>,
    /// The folder for switches, grants and the log, or a `postgres://` address [env: TOOLBAY_STATE]
    #[arg(long, global = true, value_name = "DIR|URL", value_hint = ValueHint::DirPath)]
    state: Option<PathBuf>,
    /// The folder for compiled code [env: TOOLBAY_CACHE]
    #[arg(long, global = true, value_name = "DIR", value_hint = ValueHint::DirPath)]
    cache: Option<PathBuf>,
}

impl PlaceFlags {
    /// Takes each place that has no flag from its environment variable. This is not left to clap,
    /// which refuses an empty variable where it should count as unset.
    pub(super) fn or_environment(self) -> Self {
        let variable = |name: &str| {
            std::env::var_os(name)
                .filter(|path| !path.is_empty())
                .map(PathBuf::from)
        };
        Self {
            manifests: self.manifests.or_else(|| variable("TOOLBAY_MANIFESTS")),
            config: self.config.or_else(|| variable("TOOLBAY_CONFIG")),
            state: self.state.or_else(|| variable("TOOLBAY_STATE")),
            cache: self.cache.or_else(|| variable("TOOLBAY_CACHE")),
        }
    }

    /// A builder for a host in these places.
    pub(super) fn builder(&self) -> HostBuilder {
        let mut builder = Host::builder().compile_with_own_program();
        if let Some(folder) = &self.manifests {
            builder = builder.manifests(folder);
        }
        if let Some(file) = &self.config {
            builder = builder.config(file);
        }
        if let Some(folder) = &self.state {
            builder = builder.state(folder);
        }
        if let Some(folder) = &self.cache {
            builder = builder.cache(folder);
        }
        builder
    }
}

/// Who is calling, and with which folders.
#[derive(Args)]
pub(super) struct CallerFlags {
    /// Act as this principal of the operator file
    #[arg(long = "as", value_name = "PRINCIPAL")]
    pub(super) principal: Option<String>,
    /// Give a path to a folder that was granted without one, for this process alone
    #[arg(long = "folder", value_name = "NAME=PATH", value_parser = parse_folder_binding)]
    folders: Vec<(String, PathBuf)>,
}

impl CallerFlags {
    /// Opens a host with the folders bound, without waiting for its plugins to load. Also returns
    /// the chosen principal's access to it.
    pub(super) async fn open(&self, mut builder: HostBuilder) -> CommandResult<(Host, Access)> {
        for (name, path) in &self.folders {
            builder = builder.folder(name, path);
        }
        if self.principal.is_some() {
            builder = builder.single_caller();
        }
        let host = builder.open().await?;
        for (name, _) in &self.folders {
            if let Some(reason) = host.why_binding_is_unused(name) {
                tracing::warn!("`--folder {}` binds nothing: {reason}", excerpt(name));
            }
        }
        let principal = match &self.principal {
            Some(name) => host.principal(name)?,
            None => Principal::operator(),
        };
        let access = host.access(principal);
        Ok((host, access))
    }

    /// As [`Self::open`], and waits until every plugin's tools are known.
    pub(super) async fn open_loaded(&self, builder: HostBuilder) -> CommandResult<(Host, Access)> {
        let (host, access) = self.open(builder).await?;
        note_manifests_folder(&host);
        progress::show_while(&host, host.loaded()).await;
        Ok((host, access))
    }
}

/// Which tools a model must search for.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Defer {
    All,
    None,
}

impl Defer {
    /// Passes the user's choice, if they made one, on to the host.
    pub(super) fn apply(choice: Option<Self>, builder: HostBuilder) -> HostBuilder {
        builder.defer(choice.map(|choice| choice == Self::All))
    }
}

/// Reads the `NAME=PATH` of a `--folder` flag.
pub(super) fn parse_folder_binding(text: &str) -> Result<(String, PathBuf), String> {
    match text.split_once('=') {
        Some((name, path)) if !name.is_empty() && !path.is_empty() => {
            Ok((name.to_owned(), path.into()))
        }
        _ => Err("give the folder's name and its path, as in `workspace=./src`".to_owned()),
    }
}

/// Says on stderr which manifests folder is in use, since flags, variables and files can all set it.
pub(super) fn note_manifests_folder(host: &Host) {
    let folder = host.places().manifests.display();
    output::eprint(Text::new().line(DIM, format_args!("manifests: {folder}")));
}

/// Opens a host, and says which manifests folder it uses.
pub(super) async fn open(builder: HostBuilder) -> CommandResult<Host> {
    let host = builder.open().await?;
    note_manifests_folder(&host);
    Ok(host)
}

/// As [`open`], and waits until the tool or plugin of this name has loaded.
pub(super) async fn open_for(builder: HostBuilder, name: &str) -> CommandResult<Host> {
    let host = open(builder).await?;
    progress::show_while(&host, host.loaded_for(name)).await;
    Ok(host)
}

/// As [`open`], and waits until every plugin's tools are known.
pub(super) async fn open_loaded(builder: HostBuilder) -> CommandResult<Host> {
    let host = open(builder).await?;
    progress::show_while(&host, host.loaded()).await;
    Ok(host)
}

/// Writes out the statistics and the log. The calls have been made, so a failure is only a warning.
pub(super) fn flush_or_warn(host: &Host) {
    if let Err(error) = host.flush() {
        tracing::warn!("the last calls were not recorded: {error}");
    }
}

/// Raises the soft limit on open files, which is usually low, to the hard limit. Each connection,
/// running call and compiled component holds files open.
pub(super) fn raise_open_file_limit() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, getrlimit, setrlimit};

        /// The most that macOS accepts when the hard limit is infinite.
        const WITHOUT_HARD_LIMIT: u64 = 10_240;

        let mut limit = getrlimit(Resource::Nofile);
        let wanted = limit.maximum.unwrap_or(WITHOUT_HARD_LIMIT);
        if limit.current.is_some_and(|current| current < wanted) {
            limit.current = Some(wanted);
            // If the system refuses, the host works within the limit that it has.
            _ = setrlimit(Resource::Nofile, limit);
        }
    }
}
