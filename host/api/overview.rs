//! Each plugin's kind, source and signature, what it was recently denied, and what is held back of it.

use std::collections::HashMap;

use indexmap::IndexMap;
use jiff::{SignedDuration, Timestamp};

use super::Access;
use super::errors::not_found;
use crate::base::error::Error;
use crate::catalog::ResolvedPlugin;
use crate::config::LockFile;
use crate::model::{
    DeniedCall, HeldBackChange, LogEntry, LogFilter, Permission, PluginOverview, PluginSummary,
    ToolChange, Ungranted,
};
use crate::policy::Purpose;

/// How far back denials count as recent.
const RECENT: SignedDuration = SignedDuration::from_hours(24);
/// How many of the latest denied calls are read.
const MAX_DENIED_CALLS: usize = 1000;
/// How many different denials of one plugin are shown.
const MAX_DENIALS: usize = 20;

impl Access {
    /// Every plugin, by name. Needs [`Permission::Audit`].
    pub(crate) fn plugin_summaries(&self) -> Result<Vec<PluginSummary>, Error> {
        self.require(Permission::Audit)?;
        let snapshot = self.host.snapshot();
        let lock = LockFile::read(&self.host.places().manifests).ok();
        let mut denied_calls: HashMap<&str, usize> = HashMap::new();
        for entry in self.denied_calls(None)? {
            if let Some(tool) = snapshot.tool(&entry.tool) {
                *denied_calls.entry(&tool.resolved.plugin.name).or_default() += 1;
            }
        }
        let summarize = |resolved: &ResolvedPlugin| {
            let denied = denied_calls.get(&*resolved.plugin.name).copied();
            self.summarize(resolved, lock.as_ref(), denied.unwrap_or(0))
        };
        Ok(snapshot
            .plugins
            .values()
            .map(|resolved| summarize(resolved))
            .collect())
    }

    /// All about one plugin. Needs [`Permission::Audit`].
    pub(crate) fn plugin_overview(&self, name: &str) -> Result<PluginOverview, Error> {
        let info = self.plugin(name)?;
        let snapshot = self.host.snapshot();
        let Some(resolved) = snapshot.plugins.get(name) else {
            return Err(not_found("plugin", name, snapshot.plugins.keys()));
        };
        let lock = LockFile::read(&self.host.places().manifests).ok();
        let tools = info.tools.iter().map(ToString::to_string).collect();
        let denied_calls = self.denied_calls(Some(tools))?;
        Ok(PluginOverview {
            info,
            summary: self.summarize(resolved, lock.as_ref(), denied_calls.len()),
            denials: self.group_denials(resolved, &denied_calls),
            held_back: self.held_back_change(resolved),
        })
    }

    fn summarize(
        &self,
        resolved: &ResolvedPlugin,
        lock: Option<&LockFile>,
        denied_calls: usize,
    ) -> PluginSummary {
        let plugin = &resolved.plugin;
        // Another manifest that has the same name was not installed.
        let installed_as = format!("{}.yaml", plugin.name);
        let is_installed = plugin
            .manifest
            .as_ref()
            .is_some_and(|manifest| manifest.key == installed_as);
        let locked = lock
            .filter(|_| is_installed)
            .and_then(|lock| lock.plugins.get(&plugin.name));
        let record = plugin.server.as_ref().and_then(|server| server.record());
        let obstacle = resolved.obstacle.as_ref();
        PluginSummary {
            name: plugin.name.clone(),
            kind: plugin.kind(),
            version: plugin.about.version.as_ref().map(ToString::to_string),
            source: locked.map(|locked| locked.current.source.clone()),
            signed_by: locked.and_then(|locked| locked.current.signed_by),
            sandboxed: plugin.is_sandboxed(),
            tool_count: plugin.tools.len(),
            reason: obstacle.map(|obstacle| obstacle.reason.clone()),
            command: obstacle.map(|obstacle| self.host.places().command(&obstacle.command)),
            has_held_back_change: record.is_some_and(|record| record.held_back.is_some()),
            denied_calls,
        }
    }

    /// The recent calls of `tools`, or of any tool, in which the sandbox denied something. Oldest first.
    fn denied_calls(&self, tools: Option<Vec<String>>) -> Result<Vec<LogEntry>, Error> {
        let mut entries = self.log(&LogFilter {
            since: Some(Timestamp::now() - RECENT),
            denied_only: true,
            among_tools: tools,
            ..LogFilter::latest(MAX_DENIED_CALLS)
        })?;
        entries.retain(|entry| !entry.detail.diagnostics.denied.is_empty());
        Ok(entries)
    }

    fn group_denials(&self, resolved: &ResolvedPlugin, entries: &[LogEntry]) -> Vec<DeniedCall> {
        let mut groups: IndexMap<&[String], DeniedCall> = IndexMap::new();
        for entry in entries.iter().rev() {
            let denied = &entry.detail.diagnostics.denied;
            if let Some(group) = groups.get_mut(denied.as_slice()) {
                group.calls += 1;
            } else if groups.len() < MAX_DENIALS {
                let group = DeniedCall {
                    denied: denied.clone(),
                    calls: 1,
                    last_time: entry.time,
                    commands: self.commands_to_allow(resolved, entry),
                };
                groups.insert(denied, group);
            }
        }
        groups.into_values().collect()
    }

    /// A grant replaces the one in force, so the commands are made now and not when the call was denied.
    fn commands_to_allow(&self, resolved: &ResolvedPlugin, entry: &LogEntry) -> Vec<String> {
        let diagnostics = &entry.detail.diagnostics;
        let purposes = diagnostics
            .ungranted
            .iter()
            .filter_map(|ungranted| match ungranted {
                Ungranted::Origin(origin) => origin.parse().ok().map(Purpose::AllowOrigin),
                Ungranted::PrivateAddress(origin) => origin.parse().ok().map(Purpose::AllowPrivate),
                Ungranted::Writes => Some(Purpose::AllowWrites),
            });
        let grant = |purpose| self.host.places().command(&resolved.grant_command(purpose));
        let mut commands: Vec<String> = purposes.map(grant).collect();
        #[cfg(feature = "install")]
        commands.extend(self.host.allow_commands(&entry.tool, diagnostics));
        commands.dedup();
        commands
    }

    fn held_back_change(&self, resolved: &ResolvedPlugin) -> Option<HeldBackChange> {
        let record = resolved.plugin.server.as_ref()?.record()?;
        let changes = ToolChange::between(&record.accepted, record.held_back.as_ref()?);
        let accept = format!("accept {}", resolved.plugin.name);
        Some(HeldBackChange {
            command: self.host.places().command(&accept),
            tools: changes.iter().map(Into::into).collect(),
        })
    }
}
