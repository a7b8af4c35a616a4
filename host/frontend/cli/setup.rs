//! The flags that commands share, and opening a host by them.

use std::path::PathBuf;

use clap::{Args, ValueEnum, ValueHint};

use super::text::{DIM, Text};
use super::{Failure, output, progress};
use crate::api::{Host, HostBuilder};
use crate::base::text::{excerpt, quoted_list};
use crate::catalog::ResolvedPlugin;
use crate::model::Principal;

#[derive(Args, Clone)]
#[command(next_help_heading = "Places")]
pub(super) struct PlaceFlags {
    /// The folder of manifests and components [env: TOOLBAY_MANIFESTS]
    #[arg(long, global = true, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub(super) manifests: Option<PathBuf>,
    /// The operator file [env: TOOLBAY_CONFIG]
    #[arg(long, global = true, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub(super) config: Option<PathBuf>,
    /// The folder for switches, grants and the log [env: TOOLBAY_STATE]
    #[arg(long, global = true, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub(super) state: Option<PathBuf>,
    /// The folder for compiled code [env: TOOLBAY_CACHE]
    #[arg(long, global = true, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub(super) cache: Option<PathBuf>,
}

impl PlaceFlags {
    /// Fills the gaps from the environment. An empty variable counts as unset, where clap would refuse it.
    pub(super) fn or_variables(self) -> Self {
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

    pub(super) fn builder(&self) -> HostBuilder {
        let builder = Host::builder().compiler(crate::backend::own_program());
        let builder = self.manifests.iter().fold(builder, HostBuilder::manifests);
        let builder = self.config.iter().fold(builder, HostBuilder::config);
        let builder = self.state.iter().fold(builder, HostBuilder::state);
        self.cache.iter().fold(builder, HostBuilder::cache)
    }
}

/// Who is calling, and with which folders.
#[derive(Args)]
pub(super) struct CallerFlags {
    /// Act as this principal of the operator file
    #[arg(long = "as", value_name = "PRINCIPAL")]
    pub(super) principal: Option<String>,
    /// Give a path to a folder that was granted without one, for this process alone
    #[arg(long = "folder", value_name = "NAME=PATH", value_parser = binding)]
    folders: Vec<(String, PathBuf)>,
}

impl CallerFlags {
    /// Opens a host with the folders bound, without waiting for its plugins to load.
    pub(super) async fn open(&self, builder: HostBuilder) -> Result<(Host, Principal), Failure> {
        let builder = self
            .folders
            .iter()
            .fold(builder, |builder, (name, path)| builder.folder(name, path));
        let host = builder.open().await?;
        for (name, _) in &self.folders {
            if let Some(cause) = why_idle(&host, name) {
                tracing::warn!("`--folder {}` binds nothing: {cause}", excerpt(name));
            }
        }
        let principal = self
            .principal
            .as_ref()
            .map(|name| host.principal(name))
            .transpose()?;
        Ok((host, principal.unwrap_or_else(Principal::operator)))
    }

    pub(super) async fn open_loaded(
        &self,
        builder: HostBuilder,
    ) -> Result<(Host, Principal), Failure> {
        let (host, principal) = self.open(builder).await?;
        say_folder(&host);
        progress::showing(&host, host.loaded()).await;
        Ok((host, principal))
    }
}

/// Why binding `[PLUGIN.]NAME` has no effect, if it has none.
fn why_idle(host: &Host, binding: &str) -> Option<String> {
    let (plugin, folder) = binding
        .split_once('.')
        .map_or((None, binding), |(plugin, name)| (Some(plugin), name));
    let snapshot = host.snapshot();
    let plugins = snapshot.plugins.values().map(|installed| &**installed);
    let askers: Vec<&ResolvedPlugin> = (plugins.clone())
        .filter(|installed| plugin.is_none_or(|plugin| *installed.plugin.name == *plugin))
        .filter(|installed| {
            installed
                .plugin
                .request
                .capabilities
                .folders
                .contains_key(folder)
        })
        .collect();
    let has_path =
        |asker: &ResolvedPlugin| Some(asker.grant.as_ref()?.folders.get(folder)?.path.is_some());
    if askers
        .iter()
        .filter_map(|asker| has_path(asker))
        .any(|has_path| !has_path || plugin.is_some())
    {
        return None;
    }
    let Some(asker) = askers.first() else {
        let known =
            plugins.flat_map(|installed| installed.plugin.request.capabilities.folders.keys());
        let known: std::collections::BTreeSet<_> = known.collect();
        let hint = if known.is_empty() {
            String::new()
        } else {
            format!(", only for {}", quoted_list(known))
        };
        return Some(format!("no plugin asks for that folder{hint}"));
    };
    let name = &asker.plugin.name;
    Some(match has_path(asker) {
        Some(_) => {
            format!(
                "the grant of `{name}` has its own path; `--folder {name}.{folder}=PATH` replaces it"
            )
        }
        None => {
            format!(
                "`{name}` has no grant for it; run `{}`",
                host.places().command(&asker.grant_command().to_string())
            )
        }
    })
}

/// Which tools a model must search for.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Defer {
    All,
    None,
}

impl Defer {
    pub(super) fn apply(choice: Option<Self>, builder: HostBuilder) -> HostBuilder {
        builder.defer(choice.map(|choice| choice == Self::All))
    }
}

/// Reads `NAME=PATH`.
pub(super) fn binding(text: &str) -> Result<(String, PathBuf), String> {
    match text.split_once('=') {
        Some((name, path)) if !name.is_empty() && !path.is_empty() => {
            Ok((name.to_owned(), path.into()))
        }
        _ => Err("give the folder's name and its path, as in `workspace=./src`".to_owned()),
    }
}

pub(super) fn say_folder(host: &Host) {
    let folder = host.places().manifests.display();
    output::tell(
        Text::new()
            .styled(DIM, format_args!("manifests: {folder}"))
            .end_line(),
    );
}

/// Opens a host, and says which folder it uses.
pub(super) async fn open(builder: HostBuilder) -> Result<Host, Failure> {
    let host = builder.open().await?;
    say_folder(&host);
    Ok(host)
}

/// As [`open`], and waits for the tool or plugin of this name alone.
pub(super) async fn open_for(builder: HostBuilder, name: &str) -> Result<Host, Failure> {
    let host = open(builder).await?;
    progress::showing(&host, host.loaded_for(name)).await;
    Ok(host)
}

/// As [`open`], and waits until every plugin's tools are known.
pub(super) async fn open_loaded(builder: HostBuilder) -> Result<Host, Failure> {
    let host = open(builder).await?;
    progress::showing(&host, host.loaded()).await;
    Ok(host)
}

/// Writes out the statistics and the log. The calls are made by now, so a failure only earns a warning.
pub(super) fn finish(host: &Host) {
    if let Err(error) = host.flush() {
        tracing::warn!("the last calls were not recorded: {error}");
    }
}

/// Each connection, running call and compiled component holds files open, and the usual soft limit is low.
pub(super) fn raise_open_file_limit() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        /// The most that macOS takes when the hard limit is infinite.
        const WITHOUT_HARD_LIMIT: u64 = 10_240;
        let limit = getrlimit(Resource::Nofile);
        let wanted = limit.maximum.unwrap_or(WITHOUT_HARD_LIMIT);
        if limit.current.is_some_and(|current| current < wanted) {
            // If this is refused, the host works within what it has.
            _ = setrlimit(
                Resource::Nofile,
                Rlimit {
                    current: Some(wanted),
                    ..limit
                },
            );
        }
    }
}
