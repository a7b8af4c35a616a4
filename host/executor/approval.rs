//! Holding a call until someone who has the right has said yes to exactly that call.
//!
//! The request and its answer go through the store, so that one process can ask and another answer. A yes
//! is spent only when the tool is about to start.

use jiff::Timestamp;
use serde_json::json;
use uuid::Uuid;

use super::{CallRecorder, Executor, Job, store_failed};
use crate::base::digest::Digest;
use crate::base::json::weight;
use crate::model::{Approval, ApprovalDecision, CallError, ErrorCode, Permission};
use crate::store::{ApprovalStatus, Verdict};

/// The arguments of an approval are copied for each reader, outside the memory budget.
const MAX_ARGUMENTS_WEIGHT: usize = 8 << 20;

impl Executor {
    /// Lets the call go on if it has been approved. Otherwise it asks the caller, or leaves the call waiting.
    pub(super) async fn approve(
        &self,
        job: &mut Job<'_>,
        recorder: &mut CallRecorder<'_>,
    ) -> Result<(), CallError> {
        if job.caller.is_some() {
            return Err(ErrorCode::PermissionDenied.because(format!(
                "`{}` needs approval, which a call from another tool cannot get: call it directly",
                job.tool.name()
            )));
        }
        if weight(&job.call.arguments) > MAX_ARGUMENTS_WEIGHT {
            return Err(ErrorCode::InvalidArguments.because(format!(
                "`{}` needs approval, and these arguments hold too many values to be kept for one: send less at a time",
                job.tool.name()
            )));
        }

        let mut status = self.check_or_request(job).await?;
        if let ApprovalStatus::Waiting(approval) = &status
            && let Some(verdict) = self.ask_caller(approval, job, recorder).await?
        {
            // If someone else answered first, or the request expired meanwhile, the next step finds out.
            _ = self
                .store
                .answer_approval(
                    &approval.id,
                    verdict,
                    &job.call.principal,
                    job.snapshot.operator.log,
                )
                .await;
            let answered = self.check_or_request(job).await;
            status = match verdict {
                Verdict::Approve => answered?,
                Verdict::Deny => ApprovalStatus::Denied,
            };
        }

        match status {
            ApprovalStatus::Approved => Ok(()),
            ApprovalStatus::Denied => {
                let message = format!(
                    "approval for this call of `{}` was refused",
                    job.tool.name()
                );
                Err(ErrorCode::PermissionDenied.because(message))
            }
            ApprovalStatus::TooManyWaiting => Err(ErrorCode::Busy
                .because("too many calls wait for approval: try again once they are answered")),
            ApprovalStatus::Waiting(approval) => Err(self.approval_required(&approval, job)),
        }
    }

    /// Asks the caller through the call's own callback, if it has one and the caller may approve.
    async fn ask_caller(
        &self,
        approval: &Approval,
        job: &mut Job<'_>,
        recorder: &mut CallRecorder<'_>,
    ) -> Result<Option<Verdict>, CallError> {
        let principal = &job.call.principal;
        let may_approve = principal.has(Permission::Approve)
            && job.snapshot.operator.lets_approve_own_calls(principal);
        let Some(approver) = job.call.approver.take().filter(|_| may_approve) else {
            return Ok(None);
        };
        let _place = self.admission.queue(job.size, &job.call.principal)?;
        let decision = approver(approval.clone()).await;
        recorder.restart_clock();
        Ok(match decision {
            ApprovalDecision::Approve => Some(Verdict::Approve),
            ApprovalDecision::Refuse => Some(Verdict::Deny),
            ApprovalDecision::Unanswered => None,
            ApprovalDecision::AskAndRetry => {
                recorder.discard();
                None
            }
        })
    }

    async fn check_or_request(&self, job: &Job<'_>) -> Result<ApprovalStatus, CallError> {
        let fingerprint = job.approval_fingerprint();
        let status = self
            .store
            .check_or_request_approval(fingerprint, new_request(job));
        status.await.map_err(store_failed)
    }

    /// Uses up the approval of `job`. It gives `false` if that has expired, or an identical call came first.
    pub(super) async fn spend_approval(&self, job: &Job<'_>) -> Result<bool, CallError> {
        let spent = self.store.spend_approval(job.approval_fingerprint());
        spent.await.map_err(store_failed)
    }

    fn approval_required(&self, approval: &Approval, job: &Job<'_>) -> CallError {
        let Approval { id, tool, .. } = approval;
        let command = job
            .call
            .principal
            .suggested_command(&self.places, &format!("approve {id}"));
        let message = format!(
            "`{tool}` needs approval. Make the same call again once the operator has run: {command}"
        );
        ErrorCode::ApprovalRequired
            .because(message)
            .with_details(json!({ "approvalId": id }))
    }
}

fn new_request(job: &Job<'_>) -> Approval {
    // The store keeps times to the millisecond.
    let now = Timestamp::from_millisecond(Timestamp::now().as_millisecond()).unwrap_or_default();
    let lifetime = job.snapshot.operator.host.approval_timeout.0;
    Approval {
        id: Digest::of(Uuid::new_v4()).short(),
        principal: job.call.principal.name().to_owned(),
        tool: job.tool.name().to_string(),
        arguments: job.call.arguments.clone(),
        digest: job
            .tool
            .resolved
            .plugin
            .digest()
            .map(|digest| digest.to_string()),
        requested_at: now,
        expires_at: now.checked_add(lifetime).unwrap_or(Timestamp::MAX),
    }
}
