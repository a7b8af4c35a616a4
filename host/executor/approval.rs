//! Holding a call until someone with the right has said yes to exactly it.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};
use uuid::Uuid;

use super::{CallRecorder, Executor, Job, store_failed};
use crate::base::digest::Digest;
use crate::model::{Approval, ApprovalDecision, CallError, ErrorCode, Permission};
use crate::store::{ApprovalStatus, Verdict};

/// A hash of `parts` in which the order of keys does not count.
pub(super) fn fingerprint(mut parts: Value) -> Digest {
    parts.sort_all_objects();
    Digest::of(parts.to_string())
}

impl Executor {
    pub(super) async fn approve(
        self: &Arc<Self>,
        job: &mut Job<'_>,
        recorder: &mut CallRecorder<'_>,
    ) -> Result<(), CallError> {
        let (name, principal) = (job.tool.name().clone(), job.call.principal.clone());
        if job.parent.is_some() {
            let message = format!(
                "`{name}` needs approval, which a call from another tool cannot get: call it directly"
            );
            return Err(ErrorCode::PermissionDenied.because(message));
        }

        let mut standing = self.seek_approval(job).await?;
        let approver = job
            .call
            .approver
            .take()
            .filter(|_| principal.has(Permission::Approve));
        if let (ApprovalStatus::Waiting(approval), Some(approver)) = (&standing, approver) {
            let place = self.admission.queue(job.size)?;
            let verdict = approver((**approval).clone()).await;
            drop(place);
            recorder.restart_clock();
            recorder.is_unrecorded = verdict != ApprovalDecision::AskAndRetry;
            if matches!(
                verdict,
                ApprovalDecision::Approve | ApprovalDecision::Refuse
            ) {
                let yes = verdict == ApprovalDecision::Approve;
                let answer = if yes { Verdict::Approve } else { Verdict::Deny };
                // If someone else answered first, or it expired meanwhile, the next step finds out.
                _ = self
                    .store
                    .answer_approval(&approval.id, answer, &principal)
                    .await;
                if !yes {
                    _ = self.seek_approval(job).await;
                    return Err(refused(&name));
                }
                standing = self.seek_approval(job).await?;
            }
        }

        match standing {
            ApprovalStatus::Approved => Ok(()),
            ApprovalStatus::Denied => Err(refused(&name)),
            ApprovalStatus::TooManyWaiting => Err(ErrorCode::Busy
                .because("too many calls wait for approval: try again once they are answered")),
            ApprovalStatus::Waiting(approval) => {
                let command =
                    principal.suggested_command(&self.places, &format!("approve {}", approval.id));
                let message = format!(
                    "`{name}` needs approval. Make the same call again once the operator has run: {command}"
                );
                Err(ErrorCode::ApprovalRequired
                    .because(message)
                    .with_details(json!({ "approvalId": approval.id })))
            }
        }
    }

    async fn seek_approval(self: &Arc<Self>, job: &Job<'_>) -> Result<ApprovalStatus, CallError> {
        let now =
            Timestamp::from_millisecond(Timestamp::now().as_millisecond()).unwrap_or_default();
        let fresh = Approval {
            id: Digest::of(Uuid::new_v4()).short(),
            principal: job.call.principal.name().to_owned(),
            tool: job.tool.name().to_string(),
            arguments: job.call.arguments.clone(),
            digest: job
                .tool
                .installed
                .plugin
                .digest()
                .map(|digest| digest.to_string()),
            requested_at: now,
            expires_at: now
                .checked_add(job.snapshot.operator.host.approval_timeout.0)
                .unwrap_or(Timestamp::MAX),
        };
        // The entry counts too, since a manifest could point the same name at another function.
        let entry = format!("{:?}", job.tool.definition.entry);
        let fingerprint = fingerprint(json!([
            fresh.principal,
            fresh.tool,
            fresh.arguments,
            fresh.digest,
            entry
        ]));
        let status = self.store.spend_or_request_approval(fingerprint, fresh);
        status.await.map_err(store_failed)
    }
}

fn refused(tool: &str) -> CallError {
    ErrorCode::PermissionDenied.because(format!("approval for this call of `{tool}` was refused"))
}
