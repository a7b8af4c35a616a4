//! Fusing the many tiny functions of a module into few, so that it can be compiled at all.
//!
//! wasmtime holds almost 6 KiB for each function until the whole module is compiled, however short the
//! function is, and as much again for each one that is in a table. GHC makes a function of every
//! continuation: pandoc has 595,000, and half of them are under 18 bytes. No setting of the compiler helps.
//!
//! Nearly all of those functions are reached only through one slot of the table. So neighbours in the table
//! can share one function, which starts by branching on the slot that was called. Each indirect call leaves
//! its slot in a new global for that purpose.
//!
//! The result is validated, compiled and sandboxed like any other module. It has no names for backtraces.

mod plan;
mod rewrite;
#[cfg(test)]
mod tests;

use self::plan::Plan;

/// A module with fewer functions compiles in little more than a gigabyte, and is left as it is.
pub(super) const MIN_FUNCTIONS: u32 = 100_000;

/// A module that does what `module` does, with fewer functions.
///
/// Gives `None` if the module is not valid, or uses its table in a way that fusing would disturb.
pub(super) fn fuse(module: &[u8]) -> Option<Vec<u8>> {
    let plan = Plan::for_module(module)?;
    rewrite::rewrite(module, &plan).ok()
}
