//! Switching tools on and off at run time, and dropping such changes.
//!
//! A switch is stored for each tool. Switching a whole plugin also stores one for the plugin, which
//! holds for the tools that it gains later.

use std::sync::Arc;

use super::Access;
use super::errors::{find_plugin, locked, not_found};
use crate::base::error::{Error, ErrorKind};
use crate::base::name::Name;
use crate::catalog::{ResolvedPlugin, Snapshot};
use crate::model::{Action, Change, LogEntry, Permission};

/// What a name is taken to stand for.
#[derive(Clone, Copy)]
enum Scope {
    /// The tool of that name, or else the plugin.
    ToolOrPlugin,
    Plugin,
}

/// The tools that a name stands for.
struct Selection {
    name: Name,
    resolved: Arc<ResolvedPlugin>,
    tools: Vec<Name>,
    is_whole_plugin: bool,
}

impl Selection {
    fn find(snapshot: &Snapshot, name: &str, scope: Scope) -> Result<Self, Error> {
        match scope {
            Scope::ToolOrPlugin => Self::tool_or_plugin(snapshot, name),
            Scope::Plugin => Self::plugin(snapshot, name),
        }
    }

    fn tool_or_plugin(snapshot: &Snapshot, name: &str) -> Result<Self, Error> {
        if let Some(tool) = snapshot.tool(name) {
            let plugin = &tool.resolved.plugin;
            return Ok(Self {
                name: tool.name().clone(),
                resolved: tool.resolved.clone(),
                tools: vec![tool.name().clone()],
                is_whole_plugin: plugin.name == *tool.name() && plugin.tools.len() == 1,
            });
        }
        if snapshot.plugins.contains_key(name) {
            return Self::plugin(snapshot, name);
        }
        let tools = snapshot.tools.iter().map(|tool| tool.name());
        let plugins = snapshot
            .plugins
            .keys()
            .filter(|plugin| snapshot.tool(plugin).is_none());
        Err(not_found("tool or plugin", name, tools.chain(plugins)))
    }

    fn plugin(snapshot: &Snapshot, name: &str) -> Result<Self, Error> {
        let resolved = find_plugin(snapshot, name)?;
        let tools = snapshot
            .tools
            .iter()
            .filter(|tool| Arc::ptr_eq(&tool.resolved, resolved))
            .map(|tool| tool.name().clone())
            .collect();
        Ok(Self {
            name: resolved.plugin.name.clone(),
            resolved: resolved.clone(),
            tools,
            is_whole_plugin: true,
        })
    }

    fn tool_names(&self) -> Vec<String> {
        self.tools.iter().map(ToString::to_string).collect()
    }
}

impl Access {
    /// Switches on a tool, or else all the tools of the plugin of this name, and gives their names.
    /// Needs [`Permission::Enable`].
    pub fn enable(&self, name: &str) -> Result<Vec<String>, Error> {
        self.enable_in(Scope::ToolOrPlugin, name)
    }

    /// Like [`Self::enable`], for the whole plugin even if one of its tools has the same name.
    pub(crate) fn enable_plugin(&self, name: &str) -> Result<Vec<String>, Error> {
        self.enable_in(Scope::Plugin, name)
    }

    /// Switches off a tool, or else all the tools of the plugin of this name, and gives their names.
    /// Needs [`Permission::Disable`].
    pub fn disable(&self, name: &str) -> Result<Vec<String>, Error> {
        self.disable_in(Scope::ToolOrPlugin, name)
    }

    /// Like [`Self::disable`], for the whole plugin even if one of its tools has the same name.
    pub(crate) fn disable_plugin(&self, name: &str) -> Result<Vec<String>, Error> {
        self.disable_in(Scope::Plugin, name)
    }

    /// Drops a tool's switch, or else a plugin's switches, config and grant, and gives the tools'
    /// names. A revocation stays. Only the operator may do this.
    pub fn reset(&self, name: &str) -> Result<Vec<String>, Error> {
        self.reset_in(Scope::ToolOrPlugin, name)
    }

