//! A tool with all three layers of settings applied: its manifest, the operator file, and run-time changes.

use std::sync::Arc;

use super::{Obstacle, ResolvedPlugin, SnapshotInputs};
use crate::backend::Plugin;
use crate::base::name::Name;
use crate::base::units::MIB;
use crate::config::{OperatorFile, PluginOverrides};
use crate::model::{Limits, Principal, Risk, Status, ToolDefinition};
use crate::policy::Purpose;

/// A tool as it stands in one snapshot.
pub(crate) struct Tool {
    pub(crate) definition: Arc<ToolDefinition>,
    /// The plugin that it belongs to, as that stands in the same snapshot.
    pub(crate) resolved: Arc<ResolvedPlugin>,
    pub(crate) policy: ToolPolicy,
}

/// A tool's settings in force. Where its definition has a field of the same name, this is the one that counts.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ToolPolicy {
    pub(crate) enabled: bool,
    pub(crate) obstacle: Option<Obstacle>,
    pub(crate) read_only: bool,
    pub(crate) concurrency_safe: bool,
    pub(crate) risk: Risk,
    pub(crate) requires_approval: bool,
    pub(crate) roles: Vec<String>,
    pub(crate) deferred: bool,
    pub(crate) limits: Limits,
    /// The plugin's limits, whose `concurrency` and `rate` all its tools share.
    pub(crate) plugin_limits: Limits,
}

impl PartialEq for Tool {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.definition, &other.definition) && self.policy == other.policy
    }
}

impl Tool {
    /// `on_lowered` is told the key and the new value of each limit that a ceiling lowers.
    pub(super) fn new(
        definition: &Arc<ToolDefinition>,
        resolved: &Arc<ResolvedPlugin>,
        inputs: &SnapshotInputs<'_>,
        on_lowered: impl FnMut(&str, String),
    ) -> Self {
        let name = &definition.name;
        let operator = inputs.operator;
        let no_overrides = PluginOverrides::default();
        let overrides = operator
            .plugins
            .get(&resolved.plugin.name)
            .unwrap_or(&no_overrides);

        // Where the author says nothing, the tool is as harmless as the sandbox proves it to be.
        let reach = resolved.reach();
        let changes_nothing = !reach.has_effects && !resolved.plugin.keeps_state;
        let read_only = definition.read_only.unwrap_or(changes_nothing);
        let concurrency_safe = definition.concurrency_safe.unwrap_or(!reach.has_effects);
        let implied_risk = if read_only {
            reach.read_only_risk
        } else {
            reach.risk
        };
        let risk = overrides
            .setting(name, |tool| tool.risk_level)
            .unwrap_or(definition.risk.max(implied_risk));
        let is_risky = operator
            .approve_from
            .is_some_and(|threshold| risk >= threshold);
        let requires_approval = overrides
            .setting(name, |tool| tool.requires_approval)
            .unwrap_or(definition.requires_approval || is_risky);

        // The ceilings bound what a manifest asks for, but not what the operator file sets.
        let ceilings = operator.ceilings();
        let asked_by_plugin = operator.default_limits().with(&resolved.plugin.limits);
        let asked_by_tool = asked_by_plugin.with(&definition.limits);
        let mut limits = asked_by_tool
            .clamped(&ceilings, on_lowered)
            .with(&overrides.all_tools.limits);
        if let Some(own) = overrides.tools.get(name) {
            limits = limits.with(&own.limits);
        }

        let roles = overrides.setting(name, |tool| tool.roles.as_ref());
        let deferred = inputs
            .defer
            .or(overrides.setting(name, |tool| tool.deferred));
        let policy = ToolPolicy {
            enabled: is_enabled(name, resolved, inputs),
            obstacle: resolved
                .obstacle
                .clone()
                .or_else(|| lacks_write_access(definition, resolved)),
            read_only,
            concurrency_safe,
            risk,
            requires_approval,
            roles: roles.unwrap_or(&definition.roles).clone(),
            deferred: deferred.unwrap_or(definition.deferred),
            limits,
            plugin_limits: plugin_limits(&resolved.plugin, operator),
        };
        Self {
            definition: definition.clone(),
            resolved: resolved.clone(),
            policy,
        }
    }

