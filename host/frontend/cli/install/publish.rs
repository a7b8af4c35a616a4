//! `publish`.

use std::path::PathBuf;

use clap::Args;

use super::StatusLine;
use crate::api::install::publish;
use crate::frontend::cli::setup::PlaceFlags;
use crate::frontend::cli::{CommandResult, output};

/// Push a plugin to an OCI registry, and print the reference with its digest
#[derive(Args)]
#[command(
    after_help = "Examples:\n  toolbay publish greet.yaml oci://registry.example.com/tools/greet:1.0.0"
)]
pub(in crate::frontend::cli) struct Publish {
    /// A manifest, a project's folder, a script or a .wasm file
    path: PathBuf,
    /// Where it goes, as `oci://REGISTRY/REPOSITORY:TAG`
    reference: String,
}

impl Publish {
    pub(super) async fn run(self, places: &PlaceFlags) -> CommandResult {
        let status = StatusLine::default();
        let builder = places.builder();
        let pinned = status
            .attempt(publish(
                &builder,
                &self.path,
                &self.reference,
                status.0.clone(),
            ))
            .await?;
        output::print_line(pinned)
    }
}
