//! Running the calls that one tool makes to another.
//!
//! A nested call takes every step that a direct call does, as the same principal. The [`Caller`] that
//! goes with it holds it to the first call's dependencies, deadline and read-only mode.

use std::sync::Arc;

use futures_util::FutureExt as _;
use serde_json::Value;

use super::{Executor, Job};
use crate::backend::{Caller, GuestContext, NestedCalls};
use crate::model::Call;

impl Executor {
    /// The way for the guest of `job`, which has this context, to call other tools.
    pub(super) fn nested_calls(
        self: &Arc<Self>,
        job: &Job<'_>,
        context: &GuestContext,
    ) -> NestedCalls {
        let executor = self.clone();
        let ancestors = job
            .caller
            .map(|caller| caller.chain.clone())
            .unwrap_or_default();
        let plugin = job.tool.resolved.plugin.name.clone();
        let call_id = context.call_id.clone();
        let principal = context.principal.clone();
        let session = context.session.clone();
        let traceparent = context.traceparent.clone();
        let GuestContext {
            deadline,
            read_only,
            ..
        } = *context;

        Box::new(move |dependencies, tool, arguments| {
            let mut chain = ancestors.clone();
            chain.push(plugin.clone());
            let caller = Caller {
                call_id: call_id.clone(),
                deadline,
                read_only,
                chain,
                dependencies,
            };
            let mut call = Call::new(tool, Value::String(arguments)).principal(principal.clone());
            call.session.clone_from(&session);
            call.traceparent.clone_from(&traceparent);
            let executor = executor.clone();
            async move { executor.call_from(Some(&caller), call).await }.boxed()
        })
    }
}
