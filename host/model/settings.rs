//! What was changed at run time, and which manifest owns each name.
//!
//! The store keeps both. It keeps [`Settings`] as JSON, so the names of their fields must never change.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::name::Name;
use crate::model::Grant;

/// The changes made at run time. They apply on top of the manifests and the operator file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Settings {
    /// Whether each tool is enabled. The key is the tool's own name, so that renaming its plugin does not
    /// turn it back on.
    pub(crate) tools: BTreeMap<Name, Change<bool>>,
    pub(crate) plugins: BTreeMap<Name, PluginSettings>,
}

/// The changes made at run time to one plugin.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct PluginSettings {
    /// The switch for tools that have none of their own.
    pub(crate) enabled: Option<Change<bool>>,
    pub(crate) config: BTreeMap<String, Change<Value>>,
    /// A grant made at run time, which replaces the one in the operator file.
    pub(crate) grant: Option<Grant>,
    /// Whether the grant in the operator file has been revoked.
    pub(crate) revoked: bool,
    /// How often the plugin has been revoked. Another process can tell from this that a revocation
    /// happened, even if a new grant followed before it looked.
    pub(crate) revocations: u64,
    pub(crate) first_use: Option<FirstUse>,
}

/// A value that was set at run time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Change<T> {
    pub(crate) value: T,
    /// Whether the operator set it. Only the operator's changes win over the operator file.
    pub(crate) by_operator: bool,
}

/// Ties a grant in the operator file to the manifest that first used it, until the operator edits that grant.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct FirstUse {
    /// The grant as it stood in the operator file.
    pub(crate) written: Grant,
    /// `written`, with its `manifest` and `asked` filled in.
    pub(crate) completed: Grant,
}

impl Settings {
    /// The settings of the plugin `name`, which are added if it has none yet.
    pub(crate) fn plugin_mut(&mut self, name: &Name) -> &mut PluginSettings {
        self.plugins.entry(name.clone()).or_default()
    }
}

/// What a name stands for. A plugin and a tool may have the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum NameKind {
    Plugin,
    Tool,
}

/// The manifest that was first to use a name. It keeps the name against any that come later.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Owner {
    /// The manifest's path within the manifests folder.
    pub(crate) manifest: String,
    pub(crate) since: Timestamp,
}

/// The owner of each name.
pub(crate) type Owners = HashMap<(NameKind, Name), Owner>;

/// How a scan changed the [`Owners`].
#[derive(Debug, Default)]
pub(crate) struct OwnerChanges {
    pub(crate) released: Vec<((NameKind, Name), Owner)>,
    pub(crate) claimed: Vec<((NameKind, Name), Owner)>,
}
