//! Installing, updating and removing plugins, for the operator.
//!
//! A change has two steps. First a [`Candidate`] is fetched, checked and tried out beside the manifests folder, and
//! the operator can look it over. Then [`Installer::commit`] puts exactly that in place.

mod allow;
mod candidate;
mod fetch;
mod import;
mod publish;
mod removal;
mod report;
mod sync;

use std::fmt::Display;
use std::sync::Arc;

pub(crate) use self::candidate::{Candidate, Changes};
use self::fetch::Fetched;
pub(crate) use self::import::{ImportPlan, VariableChoice};
pub(crate) use self::publish::publish;
pub(crate) use self::report::{GrantHints, InstallReport};
pub(crate) use self::sync::SyncOutcome;
use super::errors::not_found;
use super::{Host, HostBuilder};
use crate::base::error::{Error, ErrorKind};
use crate::base::name::Name;
use crate::base::paths::is_absent;
use crate::base::text::excerpt;
use crate::config::{LockedPlugin, ManifestKeys, Release};
pub(crate) use crate::install::import::{ClientConfig, ImportedServer, ServerKind};
use crate::install::{Downloader, PluginFolder};
pub(crate) use crate::install::{DraftChoices, Progress, SecretTarget, Source};
use crate::model::{Action, HostLimits, LogEntry, Principal};

/// What `install` is asked for.
pub(crate) struct InstallRequest {
    pub(crate) source: Source,
    pub(crate) name: Option<Name>,
    pub(crate) choices: DraftChoices,
}

/// A host, and the sole right to install into its manifests folder.
pub(crate) struct Installer {
    host: Host,
    /// Opens the hosts in which plugins are tried out.
    builder: HostBuilder,
    folder: PluginFolder,
    downloader: Downloader,
}

impl Installer {
    pub(crate) async fn open(builder: HostBuilder, progress: Arc<Progress>) -> Result<Self, Error> {
        let host = builder.clone().start_quickly().open().await?;
        let places = host.places();
        progress.begin("waiting for another install to end");
        let opened = PluginFolder::open(places, host.snapshot().operator.host.manifest).await;
        let folder = opened.map_err(|cause| ErrorKind::Setup.because(cause))?;
        folder.remove_leftovers();
        let downloader = Downloader::new(places.cache.as_ref().unwrap_or(&places.state), progress);
        Ok(Self {
            host,
            builder,
            folder,
            downloader,
        })
    }

    pub(crate) fn host(&self) -> &Host {
        &self.host
    }

    pub(crate) fn installed(&self) -> Vec<Name> {
        self.folder.lock().plugins.keys().cloned().collect()
    }

    /// Prepares to install a plugin. For one that is installed already, it adds the choices to its manifest.
    pub(crate) async fn prepare_install(
        &self,
        request: InstallRequest,
    ) -> Result<Candidate, Error> {
        let subject = request.source.identity();
        self.candidate_for(request)
            .await
            .map_err(cannot("install", &subject))
    }

    async fn candidate_for(&self, request: InstallRequest) -> Result<Candidate, String> {
        let InstallRequest {
            source,
            name,
            choices,
        } = request;
        let installed = self.installed_from(&source, name.as_ref())?;
        let fetched = match &installed {
            Some((_, earlier)) if earlier.current.source == source.to_string() => {
                self.fetch_again(&source, &earlier.current).await?
            }
            _ => self.fetch(&source, None).await?,
        };
        let (name, earlier) = match installed {
            Some((name, earlier)) => (name, Some(earlier)),
            None => (self.free_name(name, &source, &fetched)?, None),
        };

        if fetched.release.has_manifest && choices != DraftChoices::default() {
            return Err("it brings its own manifest, which flags and arguments cannot change: leave them out".to_owned());
        }
        if choices.needs_package() && !matches!(source, Source::Npm(_)) {
            return Err("only an npm package takes arguments, `--bin` and `--env NAME=VALUE`: leave them out".to_owned());
        }
        let mut plugin = succeed(earlier.clone(), fetched.release.clone());
        if let Source::Remote(server) = &source {
            allow::origin_choice(&server.origin).add_to(&mut plugin.draft);
        }
        choices.add_to(&mut plugin.draft);
        self.try_out(name, plugin, earlier, fetched).await
    }

    /// Prepares the newest version that the plugin's source now stands for. There is none if that is installed.
    pub(crate) async fn prepare_update(&mut self, name: &str) -> Result<Option<Candidate>, Error> {
        let (name, locked) = self.locked(name)?;
        let update = async {
            let earlier = self.folder.with_edits(&name, locked)?;
            let fetched = self.fetch(&earlier.current.source.parse()?, None).await?;
            let plugin = succeed(Some(earlier.clone()), fetched.release.clone());
            if has_same_files(&plugin.current, &earlier.current) {
                // This also completes an update that was killed at its last step.
                fetched
                    .staging
                    .arrange(&name, &plugin, self.limits().manifest)?;
                self.folder
                    .commit(&name, plugin, Some(&fetched.staging))
                    .await?;
                return Ok(None);
            }
            self.try_out(name.clone(), plugin, Some(earlier), fetched)
                .await
                .map(Some)
        };
        update.await.map_err(cannot("update", &name))
    }

