//! The operator's rules on where plugins may be installed from.
//!
//! The doc comments on the keys are also their descriptions in the operator file's JSON Schema.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::base::document::{KeyError, KeyPath};
use crate::base::secret::SecretSource;

/// A source that plugins may be installed from.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
pub(crate) struct TrustRule {
    /// The source, with no version or tag. `*` stands for anything.
    pub(crate) source: String,
    /// Where the public cosign key is kept that must have signed it. Only an `oci://` source is signed.
    pub(crate) key: Option<SecretSource>,
}

impl TrustRule {
    pub(super) fn check(&self, index: usize) -> Result<(), KeyError> {
        if self.key.is_some() && !self.source.starts_with("oci://") {
            let path = KeyPath::of("trust").index(index).key("key");
            return Err(
                path.error("only an `oci://` source has a signature to check: remove the key")
            );
        }
        Ok(())
    }
}
