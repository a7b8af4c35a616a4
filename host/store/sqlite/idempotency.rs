//! The SQL for idempotency keys. A row's `outcome` is null while its call runs.

use std::time::Duration;

use rusqlite::{Connection, OptionalExtension as _, Row, params};

use super::columns::{Json, ms_ago, ms_from_now, now_ms};
use super::error::SqliteError;
use crate::model::{CallError, Output};
use crate::store::idempotency::KEY_LIFETIME;
use crate::store::{IdempotencyKey, KeyStatus};

pub(super) fn claim(
    db: &Connection,
    key: &IdempotencyKey,
    lease: Duration,
) -> Result<KeyStatus, SqliteError> {
    let mut expire = db.prepare_cached("DELETE FROM idempotency WHERE created < ?1")?;
    expire.execute([ms_ago(KEY_LIFETIME)])?;

    let mut find = db.prepare_cached(
        "SELECT fingerprint, lease, outcome FROM idempotency WHERE principal = ?1 AND key = ?2",
    )?;
    let found = find.query_one([&key.principal, &key.key], |row| status_of(row, key));
    if let Some(status) = found.optional()? {
        return Ok(status);
    }

    let mut insert =
        db.prepare_cached("INSERT INTO idempotency VALUES (?1, ?2, ?3, ?4, ?5, NULL)")?;
    let fingerprint = key.fingerprint.as_bytes();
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
    if row.get::<_, [u8; 32]>("fingerprint")? != key.fingerprint.as_bytes()[..] {
        return Ok(KeyStatus::UsedForAnotherCall);
    }
    if let Some(Json(outcome)) = row.get("outcome")? {
        return Ok(KeyStatus::Completed(outcome));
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
    outcome: &Result<Output, CallError>,
) -> Result<(), SqliteError> {
    db.execute(
        "UPDATE idempotency SET outcome = ?3 WHERE principal = ?1 AND key = ?2",
        params![key.principal, key.key, serde_json::to_string(outcome)?],
    )?;
    Ok(())
}

pub(super) fn release(db: &Connection, key: &IdempotencyKey) -> Result<(), SqliteError> {
    db.execute(
        "DELETE FROM idempotency WHERE principal = ?1 AND key = ?2",
        params![key.principal, key.key],
    )?;
    Ok(())
}
