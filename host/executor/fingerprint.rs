//! What makes a later call "the same call", for an approval or an idempotency key.
//!
//! The store keeps these hashes, so their parts must keep their form from release to release.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::Job;
use crate::base::digest::Digest;
use crate::store::Fingerprint;

impl Job<'_> {
    /// What must be the same for a call to count as a repeat of an earlier one with its idempotency key.
    pub(super) fn key_fingerprint(&self) -> Fingerprint {
        self.fingerprint(json!([self.tool.name(), self.call.arguments]))
    }

    /// What must be the same for an approval to hold.
    pub(super) fn approval_fingerprint(&self) -> Fingerprint {
        // The entry point counts too, since a manifest could point the same name at another function.
        let entry_point = match &self.tool.definition.entry_point {
            Some(entry_point) => format!("Some({entry_point})"),
            None => "None".to_owned(),
        };
        let principal = self.call.principal.name();
        let digest = self.tool.resolved.plugin.digest();
        self.fingerprint(json!([
            principal,
            self.tool.name(),
            self.call.arguments,
            digest,
            entry_point
        ]))
    }

    fn fingerprint(&self, mut parts: Value) -> Fingerprint {
        parts.sort_all_objects();
        let without_folders = Digest::of(parts.to_string());
        let with_folders = json!([without_folders, self.reachable_folders()]);
        Fingerprint {
            current: Digest::of(with_folders.to_string()),
            without_folders,
        }
    }

    /// Where each folder is that the call can reach, itself or through dependencies.
    ///
    /// Processes that share a store bind folders differently, and the same arguments then name other files.
    fn reachable_folders(&self) -> BTreeMap<String, Digest> {
        let mut folders = BTreeMap::new();
        let mut plugins = vec![&self.tool.resolved.plugin.name];
        let mut visited = 0;
        while let Some(&plugin) = plugins.get(visited) {
            visited += 1;
            let resolved = self.snapshot.plugins.get(plugin);
            let Some(rights) = resolved.and_then(|resolved| resolved.rights.as_ref()) else {
                continue;
            };
            for mount in &rights.folders {
                let root = Digest::of(mount.root.as_os_str().as_encoded_bytes());
                folders.insert(format!("{plugin}.{}", mount.name), root);
            }
            for dependency in &rights.dependencies {
                if !plugins.contains(&dependency) {
                    plugins.push(dependency);
                }
            }
        }
        folders
    }
}
