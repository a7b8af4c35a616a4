//! `approvals`, `approve` and `deny`: calls that wait for someone's yes.

use clap::Args;

use super::setup::{self, PlaceFlags};
use super::text::{BOLD, DIM, Text, local_time};
use super::{CommandResult, output};
use crate::base::text::reveal_invisible;
use crate::model::Approval;

/// List the calls that wait for approval
#[derive(Args)]
#[command(after_help = "Examples:\n  toolbay approvals\n  toolbay approvals --json")]
pub(super) struct Approvals {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
pub(super) struct Decision {
    /// The id that `approvals` shows
    id: String,
}

impl Approvals {
    pub(super) async fn run(self, places: &PlaceFlags) -> CommandResult {
        let host = setup::open(places.builder()).await?;
        let waiting = host.approvals()?;
        if self.json {
            return output::print_json(&waiting);
        }
        if waiting.is_empty() {
            output::note("No call is waiting for approval.");
            return Ok(());
        }
        for approval in &waiting {
            let mut text = Text::new();
            text.styled(BOLD, &approval.id)
                .plain(format_args!(
                    "  {} calls {}",
                    approval.principal, approval.tool
                ))
                .line(
                    DIM,
                    format_args!("  until {}", local_time(approval.expires_at)),
                )
                .append(&render_arguments(approval));
            output::print(&text)?;
        }
        let command = host.places().command("approve ID");
        output::note(format_args!("Answer with `{command}`, or `deny`."));
        Ok(())
    }
}

impl Decision {
    pub(super) async fn approve(self, places: &PlaceFlags) -> CommandResult {
        let host = setup::open(places.builder()).await?;
        print_decision(&host.approve(&self.id)?, "Approved", "may run once")
    }

    pub(super) async fn deny(self, places: &PlaceFlags) -> CommandResult {
        let host = setup::open(places.builder()).await?;
        print_decision(&host.deny(&self.id)?, "Denied", "will be refused")
    }
}

fn print_decision(approval: &Approval, verdict: &str, effect: &str) -> CommandResult {
    output::print_line(format_args!(
        "{verdict}: `{}` {effect} when `{}` calls it again with",
        approval.tool, approval.principal
    ))?;
    output::print(&render_arguments(approval))
}

/// The call's arguments in full. They are never cut, since the hidden part would be approved too.
pub(super) fn render_arguments(approval: &Approval) -> Text {
    let mut text = Text::new();
    text.block(4, reveal_invisible(&format!("{:#}", approval.arguments)));
    text
}
