//! How long a plugin may keep state between calls: until its version, its grant or its config changes.
//!
//! Each such plugin has a [`Lifetime`], which passes from snapshot to snapshot while nothing changes. A
//! change that is later undone still ends it, and so does the state of a call that is running meanwhile.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{ResolvedPlugin, Snapshot};
use crate::model::{Lifetime, Status};

impl Snapshot {
    /// The lifetime of the state that `plugin` keeps between calls, if it keeps any.
    pub(crate) fn state_lifetime(&self, plugin: &str) -> Option<&Lifetime> {
        self.state_lifetimes.get(plugin)
    }

    /// Takes over the lifetimes of the plugins that are as they were in `previous`, and ends the others.
    pub(super) fn carry_over_lifetimes(&mut self, previous: &Self) {
        let mut left_over = previous.state_lifetimes.clone();
        let mut lifetimes = BTreeMap::new();
        // A plugin of which no tool can be called keeps nothing, so switching it off and on resets it.
        for tool in &self.tools {
            let resolved = &tool.resolved;
            let name = &resolved.plugin.name;
            let needs_lifetime = resolved.plugin.keeps_state && tool.status() == Status::Ready;
            if !needs_lifetime || lifetimes.contains_key(name) {
                continue;
            }
            let earlier = previous.plugins.get(name);
            let is_unchanged = earlier.is_some_and(|earlier| runs_alike(earlier, resolved))
                && !self.has_revoked(name, previous);
            let inherited = is_unchanged.then(|| left_over.remove(name)).flatten();
            lifetimes.insert(name.clone(), inherited.unwrap_or_default());
        }
        left_over.values().for_each(Lifetime::end);
        self.state_lifetimes = lifetimes;
    }
}

/// Whether a guest would run the same code with the same rights and config under either.
fn runs_alike(earlier: &ResolvedPlugin, later: &ResolvedPlugin) -> bool {
    Arc::ptr_eq(&earlier.plugin, &later.plugin)
        && earlier.rights == later.rights
        && earlier.config == later.config
}
