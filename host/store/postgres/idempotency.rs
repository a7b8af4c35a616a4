//! The SQL for idempotency keys. Leases go by the database's clock, since the replicas' clocks may differ.
//!
//! Whatever changes a principal's usage holds that principal's lock.

use std::sync::Arc;
use std::time::Duration;

use super::error::PostgresError;
use super::session::{Session, storable, unsigned};
use crate::store::idempotency::{KEY_LIFETIME, MAX_KEYS, MAX_OUTCOME_BYTES};
use crate::store::time::whole_ms;
use crate::store::{IdempotencyKey, KeyStatus, StoredOutcome};

const LOCK: &str = "keys";
/// No lease can be renewed while the database restarts, so those from before get this long to be.
const RESTART_GRACE: Duration = Duration::from_secs(5);

/// What has become of `key`, unless it is free. Repeats that wait ask this often, so it takes no lock.
pub(super) async fn status(
    db: Session,
    key: IdempotencyKey,
) -> Result<Option<KeyStatus>, PostgresError> {
    let row = db
        .optional(
            "SELECT fingerprint, outcome, is_dropped,
                    lease >= toolbay_now() OR (created < started AND toolbay_now() < started + $4) AS is_held
             FROM toolbay_idempotency,
                  (SELECT (extract(epoch FROM pg_postmaster_start_time()) * 1000)::bigint AS started) AS server
             WHERE principal = $1 AND key = $2 AND created >= toolbay_now() - $3",
            &[&storable(&key.principal), &key.key.as_bytes(), &whole_ms(KEY_LIFETIME), &whole_ms(RESTART_GRACE)],
        )
        .await?;
    let Some(row) = row else {
        return Ok(None);
    };
    Ok(Some(
        if !key.fingerprint.matches(row.try_get("fingerprint")?) {
            KeyStatus::UsedForAnotherCall
        } else if let Some(json) = row.try_get("outcome")? {
            KeyStatus::Completed(StoredOutcome(json))
        } else if unsigned(&row, "is_dropped")? != 0 {
            KeyStatus::OutcomeDropped
        } else if row.try_get("is_held")? {
            KeyStatus::Running
        } else {
            KeyStatus::LeaseExpired
        },
    ))
}

pub(super) async fn claim(
    db: Session,
    key: IdempotencyKey,
    lease: Duration,
) -> Result<KeyStatus, PostgresError> {
    let principal = storable(&key.principal);
    db.lock(LOCK, &principal).await?;
    if let Some(status) = status(db.clone(), key.clone()).await? {
        return Ok(status);
    }
    // The key may still have a row that has expired.
    remove(&db, &principal, key.key.as_bytes()).await?;
    if add_usage(&db, &principal, 1, 0).await?.keys > MAX_KEYS {
        add_usage(&db, &principal, -1, 0).await?;
        return Ok(KeyStatus::TooManyKeys);
    }
    db.execute(
        "INSERT INTO toolbay_idempotency VALUES ($1, $2, $3, toolbay_now(), toolbay_now() + $4, NULL, 0)",
        &[&principal, &key.key.as_bytes(), &&key.fingerprint.current.as_bytes()[..], &whole_ms(lease)],
    )
    .await?;
    Ok(KeyStatus::Claimed)
}

pub(super) async fn renew(
    db: Session,
    key: IdempotencyKey,
    lease: Duration,
) -> Result<(), PostgresError> {
    let renew = "UPDATE toolbay_idempotency SET lease = toolbay_now() + $3 WHERE principal = $1 AND key = $2";
    db.execute(
        renew,
        &[
            &storable(&key.principal),
            &key.key.as_bytes(),
            &whole_ms(lease),
        ],
    )
    .await
    .map(drop)
}

