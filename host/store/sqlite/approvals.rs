//! The SQL for approvals. A row's `approved` is null while it waits, and spending the answer deletes it.

use rusqlite::{Connection, OptionalExtension as _, params};

use super::columns::{Json, now_ms};
use super::error::SqliteError;
use super::log;
use crate::base::digest::Digest;
use crate::model::{Approval, LogPolicy, Principal};
use crate::store::approvals::{MAX_WAITING, MAX_WAITING_BYTES};
use crate::store::{ApprovalStatus, Verdict};

pub(super) fn spend_or_request(
    db: &Connection,
    fingerprint: Digest,
    request: Approval,
) -> Result<ApprovalStatus, SqliteError> {
    let fingerprint = fingerprint.as_bytes();
    remove_expired(db)?;

    let spend =
        "DELETE FROM approvals WHERE fingerprint = ?1 AND approved IS NOT NULL RETURNING approved";
    if let Some(is_approved) = db
        .query_one(spend, [fingerprint], |row| row.get(0))
        .optional()?
    {
        return Ok(if is_approved {
            ApprovalStatus::Approved
        } else {
            ApprovalStatus::Denied
        });
    }

    let find = "SELECT approval FROM approvals WHERE fingerprint = ?1";
    if let Some(Json(earlier)) = db
        .query_one(find, [fingerprint], |row| row.get(0))
        .optional()?
    {
        return Ok(ApprovalStatus::Waiting(earlier));
    }

    if !has_room(db, &request.principal)? {
        return Ok(ApprovalStatus::TooManyWaiting);
    }
    let expires = request.expires_at.as_millisecond();
    let json = serde_json::to_string(&request)?;
    db.execute(
        "INSERT INTO approvals VALUES (?1, ?2, ?3, ?4, NULL, ?5)",
        params![request.id, fingerprint, request.principal, expires, json],
    )?;
    Ok(ApprovalStatus::Waiting(Box::new(request)))
}

pub(super) fn remove_expired(db: &Connection) -> rusqlite::Result<()> {
    db.execute("DELETE FROM approvals WHERE expires <= ?1", [now_ms()])?;
    Ok(())
}

/// Whether `principal` may add another approval.
fn has_room(db: &Connection, principal: &str) -> rusqlite::Result<bool> {
    let (count, bytes): (u64, u64) = db.query_one(
        "SELECT count(*), coalesce(sum(octet_length(approval)), 0) FROM approvals WHERE principal = ?1",
        [principal],
        |row| row.try_into(),
    )?;
    Ok(count < MAX_WAITING && bytes < MAX_WAITING_BYTES)
}

pub(super) fn waiting(db: &Connection) -> Result<Vec<Approval>, SqliteError> {
    let mut query = db.prepare_cached(
        "SELECT approval FROM approvals WHERE approved IS NULL AND expires > ?1 ORDER BY rowid",
    )?;
    let approvals = query.query_map([now_ms()], |row| {
        let Json(approval) = row.get(0)?;
        Ok(approval)
    })?;
    Ok(approvals.collect::<Result<_, _>>()?)
}

/// Gives the approval that was answered, or `None` if none with this id is waiting.
pub(super) fn answer(
    db: &Connection,
    id: &str,
    verdict: Verdict,
    by: &Principal,
    policy: &LogPolicy,
) -> Result<Option<Approval>, SqliteError> {
    let now = now_ms();
    let find = "SELECT approval FROM approvals WHERE id = ?1 AND approved IS NULL AND expires > ?2";
    let found = db.query_one(find, params![id, now], |row| row.get(0));
    let Some(Json::<Approval>(approval)) = found.optional()? else {
        return Ok(None);
    };

    let lifetime = approval.expires_at.as_millisecond() - approval.requested_at.as_millisecond();
    db.execute(
        "UPDATE approvals SET approved = ?2, expires = ?3 WHERE id = ?1",
        params![id, verdict == Verdict::Approve, now + lifetime],
    )?;
    log::append_change(db, &verdict.log_entry(&approval, by), policy)?;
    Ok(Some(approval))
}
