//! A plugin with its grant and its config applied.

use std::fmt::Display;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use super::{PackageCheck, SnapshotInputs};
use crate::backend::{LoadState, Plugin};
use crate::base::error::Problem;
use crate::config::OperatorFile;
use crate::model::{Config, FirstUse, Grant, Limits, Rights, Settings, Status};
use crate::policy::{GrantCommand, Process, Purpose, Reach};
use crate::schema::summary;

/// How many items a reason lists.
const MAX_LISTED: usize = 8;

/// A plugin as it stands in one snapshot.
pub(crate) struct ResolvedPlugin {
    pub(crate) plugin: Arc<Plugin>,
    /// The files on disk are broken, and this is the last good version.
    pub(crate) stale: bool,
    /// The check that its package must pass before it runs, if the scan only assumed its digest.
    pub(crate) pending_check: Option<Arc<PackageCheck>>,
    pub(crate) registered_at: Timestamp,
    /// The grant on record, whether or not it still holds.
    pub(crate) grant: Option<Grant>,
    /// `None` until the grant holds and is complete.
    pub(crate) rights: Option<Arc<Rights>>,
    pub(crate) config: Arc<Config>,
    /// What keeps all its tools from being called.
    pub(crate) obstacle: Option<Obstacle>,
    /// What the plugins that it calls add to its own reach.
    pub(super) inherited_reach: Reach,
    /// The limits under which its server lists its tools. There are none if no server may be asked.
    pub(super) list_limits: Option<Limits>,
}

/// Why a tool cannot be called, and what would help.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Obstacle {
    pub(crate) status: Status,
    /// Any caller may see this, so it names no host path.
    pub(crate) reason: String,
    /// The words after `toolbay` in the command that helps.
    pub(crate) command: String,
}

impl Obstacle {
    /// An obstacle about which `toolbay check` says more.
    pub(super) fn new(status: Status, reason: String) -> Self {
        Self {
            status,
            reason,
            command: "check".to_owned(),
        }
    }

    pub(super) fn loading() -> Self {
        Self::new(Status::Loading, "it is still loading".to_owned())
    }

    pub(super) fn needs_grant(reason: String, command: String) -> Self {
        Self {
            status: Status::NeedsGrant,
            reason,
            command,
        }
    }
}

impl PartialEq for ResolvedPlugin {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.plugin, &other.plugin)
            && self.stale == other.stale
            && self.needs_check() == other.needs_check()
            && self.grant == other.grant
            && self.rights == other.rights
            && self.config == other.config
            && self.obstacle == other.obstacle
            && self.inherited_reach == other.inherited_reach
    }
}

impl ResolvedPlugin {
    pub(super) fn new(
        plugin: &Arc<Plugin>,
        registered_at: Timestamp,
        inputs: &SnapshotInputs<'_>,
    ) -> Self {
        let MergedConfig { values, error } =
            merged_config(plugin, inputs.operator, inputs.settings);
        let mut resolved = Self {
            plugin: plugin.clone(),
            stale: false,
            pending_check: None,
            registered_at,
            grant: inputs.grant_of(&plugin.name).cloned(),
            rights: None,
            config: Arc::new(values),
            obstacle: error.map(|reason| Obstacle {
                status: Status::Broken,
                reason,
                command: format!("configure {} KEY=VALUE", plugin.name),
            }),
            inherited_reach: Reach::default(),
            list_limits: None,
        };
        match resolved.find_rights(inputs) {
            Ok(rights) => resolved.rights = Some(Arc::new(plugin.layout.arrange(rights))),
            Err(obstacle) => resolved.obstacle = Some(obstacle),
        }
        resolved
    }

    pub(crate) fn is_loading(&self) -> bool {
        let obstacle = self.obstacle.as_ref();
        obstacle.is_some_and(|obstacle| obstacle.status == Status::Loading)
    }

    /// Whether its package must be looked at before it runs.
    pub(crate) fn needs_check(&self) -> bool {
        self.pending_check
            .as_ref()
            .is_some_and(|check| !check.has_passed())
    }

    /// The words after `toolbay` in the command that grants this plugin anew.
    pub(crate) fn grant_command(&self, purpose: Purpose) -> String {
        let manifest = self.plugin.manifest.as_ref();
        let is_own =
            |grant: &&Grant| manifest.is_some_and(|manifest| grant.belongs_to(&manifest.key));
        let command = GrantCommand {
            plugin: &self.plugin.name,
            request: &self.plugin.request,
            earlier: self.grant.as_ref().filter(is_own),
            purpose,
        };
        command.to_string()
    }

