//! What exists, and for whom. It runs nothing.

mod current;
mod dependencies;
pub(crate) mod describe;
mod loader;
mod names;
mod plugin;
mod resolve;
mod search;
mod tool;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, OnceLock};

pub(crate) use self::current::{Catalog, Wake};
pub(crate) use self::loader::{Loader, Scan};
pub(crate) use self::plugin::{Obstacle, ResolvedPlugin, merged_config};
pub(crate) use self::resolve::{SnapshotInputs, resolve};
use self::search::Index;
pub(crate) use self::tool::Tool;
use crate::base::digest::Digest;
use crate::base::error::Problem;
use crate::base::name::Name;
use crate::config::OperatorFile;
use crate::model::Principal;
use crate::policy::Redactor;

/// The catalogue at one moment. What is shown and what can be called both come from here.
#[derive(Default)]
pub(crate) struct Snapshot {
    /// Sorted by name.
    pub(crate) tools: Vec<Arc<Tool>>,
    by_name: HashMap<Name, Arc<Tool>>,
    pub(crate) plugins: BTreeMap<Name, Arc<ResolvedPlugin>>,
    pub(crate) problems: Vec<Problem>,
    pub(crate) operator: Arc<OperatorFile>,
    /// The digests of the bearer tokens that could be read.
    pub(crate) tokens: Vec<(Digest, Principal)>,
    /// Knows every granted secret.
    pub(crate) redactor: Option<Arc<Redactor>>,
    /// Built at the first search, and shared with later snapshots that define the same tools.
    index: Arc<OnceLock<Index>>,
}

impl Snapshot {
    pub(crate) fn tool(&self, name: &str) -> Option<&Arc<Tool>> {
        self.by_name.get(name)
    }

    /// The tools that `principal` may know of, whatever their status.
    pub(crate) fn visible<'a>(
        &'a self,
        principal: &Principal,
    ) -> impl Iterator<Item = &'a Arc<Tool>> {
        self.tools
            .iter()
            .filter(|tool| tool.is_visible_to(principal))
    }

    /// The tools that a model acting as `principal` is offered: exactly those that it can call.
    pub(crate) fn offered<'a>(
        &'a self,
        principal: &Principal,
    ) -> impl Iterator<Item = &'a Arc<Tool>> {
        self.tools
            .iter()
            .filter(|tool| tool.is_offered_to(principal))
    }

    /// The best matches for `query` among the tools that pass `keep`, best first.
    pub(crate) fn search(
        &self,
        query: &str,
        limit: usize,
        keep: impl Fn(&Tool) -> bool,
    ) -> Vec<&Arc<Tool>> {
        let index = self
            .index
            .get_or_init(|| Index::new(self.tools.iter().map(|tool| &*tool.definition)));
        let ranked = index
            .rank(query)
            .into_iter()
            .map(|position| &self.tools[position]);
        ranked.filter(|tool| keep(tool)).take(limit).collect()
    }

    pub(crate) fn is_loading(&self) -> bool {
        self.plugins
            .values()
            .any(|installed| installed.is_loading())
    }

    /// Whether anyone could tell the two apart.
    pub(crate) fn differs_from(&self, other: &Self) -> bool {
        self.tools != other.tools
            || self.problems != other.problems
            || self.tokens != other.tokens
            || self.operator != other.operator
            || self.plugins != other.plugins
    }

    /// Takes over the search index of `previous`, if it still fits.
    fn inherit_index(&mut self, previous: &Self) {
        let definitions = |snapshot: &Self| -> Vec<_> {
            snapshot
                .tools
                .iter()
                .map(|tool| Arc::as_ptr(&tool.definition))
                .collect()
        };
        if definitions(self) == definitions(previous) {
            self.index = previous.index.clone();
        }
    }
}
