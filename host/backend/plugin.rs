//! A plugin as it was loaded, before any setting or grant applies.

use std::sync::Arc;

use super::{Handler, Source};
use crate::base::digest::Digest;
use crate::base::name::Name;
use crate::model::{
    Config, Dependency, LimitChanges, ManifestPath, PluginMetadata, PluginRequest, ToolDefinition,
};
use crate::schema::Schema;

pub(crate) struct Plugin {
    pub(crate) name: Name,
    /// A native tool has no manifest.
    pub(crate) manifest: Option<ManifestPath>,
    pub(crate) about: PluginMetadata,
    pub(crate) enabled: bool,
    pub(crate) dependencies: Vec<Dependency>,
    pub(crate) request: PluginRequest,
    pub(crate) config: Config,
    pub(crate) config_schema: Option<Schema>,
    pub(crate) limits: LimitChanges,
    pub(crate) body: Body,
    /// If the component turns out not to compile, an earlier version will serve in its place.
    pub(crate) has_fallback: bool,
    /// While the body is loading or broken, these are only what the manifest names.
    pub(crate) tools: Vec<Arc<ToolDefinition>>,
}

pub(crate) enum Body {
    Component(Arc<Source>),
    Native(Handler),
    /// The component has yet to run and describe itself.
    Loading(Arc<Source>),
    /// Why it cannot be loaded.
    Broken(String),
}

impl Plugin {
    pub(crate) fn digest(&self) -> Option<Digest> {
        match &self.body {
            Body::Component(source) | Body::Loading(source) => Some(source.digest),
            Body::Native(_) | Body::Broken(_) => None,
        }
    }

    /// Whether its tools are really known.
    pub(crate) fn is_loaded(&self) -> bool {
        matches!(self.body, Body::Component(_) | Body::Native(_))
    }
}
