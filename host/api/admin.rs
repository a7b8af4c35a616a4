//! Run-time changes: switches, config, approvals and native tools.

use std::sync::Arc;

use super::Host;
use super::reading::not_found;
use crate::backend::NativeTool;
use crate::base::error::{Error, ErrorKind};
use crate::base::name::Name;
use crate::base::text::{excerpt, quoted_list};
use crate::catalog::{ResolvedPlugin, Snapshot, merged_config};
use crate::model::{Action, Approval, Change, Config, LogEntry, Permission, Principal, Settings};

/// What a switch or a reset applies to.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Target<'a> {
    /// The tool of this name, or else the plugin.
    Named(&'a str),
    Plugin(&'a str),
}

/// The tools that a [`Target`] stands for.
struct Selection {
    name: Name,
    installed: Arc<ResolvedPlugin>,
    tools: Vec<Name>,
    is_whole_plugin: bool,
}

impl Selection {
    fn of(target: Target<'_>, snapshot: &Snapshot) -> Result<Self, Error> {
        let name = match target {
            Target::Named(name) => match snapshot.tool(name) {
                Some(tool) => {
                    let (name, installed) = (tool.name().clone(), tool.installed.clone());
                    let is_whole_plugin =
                        installed.plugin.name == name && installed.plugin.tools.len() == 1;
                    return Ok(Self {
                        tools: vec![name.clone()],
                        name,
                        installed,
                        is_whole_plugin,
                    });
                }
                None if snapshot.plugins.contains_key(name) => name,
                None => {
                    let tools = snapshot.tools.iter().map(|tool| tool.name());
                    let plugins = snapshot
                        .plugins
                        .keys()
                        .filter(|name| snapshot.tool(name).is_none());
                    return Err(not_found("tool or plugin", name, tools.chain(plugins)));
                }
            },
            Target::Plugin(name) => name,
        };
        let installed = installed(snapshot, name)?.clone();
        let tools = snapshot
            .tools
            .iter()
            .filter(|tool| Arc::ptr_eq(&tool.installed, &installed));
        let tools = tools.map(|tool| tool.name().clone()).collect();
        Ok(Self {
            name: installed.plugin.name.clone(),
            installed,
            tools,
            is_whole_plugin: true,
        })
    }
}

pub(super) fn installed<'a>(
    snapshot: &'a Snapshot,
    name: &str,
) -> Result<&'a Arc<ResolvedPlugin>, Error> {
    snapshot
        .plugins
        .get(name)
        .ok_or_else(|| match snapshot.tool(name) {
            Some(tool) => ErrorKind::NotFound.because(format_args!(
                "`{name}` is a tool: name its plugin, `{}`",
                tool.installed.plugin.name
            )),
            None => not_found("plugin", name, snapshot.plugins.keys()),
        })
}

pub(super) fn locked(what: &str) -> Error {
    ErrorKind::Refused.because(format_args!("the operator file is `locked`: {what} there"))
}

impl Host {
    /// Switches on a tool, or else all the tools of the plugin of this name.
    pub fn enable(&self, name: &str) -> Result<(), Error> {
        self.switch(&Principal::operator(), Target::Named(name), true)
            .map(drop)
    }

    /// Switches off a tool, or else all the tools of the plugin of this name.
    pub fn disable(&self, name: &str) -> Result<(), Error> {
        self.switch(&Principal::operator(), Target::Named(name), false)
            .map(drop)
    }

    /// Drops a tool's switch, or else a plugin's switches, config and grant. A revocation stays.
    pub fn reset(&self, name: &str) -> Result<(), Error> {
        self.reset_target(Target::Named(name)).map(drop)
    }

    /// Sets keys of a plugin's config. A null value drops the run-time change of its key.
    pub fn configure(
        &self,
        plugin: &str,
        values: serde_json::Map<String, serde_json::Value>,
    ) -> Result<(), Error> {
        self.configure_as(&Principal::operator(), plugin, values, false)
    }

    /// Adds a native tool, for as long as this host lives. A name that is taken is refused.
    pub fn register(&self, tool: NativeTool) -> Result<(), Error> {
        let plugin = tool
            .into_plugin()
            .map_err(|error| ErrorKind::Invalid.because(error))?;
        self.0.reloader.register(plugin)
    }

    /// Removes a native tool, and keeps its statistics. Its calls in flight finish.
    pub fn unregister(&self, name: &str) -> Result<(), Error> {
        self.0.reloader.unregister(name)
    }

    /// The calls that wait for someone's yes, oldest first.
    pub fn approvals(&self) -> Result<Vec<Approval>, Error> {
        self.0.executor.state.waiting_approvals()
    }

    /// Lets one identical retry of a waiting call run.
    pub fn approve(&self, id: &str) -> Result<Approval, Error> {
        self.decide(&Principal::operator(), id, true)
    }

    /// Refuses the next identical retry of a waiting call.
    pub fn deny(&self, id: &str) -> Result<Approval, Error> {
        self.decide(&Principal::operator(), id, false)
    }

    pub(crate) fn decide(
        &self,
        by: &Principal,
        id: &str,
        approve: bool,
    ) -> Result<Approval, Error> {
        by.require(Permission::Approve)?;
        self.0.executor.state.decide_approval(by, id, approve)
    }

