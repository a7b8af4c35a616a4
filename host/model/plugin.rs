//! A plugin and its tools as they were loaded, before any setting or grant applies.

use std::path::PathBuf;
use std::sync::Arc;

use crate::backend::Entry;
use crate::base::name::Name;
use crate::model::{Example, LimitChanges, Restrictions, Risk, Runtime, Version};
use crate::schema::Schema;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ManifestPath {
    /// The path within the manifests folder, with `/` between its parts. Names and grants belong to it.
    pub(crate) key: String,
    pub(crate) file: PathBuf,
}

/// What listings show, and nothing depends on.
#[derive(Clone, Debug, Default)]
pub(crate) struct PluginMetadata {
    pub(crate) display_name: Option<String>,
    pub(crate) description: Option<String>,
    pub(crate) version: Option<Version>,
    pub(crate) author: Option<String>,
    pub(crate) category: Option<String>,
    pub(crate) runtime: Option<Runtime>,
}

/// A tool, as its author defined it.
pub(crate) struct ToolDefinition {
    pub(crate) name: Name,
    pub(crate) display_name: Option<String>,
    pub(crate) description: String,
    /// The plugin's, then its own.
    pub(crate) tags: Vec<String>,
    pub(crate) search_hints: Vec<String>,
    pub(crate) examples: Vec<Example>,
    /// An example in words.
    pub(crate) example: Option<String>,
    pub(crate) input: Arc<Schema>,
    pub(crate) output: Option<Arc<Schema>>,
    /// Where in the component it starts.
    pub(crate) entry: Option<Entry>,
    /// `None` leaves it to what the sandbox proves.
    pub(crate) read_only: Option<bool>,
    /// `None` leaves it to what the sandbox proves.
    pub(crate) concurrency_safe: Option<bool>,
    pub(crate) destructive: bool,
    pub(crate) risk: Risk,
    pub(crate) requires_approval: bool,
    pub(crate) roles: Vec<String>,
    pub(crate) deferred: bool,
    pub(crate) limits: LimitChanges,
}

impl ToolDefinition {
    /// A tool with every optional key left out.
    pub(crate) fn new(name: Name, description: String, input: Arc<Schema>) -> Self {
        Self {
            name,
            display_name: None,
            description,
            tags: Vec::new(),
            search_hints: Vec::new(),
            examples: Vec::new(),
            example: None,
            input,
            output: None,
            entry: None,
            read_only: None,
            concurrency_safe: None,
            destructive: false,
            risk: Risk::Low,
            requires_approval: false,
            roles: Vec::new(),
            deferred: false,
            limits: LimitChanges::default(),
        }
    }

    pub(crate) fn guard(&self) -> Restrictions {
        Restrictions {
            read_only: self.read_only == Some(true),
            requires_approval: self.requires_approval,
            roles: self.roles.clone(),
        }
    }
}
