//! A tool with all three layers of settings applied.

use std::sync::Arc;

use super::{Obstacle, ResolvedPlugin, SnapshotInputs};
use crate::base::name::Name;
use crate::config::{PluginOverrides, ToolOverrides};
use crate::model::{Limits, Principal, Risk, Status, ToolDefinition};

pub(crate) struct Tool {
    pub(crate) definition: Arc<ToolDefinition>,
    pub(crate) installed: Arc<ResolvedPlugin>,
    pub(crate) policy: ToolPolicy,
}

/// The settings in force. Where the definition has a key of the same name, this one counts.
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
    /// The limits whose `concurrency` and `rate` all the plugin's tools share.
    pub(crate) plugin_limits: Limits,
}

impl PartialEq for Tool {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.definition, &other.definition) && self.policy == other.policy
    }
}

impl Tool {
    /// `lowered` hears of each limit that a ceiling cut.
    pub(super) fn new(
        definition: &Arc<ToolDefinition>,
        installed: &Arc<ResolvedPlugin>,
        inputs: &SnapshotInputs<'_>,
        lowered: impl FnMut(&str, String),
    ) -> Self {
        let (operator, plugin, name) = (inputs.operator, &installed.plugin, &definition.name);
        let unset = PluginOverrides::default();
        let policy = operator.plugins.get(&plugin.name).unwrap_or(&unset);
        let flag = |pick: fn(&ToolOverrides) -> Option<bool>| policy.setting(name, pick);

        let reach = installed.reach();
        let read_only = definition.read_only.unwrap_or(reach.is_inert());
        let risk = policy.setting(name, |tool| tool.risk_level);
        let risk = risk.unwrap_or_else(|| definition.risk.max(reach.risk(read_only)));
        let risky = operator
            .approve_from
            .is_some_and(|threshold| risk >= threshold);

        let ceilings = operator.ceilings();
        let asked = operator.default_limits().with(&plugin.limits);
        let plugin_limits = asked
            .clamped(&ceilings, |_, _| ())
            .with(&policy.all_tools.limits);
        let limits = asked
            .with(&definition.limits)
            .clamped(&ceilings, lowered)
            .with(&policy.all_tools.limits);

        let policy = ToolPolicy {
            enabled: is_enabled(name, installed, flag(|tool| tool.enabled), inputs),
            obstacle: installed
                .obstacle
                .clone()
                .or_else(|| lacks_write_access(definition, installed)),
            read_only,
            concurrency_safe: definition.concurrency_safe.unwrap_or(reach.is_inert()),
            risk,
            requires_approval: flag(|tool| tool.requires_approval)
                .unwrap_or(definition.requires_approval || risky),
            roles: policy
                .setting(name, |tool| tool.roles.as_ref())
                .unwrap_or(&definition.roles)
                .clone(),
            deferred: inputs
                .defer
                .or(flag(|tool| tool.deferred))
                .unwrap_or(definition.deferred),
            limits: policy
                .tools
                .get(name)
                .map_or(limits, |tool| limits.with(&tool.limits)),
            plugin_limits,
        };
        Self {
            definition: definition.clone(),
            installed: installed.clone(),
            policy,
        }
    }

    pub(crate) fn name(&self) -> &Name {
        &self.definition.name
    }

    pub(crate) fn status(&self) -> Status {
        match &self.policy.obstacle {
            _ if !self.policy.enabled => Status::Disabled,
            Some(obstacle) => obstacle.status,
            None => Status::Ready,
        }
    }

    /// Whether it may reach beyond this machine. No sandbox bounds a native tool, which has no manifest.
    pub(crate) fn is_open_world(&self) -> bool {
        let plugin = &self.installed.plugin;
        plugin.manifest.is_none()
            || !plugin.dependencies.is_empty()
            || self.installed.reach().network
    }

    pub(crate) fn is_visible_to(&self, principal: &Principal) -> bool {
        principal.may_call(self.name(), &self.policy.roles)
    }

    pub(crate) fn is_offered_to(&self, principal: &Principal) -> bool {
        self.status() == Status::Ready && self.is_visible_to(principal)
    }
}

fn is_enabled(
    name: &Name,
    installed: &ResolvedPlugin,
    written: Option<bool>,
    inputs: &SnapshotInputs<'_>,
) -> bool {
    let plugin_switch = || {
        inputs
            .settings
            .plugins
            .get(&installed.plugin.name)?
            .enabled
            .as_ref()
    };
    let switch = inputs.settings.tools.get(name).or_else(plugin_switch);
    // Switching off always counts. Switching on counts against the operator file only from the operator.
    let counts = |on: bool, by_operator: bool| {
        !on || (!inputs.operator.locked && (by_operator || written.is_none()))
    };
    let switch = switch.filter(|switch| counts(switch.value, switch.by_operator));
    switch
        .map(|switch| switch.value)
        .or(written)
        .unwrap_or(installed.plugin.enabled)
}

/// A plugin that was granted less than it asked offers the tools that it says need no more.
fn lacks_write_access(definition: &ToolDefinition, installed: &ResolvedPlugin) -> Option<Obstacle> {
    let lacks = installed.asks_to_write()
        && !installed.reach().writes
        && definition.read_only != Some(true)
        && installed
            .plugin
            .request
            .tools
            .values()
            .any(|guard| guard.read_only);
    let reason = || "writing is needed, and the plugin may only read".to_owned();
    lacks.then(|| Obstacle::needs_grant(reason(), &installed.grant_command().with_writes()))
}
