//! The SQL for idempotency keys. A row's `outcome` is null while its call runs, and once it is dropped.

use std::time::Duration;

use rusqlite::{Connection, OptionalExtension as _, Row, params};

use super::error::SqliteError;
use crate::store::idempotency::{KEY_LIFETIME, MAX_KEYS, MAX_OUTCOME_BYTES};
use crate::store::time::{ms_ago, ms_from_now, now_ms};
use crate::store::{IdempotencyKey, KeyStatus, StoredOutcome};

pub(super) fn claim(
    db: &Connection,
    key: &IdempotencyKey,
    lease: Duration,
) -> Result<KeyStatus, SqliteError> {
    remove_expired(db)?;

    let mut find = db.prepare_cached(
        "SELECT fingerprint, lease, is_dropped, outcome FROM idempotency WHERE principal = ?1 AND key = ?2",
    )?;
    let found = find.query_one([&key.principal, &key.key], |row| status_of(row, key));
    if let Some(status) = found.optional()? {
        return Ok(status);
    }

    if usage(db, &key.principal)?.keys >= MAX_KEYS {
        return Ok(KeyStatus::TooManyKeys);
    }
    let mut insert =
        db.prepare_cached("INSERT INTO idempotency VALUES (?1, ?2, ?3, ?4, ?5, NULL, FALSE)")?;
    let fingerprint = key.fingerprint.current.as_bytes();
    insert.execute(params![
        key.principal,
        key.key,
        fingerprint,
        now_ms(),
        ms_from_now(lease)
    ])?;
    Ok(KeyStatus::Claimed)
}

/// What the row of an earlier call means for a call that comes with `key`.
fn status_of(row: &Row<'_>, key: &IdempotencyKey) -> rusqlite::Result<KeyStatus> {
    let stored: [u8; 32] = row.get("fingerprint")?;
    if !key.fingerprint.matches(&stored) {
        return Ok(KeyStatus::UsedForAnotherCall);
    }
    if let Some(json) = row.get("outcome")? {
        return Ok(KeyStatus::Completed(StoredOutcome(json)));
    }
    if row.get("is_dropped")? {
        return Ok(KeyStatus::OutcomeDropped);
    }
    if row.get::<_, i64>("lease")? < now_ms() {
        return Ok(KeyStatus::LeaseExpired);
    }
    Ok(KeyStatus::Running)
}

pub(super) fn renew(
    db: &Connection,
    key: &IdempotencyKey,
    lease: Duration,
) -> Result<(), SqliteError> {
    db.execute(
        "UPDATE idempotency SET lease = ?3 WHERE principal = ?1 AND key = ?2",
        params![key.principal, key.key, ms_from_now(lease)],
    )?;
    Ok(())
}

pub(super) fn complete(
    db: &Connection,
    key: &IdempotencyKey,
    StoredOutcome(json): &StoredOutcome,
) -> Result<(), SqliteError> {
    let Some(room_for_others) = MAX_OUTCOME_BYTES.checked_sub(json.len() as u64) else {
        db.execute(
            "UPDATE idempotency SET is_dropped = TRUE WHERE principal = ?1 AND key = ?2",
            params![key.principal, key.key],
        )?;
        return Ok(());
    };
    drop_oldest_outcomes(db, &key.principal, room_for_others)?;
    db.execute(
        "UPDATE idempotency SET outcome = ?3 WHERE principal = ?1 AND key = ?2",
        params![key.principal, key.key, json],
    )?;
    Ok(())
}

/// Drops outcomes of `principal` until the rest take no more than `max_bytes`.
fn drop_oldest_outcomes(
    db: &Connection,
    principal: &str,
    max_bytes: u64,
) -> Result<(), SqliteError> {
    while usage(db, principal)?.bytes > max_bytes {
        let mut drop_oldest = db.prepare_cached(
            "UPDATE idempotency SET outcome = NULL, is_dropped = TRUE WHERE rowid =
                 (SELECT rowid FROM idempotency WHERE principal = ?1 AND outcome IS NOT NULL
                  ORDER BY created LIMIT 1)",
        )?;
        if drop_oldest.execute([principal])? == 0 {
            return Err(SqliteError::Damaged(
                "it counts outcomes that it does not hold",
            ));
        }
    }
    Ok(())
}

pub(super) fn release(db: &Connection, key: &IdempotencyKey) -> Result<(), SqliteError> {
    db.execute(
        "DELETE FROM idempotency WHERE principal = ?1 AND key = ?2",
        params![key.principal, key.key],
    )?;
    Ok(())
}

pub(super) fn remove_expired(db: &Connection) -> rusqlite::Result<()> {
    let mut remove = db.prepare_cached("DELETE FROM idempotency WHERE created < ?1")?;
    remove.execute([ms_ago(KEY_LIFETIME)])?;
    Ok(())
}

/// What one principal's keys take.
#[derive(Default)]
struct Usage {
    keys: u64,
    /// The size of their outcomes.
    bytes: u64,
}

fn usage(db: &Connection, principal: &str) -> rusqlite::Result<Usage> {
    let mut query =
        db.prepare_cached("SELECT keys, bytes FROM idempotency_usage WHERE principal = ?1")?;
    let usage = query.query_one([principal], |row| {
        Ok(Usage {
            keys: row.get(0)?,
            bytes: row.get(1)?,
        })
    });
    Ok(usage.optional()?.unwrap_or_default())
}
