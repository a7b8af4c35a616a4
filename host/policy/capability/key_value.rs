//! The rules of `key_value`: data that a plugin keeps in the state from one call to the next.

use super::{Capability, Process, Proposal, manifest_key};
use crate::base::document::KeyError;
use crate::base::units::Size;
use crate::model::{Capabilities, Grant, KeySpace, PluginRequest, Rights};
use crate::policy::command::GrantFlags;
use crate::policy::exposure::HostResource;
use crate::policy::{GrantCommand, Reach};

pub(super) struct KeyValue;

impl Capability for KeyValue {
    fn validate(&self, asked: &Capabilities) -> Result<(), KeyError> {
        if asked.key_value == Some(Size(0)) {
            let message = "nothing would fit: ask for a size such as `10MiB`, or leave the key out";
            return Err(manifest_key("key_value").error(message));
        }
        Ok(())
    }

    fn describe_request(&self, request: &PluginRequest) -> Vec<String> {
        Vec::from_iter(request.capabilities.key_value.map(describe))
    }

    fn describe_grant(&self, grant: &Grant) -> Vec<String> {
        let term = |quota| format!("{quota} for keys and values of its own");
        Vec::from_iter(grant.key_value.map(term))
    }

    /// A plugin can work with less room than the operator was shown, or with none.
    fn unanswered(&self, request: &PluginRequest, grant: &Grant) -> Vec<String> {
        let shown = grant.asked.as_ref();
        let shown = shown.and_then(|shown| shown.capabilities.key_value);
        let answered = shown.max(grant.key_value);
        let asked = request.capabilities.key_value;
        Vec::from_iter(asked.filter(|_| asked > answered).map(describe))
    }

    fn propose(&self, proposal: &Proposal<'_>, grant: &mut Grant) -> Result<(), String> {
        grant.key_value = proposal.request.capabilities.key_value;
        Ok(())
    }

    /// No flag chooses the quota.
    fn suggest(&self, _: &GrantCommand<'_>, _: &mut GrantFlags) {}

    fn resolve(
        &self,
        request: &PluginRequest,
        grant: &Grant,
        process: &Process<'_>,
        rights: &mut Rights,
    ) -> Result<(), String> {
        if let (Some(asked), Some(granted)) = (request.capabilities.key_value, grant.key_value) {
            rights.key_value = Some(KeySpace {
                plugin: process.plugin.clone(),
                manifest: process.manifest.to_owned(),
                principal: String::new(),
                quota: asked.min(granted),
            });
        }
        Ok(())
    }

    /// The plugin changes only its own data, which adds no risk.
    fn reach(&self, request: &PluginRequest, rights: Option<&Rights>) -> Reach {
        let has_effects = match rights {
            Some(rights) => rights.key_value.is_some(),
            None => request.capabilities.key_value.is_some(),
        };
        Reach {
            has_effects,
            ..Reach::default()
        }
    }

    fn granted_resources(&self, _: &Grant) -> Vec<HostResource> {
        Vec::new()
    }

    fn held_resources(&self, _: &Rights) -> Vec<HostResource> {
        Vec::new()
    }
}

fn describe(quota: Size) -> String {
    format!("keep up to {quota} of keys and values between calls")
}
