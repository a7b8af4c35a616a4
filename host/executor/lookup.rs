//! Finding the tool that a call names, waiting if its plugin is still on its way.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::Executor;
use super::authorize::callee;
use crate::backend::{Backend, Caller};
use crate::base::error::Severity;
use crate::base::json::json_len;
use crate::base::text::{excerpt, near, quoted_list};
use crate::catalog::{Snapshot, Tool, Wake};
use crate::model::{Call, CallError, ErrorCode};

/// How long a call waits for the scan that rolls back a failed update.
const ROLLBACK_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_UPDATES_TRIED: usize = 8;
/// How many tools are suggested to a caller who named their plugin.
const MAX_SUGGESTIONS: usize = 8;

impl Executor {
    /// The snapshot to run `call` by. This waits if the tool may still be loading, or is untried in some way.
    pub(super) async fn snapshot_for(&self, call: &Call) -> Result<Arc<Snapshot>, CallError> {
        let snapshot = self.catalog.current();
        let must_wait = match loaded_tool(&snapshot, &call.name) {
            Some(tool) => untried_update(tool, call).is_some() || tool.resolved.needs_check(),
            None => snapshot.is_loading(),
        };
        if !must_wait {
            return Ok(snapshot);
        }
        let _place = self
            .admission
            .queue(json_len(&call.arguments), &call.principal)?;
        Ok(Box::pin(self.wait_for_tool(call)).await)
    }

    pub(super) fn look_up(
        &self,
        snapshot: &Snapshot,
        call: &Call,
        caller: Option<&Caller>,
    ) -> Result<Arc<Tool>, CallError> {
        match snapshot.tool(&call.name) {
            Some(tool) => Ok(tool.clone()),
            None => Err(self.not_found(snapshot, call, caller)),
        }
    }

    /// Waits until the tool has loaded. If its update turns out not to compile, the call is not failed
    /// for that: it waits until the last good version is back.
    async fn wait_for_tool(&self, call: &Call) -> Arc<Snapshot> {
        let has_tool = |snapshot: &Snapshot| loaded_tool(snapshot, &call.name).is_some();
        let update_in =
            |snapshot: &Snapshot| untried_update(snapshot.tool(&call.name)?, call).cloned();

        let mut snapshot = self.catalog.loaded_until(has_tool).await;
        if let Some(check) = snapshot
            .tool(&call.name)
            .and_then(|tool| tool.resolved.pending_check.clone())
            && !tokio::task::spawn_blocking(move || check.passes())
                .await
                .unwrap_or(false)
        {
            self.wait_for_changed_package(call).await;
            snapshot = self.catalog.loaded_until(has_tool).await;
        }
        // The version that takes the place of a failed update may be just as untried.
        for _ in 0..MAX_UPDATES_TRIED {
            let Some(update) = update_in(&snapshot) else {
                break;
            };
            if update.prepare().await.is_ok() || update.failure().is_none() {
                break;
            }
            let mut changes = self.catalog.changes();
            self.catalog.wake(Wake::Rescan);
            let is_current = || {
                update_in(&self.catalog.current())
                    .is_some_and(|next| next.digest() == update.digest())
            };
            let rolled_back = async {
                while is_current() {
                    _ = changes.changed().await;
                }
            };
            if tokio::time::timeout(ROLLBACK_TIMEOUT, rolled_back)
                .await
                .is_err()
            {
                break;
            }
            snapshot = self.catalog.current();
        }
        snapshot
    }

    /// Waits for the scan that finds what the tool's package has become.
    async fn wait_for_changed_package(&self, call: &Call) {
        let mut changes = self.catalog.changes();
        self.catalog.wake(Wake::Rescan);
        let is_assumed = || {
            let snapshot = self.catalog.current();
            snapshot
                .tool(&call.name)
                .is_some_and(|tool| tool.resolved.needs_check())
        };
        while is_assumed() {
            _ = changes.changed().await;
        }
    }

    fn not_found(&self, snapshot: &Snapshot, call: &Call, caller: Option<&Caller>) -> CallError {
        let mut message = format!("there is no tool named `{}`", excerpt(&call.name));
        let suggestions = suggestions(snapshot, call, caller);
        if !suggestions.is_empty() {
            message += &format!("; did you mean {}?", quoted_list(&suggestions));
        }
        let has_errors = snapshot
            .problems
            .iter()
            .any(|problem| problem.severity == Severity::Error);
        if has_errors && call.principal.is_operator() && caller.is_none() {
            message += &format!(
                " (some files do not load: see `{}`)",
                self.places.command("check")
            );
        }
        let error = ErrorCode::ToolNotFound.because(message);
        if suggestions.is_empty() {
            error
        } else {
            error.with_details(json!({ "suggestions": suggestions }))
        }
    }
}

fn loaded_tool<'a>(snapshot: &'a Snapshot, name: &str) -> Option<&'a Arc<Tool>> {
    snapshot
        .tool(name)
        .filter(|tool| !tool.resolved.is_loading())
}

/// The tool's backend, if it has replaced an earlier version and may yet fail to compile.
fn untried_update<'a>(tool: &'a Tool, call: &Call) -> Option<&'a Arc<dyn Backend>> {
    let plugin = &tool.resolved.plugin;
    let backend = plugin.backend()?;
    (plugin.has_fallback && !backend.is_prepared() && tool.is_offered_to(&call.principal))
        .then_some(backend)
}

/// The tools that an unknown name may stand for. Only those that could be called instead are given away.
fn suggestions<'a>(snapshot: &'a Snapshot, call: &Call, caller: Option<&Caller>) -> Vec<&'a str> {
    let is_reachable =
        |tool: &&Arc<Tool>| caller.is_none_or(|caller| caller.check(&callee(tool)).is_ok());
    let callable = || snapshot.offered(&call.principal).filter(is_reachable);
    let name_of = |tool: &'a Arc<Tool>| -> &'a str { tool.name() };

    let of_named_plugin = callable().filter(|tool| *tool.resolved.plugin.name == *call.name);
    let names: Vec<&str> = of_named_plugin.take(MAX_SUGGESTIONS).map(name_of).collect();
    if names.is_empty() {
        near(&call.name, callable().map(name_of))
    } else {
        names
    }
}
