//! `show`: all about one tool or plugin.

use std::fmt::Display;

use clap::Args;
use serde_json::Value;

use super::list::{print_table, say_remedies, status_style};
use super::setup::{CallerFlags, PlaceFlags};
use super::table::paragraphs;
use super::text::{BOLD, DIM, Text, counted, local_time, milliseconds, word};
use super::{Failure, Outcome, output, pairs};
use crate::api::Host;
use crate::base::text::shell_word;
use crate::model::{Grant, Permission, PluginInfo, ToolFilter, ToolInfo};

const LABEL_WIDTH: usize = 12;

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
    pub(super) async fn run(self, places: &PlaceFlags) -> Outcome {
        let (host, reader) = self.caller.open_loaded(places.builder()).await?;
        let (snapshot, may_audit) = (host.snapshot(), reader.has(Permission::Audit));
        let names_plugin =
            snapshot.tool(&self.name).is_none() && snapshot.plugins.contains_key(&*self.name);
        if self.plugin || (names_plugin && may_audit) {
            reader.require(Permission::Audit)?;
            return self.show_plugin(&host, &ToolFilter::all().principal(reader));
        }

        let tool = host.tool_as(&reader, &self.name)?;
        if self.json {
            return output::json(&tool);
        }
        let mut sheet = Sheet::titled(&tool.name, Some(&tool.display_name), &tool.description);
        sheet.tool(&tool)?;
        if may_audit {
            sheet.plugin(&host.plugin(&tool.plugin)?);
        }
        sheet.arguments(&tool.input_schema);
        sheet.examples(&tool);
        output::print(&sheet.0)
    }

    fn show_plugin(&self, host: &Host, visible: &ToolFilter) -> Outcome {
        let plugin = host.plugin(&self.name)?;
        if self.json {
            return output::json(&plugin);
        }
        let description = plugin.description.as_deref().unwrap_or_default();
        let mut sheet = Sheet::titled(&plugin.name, plugin.display_name.as_deref(), description);
        sheet.plugin(&plugin);
        output::print(sheet.0.end_line())?;

        let mut tools = host.list(visible)?;
        tools.retain(|tool| tool.plugin == self.name);
        print_table(&tools)?;
        say_remedies(&tools);
        Ok(())
    }
}

/// Labelled facts, one under another.
struct Sheet(Text);

impl Sheet {
    fn titled(name: &str, display_name: Option<&str>, description: &str) -> Self {
        let mut text = Text::new();
        text.styled(BOLD, name);
        if let Some(display_name) = display_name.filter(|shown| *shown != name) {
            text.plain(format_args!(" ({display_name})"));
        }
        text.end_line()
            .append(&paragraphs(4, description))
            .end_line();
        Self(text)
    }

    fn label(&mut self, label: &str) -> &mut Text {
        self.0.styled(DIM, format_args!("{label:LABEL_WIDTH$}"))
    }

    /// One line for each value, and none if there are none.
    fn facts(&mut self, label: &str, values: impl IntoIterator<Item = impl Display>) {
        for (index, value) in values.into_iter().enumerate() {
            self.label(if index == 0 { label } else { "" })
                .plain(value)
                .end_line();
        }
    }

    fn list(&mut self, label: &str, items: &[String]) {
        self.facts(label, (!items.is_empty()).then(|| items.join(", ")));
    }

