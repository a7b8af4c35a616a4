//! Installing plugins, through the real binary. `external/` does it with a real registry, cosign and npm's servers.

mod drafts;
#[cfg(target_os = "linux")]
mod faults;
mod import;
mod local;
mod npm;
mod oci;
mod registry;
mod versions;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::{Bay, Ran, component};

/// Writes `author/demo.yaml`, which offers these tools of the probe and has these further keys.
fn author(bay: &Bay, version: &str, tools: &[&str], keys: &str) -> String {
    let tools: Vec<_> = tools
        .iter()
        .map(|name| format!("{{ name: {name} }}"))
        .collect();
    bay.write("author/demo.wasm", fs::read(component("probe")).unwrap());
    let manifest = format!(
        "name: demo\nversion: {version}\ntools: [{}]\n{keys}",
        tools.join(", ")
    );
    bay.write("author/demo.yaml", manifest)
        .display()
        .to_string()
}

/// Every file in the manifests folder with its checksum, and every folder.
fn contents(bay: &Bay) -> BTreeMap<PathBuf, u32> {
    fn walk(root: &Path, folder: &Path, found: &mut BTreeMap<PathBuf, u32>) {
        for entry in fs::read_dir(folder).unwrap() {
            let path = entry.unwrap().path();
            let checksum = crc32fast::hash(&fs::read(&path).unwrap_or_default());
            found.insert(path.strip_prefix(root).unwrap().to_owned(), checksum);
            if path.is_dir() {
                walk(root, &path, found);
            }
        }
    }
    let mut found = BTreeMap::new();
    walk(&bay.path("manifests"), &bay.path("manifests"), &mut found);
    found
}

impl Bay {
    fn text(&self, relative: &str) -> String {
        fs::read_to_string(self.path(relative)).unwrap()
    }

    fn lock(&self) -> Value {
        serde_yaml::from_str(&self.text("manifests/toolbay.lock")).unwrap()
    }

    /// The version and the status of a tool.
    fn standing(&self, tool: &str) -> String {
        let tools = self.sh("list --json").exits(0).json();
        let found = tools
            .as_array()
            .unwrap()
            .iter()
            .find(|found| found["name"] == tool);
        let text = |value: &Value| value.as_str().unwrap_or("-").to_owned();
        found.map_or("absent".to_owned(), |tool| {
            format!("{} {}", text(&tool["version"]), text(&tool["status"]))
        })
    }

    /// Runs a command that must fail for `cause`, and change nothing.
    #[track_caller]
    fn refuses(&self, line: &str, cause: &str) -> Ran {
        let before = contents(self);
        let ran = self.sh(line).says(cause);
        assert!(matches!(ran.code, Some(1 | 2)), "{ran:#?}");
        assert_eq!(contents(self), before);
        ran
    }

    /// Another machine, which has this one's lock and nothing else.
    fn colleague(&self) -> Self {
        let other = Self::new();
        other.write(
            "manifests/toolbay.lock",
            self.text("manifests/toolbay.lock"),
        );
        other
    }
}