    /// Switches the target's tools, and names them.
    pub(crate) fn switch(
        &self,
        by: &Principal,
        target: Target<'_>,
        on: bool,
    ) -> Result<Vec<Name>, Error> {
        by.require(if on {
            Permission::Enable
        } else {
            Permission::Disable
        })?;
        let snapshot = self.snapshot();
        let Selection {
            name,
            installed,
            tools,
            is_whole_plugin,
        } = Selection::of(target, &snapshot)?;
        let (operator, plugin) = (&snapshot.operator, &installed.plugin);

        let written = |tool: &Name| {
            operator
                .plugins
                .get(&plugin.name)?
                .setting(tool, |tool| tool.enabled)
        };
        if on
            && operator.locked
            && tools
                .iter()
                .any(|tool| !written(tool).unwrap_or(plugin.enabled))
        {
            return Err(locked(&format!("enable `{name}`")));
        }
        if on && !by.is_operator() && tools.iter().any(|tool| written(tool) == Some(false)) {
            let message =
                format!("the operator file disables `{name}`, and only the operator can undo that");
            return Err(ErrorKind::Refused.because(message));
        }

        let entry = LogEntry::change(
            if on { Action::Enable } else { Action::Disable },
            by,
            &name,
            None,
        );
        let change = Change {
            value: on,
            by_operator: by.is_operator(),
        };
        self.0.reloader.change(&entry, |settings, _| {
            settings
                .tools
                .extend(tools.iter().map(|tool| (tool.clone(), change.clone())));
            if is_whole_plugin {
                settings.plugin_mut(&plugin.name).enabled = Some(change);
            }
            Ok(())
        })?;
        Ok(tools)
    }

    /// Drops the target's run-time changes, and names its tools.
    pub(crate) fn reset_target(&self, target: Target<'_>) -> Result<Vec<Name>, Error> {
        let Selection {
            name,
            installed,
            tools,
            is_whole_plugin,
        } = Selection::of(target, &self.snapshot())?;
        let entry = LogEntry::change(Action::Reset, &Principal::operator(), &name, None);
        self.0.reloader.change(&entry, |settings, _| {
            settings.tools.retain(|tool, _| !tools.contains(tool));
            let changes = settings.plugin_mut(&installed.plugin.name);
            let plugin_switch = changes.enabled.take();
            if is_whole_plugin {
                changes.config.clear();
                changes.grant = None;
            } else if let Some(switch) = plugin_switch {
                // The plugin's switch goes on holding for its other tools.
                for other in installed
                    .plugin
                    .tools
                    .iter()
                    .filter(|other| other.name != name)
                {
                    settings
                        .tools
                        .entry(other.name.clone())
                        .or_insert_with(|| switch.clone());
                }
            }
            Ok(())
        })?;
        Ok(tools)
    }

    /// As [`Self::configure`]. With `replace`, run-time changes of other keys are dropped.
    pub(crate) fn configure_as(
        &self,
        by: &Principal,
        plugin: &str,
        values: Config,
        replace: bool,
    ) -> Result<(), Error> {
        by.require(Permission::Configure)?;
        let snapshot = self.snapshot();
        let (operator, installed) = (&snapshot.operator, installed(&snapshot, plugin)?);
        let plugin = &installed.plugin;
        if operator.locked {
            return Err(locked(&format!("configure `{}`", plugin.name)));
        }
        let written = operator
            .plugins
            .get(&plugin.name)
            .map(|policy| &policy.config);
        let is_fixed = |key: &str| {
            !by.is_operator() && written.is_some_and(|written| written.contains_key(key))
        };
        // Sending back a value as it was read changes nothing, so it is no attempt to undo the file.
        if let Some((key, _)) = values
            .iter()
            .find(|(key, value)| is_fixed(key) && installed.config.get(*key) != Some(value))
        {
            let message = format!(
                "the operator file sets `{}`, and only the operator can change it",
                excerpt(key)
            );
            return Err(ErrorKind::Refused.because(message));
        }

        // Values may be private, so the log names only the keys.
        let keys = quoted_list(values.keys().take(32).map(|key| excerpt(key)));
        let entry = LogEntry::change(Action::Configure, by, &plugin.name, Some(keys));
        self.0
            .reloader
            .change(&entry, |settings: &mut Settings, _| {
                let config = &mut settings.plugin_mut(&plugin.name).config;
                config.retain(|key, _| is_fixed(key) || !(replace || values.contains_key(key)));
                let values = values
                    .into_iter()
                    .filter(|(key, value)| !is_fixed(key) && !value.is_null());
                config.extend(values.map(|(key, value)| {
                    (
                        key,
                        Change {
                            value,
                            by_operator: by.is_operator(),
                        },
                    )
                }));

                let refuse = |fault: &str| {
                    ErrorKind::Invalid.because(format_args!(
                        "`{}` is unchanged, since {fault}",
                        plugin.name
                    ))
                };
                let merged = merged_config(plugin, operator, settings)
                    .map_err(|(_, fault)| refuse(&fault))?;
                if crate::base::json::json_len(&merged.into()) > operator.host.manifest.bytes() {
                    return Err(refuse(&format!(
                        "its config would be larger than {}",
                        operator.host.manifest
                    )));
                }
                Ok(())
            })
    }
}
