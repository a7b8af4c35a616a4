//! Defining a plugin's tools.
//!
//! A tool's key comes from the first of three places that has it: the tool's entry in the manifest,
//! the manifest's top level, and what the code says about the export.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use heck::ToSnakeCase as _;
use indexmap::IndexSet;
use serde_json::json;

use super::advice::{Advisor, unfillable_placeholders};
use super::{Export, Exports, server_tools};
use crate::backend::Backend;
use crate::base::document::{KeyError, KeyPath};
use crate::base::json::weight;
use crate::base::name::Name;
use crate::config::{Manifest, ToolEntry, ToolKeys};
use crate::model::ToolDefinition;
use crate::schema::{Budget, Schema};

/// The input schema of a tool that has none.
static ANY_OBJECT: LazyLock<Arc<Schema>> = LazyLock::new(|| {
    let schema = Schema::compile(json!({ "type": "object" }));
    Arc::new(schema.expect("the simplest schema compiles"))
});

/// A key of a tool that its backend cannot accept.
pub(crate) struct RefusedKey {
    key: &'static str,
    reason: String,
}

impl RefusedKey {
    pub(crate) fn new(key: &'static str, reason: impl Into<String>) -> Self {
        Self {
            key,
            reason: reason.into(),
        }
    }

    /// Refuses the keys that only a command takes. A backend that takes no bytes as input calls this.
    pub(crate) fn check_not_a_command(written: &ToolKeys) -> Result<(), Self> {
        Self::check_not_a_process(written)?;
        Self::refuse_any([
            ("stdin", written.stdin.is_some()),
            ("stdout", written.stdout.is_some()),
        ])
    }

    /// Refuses the keys about a command line and an exit status.
    pub(crate) fn check_not_a_process(written: &ToolKeys) -> Result<(), Self> {
        Self::refuse_any([
            ("args", written.args.is_some()),
            ("refuse_flags", written.refuse_flags.is_some()),
            ("ok_exit_codes", written.ok_exit_codes.is_some()),
        ])
    }

    fn refuse_any(keys: impl IntoIterator<Item = (&'static str, bool)>) -> Result<(), Self> {
        let Some((key, _)) = keys.into_iter().find(|(_, is_written)| *is_written) else {
            return Ok(());
        };
        let reason = format!("only a WASI command takes `{key}`, and this component is not one");
        Err(Self::new(key, reason))
    }
}

/// Defines the tools of one plugin, and binds each to its export.
pub(super) struct ToolLoader<'a> {
    pub(super) manifest: &'a Manifest,
    pub(super) exports: &'a Exports,
    pub(super) backend: &'a mut dyn Backend,
    pub(super) budget: &'a mut Budget,
}

