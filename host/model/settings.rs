//! What was changed at run time, and who owns each name. The state database keeps both.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::name::Name;
use crate::model::Grant;

/// The third layer of settings, over the manifests and the operator file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Settings {
    /// Switches are kept by the tool's own name, so that renaming its plugin does not turn it back on.
    pub(crate) tools: BTreeMap<Name, Change<bool>>,
    pub(crate) plugins: BTreeMap<Name, PluginSettings>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct PluginSettings {
    /// The switch for tools that have none of their own.
    pub(crate) enabled: Option<Change<bool>>,
    pub(crate) config: BTreeMap<String, Change<Value>>,
    pub(crate) grant: Option<Grant>,
    /// The operator file's grant no longer counts.
    pub(crate) revoked: bool,
    pub(crate) first_use: Option<FirstUse>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Change<T> {
    pub(crate) value: T,
    /// Only the operator's own changes win over the operator file.
    pub(crate) by_operator: bool,
}

/// Ties a grant in the operator file to the manifest that first used it, until the operator edits that grant.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct FirstUse {
    pub(crate) written: Grant,
    /// `written`, with its `manifest` and `asked` filled in.
    pub(crate) completed: Grant,
}

impl Settings {
    pub(crate) fn plugin_mut(&mut self, name: &Name) -> &mut PluginSettings {
        self.plugins.entry(name.clone()).or_default()
    }
}

/// Plugins and tools have separate names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum NameKind {
    Plugin,
    Tool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Owner {
    /// The manifest's path within the manifests folder.
    pub(crate) manifest: String,
    pub(crate) since: Timestamp,
}

pub(crate) type Owners = HashMap<(NameKind, Name), Owner>;

/// How a scan changed the [`Owners`].
#[derive(Debug, Default)]
pub(crate) struct OwnerChanges {
    pub(crate) released: Vec<((NameKind, Name), Owner)>,
    pub(crate) claimed: Vec<((NameKind, Name), Owner)>,
}