    fn tool(&mut self, tool: &ToolInfo) -> Outcome {
        self.label("Status")
            .styled(status_style(tool.status), word(tool.status))
            .end_line();
        self.facts("", tool.reason.iter().chain(&tool.command));
        let version = tool
            .version
            .as_ref()
            .map(|version| format!(" {version}"))
            .unwrap_or_default();
        let author = tool
            .author
            .as_ref()
            .map(|author| format!(", by {author}"))
            .unwrap_or_default();
        self.facts("Plugin", [format!("{}{version}{author}", tool.plugin)]);
        self.facts("Category", &tool.category);
        self.list("Tags", &tool.tags);

        let flags = [
            (tool.read_only, "read-only"),
            (tool.destructive, "destructive"),
            (tool.concurrency_safe, "concurrency-safe"),
            (tool.requires_approval, "needs approval"),
            (tool.deferred, "deferred"),
        ];
        let mut safety = vec![format!("{} risk", word(tool.risk_level))];
        safety.extend(
            flags
                .into_iter()
                .filter(|(is_set, _)| *is_set)
                .map(|(_, flag)| flag.to_owned()),
        );
        self.list("Safety", &safety);
        self.list("Roles", &tool.roles);
        self.list("Depends on", &tool.dependencies);

        let limits = serde_json::to_value(tool.limits).map_err(Failure::failed)?;
        let limits = limits
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(_, limit)| !limit.is_null());
        let limits: Vec<_> = limits
            .map(|(key, limit)| format!("{key} {}", word(limit)))
            .collect();
        self.facts("Limits", limits.chunks(4).map(|some| some.join(", ")));

        let stats = &tool.stats;
        let mut figures = vec![counted(stats.call_count, "call")];
        if stats.call_count > 0 {
            figures.extend([
                counted(stats.error_count, "error"),
                format!("median {}", milliseconds(stats.p50_ms)),
            ]);
        }
        self.list("Used", &figures);
        self.facts(
            "Registered",
            tool.registered_at.try_into().ok().map(local_time),
        );
        Ok(())
    }

    fn plugin(&mut self, plugin: &PluginInfo) {
        self.facts("Manifest", &plugin.manifest);
        self.facts("SHA-256", plugin.digest);
        self.facts("Asks to", &plugin.asks);
        self.facts("Granted", plugin.grant.iter().flat_map(Grant::terms));
        self.facts(
            "Config",
            plugin
                .config
                .iter()
                .map(|(key, value)| format!("{key} = {value}")),
        );
    }

    fn arguments(&mut self, schema: &Value) {
        let Some(properties) = schema["properties"]
            .as_object()
            .filter(|named| !named.is_empty())
        else {
            return;
        };
        self.0.end_line().styled(BOLD, "Arguments").end_line();
        for (name, property) in properties {
            let mut traits = vec![match property["enum"].as_array() {
                Some(values) => values.iter().map(word).collect::<Vec<_>>().join(" | "),
                None => pairs::type_names(schema, property).join(" or "),
            }];
            let is_required = schema["required"]
                .as_array()
                .is_some_and(|keys| keys.iter().any(|key| key == name));
            traits.extend(is_required.then(|| "required".to_owned()));
            traits.extend(
                property
                    .get("default")
                    .map(|default| format!("default {default}")),
            );
            traits.retain(|text| !text.is_empty());
            self.0
                .plain(format_args!("  {name}  "))
                .styled(DIM, traits.join(", "))
                .end_line();
            self.0.append(&paragraphs(
                6,
                property["description"].as_str().unwrap_or_default(),
            ));
        }
    }

    fn examples(&mut self, tool: &ToolInfo) {
        if tool.examples.is_empty() && tool.example.is_none() {
            return;
        }
        self.0.end_line().styled(BOLD, "Examples").end_line();
        self.0
            .block(2, tool.example.as_deref().unwrap_or_default().trim());
        for example in &tool.examples {
            if let Some(description) = &example.description {
                self.0
                    .styled(DIM, format_args!("  # {}", description.trim()))
                    .end_line();
            }
            let arguments = Value::from(example.arguments.clone()).to_string();
            self.0.plain(format_args!(
                "  toolbay call {} {}",
                tool.name,
                shell_word(&arguments)
            ));
            if let Some(output) = &example.output {
                self.0.styled(DIM, format_args!("  # gives {output}"));
            }
            self.0.end_line();
        }
    }
}
