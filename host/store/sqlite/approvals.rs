//! The SQL for approvals. A row's `approved` is null while it waits, and spending the answer deletes it.

use rusqlite::{Connection, OptionalExtension as _, params};

use super::columns::Json;
use super::error::SqliteError;
use super::log;
use crate::base::json::weight_with_spare_room;
use crate::model::{Approval, LogPolicy, Principal};
use crate::store::approvals::{MAX_WAITING, MAX_WAITING_BYTES};
use crate::store::time::now_ms;
use crate::store::{ApprovalStatus, Fingerprint, Verdict};

pub(super) fn check_or_request(
    db: &Connection,
    fingerprint: Fingerprint,
    request: Approval,
) -> Result<ApprovalStatus, SqliteError> {
    remove_expired(db)?;
    if let Some((earlier, is_approved)) = find(db, fingerprint)? {
        return Ok(match is_approved {
            None => ApprovalStatus::Waiting(Box::new(earlier)),
            Some(true) => ApprovalStatus::Approved,
            Some(false) => {
                remove(db, &earlier)?;
                ApprovalStatus::Denied
            }
        });
    }

    if !has_room(db, &request.principal)? {
        return Ok(ApprovalStatus::TooManyWaiting);
    }
    let expires = request.expires_at.as_millisecond();
    let json = serde_json::to_string(&request)?;
    let weight = weight_with_spare_room(json.as_bytes())?;
    db.execute(
        "INSERT INTO approvals VALUES (?1, ?2, ?3, ?4, NULL, ?5, ?6)",
        params![
            request.id,
            fingerprint.current.as_bytes(),
            request.principal,
            expires,
            json,
            weight
        ],
    )?;
    Ok(ApprovalStatus::Waiting(Box::new(request)))
}

pub(super) fn spend(db: &Connection, fingerprint: Fingerprint) -> Result<bool, SqliteError> {
    remove_expired(db)?;
    let Some((approval, Some(true))) = find(db, fingerprint)? else {
        return Ok(false);
    };
    remove(db, &approval)?;
    Ok(true)
}

/// The approval for the call with this fingerprint, and its answer if it has one.
fn find(
    db: &Connection,
    fingerprint: Fingerprint,
) -> rusqlite::Result<Option<(Approval, Option<bool>)>> {
    let found = db.query_row(
        "SELECT approval, approved FROM approvals WHERE fingerprint IN (?1, ?2)",
        [
            fingerprint.current.as_bytes(),
            fingerprint.without_folders.as_bytes(),
        ],
        |row| {
            let Json(approval) = row.get(0)?;
            Ok((approval, row.get(1)?))
        },
    );
    found.optional()
}

fn remove(db: &Connection, approval: &Approval) -> rusqlite::Result<()> {
    db.execute("DELETE FROM approvals WHERE id = ?1", [&approval.id])?;
    Ok(())
}

pub(super) fn remove_expired(db: &Connection) -> rusqlite::Result<()> {
    db.execute("DELETE FROM approvals WHERE expires <= ?1", [now_ms()])?;
    Ok(())
}

/// Whether `principal` may add another approval.
fn has_room(db: &Connection, principal: &str) -> rusqlite::Result<bool> {
    let (count, bytes): (u64, u64) = db.query_one(
        "SELECT count(*), coalesce(sum(max(weight, octet_length(approval))), 0) FROM approvals WHERE principal = ?1",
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
