//! Deciding whether a caller may use a tool now.

use super::{Executor, Job};
use crate::backend::{Callee, Caller};
use crate::catalog::Tool;
use crate::model::{CallError, ErrorCode, Principal};

impl Executor {
    /// Refuses a call that `principal` may not make, or whose tool cannot be called.
    pub(super) fn authorize(
        &self,
        tool: &Tool,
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
        Ok(())
    }

    /// A call may have waited long for approval or for its turn. What was taken away meanwhile must stop it.
    pub(super) fn authorize_again(&self, job: &Job<'_>) -> Result<(), CallError> {
        if let Some(latest) = self.catalog.newer_than(&job.snapshot)
            && let Some(tool) = latest.tool(job.tool.name())
        {
            self.authorize(tool, &job.call.principal, job.caller)?;
        }
        Ok(())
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

/// `tool` as the target of a nested call.
pub(super) fn callee(tool: &Tool) -> Callee<'_> {
    Callee {
        tool: tool.name(),
        plugin: &tool.installed.plugin.name,
        read_only: tool.policy.read_only,
    }
}
