//! `enable`, `disable`, `reset` and `configure`: changes that every process on the same state follows.

use clap::Args;
use serde_json::{Map, Value, json};

use super::list::say_remedies;
use super::setup::{self, PlaceFlags};
use super::text::Text;
use super::{Failure, Outcome, grant, output, pairs};
use crate::api::{Host, Target};
use crate::base::name::Name;
use crate::base::text::quoted_list;
use crate::model::{PluginInfo, Principal, ToolFilter};

#[derive(Args)]
pub(super) struct Selection {
    /// A tool, or else a plugin
    name: String,
    /// Take the name as a plugin's, even if a tool has it too
    #[arg(long)]
    plugin: bool,
}

impl Selection {
    fn target(&self) -> Target<'_> {
        if self.plugin {
            Target::Plugin(&self.name)
        } else {
            Target::Named(&self.name)
        }
    }

    pub(super) async fn switch(self, places: &PlaceFlags, on: bool) -> Outcome {
        let host = setup::open_for(places.builder(), &self.name).await?;
        let tools = host.switch(&Principal::operator(), self.target(), on)?;
        self.report(&host, if on { "Enabled" } else { "Disabled" }, &tools)
    }

    pub(super) async fn reset(self, places: &PlaceFlags) -> Outcome {
        let host = setup::open_for(places.builder(), &self.name).await?;
        let tools = grant::tidying_secrets(&host, || host.reset_target(self.target()))?;
        self.report(&host, "Reset", &tools)
    }

    fn report(&self, host: &Host, done: &str, tools: &[Name]) -> Outcome {
        let names = if tools.is_empty() {
            quoted_list([&self.name])
        } else {
            quoted_list(tools)
        };
        output::print(Text::new().message(format_args!("{done} {names}.")))?;
        let mut changed = host.list(&ToolFilter::all())?;
        changed.retain(|info| tools.iter().any(|tool| **tool == info.name));
        say_remedies(&changed);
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
    pub(super) async fn run(self, places: &PlaceFlags) -> Outcome {
        let pairs = pairs::parse(&self.values).map_err(Failure::usage)?;
        let host = setup::open(places.builder()).await?;
        let mut values =
            pairs::object(pairs, &schema_of(host.plugin(&self.plugin)?)).map_err(Failure::usage)?;
        values.extend(self.unset.into_iter().map(|key| (key, Value::Null)));
        if !values.is_empty() {
            host.configure(&self.plugin, values)?;
        }
        output::json(&host.plugin(&self.plugin)?.config)
    }
}

/// Without a `config_schema`, what is a string now stays one.
fn schema_of(plugin: PluginInfo) -> Value {
    plugin.config_schema.unwrap_or_else(|| {
        let strings = plugin
            .config
            .into_iter()
            .filter(|(_, value)| value.is_string());
        let properties: Map<_, _> = strings
            .map(|(key, _)| (key, json!({ "type": "string" })))
            .collect();
        json!({ "properties": properties })
    })
}
