//! The SQL for approvals. A row's `approved` is null while it waits, and spending the answer deletes it.

use super::error::PostgresError;
use super::log;
use super::session::{Session, json, storable, unsigned};
use crate::base::json::weight_with_spare_room;
use crate::model::{Approval, LogPolicy, Principal};
use crate::store::approvals::{MAX_WAITING, MAX_WAITING_BYTES, not_waiting};
use crate::store::{ApprovalStatus, Fingerprint, Verdict};

fn hashes(fingerprint: &Fingerprint) -> Vec<&[u8]> {
    vec![
        fingerprint.current.as_bytes(),
        fingerprint.without_folders.as_bytes(),
    ]
}

pub(super) async fn check_or_request(
    db: Session,
    fingerprint: Fingerprint,
    request: Approval,
) -> Result<ApprovalStatus, PostgresError> {
    // A fingerprint covers the principal, so this also keeps out any other request for the same call.
    let principal = storable(&request.principal).into_owned();
    db.lock("approvals", &principal).await?;
    db.execute(
        "DELETE FROM toolbay_approvals WHERE principal = $1 AND expires <= toolbay_now()",
        &[&principal],
    )
    .await?;

    let find = "SELECT id, approval, approved FROM toolbay_approvals WHERE fingerprint = ANY ($1)";
    if let Some(row) = db.optional(find, &[&hashes(&fingerprint)]).await? {
        return Ok(match row.try_get("approved")? {
            None => ApprovalStatus::Waiting(json(&row, "approval")?),
            Some(true) => ApprovalStatus::Approved,
            Some(false) => {
                let id: &str = row.try_get("id")?;
                db.execute("DELETE FROM toolbay_approvals WHERE id = $1", &[&id])
                    .await?;
                ApprovalStatus::Denied
            }
        });
    }

    let usage = db
        .one(
            "SELECT count(*), coalesce(sum(greatest(weight, octet_length(approval))), 0)::bigint AS bytes
             FROM toolbay_approvals WHERE principal = $1",
            &[&principal],
        )
        .await?;
    if unsigned(&usage, "count")? >= MAX_WAITING || unsigned(&usage, "bytes")? >= MAX_WAITING_BYTES
    {
        return Ok(ApprovalStatus::TooManyWaiting);
    }
    let text = serde_json::to_string(&request)?;
    let weight = weight_with_spare_room(text.as_bytes())? as i64;
    let expires = request.expires_at.as_millisecond();
    db.execute(
        "INSERT INTO toolbay_approvals VALUES ($1, $2, $3, $4, NULL, $5, $6)",
        &[
            &request.id,
            &hashes(&fingerprint)[0],
            &principal,
            &expires,
            &text,
            &weight,
        ],
    )
    .await?;
    Ok(ApprovalStatus::Waiting(Box::new(request)))
}

pub(super) async fn spend(db: Session, fingerprint: Fingerprint) -> Result<bool, PostgresError> {
    let spend = "DELETE FROM toolbay_approvals WHERE fingerprint = ANY ($1) AND approved AND expires > toolbay_now()";
    Ok(db.execute(spend, &[&hashes(&fingerprint)]).await? > 0)
}

pub(super) async fn remove_expired(db: &Session) -> Result<(), PostgresError> {
    db.batch(
        "DELETE FROM toolbay_approvals
         WHERE id IN (SELECT id FROM toolbay_approvals WHERE expires <= toolbay_now() FOR UPDATE SKIP LOCKED)",
    )
    .await
}

pub(super) async fn waiting(db: Session) -> Result<Vec<Approval>, PostgresError> {
    let find = "SELECT approval FROM toolbay_approvals WHERE approved IS NULL AND expires > toolbay_now() ORDER BY turn";
    db.all(find, &[])
        .await?
        .iter()
        .map(|row| json(row, "approval"))
        .collect()
}

pub(super) async fn answer(
    db: Session,
    id: String,
    verdict: Verdict,
    by: Principal,
    policy: LogPolicy,
) -> Result<Approval, PostgresError> {
    let find = "SELECT approval FROM toolbay_approvals WHERE id = $1 AND approved IS NULL AND expires > toolbay_now() FOR UPDATE";
    let row = db.optional(find, &[&storable(&id)]).await?;
    let approval: Approval = json(&row.ok_or_else(|| not_waiting(&id))?, "approval")?;

    let lifetime = approval.expires_at.as_millisecond() - approval.requested_at.as_millisecond();
    db.execute(
        "UPDATE toolbay_approvals SET approved = $2, expires = toolbay_now() + $3 WHERE id = $1",
        &[&id, &(verdict == Verdict::Approve), &lifetime],
    )
    .await?;
    log::append_change(&db, &verdict.log_entry(&approval, &by), &policy).await?;
    Ok(approval)
}
