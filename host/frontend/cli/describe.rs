//! `describe`: the tools as a model is given them.

use clap::Args;
use serde_json::Value;

use super::setup::{CallerFlags, Defer, PlaceFlags};
use super::text::Text;
use super::{CommandResult, output, problems};
use crate::model::Format;

/// Print the definitions of the callable tools, for a model
#[derive(Args)]
#[command(after_help = "\
Examples:
  toolbay describe
  toolbay describe --format anthropic --as ci
  toolbay describe --format openai > tools.json")]
pub(super) struct Describe {
    /// markdown, openai, openai-responses, anthropic, gemini or mcp
    #[arg(long, default_value = "markdown")]
    format: Format,
    /// Have a model search for all tools or for none, whatever their manifests say
    #[arg(long, value_name = "WHICH")]
    defer: Option<Defer>,
    #[command(flatten)]
    caller: CallerFlags,
}

impl Describe {
    pub(super) async fn run(self, places: &PlaceFlags) -> CommandResult {
        let builder = Defer::apply(self.defer, places.builder());
        let (host, access) = self.caller.open_loaded(builder).await?;
        problems::note_load_errors(&host);
        match access.describe(self.format) {
            Value::String(markdown) => output::print(Text::new().block(0, markdown)),
            definitions => output::print_json(&definitions),
        }
    }
}