impl ToolLoader<'_> {
    pub(super) fn load_all(
        &mut self,
        warnings: &mut Vec<KeyError>,
    ) -> Result<Vec<ToolDefinition>, KeyError> {
        let mut tools = Vec::new();
        let mut names = HashSet::new();
        let mut advisor = Advisor::new();
        // Nobody can mend a server's tool, and one that is unfit must not cost the operator the others.
        let may_skip = self.exports.are_servers && self.manifest.tools.is_none();
        // A server checks its own arguments, so a pattern with a back-reference can be left to it.
        self.budget.skips_unsupported_patterns = self.exports.are_servers;
        for (index, entry) in self.entries(warnings)?.into_iter().enumerate() {
            let path = match self.manifest.tools {
                Some(_) => KeyPath::of("tools").index(index),
                None => KeyPath::default(),
            };
            if !names.insert(entry.name.clone()) {
                let message = format!("two tools are named `{}`: rename one", entry.name);
                return Err(path.key("name").error(message));
            }
            let written = entry.keys.clone().or(&self.manifest.defaults);
            let name = entry.name.clone();
            let tool = match self.load(entry, &written, &path) {
                Err(error) if may_skip => {
                    warnings.push(server_tools::left_out(self.manifest, &name, &error));
                    continue;
                }
                loaded => loaded?,
            };
            warnings.extend(unfillable_placeholders(&tool, &written, &path));
            if !self.exports.are_servers {
                warnings.extend(advisor.review(&tool, &path));
            }
            tools.push(tool);
        }
        if tools.is_empty() {
            let cause = warnings
                .first()
                .map(|first| format!(" ({})", first.message));
            let message = format!(
                "the server has no tool that can be offered{}",
                cause.unwrap_or_default()
            );
            return Err(self.manifest.code_key().error(message));
        }
        Ok(tools)
    }

    /// The tools to offer: those that the manifest lists, or else one for each export.
    fn entries(&self, warnings: &mut Vec<KeyError>) -> Result<Vec<ToolEntry>, KeyError> {
        let manifest = self.manifest;
        if self.exports.are_servers {
            return server_tools::entries(manifest, self.exports, warnings);
        }
        if let Some(listed) = &manifest.tools {
            return Ok(listed.clone());
        }
        if manifest.defaults.export.is_some() {
            return Ok(vec![sole_entry(manifest)]);
        }
        match &self.exports.list[..] {
            [] => Err(KeyPath::default().error("the component describes no tools: give it one")),
            all if self.exports.are_scripts => all.iter().map(own_entry).collect(),
            [only] => {
                let mut entry = sole_entry(manifest);
                entry.keys.export = Some(only.name.clone());
                Ok(vec![entry])
            }
            several => several
                .iter()
                .map(|export| derived_entry(manifest, export))
                .collect(),
        }
    }

    /// Defines the tool of `entry`, which stands at `path` in the manifest.
    ///
    /// `written` has the entry's keys, completed from the manifest's top level.
    fn load(
        &mut self,
        entry: ToolEntry,
        written: &ToolKeys,
        path: &KeyPath,
    ) -> Result<ToolDefinition, KeyError> {
        let manifest = self.manifest;
        let name_path = path.clone().key("name");
        if let Err(error) = entry.name.clone().unreserved() {
            return Err(name_path.error(error));
        }
        // An error points at the tool's own key if it has one, and otherwise at the top level.
        let path_of = |key: &str| {
            let is_own = !json!(entry.keys)[key].is_null();
            if is_own {
                path.clone().key(key)
            } else {
                KeyPath::of(key)
            }
        };

        let export = match &written.export {
            Some(name) => self
                .exports
                .find(name)
                .map_err(|error| path_of("export").error(error))?,
            None => self
                .exports
                .find(&entry.name)
                .map_err(|error| name_path.error(error))?,
        };
        let entry_point = self
            .backend
            .bind(&entry.name, export, written)
            .map_err(|refused| path_of(refused.key).error(refused.reason))?;

        let mut keys = written.clone().or(&export.keys);
        let input = keys
            .input_schema
            .take()
            .map(|schema| Schema::compile_input(schema, self.budget));
        let input = input
            .transpose()
            .map_err(|error| path_of("input_schema").error(error))?;
        let output = keys
            .output_schema
            .take()
            .map(|schema| Schema::compile_within(schema, self.budget));
        let output = output
            .transpose()
            .map_err(|error| path_of("output_schema").error(error))?;

        let merged = ToolEntry {
            name: entry.name,
            display_name: entry.display_name.or_else(|| export.display_name.clone()),
            description: entry.description.or_else(|| export.description.clone()),
            tags: if entry.tags.is_empty() {
                export.tags.clone()
            } else {
                entry.tags
            },
            limits: entry.limits.or(&export.limits.without(&manifest.limits)),
            keys,
        };
        let mut tool =
            define(manifest, merged, self.budget).map_err(|error| path.clone().error(error))?;
        if let Some(mut input) = input {
            // A server fills in its own defaults, and some tell an argument that was left out from one that was given.
            if self.exports.are_servers && written.input_schema.is_none() {
                input.leave_defaults_out();
            }
            tool.input = Arc::new(input);
        }
        tool.output = output.map(Arc::new);
        tool.export = self.exports.name_in_code(export);
        tool.entry_point = entry_point;
        tool.hints = export.hints.clone();
        tool.is_servers = self.exports.are_servers;
        Ok(tool)
    }
}

