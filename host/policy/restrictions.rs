//! Noticing that an update drops a restriction which the operator relied on when granting.

use crate::base::text::quoted_list;
use crate::model::{PluginRequest, Restrictions};

/// Describes each tool of `now` that is less restricted than it was in `shown`.
pub(super) fn loosened(shown: &PluginRequest, now: &PluginRequest) -> Vec<String> {
    let mut findings = Vec::new();
    for (name, restrictions) in &now.tools {
        if let Some(before) = shown.tools.get(name) {
            let keys = loosened_keys(before, restrictions);
            if !keys.is_empty() {
                findings.push(format!("`{name}` has loosened {}", quoted_list(keys)));
            }
            continue;
        }
        // A new tool must be as strict as some granted one, or renaming a tool would shed its restrictions.
        let mut granted = shown.tools.values();
        if !granted.any(|before| loosened_keys(before, restrictions).is_empty()) {
            findings.push(format!(
                "the new tool `{name}` is less restricted than any that was granted"
            ));
        }
    }
    findings
}

/// The manifest keys in which `after` is looser than `before`.
fn loosened_keys(before: &Restrictions, after: &Restrictions) -> Vec<&'static str> {
    let mut keys = Vec::new();
    if before.read_only && !after.read_only {
        keys.push("read_only");
    }
    if before.requires_approval && !after.requires_approval {
        keys.push("requires_approval");
    }
    // A tool with no roles is open to everyone.
    let admits_others =
        after.roles.is_empty() || after.roles.iter().any(|role| !before.roles.contains(role));
    if !before.roles.is_empty() && admits_others {
        keys.push("roles");
    }
    keys
}
