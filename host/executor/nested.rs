//! Calls that one tool makes to another. They gain nothing that the first call did not have.

use std::sync::Arc;
use std::time::Instant;

use futures_util::FutureExt as _;
use serde_json::Value;

use super::{Executor, Job};
use crate::backend::NestedCalls;
use crate::base::name::Name;
use crate::catalog::Tool;
use crate::model::{Call, CallError, ErrorCode, HostLimits};

const MAX_DEPTH: usize = HostLimits::NESTING as usize;

/// What a nested call inherits.
pub(super) struct Parent {
    pub(super) id: String,
    pub(super) deadline: Instant,
    pub(super) read_only: bool,
    /// The plugins that are waiting, the first caller first.
    chain: Vec<Name>,
    /// The plugins that the last of them was granted.
    dependencies: Vec<Name>,
}

impl Parent {
    pub(super) fn may_call(&self, tool: &Tool) -> Result<(), CallError> {
        let (name, plugin) = (tool.name(), &tool.installed.plugin.name);
        let caller = self.chain.last().map_or("", |caller| caller);
        let cause = if !self.dependencies.contains(plugin) {
            format!("it must list `{plugin}` under `dependencies`, and be granted that")
        } else if self.read_only && !tool.policy.read_only {
            "a read-only call may call only read-only tools".to_owned()
        } else if self.chain.contains(plugin) {
            format!("`{plugin}` is already waiting for this call")
        } else if self.chain.len() > MAX_DEPTH {
            format!("calls nest at most {MAX_DEPTH} deep")
        } else {
            return Ok(());
        };
        Err(ErrorCode::PermissionDenied
            .because(format!("`{caller}` may not call `{name}`: {cause}")))
    }
}

impl Executor {
    /// The way for the guest of `job` to call other tools.
    pub(super) fn nested_calls(
        self: &Arc<Self>,
        job: &Job<'_>,
        id: &str,
        deadline: Instant,
        read_only: bool,
    ) -> NestedCalls {
        let (executor, installed, id) = (self.clone(), job.tool.installed.clone(), id.to_owned());
        let ancestors = job
            .parent
            .map(|parent| parent.chain.clone())
            .unwrap_or_default();
        let (principal, traceparent) = (job.call.principal.clone(), job.call.traceparent.clone());
        Box::new(move |tool, arguments| {
            let parent = Parent {
                id: id.clone(),
                deadline,
                read_only,
                chain: ancestors
                    .iter()
                    .chain([&installed.plugin.name])
                    .cloned()
                    .collect(),
                dependencies: installed
                    .rights
                    .iter()
                    .flat_map(|rights| rights.dependencies.clone())
                    .collect(),
            };
            let call = Call::new(tool, Value::String(arguments)).principal(principal.clone());
            let (executor, call) = (
                executor.clone(),
                Call {
                    traceparent: traceparent.clone(),
                    ..call
                },
            );
            async move { executor.call_from(Some(&parent), call).await }.boxed()
        })
    }
}
