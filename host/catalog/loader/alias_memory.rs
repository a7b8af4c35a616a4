//! Bounding the memory that YAML aliases add to all manifests together.
//!
//! One manifest may need megabytes, as when a thousand tools share a schema. A hundred short files that
//! each ask for as much must not get it.

use crate::base::units::{MIB, Size};

const MAX_TOTAL: Size = Size(32 * MIB);
/// Aliases that add no more than this to a manifest are not counted, so ordinary ones always load.
const FREE_WEIGHT: usize = 32 << 10;

/// What is left for the manifests of one scan.
pub(super) struct AliasMemory {
    left: usize,
}

/// One manifest's part of the [`AliasMemory`].
#[derive(Default)]
pub(super) struct AliasShare {
    /// What its loaded plugin has.
    held: usize,
    /// What the latest text of the manifest needs.
    wanted: usize,
}

impl AliasMemory {
    /// The memory that is left beside `shares`. A plugin that has loaded keeps its share.
    pub(super) fn beside<'a>(shares: impl Iterator<Item = &'a AliasShare>) -> Self {
        let held: usize = shares.map(|share| share.held).sum();
        Self {
            left: MAX_TOTAL.bytes().saturating_sub(held),
        }
    }

    /// Gives `share` what it wants in place of what it holds.
    pub(super) fn grant(&mut self, share: &mut AliasShare) -> Result<(), String> {
        let available = self.left + share.held;
        self.left = available.checked_sub(share.wanted).ok_or_else(|| {
            format!(
                "aliases would add more than {MAX_TOTAL} of memory to all manifests together: \
                 repeat fewer values, here or in another"
            )
        })?;
        share.held = share.wanted;
        Ok(())
    }
}

impl AliasShare {
    /// Notes that aliases add `weight` bytes to the manifest.
    pub(super) fn want(&mut self, weight: usize) {
        self.wanted = weight.saturating_sub(FREE_WEIGHT);
    }
}