    pub(crate) fn name(&self) -> &Name {
        &self.definition.name
    }

    pub(crate) fn status(&self) -> Status {
        if !self.policy.enabled {
            return Status::Disabled;
        }
        self.policy
            .obstacle
            .as_ref()
            .map_or(Status::Ready, |obstacle| obstacle.status)
    }

    /// Why every call would fail, if the code starts with more memory than the tool may have.
    pub(super) fn memory_shortfall(&self) -> Option<String> {
        let needed = self.resolved.plugin.backend()?.source()?.initial_memory();
        let limit = self.policy.limits.memory;
        (needed > limit).then(|| {
            let needed = needed.0.div_ceil(MIB);
            format!(
                "its code starts with {needed}MiB of memory, and a call may use {limit}: raise `limits.memory`"
            )
        })
    }

    /// Whether it may reach beyond this machine.
    pub(crate) fn is_open_world(&self) -> bool {
        // A tool with no manifest is the embedder's own, and no sandbox bounds it.
        self.resolved.plugin.manifest.is_none() || self.resolved.reach().is_open_world
    }

    /// Whether `principal` has the right to call it, whatever its status.
    pub(crate) fn is_visible_to(&self, principal: &Principal) -> bool {
        principal.may_call(self.name(), &self.policy.roles)
    }

    /// Whether `principal` can call it now. Listings for models follow this, as the executor does.
    pub(crate) fn is_offered_to(&self, principal: &Principal) -> bool {
        let rights = self.resolved.rights.as_ref();
        let has_secrets = rights.is_none_or(|rights| rights.has_secrets_for(principal));
        self.status() == Status::Ready && self.is_visible_to(principal) && has_secrets
    }
}

/// The limits of `plugin` as a whole.
pub(super) fn plugin_limits(plugin: &Plugin, operator: &OperatorFile) -> Limits {
    let asked = operator.default_limits().with(&plugin.limits);
    let allowed = asked.clamped(&operator.ceilings(), |_, _| ());
    match operator.plugins.get(&plugin.name) {
        Some(overrides) => allowed.with(&overrides.all_tools.limits),
        None => allowed,
    }
}

pub(super) fn is_enabled(
    name: &Name,
    resolved: &ResolvedPlugin,
    inputs: &SnapshotInputs<'_>,
) -> bool {
    let plugin = &resolved.plugin;
    let overrides = inputs.operator.plugins.get(&plugin.name);
    let in_file = overrides.and_then(|overrides| overrides.setting(name, |tool| tool.enabled));
    let without_switch = in_file.unwrap_or(plugin.enabled);
    let plugin_switch = || inputs.settings.plugins.get(&plugin.name)?.enabled.as_ref();
    let Some(switch) = inputs.settings.tools.get(name).or_else(plugin_switch) else {
        return without_switch;
    };
    // Switching off always counts. Switching on counts against the operator file only if the operator
    // did it, and against a locked file never.
    let may_switch_on = !inputs.operator.locked && (switch.by_operator || in_file.is_none());
    switch.value && (may_switch_on || without_switch)
}

/// When writing is withheld from a plugin that marks some tools as read-only, only those are offered.
fn lacks_write_access(definition: &ToolDefinition, resolved: &ResolvedPlugin) -> Option<Obstacle> {
    let request = &resolved.plugin.request;
    if definition.read_only == Some(true) || !resolved.rights.as_ref()?.withholds_writing(request) {
        return None;
    }
    let marks_its_readers = request.tools.values().any(|tool| tool.read_only);
    marks_its_readers.then(|| {
        let reason = "writing is needed, and the plugin may only read".to_owned();
        Obstacle::needs_grant(reason, resolved.grant_command(Purpose::AllowWrites))
    })
}
