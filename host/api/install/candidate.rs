//! Trying a version out before it is installed, and comparing it with the one that it would replace.
//!
//! It is loaded in a host of its own, in which it has been granted nothing.

use std::sync::Arc;

use super::fetch::Fetched;
use super::report::version_of;
use super::{Installer, has_same_files};
use crate::api::authoring::ScratchHost;
use crate::backend::{LoadState, Plugin};
use crate::base::name::Name;
use crate::catalog::ResolvedPlugin;
use crate::config::{LockedPlugin, Release};
use crate::install::{DraftChoices, Staging};
use crate::model::{Status, ToolDefinition};

/// A version that is ready to be installed.
pub(crate) struct Candidate {
    pub(crate) name: Name,
    pub(super) plugin: LockedPlugin,
    pub(super) earlier: Option<LockedPlugin>,
    pub(super) staging: Staging,
    /// How it differs from the installed version, if its files are others.
    pub(crate) changes: Option<Changes>,
    /// The prefix that its tools were given, because another plugin has one of their names.
    pub(crate) added_prefix: Option<Name>,
}

/// What an update would change. Each text may quote a manifest.
pub(crate) struct Changes {
    pub(crate) old_version: String,
    pub(crate) new_version: String,
    pub(crate) changed_packages: usize,
    /// Each tool that differs, and how. It is `None` if the tools are not known before a grant.
    pub(crate) tools: Option<Vec<(Name, &'static str)>>,
    /// In words that follow "asks to".
    pub(crate) new_asks: Vec<String>,
    pub(crate) dropped_asks: Vec<String>,
    /// Why the grant in force would not hold for it.
    pub(crate) shortfalls: Vec<String>,
}

impl Installer {
    pub(super) async fn try_out(
        &self,
        name: Name,
        mut plugin: LockedPlugin,
        earlier: Option<LockedPlugin>,
        fetched: Fetched,
    ) -> Result<Candidate, String> {
        let staging = fetched.staging;
        staging.arrange(&name, &plugin, self.limits().manifest)?;
        let tried = self.load(&name, &staging).await?;
        let snapshot = self.host.snapshot();
        let installed = snapshot.plugins.get(&name).filter(|_| earlier.is_some());
        let is_new_version =
            |earlier: &&LockedPlugin| !has_same_files(&earlier.current, &plugin.current);
        let replaced = earlier.as_ref().filter(is_new_version);

        // A server may only lack a variable. It is installed so that flags can add that, unless a working one would go.
        let replaces_working =
            replaced.is_some() && installed.is_some_and(|old| old.plugin.is_loaded());
        if let Some(cause) = failure_of(&tried)
            && (tried.plugin.server.is_none() || replaces_working)
        {
            return Err(format!("it does not load: {cause}"));
        }

        let is_taken = |tool: &Arc<ToolDefinition>| snapshot.tool(&tool.name).is_some();
        let is_new_server =
            earlier.is_none() && tried.plugin.server.is_some() && !plugin.current.has_manifest;
        let mut added_prefix = None;
        if is_new_server
            && tried.plugin.is_loaded()
            && !plugin.draft.contains_key("prefix")
            && tried.plugin.tools.iter().any(is_taken)
        {
            added_prefix = format!("{name}_").parse().ok();
            let choices = DraftChoices {
                prefix: added_prefix.clone(),
                ..DraftChoices::default()
            };
            choices.add_to(&mut plugin.draft);
        }

        let changes = replaced.map(|old| {
            Changes::between(
                (&old.current, installed.map(Arc::as_ref)),
                (&plugin.current, &tried.plugin),
            )
        });
        Ok(Candidate {
            name,
            plugin,
            earlier,
            staging,
            changes,
            added_prefix,
        })
    }

    async fn load(&self, name: &Name, staging: &Staging) -> Result<Arc<ResolvedPlugin>, String> {
        let progress = &self.downloader.progress;
        progress.begin(format_args!(
            "trying `{name}` in a sandbox, which is slow only the first time"
        ));
        let opened = ScratchHost::on_folder(self.builder.clone(), staging.root()).await;
        let scratch = opened.map_err(|error| error.to_string())?;
        let host = scratch.host();
        host.loaded().await;
        host.verify_all().await;
        // The installed version is compared with it.
        self.host.loaded_for(name).await;
        let tried = host.snapshot().plugins.get(name).cloned();
        tried.ok_or_else(|| {
            let problem = host.problems().into_iter().next();
            format!(
                "it does not load: {}",
                problem.map(|problem| problem.message).unwrap_or_default()
            )
        })
    }
}

/// Why the plugin's code cannot be used. A config that it lacks is the operator's to give, and no such failure.
fn failure_of(resolved: &ResolvedPlugin) -> Option<&str> {
    match (&resolved.plugin.state, &resolved.obstacle) {
        (LoadState::Broken(cause), _) => Some(cause),
        (LoadState::Loading(_), Some(obstacle)) if obstacle.status == Status::Broken => {
            Some(&obstacle.reason)
        }
        _ => None,
    }
}

impl Changes {
    fn between(old: (&Release, Option<&ResolvedPlugin>), new: (&Release, &Plugin)) -> Self {
        let ((old_release, installed), (new_release, plugin)) = (old, new);
        let old_asks: Vec<String> = installed
            .iter()
            .flat_map(|old| old.plugin.request.asks())
            .collect();
        let new_asks: Vec<String> = plugin.request.asks().collect();
        let missing_from = |asks: &[String], others: &[String]| {
            asks.iter()
                .filter(|ask| !others.contains(ask))
                .cloned()
                .collect()
        };
        let grant = installed
            .and_then(|old| old.grant.as_ref())
            .filter(|_| !new_asks.is_empty());
        let manifest = plugin
            .manifest
            .as_ref()
            .map_or("", |manifest| &manifest.key);
        let shortfalls =
            grant.map(|grant| grant.shortfalls(manifest, plugin.digest(), &plugin.request));
        let packages = new_release.packages.iter();
        Self {
            old_version: version_of(old_release),
            new_version: version_of(new_release),
            changed_packages: packages
                .filter(|(path, package)| old_release.packages.get(*path) != Some(package))
                .count(),
            tools: plugin
                .is_loaded()
                .then(|| changed_tools(installed.map(|old| &*old.plugin), plugin)),
            new_asks: missing_from(&new_asks, &old_asks),
            dropped_asks: missing_from(&old_asks, &new_asks),
            shortfalls: shortfalls.unwrap_or_default(),
        }
    }
}

fn changed_tools(old: Option<&Plugin>, new: &Plugin) -> Vec<(Name, &'static str)> {
    let old_tools = old
        .filter(|old| old.is_loaded())
        .map_or(&[][..], |old| &old.tools);
    let mut changes = Vec::new();
    for tool in &new.tools {
        let change = match old_tools.iter().find(|old| old.name == tool.name) {
            None => "is new",
            Some(old) if old.description != tool.description => "has another description",
            Some(old) if old.input.source != tool.input.source => "takes other arguments",
            Some(_) => continue,
        };
        changes.push((tool.name.clone(), change));
    }
    let is_gone = |old: &&Arc<ToolDefinition>| new.tools.iter().all(|tool| tool.name != old.name);
    changes.extend(
        old_tools
            .iter()
            .filter(is_gone)
            .map(|old| (old.name.clone(), "is gone")),
    );
    changes
}
