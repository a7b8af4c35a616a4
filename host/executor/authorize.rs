//! Deciding whether a caller may use a tool now.

use std::sync::Arc;

use super::{CallRecorder, Executor, Job};
use crate::backend::{Callee, Caller};
use crate::catalog::{Snapshot, Tool};
use crate::model::{Call, CallError, ErrorCode, Principal, Rights};

impl Executor {
    /// Refuses a call that `principal` may not make, or whose tool cannot be called.
    pub(super) fn authorize(
        &self,
        tool: &Tool,
        snapshot: &Snapshot,
        principal: &Principal,
        caller: Option<&Caller>,
    ) -> Result<(), CallError> {
        let name = tool.name();
        // The right to call comes first, so that a stranger learns nothing of the tool's status.
        if !tool.is_visible_to(principal) {
            return Err(ErrorCode::PermissionDenied.because(format!(
                "`{}` may not call `{name}`: the operator can change its `roles` or `tools` in the operator file",
                principal.name()
            )));
        }
        if let Some(caller) = caller {
            caller.check(&callee(tool))?;
            check_dependency_is_still_granted(caller, tool, snapshot)?;
        }

        let remedy = |words: &str| self.remedy(principal, caller, words);
        if !tool.policy.enabled {
            let remedy = remedy(&format!("enable {name}"));
            return Err(
                ErrorCode::ToolDisabled.because(format!("`{name}` is switched off. {remedy}"))
            );
        }
        if let Some(obstacle) = &tool.policy.obstacle {
            let message = format!(
                "`{name}` is unavailable: {}. {}",
                obstacle.reason,
                remedy(&obstacle.command)
            );
            return Err(ErrorCode::ToolUnavailable.because(message));
        }
        rights_for(tool, principal)?;
        self.state_contact
            .check(snapshot.operator.host.state_grace.0)
    }

    /// Moves a job that may have waited long to the latest snapshot, and authorises it by that.
    ///
    /// It gives `false` if the tool or its settings have changed, so that the earlier steps no longer hold.
    pub(super) fn authorize_again(
        &self,
        job: &mut Job<'_>,
        recorder: &mut CallRecorder<'_>,
    ) -> Result<bool, CallError> {
        self.state_contact
            .check(job.snapshot.operator.host.state_grace.0)?;
        let Some(latest) = self.catalog.newer_than(&job.snapshot) else {
            return Ok(true);
        };
        let is_unchanged = |tool: &&Arc<Tool>| {
            **tool == job.tool && Arc::ptr_eq(&tool.resolved.plugin, &job.tool.resolved.plugin)
        };
        let Some(tool) = latest.tool(job.tool.name()).filter(is_unchanged) else {
            return Ok(false);
        };
        refresh_principal(&mut job.call, &latest)?;
        self.authorize(tool, &latest, &job.call.principal, job.caller)?;
        recorder.note_tool(tool, &latest);
        job.tool = tool.clone();
        job.snapshot = latest;
        Ok(true)
    }

    /// Waits until the grant that `job` started with is revoked, and gives the error that ends the call.
    pub(super) async fn revocation(&self, job: &Job<'_>) -> CallError {
        let plugin = &job.tool.resolved.plugin.name;
        let mut changes = self.catalog.changes();
        while !self.catalog.current().has_revoked(plugin, &job.snapshot) {
            // The sender is the catalogue's, which outlives this borrow of it.
            _ = changes.changed().await;
        }
        ErrorCode::Aborted.because(format!(
            "the call was stopped, since the grant of `{plugin}` was revoked: it may have done part of its work"
        ))
    }

    /// The sentence that suggests the command `toolbay WORDS` in a call's error.
    pub(super) fn remedy(
        &self,
        principal: &Principal,
        caller: Option<&Caller>,
        words: &str,
    ) -> String {
        // It is a guest that reads a nested call's error, and a guest is shown no host path.
        let reader = if caller.is_some() {
            &Principal::anonymous()
        } else {
            principal
        };
        format!(
            "The operator can run: {}",
            reader.suggested_command(&self.places, words)
        )
    }
}

/// What a call of `tool` by `principal` holds.
pub(super) fn rights_for(tool: &Tool, principal: &Principal) -> Result<Arc<Rights>, CallError> {
    let Some(rights) = &tool.resolved.rights else {
        return Ok(Arc::default());
    };
    rights.for_caller(principal).map_err(|cause| {
        ErrorCode::PermissionDenied.because(format!(
            "`{}` acts with its caller's own secret, and `{}` has none, since {cause}: the operator can add it to the grant",
            tool.name(),
            principal.name()
        ))
    })
}

/// Gives the call's principal the rights that the operator file has for it in `snapshot`.
pub(super) fn refresh_principal(call: &mut Call, snapshot: &Snapshot) -> Result<(), CallError> {
    let refreshed = snapshot.operator.refresh(&call.principal);
    call.principal = refreshed.map_err(|reason| ErrorCode::PermissionDenied.because(reason))?;
    Ok(())
}

/// A running call keeps its rights, but each call that it makes is a new one.
fn check_dependency_is_still_granted(
    caller: &Caller,
    tool: &Tool,
    snapshot: &Snapshot,
) -> Result<(), CallError> {
    let dependency = &tool.resolved.plugin.name;
    match caller.chain.last() {
        Some(plugin) if !snapshot.grants_dependency(plugin, dependency) => {
            Err(ErrorCode::PermissionDenied.because(format!(
                "`{plugin}` may not call `{}`: its grant no longer includes `{dependency}`",
                tool.name()
            )))
        }
        _ => Ok(()),
    }
}

/// `tool` as the target of a nested call.
pub(super) fn callee(tool: &Tool) -> Callee<'_> {
    Callee {
        tool: tool.name(),
        plugin: &tool.resolved.plugin.name,
        read_only: tool.policy.read_only,
    }
}
