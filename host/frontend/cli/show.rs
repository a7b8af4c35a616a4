//! `show`: all about one tool or plugin.

use std::fmt::Display;

use clap::Args;
use serde_json::{Map, Value};

use super::setup::{CallerFlags, PlaceFlags};
use super::table::paragraphs;
use super::text::{BOLD, DIM, PLAIN, Text, local_time, milliseconds, pluralize, serialized};
use super::{CommandError, CommandResult, key_value, list, output};
use crate::api::Access;
use crate::base::error::ErrorKind;
use crate::base::text::shell_word;
use crate::model::{PluginInfo, ToolInfo};

const LABEL_WIDTH: usize = 12;
const LIMITS_PER_LINE: usize = 4;

/// Show a tool's arguments, status and rights, or a plugin's
#[derive(Args)]
#[command(after_help = "\
Examples:
  toolbay show read_file
  toolbay show add --json
  toolbay show --plugin files")]
pub(super) struct Show {
    /// A tool, or else a plugin
    name: String,
    /// Take the name as a plugin's, even if a tool has it too
    #[arg(long)]
    plugin: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    caller: CallerFlags,
}

impl Show {
    pub(super) async fn run(self, places: &PlaceFlags) -> CommandResult {
        let (_, access) = self.caller.open_loaded(places.builder()).await?;
        if self.plugin || access.names_plugin(&self.name) {
            self.show_plugin(&access)
        } else {
            self.show_tool(&access)
        }
    }

    fn show_tool(&self, access: &Access) -> CommandResult {
        let tool = access.tool(&self.name)?;
        if self.json {
            return output::print_json(&tool);
        }
        let mut page = Page::new(&tool.name, Some(&tool.display_name), &tool.description);
        page.add_tool_fields(&tool)?;
        match access.plugin(&tool.plugin) {
            Ok(plugin) => page.add_plugin_fields(&plugin),
            // A principal that may not see the plugin still gets the rest of the page.
            Err(error) if error.kind() == ErrorKind::Refused => {}
            Err(error) => return Err(error.into()),
        }
        page.add_arguments(&tool.input_schema);
        page.add_examples(&tool);
        output::print(&page.text)
    }

    fn show_plugin(&self, access: &Access) -> CommandResult {
        let plugin = access.plugin(&self.name)?;
        if self.json {
            return output::print_json(&plugin);
        }
        let description = plugin.description.as_deref().unwrap_or_default();
        let mut page = Page::new(&plugin.name, plugin.display_name.as_deref(), description);
        page.add_plugin_fields(&plugin);
        output::print(page.text.end_line())?;

        let tools = list::tools_of_plugin(access, &self.name)?;
        list::print_table(&tools)?;
        list::note_missing_grants(&tools);
        Ok(())
    }
}

/// The output of `show`: a title and a description, then labelled fields, then sections.
struct Page {
    text: Text,
}

impl Page {
    fn new(name: &str, display_name: Option<&str>, description: &str) -> Self {
        let mut text = Text::new();
        text.styled(BOLD, name);
        if let Some(display_name) = display_name
            && display_name != name
        {
            text.plain(format_args!(" ({display_name})"));
        }
        text.end_line()
            .append(&paragraphs(4, description))
            .end_line();
        Self { text }
    }

    fn start_field(&mut self, label: &str) -> &mut Text {
        self.text.styled(DIM, format_args!("{label:LABEL_WIDTH$}"))
    }

    /// Adds a field with one line for each value. A field without values is left out.
    fn add_field(&mut self, label: &str, values: impl IntoIterator<Item = impl Display>) {
        for (index, value) in values.into_iter().enumerate() {
            let label = if index == 0 { label } else { "" };
            self.start_field(label).line(PLAIN, value);
        }
    }

    /// Adds a field with all its values on one line. A field without values is left out.
    fn add_inline_field(&mut self, label: &str, values: &[String]) {
        if !values.is_empty() {
            self.start_field(label).line(PLAIN, values.join(", "));
        }
    }

    fn add_tool_fields(&mut self, tool: &ToolInfo) -> CommandResult {
        self.start_field("Status")
            .line(list::status_style(tool.status), serialized(tool.status));
        self.add_field("", &tool.reason);
        self.add_field("", &tool.command);
        self.add_field("Plugin", [plugin_credit(tool)]);
        self.add_field("Category", &tool.category);
        self.add_inline_field("Tags", &tool.tags);
        self.add_inline_field("Safety", &safety_traits(tool));
        self.add_inline_field("Roles", &tool.roles);
        self.add_inline_field("Depends on", &tool.dependencies);
        let limits = limits_in_force(tool)?;
        self.add_field(
            "Limits",
            limits.chunks(LIMITS_PER_LINE).map(|line| line.join(", ")),
        );
        self.add_inline_field("Used", &usage_figures(tool));
        if let Ok(time) = tool.registered_at.try_into() {
            self.add_field("Registered", [local_time(time)]);
        }
        Ok(())
    }

