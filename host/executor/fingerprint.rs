//! What makes a later call "the same call", for an approval or an idempotency key.
//!
//! The store keeps these hashes, so their parts must keep their form from release to release.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::Job;
use crate::base::digest::Digest;
use crate::store::Fingerprint;

impl Job<'_> {
    /// What must be the same for a call to count as a repeat of an earlier one with its idempotency key.
    pub(super) fn key_fingerprint(&self) -> Fingerprint {
        self.fingerprint((self.tool.name(), SortedKeys(&self.call.arguments)))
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
        let arguments = SortedKeys(&self.call.arguments);
        self.fingerprint((principal, self.tool.name(), arguments, digest, entry_point))
    }

    fn fingerprint(&self, parts: impl Serialize) -> Fingerprint {
        let json = serde_json::to_vec(&parts).expect("texts and JSON values can be written");
        let without_folders = Digest::of(json);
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

/// Writes a value with the keys of each object in order, and without copying it.
struct SortedKeys<'a>(&'a Value);

impl Serialize for SortedKeys<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Array(items) => serializer.collect_seq(items.iter().map(SortedKeys)),
            Value::Object(members) => {
                let members = members.iter().map(|(key, value)| (key, SortedKeys(value)));
                BTreeMap::from_iter(members).serialize(serializer)
            }
            scalar => scalar.serialize(serializer),
        }
    }
}
