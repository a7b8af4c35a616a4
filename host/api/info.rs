//! Copies the catalogue's tools and plugins into the plain data that listings give.

use std::time::SystemTime;

use crate::base::places::Places;
use crate::catalog::{ResolvedPlugin, Tool};
use crate::model::{FolderInfo, Grant, PluginInfo, Principal, ToolInfo, ToolStats};

/// `tool` as `reader` is shown it. Only an auditor's suggested commands name the host's paths.
pub(super) fn tool_info(
    tool: &Tool,
    stats: ToolStats,
    places: &Places,
    reader: &Principal,
) -> ToolInfo {
    let definition = &tool.definition;
    let policy = &tool.policy;
    let plugin = &tool.resolved.plugin;
    let obstacle = policy.obstacle.as_ref();
    let display_name = definition
        .display_name
        .as_deref()
        .unwrap_or(&definition.name);
    let since_epoch = tool.resolved.registered_at.as_duration().unsigned_abs();
    ToolInfo {
        name: definition.name.to_string(),
        plugin: plugin.name.to_string(),
        display_name: display_name.to_owned(),
        description: definition.description.clone(),
        version: plugin.about.version.as_ref().map(ToString::to_string),
        author: plugin.about.author.clone(),
        tags: definition.tags.clone(),
        category: plugin.about.category.clone(),
        runtime: plugin.about.runtime,
        dependencies: plugin
            .dependencies
            .iter()
            .map(ToString::to_string)
            .collect(),
        enabled: policy.enabled,
        status: tool.status(),
        reason: obstacle.map(|obstacle| obstacle.reason.clone()),
        command: obstacle.map(|obstacle| reader.suggested_command(places, &obstacle.command)),
        stale: tool.resolved.stale,
        sandboxed: plugin.is_sandboxed(),
        registered_at: SystemTime::UNIX_EPOCH + since_epoch,
        input_schema: definition.input.source.clone(),
        output_schema: definition
            .output
            .as_ref()
            .map(|schema| schema.source.clone()),
        examples: definition.examples.clone(),
        example: definition.example.clone(),
        read_only: policy.read_only,
        destructive: definition.destructive == Some(true),
        concurrency_safe: policy.concurrency_safe,
        risk_level: policy.risk,
        requires_approval: policy.requires_approval,
        roles: policy.roles.clone(),
        deferred: policy.deferred,
        search_hints: definition.search_hints.clone(),
        limits: policy.limits,
        stats,
    }
}

/// All about a plugin, including its config and the host's paths.
pub(super) fn plugin_info(resolved: &ResolvedPlugin) -> PluginInfo {
    let plugin = &resolved.plugin;
    let mounts = resolved.rights.iter().flat_map(|rights| &rights.folders);
    let folders = mounts.map(|mount| FolderInfo {
        name: mount.name.clone(),
        path: mount.given.display().to_string(),
        access: mount.access,
    });
    PluginInfo {
        name: plugin.name.clone(),
        display_name: plugin.about.display_name.clone(),
        description: plugin.about.description.clone(),
        manifest: plugin
            .manifest
            .as_ref()
            .map(|manifest| manifest.file.display().to_string()),
        digest: plugin.digest(),
        tools: plugin.tools.iter().map(|tool| tool.name.clone()).collect(),
        capabilities: plugin.request.capabilities.clone(),
        asks: plugin.request.asks().map(|ask| ask.to_string()).collect(),
        grant: resolved.grant.clone().map(|grant| Grant {
            asked: None,
            ..grant
        }),
        folders: folders.collect(),
        config: (*resolved.config).clone(),
        config_schema: plugin
            .config_schema
            .as_ref()
            .map(|schema| schema.source.clone()),
    }
}
