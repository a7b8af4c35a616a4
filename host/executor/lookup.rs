//! Finding the tool, and deciding whether this caller may use it now.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::{Executor, Job, Parent};
use crate::backend::{Body, Source};
use crate::base::error::Severity;
use crate::base::json::json_len;
use crate::base::text::{excerpt, near, quoted_list};
use crate::catalog::{Snapshot, Tool, Wake};
use crate::model::{Call, CallError, ErrorCode, Principal};

/// How long a call waits for the scan that withdraws a failed update.
const WITHDRAWAL_PATIENCE: Duration = Duration::from_secs(30);
const MAX_UPDATES_TRIED: usize = 8;

impl Executor {
    /// The snapshot to run `call` by. If its tool may still be loading, or has an untried update, this waits.
    pub(super) async fn snapshot_for(&self, call: &Call) -> Result<Arc<Snapshot>, CallError> {
        let has_tool = |snapshot: &Snapshot| {
            snapshot
                .tool(&call.name)
                .is_some_and(|tool| !tool.installed.is_loading())
        };
        let snapshot = self.catalog.current();
        let is_settled = match snapshot.tool(&call.name) {
            Some(tool) if !tool.installed.is_loading() => self.untried_update(tool, call).is_none(),
            _ => !snapshot.is_loading(),
        };
        if is_settled {
            return Ok(snapshot);
        }
        let _place = self.admission.queue(json_len(&call.arguments))?;
        Ok(Box::pin(async {
            self.try_update(self.catalog.loaded_until(has_tool).await, call)
                .await
        })
        .await)
    }

    /// The tool's component, if it replaced another and may yet fail to compile.
    fn untried_update<'a>(&self, tool: &'a Tool, call: &Call) -> Option<&'a Arc<Source>> {
        let plugin = &tool.installed.plugin;
        let (true, Body::Component(source)) = (plugin.has_fallback, &plugin.body) else {
            return None;
        };
        (self.sandbox.prepared(source).is_none() && tool.is_offered_to(&call.principal))
            .then_some(source)
    }

    /// `snapshot`, or if the tool's update does not compile, a later one in which it has been withdrawn.
    async fn try_update(&self, mut snapshot: Arc<Snapshot>, call: &Call) -> Arc<Snapshot> {
        let update = |snapshot: &Snapshot| {
            self.untried_update(snapshot.tool(&call.name)?, call)
                .cloned()
        };
        // What takes the place of a failed update may be as untried.
        for _ in 0..MAX_UPDATES_TRIED {
            let Some(source) = update(&snapshot) else {
                break;
            };
            if self.sandbox.prepare(&source).await.is_ok() || source.failure().is_none() {
                break;
            }
            let mut changes = self.catalog.changes();
            self.catalog.wake(Wake::Rescan);
            let withdrawn = async {
                while update(&self.catalog.current())
                    .is_some_and(|next| next.digest == source.digest)
                {
                    _ = changes.changed().await;
                }
            };
            if tokio::time::timeout(WITHDRAWAL_PATIENCE, withdrawn)
                .await
                .is_err()
            {
                break;
            }
            snapshot = self.catalog.current();
        }
        snapshot
    }

    pub(super) fn look_up(
        &self,
        snapshot: &Snapshot,
        call: &Call,
        parent: Option<&Parent>,
    ) -> Result<Arc<Tool>, CallError> {
        snapshot
            .tool(&call.name)
            .cloned()
            .ok_or_else(|| self.not_found(snapshot, call, parent))
    }

    fn not_found(&self, snapshot: &Snapshot, call: &Call, parent: Option<&Parent>) -> CallError {
        let (name, principal) = (call.name.as_str(), &call.principal);
        let mut message = format!("there is no tool named `{}`", excerpt(name));
        let offered = || {
            snapshot
                .offered(principal)
                .filter(|tool| parent.is_none_or(|parent| parent.may_call(tool).is_ok()))
        };
        let mut suggestions: Vec<&str> = offered()
            .filter(|tool| *tool.installed.plugin.name == *name)
            .take(8)
            .map(|tool| &**tool.name())
            .collect();
        if suggestions.is_empty() {
            suggestions = near(name, offered().map(|tool| &**tool.name()));
        }
        if !suggestions.is_empty() {
            message += &format!("; did you mean {}?", quoted_list(&suggestions));
        }
        if principal.is_operator()
            && parent.is_none()
            && snapshot
                .problems
                .iter()
                .any(|problem| problem.severity == Severity::Error)
        {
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

    /// A call may have waited long for approval or for its turn. What was taken away meanwhile must stop it.
    pub(super) fn authorise_again(&self, job: &Job<'_>) -> Result<(), CallError> {
        let Some(latest) = self.catalog.newer_than(&job.snapshot) else {
            return Ok(());
        };
        latest.tool(job.tool.name()).map_or(Ok(()), |tool| {
            self.authorise(tool, &job.call.principal, job.parent)
        })
    }

    /// The command that a message suggests. A guest reads those of its nested calls, so they name no host path.
    pub(super) fn command_for(&self, caller: &Principal, is_nested: bool, words: &str) -> String {
        let reader = if is_nested {
            &Principal::anonymous()
        } else {
            caller
        };
        reader.suggested_command(&self.places, words)
    }

    /// The right to call comes first, so that a stranger learns nothing of the tool's status.
    pub(super) fn authorise(
        &self,
        tool: &Tool,
        principal: &Principal,
        parent: Option<&Parent>,
    ) -> Result<(), CallError> {
        let name = tool.name();
        if !tool.is_visible_to(principal) {
            return Err(ErrorCode::PermissionDenied.because(format!(
                "`{}` may not call `{name}`: the operator can change its `roles` or `tools` in the operator file",
                principal.name()
            )));
        }
        parent.map_or(Ok(()), |parent| parent.may_call(tool))?;
        let command = |words: &str| self.command_for(principal, parent.is_some(), words);
        if !tool.policy.enabled {
            let command = command(&format!("enable {name}"));
            return Err(ErrorCode::ToolDisabled.because(format!(
                "`{name}` is switched off. The operator can run: {command}"
            )));
        }
        tool.policy.obstacle.as_ref().map_or(Ok(()), |obstacle| {
            let (reason, command) = (&obstacle.reason, command(&obstacle.command));
            Err(ErrorCode::ToolUnavailable.because(format!(
                "`{name}` is unavailable: {reason}. The operator can run: {command}"
            )))
        })
    }
}
