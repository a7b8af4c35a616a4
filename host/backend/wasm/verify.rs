//! Finding out whether a file can run, without waiting for it to be compiled.
//!
//! Inspection reads only types, so that listing plugins stays quick. This also validates every function, and
//! links the imports. What is left for a compile to find is mostly that it passes the compiler's limits.

use std::sync::Arc;

use super::WasmSource;
use super::cache::EntryKind;
use super::compiler::{CompileError, Job};
use super::linked::Compiled;
use super::prepare::does_not_fit;

impl WasmSource {
    /// Afterwards, [`Self::failure`] says what is wrong with the file.
    pub(crate) async fn verify(self: &Arc<Self>) {
        if self.is_prepared() || self.failure().is_some() {
            return;
        }
        if self.sandbox.cache.has(EntryKind::Code, self.digest) {
            _ = self.prepare().await;
        } else if let Err(error) = self.validate_and_link().await {
            self.note_failure(error);
        }
    }

    async fn validate_and_link(self: &Arc<Self>) -> Result<(), CompileError> {
        let _turn = self.sandbox.compile_turns.acquire().await;
        let compiled = self.compile(Job::Imports, |_| ()).await;
        self.blocking(move |source| {
            let code = compiled.inspect_err(|error| source.store_refusal(error))?;
            let form = source.interface().form;
            // SAFETY: these bytes come straight from our own compiler.
            let imports = unsafe { Compiled::deserialize(source.engine(), form, &code) };
            imports
                .and_then(|imports| source.linkers().check_imports(&imports))
                .map_err(does_not_fit)
        })
        .await
    }
}
