//! `enable`, `disable`, `reset` and `configure`: changes that every process on the same state follows.

use clap::Args;
use serde_json::{Map, Value, json};

use super::setup::{self, PlaceFlags};
use super::{CommandError, CommandResult, key_value, list, output};
use crate::api::{Access, Host};
use crate::base::text::quoted_list;
use crate::model::{PluginInfo, ToolFilter};

#[derive(Args)]
pub(super) struct Selection {
    /// A tool, or else a plugin
    name: String,
    /// Take the name as a plugin's, even if a tool has it too
    #[arg(long)]
    plugin: bool,
}

impl Selection {
    pub(super) async fn enable(self, places: &PlaceFlags) -> CommandResult {
        let host = setup::open_for(places.builder(), &self.name).await?;
        let enable = if self.plugin {
            Access::enable_plugin
        } else {
            Access::enable
        };
        let changed = enable(&host.as_operator(), &self.name)?;
        self.report(&host, "Enabled", &changed)
    }

    pub(super) async fn disable(self, places: &PlaceFlags) -> CommandResult {
        let host = setup::open_for(places.builder(), &self.name).await?;
        let disable = if self.plugin {
            Access::disable_plugin
        } else {
            Access::disable
        };
        let changed = disable(&host.as_operator(), &self.name)?;
        self.report(&host, "Disabled", &changed)
    }

    pub(super) async fn reset(self, places: &PlaceFlags) -> CommandResult {
        let host = setup::open_for(places.builder(), &self.name).await?;
        let reset = if self.plugin {
            Access::reset_plugin
        } else {
            Access::reset
        };
        let changed = reset(&host.as_operator(), &self.name)?;
        self.report(&host, "Reset", &changed)
    }

    /// Says what was done to which tools, and which of them still wait for a grant.
    fn report(&self, host: &Host, verb: &str, changed: &[String]) -> CommandResult {
        let names = if changed.is_empty() {
            quoted_list([&self.name])
        } else {
            quoted_list(changed)
        };
        output::print_line(format_args!("{verb} {names}."))?;
        let mut tools = host.list(&ToolFilter::all())?;
        tools.retain(|tool| changed.contains(&tool.name));
        list::note_missing_grants(&tools);
        Ok(())
    }
}

/// Change a plugin's config, and print it
#[derive(Args)]
#[command(after_help = "\
Examples:
  toolbay configure issues
  toolbay configure issues project=real page_size=50
  toolbay configure issues --unset project")]
pub(super) struct Configure {
    /// The plugin's name
    plugin: String,
    /// Values, read as `call` reads them, by the plugin's `config_schema`
    #[arg(value_name = "KEY=VALUE")]
    values: Vec<String>,
    /// Drop the run-time change of this key
    #[arg(long, value_name = "KEY")]
    unset: Vec<String>,
}

impl Configure {
    pub(super) async fn run(self, places: &PlaceFlags) -> CommandResult {
        let pairs = key_value::parse(&self.values).map_err(CommandError::usage)?;
        let operator = setup::open(places.builder()).await?.as_operator();
        let schema = config_schema(operator.plugin(&self.plugin)?);
        let mut changes = key_value::to_object(pairs, &schema).map_err(CommandError::usage)?;
        for key in self.unset {
            changes.insert(key, Value::Null);
        }
        if !changes.is_empty() {
            operator.configure(&self.plugin, changes)?;
        }
        output::print_json(&operator.config(&self.plugin)?)
    }
}

/// The schema by which values are read. If the plugin has none, a key that holds a string goes on
/// holding one.
fn config_schema(plugin: PluginInfo) -> Value {
    if let Some(schema) = plugin.config_schema {
        return schema;
    }
    let properties: Map<_, _> = plugin
        .config
        .into_iter()
        .filter(|(_, value)| value.is_string())
        .map(|(key, _)| (key, json!({ "type": "string" })))
        .collect();
    json!({ "properties": properties })
}