/// Doing this again changes nothing, so it can be repeated when its commit is in doubt.
pub(super) async fn complete(
    db: Session,
    key: IdempotencyKey,
    outcome: Arc<StoredOutcome>,
) -> Result<(), PostgresError> {
    let principal = storable(&key.principal);
    db.lock(LOCK, &principal).await?;
    let kept = Some(&outcome.0).filter(|json| json.len() as u64 <= MAX_OUTCOME_BYTES);
    let completed = db
        .execute(
            "UPDATE toolbay_idempotency SET outcome = $3, is_dropped = $4
             WHERE principal = $1 AND key = $2 AND outcome IS NULL AND is_dropped = 0",
            &[
                &principal,
                &key.key.as_bytes(),
                &kept,
                &i64::from(kept.is_none()),
            ],
        )
        .await?;
    let Some(kept) = kept.filter(|_| completed > 0) else {
        return Ok(());
    };

    let mut bytes = add_usage(&db, &principal, 0, kept.len() as i64)
        .await?
        .bytes;
    while bytes > MAX_OUTCOME_BYTES {
        let dropped = db
            .one(
                "WITH oldest AS (
                     SELECT key, octet_length(outcome)::bigint AS bytes FROM toolbay_idempotency
                     WHERE principal = $1 AND key != $2 AND outcome IS NOT NULL ORDER BY created LIMIT 1
                 )
                 UPDATE toolbay_idempotency AS kept SET outcome = NULL, is_dropped = 1 FROM oldest
                 WHERE principal = $1 AND kept.key = oldest.key RETURNING oldest.bytes",
                &[&principal, &key.key.as_bytes()],
            )
            .await?;
        bytes = add_usage(&db, &principal, 0, -dropped.try_get::<_, i64>("bytes")?)
            .await?
            .bytes;
    }
    Ok(())
}

pub(super) async fn release(db: Session, key: IdempotencyKey) -> Result<(), PostgresError> {
    let principal = storable(&key.principal);
    db.lock(LOCK, &principal).await?;
    remove(&db, &principal, key.key.as_bytes()).await
}

async fn remove(db: &Session, principal: &str, key: &[u8]) -> Result<(), PostgresError> {
    db.execute(&removal("key = $2"), &[&principal, &key])
        .await
        .map(drop)
}

/// The principals that have keys which have expired.
pub(super) async fn with_expired_keys(db: Session) -> Result<Vec<String>, PostgresError> {
    let find = "SELECT DISTINCT principal FROM toolbay_idempotency WHERE created < (SELECT toolbay_now() - $1)";
    let rows = db.all(find, &[&whole_ms(KEY_LIFETIME)]).await?;
    Ok(rows
        .iter()
        .map(|row| row.try_get(0))
        .collect::<Result<_, _>>()?)
}

pub(super) async fn remove_expired(db: Session, principal: String) -> Result<(), PostgresError> {
    db.lock(LOCK, &principal).await?;
    let sql = removal("created < (SELECT toolbay_now() - $2)");
    db.execute(&sql, &[&principal, &whole_ms(KEY_LIFETIME)])
        .await?;
    db.execute(
        "DELETE FROM toolbay_idempotency_usage WHERE principal = $1 AND keys = 0",
        &[&principal],
    )
    .await
    .map(drop)
}

/// A statement that deletes the keys of the principal `$1` which meet `condition`, and takes them off its usage.
fn removal(condition: &str) -> String {
    format!(
        "WITH removed AS (DELETE FROM toolbay_idempotency WHERE principal = $1 AND {condition} RETURNING octet_length(outcome) AS size)
         UPDATE toolbay_idempotency_usage SET keys = keys - total.count, bytes = bytes - total.size
         FROM (SELECT count(*), coalesce(sum(size), 0) AS size FROM removed) AS total
         WHERE principal = $1 AND total.count > 0"
    )
}

/// What one principal's keys take.
struct Usage {
    keys: u64,
    /// The size of their outcomes.
    bytes: u64,
}

async fn add_usage(
    db: &Session,
    principal: &str,
    keys: i64,
    bytes: i64,
) -> Result<Usage, PostgresError> {
    let row = db
        .one(
            "INSERT INTO toolbay_idempotency_usage AS usage VALUES ($1, $2, $3)
             ON CONFLICT (principal) DO UPDATE SET keys = usage.keys + $2, bytes = usage.bytes + $3 RETURNING keys, bytes",
            &[&principal, &keys, &bytes],
        )
        .await?;
    Ok(Usage {
        keys: unsigned(&row, "keys")?,
        bytes: unsigned(&row, "bytes")?,
    })
}
