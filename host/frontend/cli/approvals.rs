//! `approvals`, `approve` and `deny`: calls that wait for someone's yes.

use clap::Args;

use super::setup::{self, PlaceFlags};
use super::text::{BOLD, DIM, Text, local_time};
use super::{Outcome, output};
use crate::model::{Approval, Principal};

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
    pub(super) async fn run(self, places: &PlaceFlags) -> Outcome {
        let host = setup::open(places.builder()).await?;
        let waiting = host.approvals()?;
        if self.json {
            return output::json(&waiting);
        }
        for approval in &waiting {
            let mut text = Text::new();
            text.styled(BOLD, &approval.id).plain(format_args!(
                "  {} calls {}",
                approval.principal, approval.tool
            ));
            text.styled(
                DIM,
                format_args!("  until {}", local_time(approval.expires_at)),
            )
            .end_line();
            output::print(text.append(&arguments(approval)))?;
        }
        match waiting.len() {
            0 => output::note("No call is waiting for approval."),
            _ => output::note(format_args!(
                "Answer with `{}`, or `deny`.",
                host.places().command("approve ID")
            )),
        }
        Ok(())
    }
}

impl Decision {
    pub(super) async fn run(self, places: &PlaceFlags, approve: bool) -> Outcome {
        let host = setup::open(places.builder()).await?;
        let approval = host.decide(&Principal::operator(), &self.id, approve)?;
        let (verdict, effect) = if approve {
            ("Approved", "may run once")
        } else {
            ("Denied", "will be refused")
        };
        let Approval {
            principal, tool, ..
        } = &approval;
        let line = format!("{verdict}: `{tool}` {effect} when `{principal}` calls it again with");
        output::print(Text::new().message(line).append(&arguments(&approval)))
    }
}

/// Never cut to fit, since what is not shown would be approved too.
pub(super) fn arguments(approval: &Approval) -> Text {
    let mut text = Text::new();
    text.block(4, format_args!("{:#}", approval.arguments));
    text
}
