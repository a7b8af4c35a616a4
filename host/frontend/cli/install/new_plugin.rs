//! `install`.

use clap::Args;

use super::flags::DraftFlags;
use super::{StatusLine, summary};
use crate::api::install::{InstallRequest, Source};
use crate::base::name::Name;
use crate::frontend::cli::setup::PlaceFlags;
use crate::frontend::cli::{CommandError, CommandResult};

/// Install a plugin from npm, an OCI registry, an MCP server's address or a file
#[derive(Args)]
#[command(after_help = "\
It grants nothing, and runs no install script. Run it again to add to a drafted manifest.

Examples:
  toolbay install npm:@modelcontextprotocol/server-memory
  toolbay install npm:@modelcontextprotocol/server-filesystem --folder notes -- /notes
  toolbay install npm:@modelcontextprotocol/server-gitlab --secret GITLAB_PERSONAL_ACCESS_TOKEN=https://gitlab.com
  toolbay install oci://registry.example.com/tools/add:1.0.0
  toolbay install https://mcp.example.com/mcp --name docs --secret TOKEN
  toolbay install ./tool.wasm --http https://api.example.com")]
pub(in crate::frontend::cli) struct Install {
    /// `npm:PACKAGE[@RANGE]`, `oci://REFERENCE`, an MCP server's URL, or a manifest, script or .wasm file
    source: String,
    /// The plugin's name. The default is its own, or one after its source
    #[arg(long)]
    name: Option<Name>,
    /// Replace another version of it without being asked
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    draft: DraftFlags,
}

impl Install {
    pub(super) async fn run(self, places: &PlaceFlags) -> CommandResult {
        let source: Source = self.source.parse().map_err(CommandError::usage)?;
        let (choices, hints) = self.draft.choices(&source).map_err(CommandError::usage)?;
        let request = InstallRequest {
            source,
            name: self.name,
            choices,
        };
        let status = StatusLine::default();
        let mut installer = status.open_installer(places).await?;
        let candidate = status.attempt(installer.prepare_install(request)).await?;
        let name =
            summary::confirm_and_commit(&status, &mut installer, candidate, self.yes).await?;
        let report = status.show_while(installer.report(&name, &hints)).await;
        summary::print("Installed", &name, &report)
    }
}
