//! Enforcing `env`: a guest sees the granted variables, and inherits none of the host's others.

use wasmtime_wasi::WasiCtxBuilder;

/// The environment of one call.
pub(in crate::backend) struct Variables<'a> {
    pub(super) granted: &'a [(String, String)],
}

impl<'a> Variables<'a> {
    pub(in crate::backend) fn configure(&self, wasi: &mut WasiCtxBuilder) {
        wasi.envs(self.granted);
    }

    /// The names and values, for guests that look for them in `wasi:config`.
    pub(in crate::backend) fn iter(&self) -> impl Iterator<Item = &'a (String, String)> + use<'a> {
        self.granted.iter()
    }
}
