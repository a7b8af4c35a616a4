//! The catalogue at one moment.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, OnceLock, Weak};

use super::search::{Index, SemanticIndex};
use super::{ResolvedPlugin, Tool};
use crate::base::digest::Digest;
use crate::base::error::Problem;
use crate::base::name::Name;
use crate::config::OperatorFile;
use crate::model::{Lifetime, Principal};
use crate::policy::Redactor;

/// Every plugin and tool, with all settings applied. What is shown and what can be called both come from here.
#[derive(Default)]
pub(crate) struct Snapshot {
    /// Sorted by name.
    pub(crate) tools: Vec<Arc<Tool>>,
    pub(super) tools_by_name: HashMap<Name, Arc<Tool>>,
    pub(crate) plugins: BTreeMap<Name, Arc<ResolvedPlugin>>,
    /// Every grant on record, even one whose plugin's manifest is gone.
    pub(super) grants: BTreeMap<Name, StandingGrant>,
    /// For each plugin that keeps state between calls, how long that state may last. Set on publishing.
    pub(super) state_lifetimes: BTreeMap<Name, Lifetime>,
    pub(crate) problems: Vec<Problem>,
    pub(crate) operator: Arc<OperatorFile>,
    /// The digest of each bearer token that could be read, with its principal.
    pub(crate) tokens: Vec<(Digest, Principal)>,
    /// Knows every granted secret.
    pub(crate) redactor: Option<Arc<Redactor>>,
    /// Built at the first search, and shared with later snapshots that define the same tools.
    pub(super) index: Arc<OnceLock<Index>>,
}

/// Stands for the definitions of all the tools. It is equal for snapshots that define the very same ones.
#[derive(Clone)]
pub(crate) struct ToolSet(Weak<OnceLock<Index>>);

impl PartialEq for ToolSet {
    fn eq(&self, other: &Self) -> bool {
        self.0.ptr_eq(&other.0)
    }
}

/// What a running call needs to know of its plugin's grant as it stands now.
#[derive(PartialEq)]
pub(super) struct StandingGrant {
    /// How often the plugin has been revoked before this grant.
    pub(super) revocations: u64,
    pub(super) dependencies: Vec<Name>,
}

impl Snapshot {
    pub(crate) fn tool(&self, name: &str) -> Option<&Arc<Tool>> {
        self.tools_by_name.get(name)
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

    pub(crate) fn tool_set(&self) -> ToolSet {
        ToolSet(Arc::downgrade(&self.index))
    }

    /// The best matches for `query` among the tools that pass `keep`, best first.
    ///
    /// `by_meaning` must have been made for the same [`ToolSet`].
    pub(crate) fn search(
        &self,
        query: &str,
        by_meaning: Option<&SemanticIndex>,
        limit: usize,
        keep: impl Fn(&Tool) -> bool,
    ) -> Vec<&Arc<Tool>> {
        let definitions = self.tools.iter().map(|tool| &*tool.definition);
        let index = self.index.get_or_init(|| Index::new(definitions));
        let ranked = index
            .rank(query, by_meaning)
            .into_iter()
            .map(|position| &self.tools[position]);
        ranked.filter(|tool| keep(tool)).take(limit).collect()
    }

    /// Whether the grant that `plugin` had in `earlier` has been taken back since.
    pub(crate) fn has_revoked(&self, plugin: &str, earlier: &Self) -> bool {
        let revocations = |snapshot: &Self| Some(snapshot.grants.get(plugin)?.revocations);
        revocations(earlier).is_some_and(|before| revocations(self) != Some(before))
    }

    /// Whether the grant of `plugin` lets it call the tools of `dependency`.
    pub(crate) fn grants_dependency(&self, plugin: &str, dependency: &Name) -> bool {
        let grant = self.grants.get(plugin);
        grant.is_some_and(|grant| grant.dependencies.contains(dependency))
    }

    /// Whether any plugin has yet to describe its tools.
    pub(crate) fn is_loading(&self) -> bool {
        self.plugins.values().any(|plugin| plugin.is_loading())
    }

    /// Whether anyone could tell the two apart.
    pub(super) fn differs_from(&self, other: &Self) -> bool {
        self.tools != other.tools
            || self.problems != other.problems
            || self.grants != other.grants
            || self.tokens != other.tokens
            || self.operator != other.operator
            || self.plugins != other.plugins
    }

    /// Takes over the search index of `previous`, if both have the very same definitions.
    pub(super) fn inherit_index(&mut self, previous: &Self) {
        let definition = |tool: &Arc<Tool>| Arc::as_ptr(&tool.definition);
        if self
            .tools
            .iter()
            .map(definition)
            .eq(previous.tools.iter().map(definition))
        {
            self.index = previous.index.clone();
        }
    }
}