/// The tools to list while a plugin's real tools are not known.
pub(super) fn placeholders(manifest: &Manifest) -> Vec<ToolDefinition> {
    let entries = manifest
        .tools
        .clone()
        .unwrap_or_else(|| vec![sole_entry(manifest)]);
    let mut budget = Budget::new();
    let mut tools = Vec::new();
    for mut entry in entries {
        if entry.name.clone().unreserved().is_err() {
            continue;
        }
        if manifest.tools.is_some() {
            entry.name = server_tools::prefixed(manifest, &entry.name).unwrap_or(entry.name);
        }
        entry.keys = entry.keys.or(&manifest.defaults);
        match define(manifest, entry, &mut budget) {
            Ok(tool) => tools.push(tool),
            Err(_) => break,
        }
    }
    tools
}

/// The entry of a plugin that is its own one tool.
fn sole_entry(manifest: &Manifest) -> ToolEntry {
    ToolEntry {
        display_name: manifest.display_name.clone(),
        description: manifest.description.clone(),
        ..bare_entry(manifest.name.clone())
    }
}

/// The entry for an export that keeps the name which its author gave it.
fn own_entry(export: &Export) -> Result<ToolEntry, KeyError> {
    let name = export.name.parse();
    Ok(bare_entry(
        name.map_err(|error| KeyPath::default().error(error))?,
    ))
}

/// The entry for one of several exports, named after both the plugin and the export.
fn derived_entry(manifest: &Manifest, export: &Export) -> Result<ToolEntry, KeyError> {
    let name = format!("{}_{}", manifest.name.to_snake_case(), export.tool_suffix);
    let name = name.parse().map_err(|error| {
        KeyPath::of("name").error(format_args!("{error}; or name each tool under `tools`"))
    })?;
    let mut entry = bare_entry(name);
    entry.keys.export = Some(export.name.clone());
    Ok(entry)
}

pub(super) fn bare_entry(name: Name) -> ToolEntry {
    ToolEntry {
        name,
        display_name: None,
        description: None,
        tags: Vec::new(),
        limits: Default::default(),
        keys: ToolKeys::default(),
    }
}

/// Defines all of a tool but its schemas and its export.
fn define(
    manifest: &Manifest,
    entry: ToolEntry,
    budget: &mut Budget,
) -> Result<ToolDefinition, String> {
    let ToolEntry {
        name,
        display_name,
        description,
        tags,
        limits,
        keys,
    } = entry;
    let tags: IndexSet<String> = manifest.tags.iter().cloned().chain(tags).collect();
    let description = description
        .or_else(|| manifest.description.clone())
        .unwrap_or_default();
    // A short manifest can repeat a long text for each of many tools.
    budget.spend(weight(&json!([display_name, description, tags, keys])))?;
    Ok(ToolDefinition {
        display_name,
        tags: tags.into_iter().collect(),
        search_hints: keys.search_hints.unwrap_or_default(),
        examples: keys.examples.unwrap_or_default(),
        example: keys.example,
        read_only: keys.read_only,
        concurrency_safe: keys.concurrency_safe,
        destructive: keys.destructive,
        risk: keys.risk_level.unwrap_or_default(),
        requires_approval: keys.requires_approval.unwrap_or_default(),
        roles: keys.roles.unwrap_or_default(),
        deferred: keys.deferred.unwrap_or_default(),
        limits,
        ..ToolDefinition::new(name, description.trim().to_owned(), ANY_OBJECT.clone())
    })
}
