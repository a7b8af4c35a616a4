//! The snapshot of the engine that has a script's npm packages loaded.
//!
//! It holds nothing of the script itself. So it outlasts edits, and scripts that import the same packages share it.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::link::Bundle;
use super::run::{PATIENCE, run_without_grant};
use crate::backend::Sandbox;
use crate::backend::javascript::{Event, Program, Withheld, booted_engine, image_key};
use crate::backend::wasm::{Image, Instance, Memory};
use crate::base::digest::Digest;
use crate::model::CallError;

const TIMEOUT: Duration = Duration::from_secs(60);

/// All that goes into one snapshot.
#[derive(Clone)]
pub(super) struct Packages {
    pub(super) key: Digest,
    /// The modules, as JSON.
    modules: Vec<u8>,
    /// Those that the script imports, as JSON.
    entries: Vec<u8>,
    /// The variables that a call may have.
    variables: Vec<String>,
}

/// What came of running the packages' top levels.
enum Rehearsal {
    Repeatable(Memory),
    /// They must run in each call. This is the trace of what they loaded, unless they crashed.
    Unrepeatable(Option<Vec<u8>>),
}

impl Packages {
    /// There are none if `bundle` imports no package.
    pub(super) fn of(bundle: &Bundle, variables: Vec<String>) -> Option<Self> {
        if bundle.packages.is_empty() {
            return None;
        }
        let modules = serde_json::to_vec(&bundle.packages).expect("a module has only string keys");
        let entries = json!(bundle.package_entries()).to_string().into_bytes();
        Some(Self {
            key: image_key((Digest::of(&modules), Digest::of(&entries), &variables)),
            modules,
            entries,
            variables,
        })
    }

    /// Finds or makes the snapshot.
    pub(super) async fn image(&self, sandbox: &Arc<Sandbox>) -> Result<Arc<Image>, String> {
        sandbox.shared_image(self.key, self.load(sandbox)).await
    }

    pub(super) async fn load(&self, sandbox: &Arc<Sandbox>) -> Result<Memory, String> {
        let booted = booted_engine(sandbox).await?;
        let packages = self.clone();
        let rehearsing = async move |instance| packages.rehearse(instance).await;
        let rehearsal =
            run_without_grant(sandbox, &booted, Arc::default(), TIMEOUT, rehearsing).await;
        let trace = match rehearsal {
            Ok(Rehearsal::Repeatable(memory)) => return Ok(memory),
            Ok(Rehearsal::Unrepeatable(trace)) => trace,
            // The script meets the same fault when it imports the package, and can say where.
            Err(_) => None,
        };

        let modules = self.modules.clone();
        let compiling = async move |mut instance: Instance| {
            let mut program = Program::instantiate(&mut instance).await?;
            program.tell(&Event::Define, modules);
            if let Some(trace) = trace {
                program.tell(&Event::Preload, trace);
            }
            program.take_turn(&mut instance).await?;
            program.freeze(&mut instance).await
        };
        run_without_grant(sandbox, &booted, Arc::default(), TIMEOUT, compiling).await
    }

    async fn rehearse(self, mut instance: Instance) -> Result<Rehearsal, CallError> {
        let mut program = Program::instantiate(&mut instance).await?;
        let withheld = Withheld {
            has_folders: true,
            variables: &self.variables,
        };
        program.tell(&Event::Define, self.modules);
        program.tell(&Event::LoadPackages { withheld }, self.entries);
        let has_loaded = program.answer(&mut instance, Some(PATIENCE)).await.is_ok();

        Ok(match program.report(&mut instance).await {
            Some(report) if has_loaded && report.is_repeatable => {
                Rehearsal::Repeatable(program.freeze(&mut instance).await?)
            }
            report => Rehearsal::Unrepeatable(report.map(|report| report.trace)),
        })
    }
}