    fn add_plugin_fields(&mut self, plugin: &PluginInfo) {
        self.add_field("Manifest", &plugin.manifest);
        self.add_field("SHA-256", plugin.digest);
        self.add_field("Asks to", &plugin.asks);
        if let Some(grant) = &plugin.grant {
            self.add_field("Granted", grant.terms());
        }
        let config = plugin
            .config
            .iter()
            .map(|(key, value)| format!("{key} = {value}"));
        self.add_field("Config", config);
    }

    fn add_arguments(&mut self, schema: &Value) {
        let Some(properties) = schema["properties"].as_object() else {
            return;
        };
        if !properties.is_empty() {
            self.text.heading(BOLD, "Arguments");
        }
        for (name, property) in properties {
            let description = property["description"].as_str().unwrap_or_default();
            self.text
                .plain(format_args!("  {name}  "))
                .line(DIM, summarize_argument(schema, name, property))
                .append(&paragraphs(6, description));
        }
    }

    fn add_examples(&mut self, tool: &ToolInfo) {
        if tool.examples.is_empty() && tool.example.is_none() {
            return;
        }
        self.text.heading(BOLD, "Examples");
        if let Some(prose) = &tool.example {
            self.text.block(2, prose.trim());
        }
        for example in &tool.examples {
            if let Some(description) = &example.description {
                self.text
                    .line(DIM, format_args!("  # {}", description.trim()));
            }
            let arguments = Value::from(example.arguments.clone()).to_string();
            self.text.plain(format_args!(
                "  toolbay call {} {}",
                tool.name,
                shell_word(&arguments)
            ));
            if let Some(output) = &example.output {
                self.text.styled(DIM, format_args!("  # gives {output}"));
            }
            self.text.end_line();
        }
    }
}

/// The tool's plugin, as in `files 1.0.0, by Ada`.
fn plugin_credit(tool: &ToolInfo) -> String {
    let mut credit = tool.plugin.clone();
    if let Some(version) = &tool.version {
        credit += &format!(" {version}");
    }
    if let Some(author) = &tool.author {
        credit += &format!(", by {author}");
    }
    credit
}

fn safety_traits(tool: &ToolInfo) -> Vec<String> {
    let mut traits = vec![format!("{} risk", serialized(tool.risk_level))];
    for (applies, name) in [
        (!tool.sandboxed, "not sandboxed"),
        (tool.read_only, "read-only"),
        (tool.destructive, "destructive"),
        (tool.concurrency_safe, "concurrency-safe"),
        (tool.requires_approval, "needs approval"),
        (tool.deferred, "deferred"),
    ] {
        if applies {
            traits.push(name.to_owned());
        }
    }
    traits
}

/// Each limit that is set, as its key in a manifest followed by its value.
fn limits_in_force(tool: &ToolInfo) -> CommandResult<Vec<String>> {
    let limits: Map<String, Value> = serde_json::to_value(tool.limits)
        .and_then(serde_json::from_value)
        .map_err(CommandError::failed)?;
    let set_limits = limits.iter().filter(|(_, value)| !value.is_null());
    Ok(set_limits
        .map(|(key, value)| format!("{key} {}", serialized(value)))
        .collect())
}

fn usage_figures(tool: &ToolInfo) -> Vec<String> {
    let stats = &tool.stats;
    let mut figures = vec![pluralize(stats.call_count, "call")];
    if stats.call_count > 0 {
        figures.push(pluralize(stats.error_count, "error"));
        figures.push(format!("median {}", milliseconds(stats.p50_ms)));
    }
    figures
}

/// One property of `schema` in a few words, as in `integer, default 10`.
fn summarize_argument(schema: &Value, name: &str, property: &Value) -> String {
    let allowed = match property["enum"].as_array() {
        Some(values) => values
            .iter()
            .map(serialized)
            .collect::<Vec<_>>()
            .join(" | "),
        None => key_value::type_names(schema, property).join(" or "),
    };
    let mut parts = Vec::new();
    if !allowed.is_empty() {
        parts.push(allowed);
    }
    if schema["required"]
        .as_array()
        .is_some_and(|keys| keys.iter().any(|key| key == name))
    {
        parts.push("required".to_owned());
    }
    if let Some(default) = property.get("default") {
        parts.push(format!("default {default}"));
    }
    parts.join(", ")
}
