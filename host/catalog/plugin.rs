//! A plugin with its grant and its config applied.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::SnapshotInputs;
use crate::backend::{Body, Plugin};
use crate::base::error::Problem;
use crate::base::name::Name;
use crate::config::OperatorFile;
use crate::model::{Config, FirstUse, FolderAccess, Grant, Rights, Risk, Settings, Status};
use crate::policy::{GrantCommand, Protected};
use crate::schema::summary;

/// What a config key that stands for a secret reads as.
const SECRET_PLACEHOLDER: &str = "added-by-toolbay";

pub(crate) struct ResolvedPlugin {
    pub(crate) plugin: Arc<Plugin>,
    /// The file on disk is broken, and this is the last good version.
    pub(crate) stale: bool,
    pub(crate) registered_at: Timestamp,
    /// The grant on record, whether or not it still holds.
    pub(crate) grant: Option<Grant>,
    /// `None` until the grant holds and is complete.
    pub(crate) rights: Option<Arc<Rights>>,
    pub(crate) config: Arc<Config>,
    pub(crate) obstacle: Option<Obstacle>,
    /// The highest risk among the plugins that it calls.
    pub(super) inherited_risk: Risk,
}

/// Why a tool cannot be called.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Obstacle {
    pub(crate) status: Status,
    /// Fit for any caller: it names no host path.
    pub(crate) reason: String,
    /// The words after `toolbay` in the command that helps.
    pub(crate) command: String,
}

impl Obstacle {
    pub(super) fn broken(reason: String) -> Self {
        Self {
            status: Status::Broken,
            reason,
            command: "check".to_owned(),
        }
    }

    pub(super) fn needs_grant(reason: String, command: &GrantCommand<'_>) -> Self {
        Self {
            status: Status::NeedsGrant,
            reason,
            command: command.to_string(),
        }
    }
}

impl PartialEq for ResolvedPlugin {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.plugin, &other.plugin)
            && (self.stale, self.inherited_risk) == (other.stale, other.inherited_risk)
            && (&self.grant, &self.rights) == (&other.grant, &other.rights)
            && (&self.config, &self.obstacle) == (&other.config, &other.obstacle)
    }
}

impl ResolvedPlugin {
    pub(super) fn new(
        plugin: &Arc<Plugin>,
        stale: bool,
        registered_at: Timestamp,
        inputs: &SnapshotInputs<'_>,
    ) -> Self {
        let (config, config_fault) = match merged_config(plugin, inputs.operator, inputs.settings) {
            Ok(config) => (config, None),
            Err((config, fault)) => (config, Some(fault)),
        };
        let grant = grant_on_record(&plugin.name, inputs.operator, inputs.settings);
        let rights = match &plugin.body {
            Body::Broken(reason) => Err(Obstacle::broken(format!("it cannot be loaded: {reason}"))),
            Body::Loading(_) => Err(Obstacle {
                status: Status::Loading,
                ..Obstacle::broken("it is still loading".into())
            }),
            Body::Component(_) | Body::Native(_) => rights(plugin, grant, inputs),
        };
        let misconfigured = config_fault.map(|fault| Obstacle {
            command: format!("configure {} KEY=VALUE", plugin.name),
            ..Obstacle::broken(fault)
        });
        Self {
            plugin: plugin.clone(),
            stale,
            registered_at,
            grant: grant.cloned(),
            obstacle: rights.as_ref().err().cloned().or(misconfigured),
            rights: rights.ok().map(Arc::new),
            config: Arc::new(config),
            inherited_risk: Risk::Low,
        }
    }

    pub(crate) fn is_loading(&self) -> bool {
        matches!(self.plugin.body, Body::Loading(_))
    }

