//! Rights that differ from caller to caller.
//!
//! A plugin whose secret is given for each principal or role acts with the caller's own credential. What it learns
//! that way must not reach another caller, so its keys and values are kept apart for each principal too.

use std::sync::Arc;

use crate::base::secret::Secret;
use crate::model::{HeldSecret, Holder, Principal, Rights};

impl Rights {
    /// Whether every secret has a value for `principal`.
    pub(crate) fn has_secrets_for(&self, principal: &Principal) -> bool {
        self.secrets
            .iter()
            .all(|secret| secret.value_for(principal).is_ok())
    }

    /// The rights of one call by `principal`, or why it has none.
    pub(crate) fn for_caller(self: &Arc<Self>, principal: &Principal) -> Result<Arc<Self>, String> {
        if self
            .secrets
            .iter()
            .all(|secret| secret.by_holder.is_empty())
        {
            return Ok(self.clone());
        }
        let mut own = Self::clone(self);
        for secret in &mut own.secrets {
            secret.value = secret.value_for(principal)?.clone();
            secret.by_holder = Vec::new();
        }
        if let Some(space) = &mut own.key_value {
            principal.name().clone_into(&mut space.principal);
        }
        Ok(Arc::new(own))
    }
}

impl HeldSecret {
    /// A caller whose own value cannot be read does not fall back on another's.
    fn value_for(&self, principal: &Principal) -> Result<&Secret, String> {
        let fits = |holder: &Holder| match holder {
            Holder::Principal(name) => name == principal.name(),
            Holder::Role(role) => principal.roles().contains(role),
            Holder::Anyone => true,
        };
        match self.by_holder.iter().find(|(holder, _)| fits(holder)) {
            Some((_, value)) => value.as_ref().map_err(Clone::clone),
            None if self.by_holder.is_empty() => Ok(&self.value),
            None => Err("the grant gives none".to_owned()),
        }
    }

    /// Every value that it may have, whoever calls.
    pub(crate) fn all_values(&self) -> impl Iterator<Item = &Secret> {
        let personal = self
            .by_holder
            .iter()
            .filter_map(|(_, value)| value.as_ref().ok());
        personal.chain([&self.value])
    }
}