    /// Puts the candidate in place. Running servers follow.
    pub(crate) async fn commit(&mut self, candidate: Candidate) -> Result<Name, Error> {
        let Candidate {
            name,
            plugin,
            staging,
            ..
        } = candidate;
        self.downloader
            .progress
            .begin(format_args!("installing `{name}`"));
        if candidate.earlier.is_none() {
            self.drop_leftover_state(&name).await?;
        }
        let entry = log_entry(&name, &plugin.current);
        let committed = self.folder.commit(&name, plugin, Some(&staging)).await;
        committed.map_err(cannot("install", &name))?;
        self.log(&entry);
        Ok(name)
    }

    /// The installed plugin that this install would replace, with any edits to its manifest.
    fn installed_from(
        &self,
        source: &Source,
        name: Option<&Name>,
    ) -> Result<Option<(Name, LockedPlugin)>, String> {
        let identity = source.identity();
        let is_same_source = |plugin: &LockedPlugin| identity_of(&plugin.current) == identity;
        let plugins = &self.folder.lock().plugins;
        let found = match name {
            Some(name) => plugins.get_key_value(name),
            None => plugins.iter().find(|(_, plugin)| is_same_source(plugin)),
        };
        match found {
            Some((name, plugin)) if is_same_source(plugin) => Ok(Some((
                name.clone(),
                self.folder.with_edits(name, plugin.clone())?,
            ))),
            // Another source must not inherit the grant.
            Some((name, plugin)) => Err(format!(
                "`{name}` is installed from {}: uninstall it first, or give another `--name`",
                excerpt(&identity_of(&plugin.current))
            )),
            None => Ok(None),
        }
    }

    /// The name for a new plugin: the one that was asked for, or its own, or one after its source.
    fn free_name(
        &self,
        asked: Option<Name>,
        source: &Source,
        fetched: &Fetched,
    ) -> Result<Name, String> {
        let names = match asked.or_else(|| fetched.own_name.clone()) {
            Some(name) => vec![name],
            None => source.suggested_names(),
        };
        let snapshot = self.host.snapshot();
        let is_free = |name: &&Name| {
            !snapshot.plugins.contains_key(*name)
                && !self.folder.lock().plugins.contains_key(*name)
                && is_absent(&self.folder.manifest_file(name))
        };
        match (names.iter().find(is_free), names.first()) {
            (Some(name), _) => Ok(name.clone()),
            (None, Some(name)) => Err(format!(
                "the name `{name}` is taken: give another with `--name`"
            )),
            (None, None) => Err("it needs a name: give one with `--name`".to_owned()),
        }
    }

    fn locked(&self, name: &str) -> Result<(Name, LockedPlugin), Error> {
        let plugins = &self.folder.lock().plugins;
        match plugins.get_key_value(name) {
            Some((name, plugin)) => Ok((name.clone(), plugin.clone())),
            None if self.host.snapshot().plugins.contains_key(name) => Err(ErrorKind::NotFound.because(format_args!(
                "`{name}` was not installed with `toolbay install`: edit or delete its files yourself"
            ))),
            None => Err(not_found("installed plugin", name, plugins.keys())),
        }
    }

    fn limits(&self) -> HostLimits {
        self.host.snapshot().operator.host
    }

    /// The files have changed by now, so a failure to say so in the log is only a warning.
    fn log(&self, entry: &LogEntry) {
        if let Err(error) = self.host.0.reloader.change(entry, |_, _| Ok(())) {
            tracing::warn!("the change was not logged: {error}");
        }
    }
}

/// The lock's entry once `release` has followed `earlier`.
fn succeed(earlier: Option<LockedPlugin>, release: Release) -> LockedPlugin {
    let (draft, previous) = match earlier {
        None => (ManifestKeys::new(), None),
        Some(earlier) if has_same_files(&earlier.current, &release) => {
            (earlier.draft, earlier.previous)
        }
        Some(earlier) => (earlier.draft, Some(earlier.current)),
    };
    LockedPlugin {
        draft,
        current: release,
        previous,
    }
}

fn has_same_files(a: &Release, b: &Release) -> bool {
    a.files == b.files && (a.files.is_some() || a.source == b.source)
}

fn identity_of(release: &Release) -> String {
    release.source.parse().map_or_else(
        |_| release.source.clone(),
        |source: Source| source.identity(),
    )
}

fn log_entry(name: &Name, release: &Release) -> LogEntry {
    let message = format!("{} {}", identity_of(release), report::version_of(release));
    LogEntry::change(
        Action::Install,
        &Principal::operator(),
        name,
        Some(message.trim_end().to_owned()),
    )
}

/// Makes a function for `map_err` that says what could not be done to which plugin.
fn cannot(verb: &str, subject: &impl Display) -> impl FnOnce(String) -> Error {
    move |cause| ErrorKind::Refused.because(format_args!("cannot {verb} `{subject}`: {cause}"))
}