    pub(crate) fn grant_command(&self) -> GrantCommand<'_> {
        grant_command(&self.plugin, self.grant.as_ref())
    }

    /// What to record, if this is the first use of a grant in the operator file.
    pub(super) fn first_use(&self) -> Option<FirstUse> {
        let written = self
            .grant
            .as_ref()
            .filter(|grant| grant.manifest.is_none() || grant.asked.is_none())?;
        let manifest = &self.plugin.manifest.as_ref()?.key;
        let holds = self.plugin.is_loaded()
            && written
                .shortfalls(manifest, self.plugin.digest(), &self.plugin.request)
                .is_empty();
        holds.then(|| {
            let asked = written
                .asked
                .as_ref()
                .unwrap_or(&self.plugin.request)
                .clone();
            let completed = Grant {
                manifest: Some(manifest.clone()),
                asked: Some(asked),
                ..written.clone()
            };
            FirstUse {
                written: written.clone(),
                completed,
            }
        })
    }

    /// What the plugin can reach, or would if it were granted all that it asks.
    pub(super) fn reach(&self) -> Reach {
        let request = &self.plugin.request;
        let asked = &request.capabilities;
        let rights = self.rights.as_deref();
        Reach {
            reads: !asked.folders.is_empty(),
            writes: rights.map_or_else(|| self.asks_to_write(), Rights::can_write),
            network: rights.map_or(!asked.http.is_empty(), |rights| rights.network.is_open()),
            secrets: !asked.secrets.is_empty(),
            calls: !request.dependencies.is_empty(),
            inherited_risk: self.inherited_risk,
        }
    }

    pub(super) fn asks_to_write(&self) -> bool {
        self.plugin
            .request
            .capabilities
            .folders
            .values()
            .any(|access| *access == FolderAccess::Write)
    }

    pub(super) fn problem(&self, message: impl std::fmt::Display) -> Option<Problem> {
        Some(Problem::error(
            &self.plugin.manifest.as_ref()?.file,
            message,
        ))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Reach {
    reads: bool,
    pub(super) writes: bool,
    pub(super) network: bool,
    secrets: bool,
    calls: bool,
    inherited_risk: Risk,
}

impl Reach {
    /// Whether the sandbox proves that it changes nothing.
    pub(super) fn is_inert(self) -> bool {
        !(self.writes || self.network || self.calls)
    }

    pub(super) fn risk(self, read_only: bool) -> Risk {
        let own = if self.secrets || (!read_only && (self.writes || self.network)) {
            Risk::High
        } else if self.reads || self.network {
            Risk::Medium
        } else {
            Risk::Low
        };
        own.max(if read_only {
            self.inherited_risk.min(Risk::Medium)
        } else {
            self.inherited_risk
        })
    }
}

fn grant_on_record<'a>(
    plugin: &Name,
    operator: &'a OperatorFile,
    settings: &'a Settings,
) -> Option<&'a Grant> {
    let changes = settings.plugins.get(plugin);
    if let Some(grant) = changes
        .and_then(|changes| changes.grant.as_ref())
        .filter(|_| !operator.locked)
    {
        return Some(grant);
    }
    if changes.is_some_and(|changes| changes.revoked) {
        return None;
    }
    let written = operator.plugins.get(plugin)?.grant.as_ref()?;
    let first_use = changes.and_then(|changes| changes.first_use.as_ref());
    Some(
        first_use
            .filter(|first| first.written == *written)
            .map_or(written, |first| &first.completed),
    )
}

fn grant_command<'a>(plugin: &'a Plugin, last: Option<&'a Grant>) -> GrantCommand<'a> {
    let last = last.filter(|last| {
        plugin
            .manifest
            .as_ref()
            .is_some_and(|manifest| last.belongs_to(&manifest.key))
    });
    GrantCommand::new(&plugin.name, &plugin.request.capabilities, last)
}

