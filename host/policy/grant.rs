//! The life of a grant, over all capabilities: asking, granting, checking that the grant still holds,
//! and turning it into rights.

use super::capability::{ALL, Process, Proposal};
use super::restrictions;
use crate::base::digest::Digest;
use crate::base::document::KeyError;
use crate::model::{Capabilities, Grant, GrantOptions, PluginRequest, Rights};

impl Capabilities {
    /// Checks a manifest's `capabilities`.
    pub(crate) fn check(&self) -> Result<(), KeyError> {
        ALL.iter().try_for_each(|rules| rules.validate(self))
    }
}

impl PluginRequest {
    /// Each item that is asked for, in words that follow "asks to".
    pub(crate) fn asks(&self) -> impl Iterator<Item = String> {
        ALL.iter().flat_map(|rules| rules.describe_request(self))
    }

    /// Whether the plugin asks for nothing, and so needs no grant.
    pub(crate) fn is_empty(&self) -> bool {
        self.asks().next().is_none()
    }
}

impl GrantOptions {
    /// The grant that these choices make of `request`.
    ///
    /// `manifest` and `digest` identify the plugin that asks. `earlier` is the grant on record
    /// under its name.
    pub(crate) fn grant(
        &self,
        request: &PluginRequest,
        manifest: &str,
        digest: Option<Digest>,
        earlier: Option<&Grant>,
    ) -> Result<Grant, String> {
        let earlier = earlier.filter(|earlier| earlier.belongs_to(manifest));
        let is_pinned = self.pin || earlier.is_some_and(|earlier| earlier.sha256.is_some());
        let mut grant = Grant {
            sha256: digest.filter(|_| is_pinned),
            manifest: Some(manifest.to_owned()),
            asked: Some(request.clone()),
            ..Grant::default()
        };
        let proposal = Proposal {
            request,
            options: self,
            earlier,
        };
        for rules in ALL {
            rules.propose(&proposal, &mut grant)?;
        }
        Ok(grant)
    }
}

impl Grant {
    /// Each item that this grant gives, in words for the operator.
    pub(crate) fn terms(&self) -> Vec<String> {
        let mut terms: Vec<String> = ALL
            .iter()
            .flat_map(|rules| rules.describe_grant(self))
            .collect();
        if let Some(digest) = self.sha256 {
            terms.push(format!(
                "all this only while its component is {}",
                digest.short()
            ));
        }
        terms
    }

    /// The reasons why this grant does not hold for a plugin as it now stands. It holds if there are none.
    pub(crate) fn shortfalls(
        &self,
        manifest: &str,
        digest: Option<Digest>,
        request: &PluginRequest,
    ) -> Vec<String> {
        if !self.belongs_to(manifest) {
            return vec!["its grant belongs to another manifest of the same name".to_owned()];
        }
        let unanswered = ALL.iter().flat_map(|rules| rules.unanswered(request, self));
        let mut shortfalls: Vec<String> = unanswered
            .map(|item| format!("it asks to {item}"))
            .collect();
        if let Some(shown) = &self.asked {
            shortfalls.extend(restrictions::loosened(shown, request));
        }
        if self.sha256.is_some() && self.sha256 != digest {
            shortfalls.push("its component is not the one that the grant is pinned to".to_owned());
        }
        shortfalls
    }

    /// The rights that this grant gives in `process`, or what is still missing for that.
    ///
    /// The grant must have no [`Self::shortfalls`].
    pub(crate) fn rights(
        &self,
        request: &PluginRequest,
        process: &Process<'_>,
    ) -> Result<Rights, String> {
        let mut rights = Rights::default();
        for rules in ALL {
            rules.resolve(request, self, process, &mut rights)?;
        }
        Ok(rights)
    }
}