    /// Like [`Self::reset`], for the whole plugin even if one of its tools has the same name.
    pub(crate) fn reset_plugin(&self, name: &str) -> Result<Vec<String>, Error> {
        self.reset_in(Scope::Plugin, name)
    }

    fn enable_in(&self, scope: Scope, name: &str) -> Result<Vec<String>, Error> {
        self.require(Permission::Enable)?;
        let snapshot = self.host.snapshot();
        let selection = Selection::find(&snapshot, name, scope)?;
        self.check_operator_file_allows_enabling(&snapshot, &selection)?;
        self.store_switch(&selection, Action::Enable)
    }

    fn disable_in(&self, scope: Scope, name: &str) -> Result<Vec<String>, Error> {
        self.require(Permission::Disable)?;
        let selection = Selection::find(&self.host.snapshot(), name, scope)?;
        self.store_switch(&selection, Action::Disable)
    }

    /// Only the operator can enable what the operator file disables. While that file is locked,
    /// nobody can enable what the files leave off.
    fn check_operator_file_allows_enabling(
        &self,
        snapshot: &Snapshot,
        selection: &Selection,
    ) -> Result<(), Error> {
        let name = &selection.name;
        let plugin = &selection.resolved.plugin;
        let overrides = snapshot.operator.plugins.get(&plugin.name);
        for tool in &selection.tools {
            let in_file =
                overrides.and_then(|overrides| overrides.setting(tool, |tool| tool.enabled));
            if snapshot.operator.locked && !in_file.unwrap_or(plugin.enabled) {
                return Err(locked(&format!("enable `{name}`")));
            }
            if in_file == Some(false) && !self.principal.is_operator() {
                return Err(ErrorKind::Refused.because(format_args!(
                    "the operator file disables `{name}`, and only the operator can undo that"
                )));
            }
        }
        Ok(())
    }

    /// Stores and logs the switch. `action` is `Enable` or `Disable`.
    fn store_switch(&self, selection: &Selection, action: Action) -> Result<Vec<String>, Error> {
        let entry = LogEntry::change(action, &self.principal, &selection.name, None);
        let switch = Change {
            value: action == Action::Enable,
            by_operator: self.principal.is_operator(),
        };
        self.host.0.reloader.change(&entry, |settings, _| {
            for tool in &selection.tools {
                settings.tools.insert(tool.clone(), switch.clone());
            }
            if selection.is_whole_plugin {
                settings.plugin_mut(&selection.resolved.plugin.name).enabled = Some(switch.clone());
            }
            Ok(())
        })?;
        Ok(selection.tool_names())
    }

    fn reset_in(&self, scope: Scope, name: &str) -> Result<Vec<String>, Error> {
        // A reset can switch tools on and bring back the operator file's grant, so no permission covers it.
        if !self.principal.is_operator() {
            return Err(
                ErrorKind::Refused.because("only the operator can reset a tool or a plugin")
            );
        }
        let selection = Selection::find(&self.host.snapshot(), name, scope)?;
        let plugin = &selection.resolved.plugin;
        let entry = LogEntry::change(Action::Reset, &self.principal, &selection.name, None);
        self.host.change_grants(&entry, |settings, _| {
            settings
                .tools
                .retain(|tool, _| !selection.tools.contains(tool));
            let changes = settings.plugin_mut(&plugin.name);
            let plugin_switch = changes.enabled.take();
            if selection.is_whole_plugin {
                changes.config.clear();
                changes.grant = None;
            } else if let Some(switch) = plugin_switch {
                // The plugin's switch must go on holding for its other tools, so each gets a copy.
                for other in plugin
                    .tools
                    .iter()
                    .filter(|tool| tool.name != selection.name)
                {
                    settings
                        .tools
                        .entry(other.name.clone())
                        .or_insert_with(|| switch.clone());
                }
            }
            Ok(())
        })?;
        Ok(selection.tool_names())
    }
}