fn rights(
    plugin: &Plugin,
    grant: Option<&Grant>,
    inputs: &SnapshotInputs<'_>,
) -> Result<Rights, Obstacle> {
    let (Some(manifest), false) = (&plugin.manifest, plugin.request.is_empty()) else {
        return Ok(Rights::default());
    };
    let waiting = |reason: String| {
        Obstacle::needs_grant(reason, &grant_command(plugin, grant).with_what_is_missing())
    };
    let Some(grant) = grant else {
        let asks: Vec<String> = plugin
            .request
            .asks()
            .take(8)
            .map(|ask| ask.to_string())
            .collect();
        return Err(waiting(format!(
            "it needs a grant to {}",
            asks.join(", and to ")
        )));
    };
    let mut shortfalls = grant.shortfalls(&manifest.key, plugin.digest(), &plugin.request);
    if !shortfalls.is_empty() {
        shortfalls.truncate(8);
        return Err(waiting(format!(
            "it needs a new grant: {}",
            shortfalls.join("; ")
        )));
    }
    Rights::new(&plugin.name, &plugin.request, grant, inputs.folders).map_err(waiting)
}

/// The three layers of config with the schema's defaults; if they break the schema, also how.
pub(crate) fn merged_config(
    plugin: &Plugin,
    operator: &OperatorFile,
    settings: &Settings,
) -> Result<Config, (Config, String)> {
    let mut config = plugin.config.clone();
    let written = operator
        .plugins
        .get(&plugin.name)
        .map(|policy| &policy.config);
    config.extend(written.cloned().unwrap_or_default());
    let changes = settings
        .plugins
        .get(&plugin.name)
        .filter(|_| !operator.locked);
    for (key, change) in changes.iter().flat_map(|changes| &changes.config) {
        if change.by_operator || !written.is_some_and(|written| written.contains_key(key)) {
            config.insert(key.clone(), change.value.clone());
        }
    }
    let placeholders = plugin
        .request
        .capabilities
        .secrets
        .values()
        .filter_map(|usage| usage.config.clone());
    config.extend(placeholders.map(|key| (key, SECRET_PLACEHOLDER.into())));

    let Some(schema) = &plugin.config_schema else {
        return Ok(config);
    };
    let mut value = config.into();
    schema.fill_defaults(&mut value, operator.host.manifest.bytes());
    let verdict = schema.check(&value);
    let config = value
        .as_object_mut()
        .map(std::mem::take)
        .unwrap_or_default();
    match verdict {
        Ok(()) => Ok(config),
        Err(violations) => Err((
            config,
            format!(
                "its config breaks its `config_schema`: {}",
                summary(&violations)
            ),
        )),
    }
}

/// Withdraws the rights that would expose the host or another grant, and says why.
pub(super) fn withdraw_unsafe_rights(
    plugins: &mut BTreeMap<Name, ResolvedPlugin>,
    inputs: &SnapshotInputs<'_>,
) -> Vec<Problem> {
    let granted = || {
        plugins
            .iter()
            .filter_map(|(name, installed)| Some((name, installed.rights.as_deref()?)))
    };
    if granted().all(|(_, rights)| rights.folders.is_empty() && rights.env.is_empty()) {
        return Vec::new();
    }
    let protected = inputs.protected();
    let mounts =
        granted().flat_map(|(name, rights)| rights.folders.iter().map(move |mount| (name, mount)));
    // Another process may be using a granted path that this one has no use for, or has bound anew.
    let mut writable = inputs.writable_roots();
    writable.extend(
        mounts
            .filter(|(_, m)| m.access == FolderAccess::Write)
            .map(|(name, m)| (name.clone(), m.root.clone())),
    );

    let check = |rights: &Rights| {
        rights
            .env
            .iter()
            .try_for_each(|(variable, _)| protected.check_variable(variable))?;
        rights.folders.iter().try_for_each(|mount| {
            protected.check_folder(&mount.name, &mount.root, mount.access)?;
            Protected::check_root(
                &mount.name,
                &mount.given,
                writable.iter().map(|(name, root)| (name, &**root)),
            )
        })
    };
    let mut problems = Vec::new();
    for installed in plugins.values_mut() {
        if let Some(Err(reason)) = installed.rights.as_deref().map(check) {
            let reason = format!("its grant is refused: {reason}");
            problems.extend(installed.problem(&reason));
            installed.obstacle = Some(Obstacle::needs_grant(
                reason,
                &installed.grant_command().with_other_folders(),
            ));
            installed.rights = None;
        }
    }
    problems
}
