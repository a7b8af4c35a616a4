//! Approvals, each bound to one call by its fingerprint.

use rusqlite::{OptionalExtension as _, params};

use super::{Durability, Json, State, history, now_ms};
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorKind};
use crate::base::text::excerpt;
use crate::model::{Action, Approval, LogEntry, Principal};

/// What one principal may have waiting.
const MAX_WAITING: u64 = 100;
const MAX_WAITING_BYTES: u64 = 32 << 20;

/// Where a call stands.
pub(crate) enum ApprovalStatus {
    Approved,
    Denied,
    Waiting(Box<Approval>),
    TooManyWaiting,
}

impl State {
    /// Uses up the answer to the call with this fingerprint, or else leaves it waiting, as `fresh` if it is new.
    pub(crate) fn seek_approval(
        &self,
        fingerprint: Digest,
        fresh: Approval,
    ) -> Result<ApprovalStatus, Error> {
        self.write(Durability::Synced, |db| {
            db.execute("DELETE FROM approvals WHERE expires <= ?1", [now_ms()])?;
            let answered = "DELETE FROM approvals WHERE fingerprint = ?1 AND approved IS NOT NULL RETURNING approved";
            if let Some(approved) = db.query_one(answered, [fingerprint.as_bytes()], |row| row.get(0)).optional()? {
                return Ok(if approved { ApprovalStatus::Approved } else { ApprovalStatus::Denied });
            }
            let waiting = "SELECT approval FROM approvals WHERE fingerprint = ?1";
            if let Some(Json(approval)) = db.query_one(waiting, [fingerprint.as_bytes()], |row| row.get(0)).optional()? {
                return Ok(ApprovalStatus::Waiting(approval));
            }

            let own = "SELECT count(*), coalesce(sum(octet_length(approval)), 0) FROM approvals WHERE principal = ?1";
            let (count, bytes): (u64, u64) = db.query_one(own, [&fresh.principal], |row| row.try_into())?;
            if count >= MAX_WAITING || bytes >= MAX_WAITING_BYTES {
                return Ok(ApprovalStatus::TooManyWaiting);
            }
            let (expires, json) = (fresh.expires_at.as_millisecond(), serde_json::to_string(&fresh)?);
            db.execute(
                "INSERT INTO approvals VALUES (?1, ?2, ?3, ?4, NULL, ?5)",
                params![fresh.id, fingerprint.as_bytes(), fresh.principal, expires, json],
            )?;
            Ok(ApprovalStatus::Waiting(Box::new(fresh)))
        })
    }

    pub(crate) fn waiting_approvals(&self) -> Result<Vec<Approval>, Error> {
        self.read(|db| {
            let mut query = db.prepare_cached(
                "SELECT approval FROM approvals WHERE approved IS NULL AND expires > ?1 ORDER BY rowid",
            )?;
            let approvals = query.query_map([now_ms()], |row| Ok(row.get::<_, Json<_>>(0)?.0))?;
            Ok(approvals.collect::<Result<_, _>>()?)
        })
    }

    /// Answers a waiting approval. The answer lasts as long again as the question could have.
    pub(crate) fn decide_approval(
        &self,
        by: &Principal,
        id: &str,
        approve: bool,
    ) -> Result<Approval, Error> {
        self.write(Durability::Synced, |db| {
            let waiting = "SELECT approval FROM approvals WHERE id = ?1 AND approved IS NULL AND expires > ?2";
            let found = db.query_one(waiting, params![id, now_ms()], |row| row.get(0)).optional()?;
            let Json::<Approval>(approval) = found.ok_or_else(|| {
                ErrorKind::NotFound.because(format_args!(
                    "no approval `{}` is waiting: check the id, and if it was answered or has expired, make the call again",
                    excerpt(id)
                ))
            })?;
            let lifetime = approval.expires_at.as_millisecond() - approval.requested_at.as_millisecond();
            let answer = "UPDATE approvals SET approved = ?2, expires = ?3 WHERE id = ?1";
            db.execute(answer, params![id, approve, now_ms() + lifetime])?;

            let action = if approve { Action::Approve } else { Action::Deny };
            let message = format!("approval {id}, for `{}`", approval.principal);
            history::append(db, &LogEntry::change(action, by, &approval.tool, Some(message)))?;
            Ok(approval)
        })
    }
}
