//! Finding the tool, and deciding whether this caller may use it now.

use std::sync::Arc;

use serde_json::json;

use super::{Executor, Job, Parent};
use crate::call::Call;
use crate::error::Severity;
use crate::outcome::{CallError, ErrorCode};
use crate::principal::Principal;
use crate::registry::{Snapshot, Tool};
use crate::schema::json_len;
use crate::text::{excerpt, near, quoted_list};

impl Executor {
    /// The snapshot to run `call` by. If its tool may be among those still loading, this waits for them.
    pub(super) async fn snapshot_for(&self, call: &Call) -> Result<Arc<Snapshot>, CallError> {
        let has_tool =
            |snapshot: &Snapshot| snapshot.tool(&call.name).is_some_and(|tool| !tool.installed.is_loading());
        let snapshot = self.catalogue.current();
        if has_tool(&snapshot) || !snapshot.is_loading() {
            return Ok(snapshot);
        }
        let _place = self.admission.queue(json_len(&call.arguments))?;
        Ok(Box::pin(self.catalogue.loaded_until(has_tool)).await)
    }

    pub(super) fn look_up(
        &self,
        snapshot: &Snapshot,
        call: &Call,
        parent: Option<&Parent>,
    ) -> Result<Arc<Tool>, CallError> {
        snapshot.tool(&call.name).cloned().ok_or_else(|| self.not_found(snapshot, call, parent))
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
            && snapshot.problems.iter().any(|problem| problem.severity == Severity::Error)
        {
            message += &format!(" (some files do not load: see `{}`)", self.places.command("check"));
        }
        let error = ErrorCode::ToolNotFound.because(message);
        if suggestions.is_empty() { error } else { error.with_details(json!({ "suggestions": suggestions })) }
    }

    /// A call may have waited long for approval or for its turn. What was taken away meanwhile must stop it.
    pub(super) fn authorise_again(&self, job: &Job<'_>) -> Result<(), CallError> {
        let Some(latest) = self.catalogue.newer_than(&job.snapshot) else { return Ok(()) };
        latest
            .tool(job.tool.name())
            .map_or(Ok(()), |tool| self.authorise(tool, &job.call.principal, job.parent))
    }

    /// The command that a message suggests. A guest reads those of its nested calls, so they name no host path.
    pub(super) fn command_for(&self, caller: &Principal, is_nested: bool, words: &str) -> String {
        let reader = if is_nested { &Principal::anonymous() } else { caller };
        self.places.command_for(reader, words)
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
        if !tool.terms.enabled {
            let command = command(&format!("enable {name}"));
            return Err(ErrorCode::ToolDisabled
                .because(format!("`{name}` is switched off. The operator can run: {command}")));
        }
        tool.terms.obstacle.as_ref().map_or(Ok(()), |obstacle| {
            let (reason, command) = (&obstacle.reason, command(&obstacle.command));
            Err(ErrorCode::ToolUnavailable
                .because(format!("`{name}` is unavailable: {reason}. The operator can run: {command}")))
        })
    }
}