    /// What to record, if this is the first use of a grant in the operator file.
    pub(super) fn first_use(&self) -> Option<FirstUse> {
        let plugin = &self.plugin;
        let written = self.grant.as_ref()?;
        let manifest = &plugin.manifest.as_ref()?.key;
        let is_complete = written.manifest.is_some() && written.asked.is_some();
        if is_complete || !plugin.is_loaded() {
            return None;
        }
        if !written
            .shortfalls(manifest, plugin.digest(), &plugin.request)
            .is_empty()
        {
            return None;
        }
        let mut completed = written.clone();
        completed.manifest = Some(manifest.clone());
        completed
            .asked
            .get_or_insert_with(|| plugin.request.clone());
        Some(FirstUse {
            written: written.clone(),
            completed,
        })
    }

    /// What the plugin can do, or could if it were granted all that it asks for.
    pub(super) fn reach(&self) -> Reach {
        if self.plugin.is_local_server() {
            return Reach::UNBOUNDED;
        }
        Reach::of(&self.plugin.request, self.rights.as_deref()).union(self.inherited_reach)
    }

    /// An error in this plugin's manifest. A native tool has none to report it in.
    pub(super) fn problem(&self, message: impl Display) -> Option<Problem> {
        Some(Problem::error(
            &self.plugin.manifest.as_ref()?.file,
            message,
        ))
    }

    fn find_rights(&self, inputs: &SnapshotInputs<'_>) -> Result<Rights, Obstacle> {
        match &self.plugin.state {
            LoadState::Broken(reason) => Err(Obstacle::new(
                Status::Broken,
                format!("it cannot be loaded: {reason}"),
            )),
            LoadState::Loading(_) if self.plugin.server.is_none() => Err(Obstacle::loading()),
            LoadState::Loading(_) | LoadState::Loaded(_) => {
                self.granted_rights(inputs).map_err(|reason| {
                    // Under a lock, `grant` takes no paths or secrets: it only restores what the file says.
                    let purpose = if inputs.operator.locked {
                        Purpose::Renew
                    } else {
                        Purpose::SupplyMissing
                    };
                    Obstacle::needs_grant(reason, self.grant_command(purpose))
                })
            }
        }
    }

    fn granted_rights(&self, inputs: &SnapshotInputs<'_>) -> Result<Rights, String> {
        let plugin = &self.plugin;
        let Some(manifest) = plugin
            .manifest
            .as_ref()
            .filter(|_| !plugin.request.is_empty())
        else {
            return Ok(Rights::default());
        };
        let Some(grant) = &self.grant else {
            let asks: Vec<String> = plugin.request.asks().take(MAX_LISTED).collect();
            return Err(format!("it needs a grant to {}", asks.join(", and to ")));
        };
        let mut shortfalls = grant.shortfalls(&manifest.key, plugin.digest(), &plugin.request);
        if !shortfalls.is_empty() {
            shortfalls.truncate(MAX_LISTED);
            return Err(format!("it needs a new grant: {}", shortfalls.join("; ")));
        }
        grant.rights(
            &plugin.request,
            &Process {
                plugin: &plugin.name,
                manifest: &manifest.key,
                folders: inputs.folders,
            },
        )
    }
}

/// A plugin's config in force.
pub(crate) struct MergedConfig {
    pub(crate) values: Config,
    /// How the values break the plugin's `config_schema`, if they do.
    pub(crate) error: Option<String>,
}

/// Merges the manifest's config, the operator file's and the run-time changes, key by key, and adds the
/// schema's defaults.
pub(crate) fn merged_config(
    plugin: &Plugin,
    operator: &OperatorFile,
    settings: &Settings,
) -> MergedConfig {
    let mut values = plugin.config.clone();
    let written = operator
        .plugins
        .get(&plugin.name)
        .map(|overrides| &overrides.config);
    values.extend(written.cloned().unwrap_or_default());
    if let Some(changes) = settings
        .plugins
        .get(&plugin.name)
        .filter(|_| !operator.locked)
    {
        for (key, change) in &changes.config {
            // Only the operator's own change wins over the operator file.
            let is_written = written.is_some_and(|written| written.contains_key(key));
            if change.by_operator || !is_written {
                values.insert(key.clone(), change.value.clone());
            }
        }
    }
    plugin
        .request
        .capabilities
        .add_secret_placeholders(&mut values);

    let Some(schema) = &plugin.config_schema else {
        return MergedConfig {
            values,
            error: None,
        };
    };
    let mut object = Value::Object(values);
    schema.fill_defaults(&mut object, operator.host.manifest.bytes());
    let violations = schema.check(&object).err();
    MergedConfig {
        values: object
            .as_object_mut()
            .map(std::mem::take)
            .unwrap_or_default(),
        error: violations
            .map(|all| format!("its config breaks its `config_schema`: {}", summary(&all))),
    }
}
