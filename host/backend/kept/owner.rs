//! Whose state it is. Two calls share state only if they have equal owners.

use crate::model::{Lifetime, Principal};

/// One version of a plugin, one caller, and one set of rights.
#[derive(Clone, PartialEq)]
pub(crate) struct StateOwner {
    /// Lasts for as long as the plugin's version, grant and config stay as they are.
    plugin: Lifetime,
    pub(super) principal: Principal,
    /// Anonymous callers are all one principal, so only their sessions tell them apart.
    session: Option<Lifetime>,
    /// The call holds less than the plugin was granted, and must not meet a handle that holds all of it.
    is_restricted: bool,
}

impl StateOwner {
    /// The owner for a call of `principal`. An anonymous caller without a session owns nothing.
    pub(crate) fn new(
        plugin: &Lifetime,
        principal: &Principal,
        session: Option<&Lifetime>,
        is_restricted: bool,
    ) -> Option<Self> {
        let session = if principal.is_anonymous() {
            Some(session?.clone())
        } else {
            None
        };
        Some(Self {
            plugin: plugin.clone(),
            principal: principal.clone(),
            session,
            is_restricted,
        })
    }

    /// Whether no new call can have this owner.
    pub(super) fn has_ended(&self) -> bool {
        self.plugin.has_ended() || self.session.as_ref().is_some_and(Lifetime::has_ended)
    }
}
