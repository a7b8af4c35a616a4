//! Enforcing `env`: a guest sees the granted variables, and inherits none of the host's others.

use wasmtime_wasi::WasiCtxBuilder;

use crate::model::HeldSecret;

/// The environment of one call.
pub(in crate::backend) struct Variables<'a> {
    pub(super) granted: &'a [(String, String)],
    /// Some have a variable that holds a placeholder.
    pub(super) secrets: &'a [HeldSecret],
}

impl<'a> Variables<'a> {
    pub(in crate::backend) fn configure(&self, wasi: &mut WasiCtxBuilder) {
        for (name, value) in self.iter() {
            wasi.env(name, value);
        }
    }

    /// The names and values that come from the host's own environment.
    pub(in crate::backend) fn granted(&self) -> &'a [(String, String)] {
        self.granted
    }

    /// The variables that stand for secrets.
    pub(in crate::backend) fn placeholders(
        &self,
    ) -> impl Iterator<Item = &'a (String, String)> + use<'a> {
        self.secrets
            .iter()
            .filter_map(|secret| secret.variable.as_ref())
    }

    /// All the names and values. Some guests look for them in `wasi:config`.
    pub(in crate::backend) fn iter(&self) -> impl Iterator<Item = &'a (String, String)> + use<'a> {
        self.granted.iter().chain(self.placeholders())
    }
}
