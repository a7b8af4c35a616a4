//! Idempotency keys, and the outcomes that they stand for.

use std::time::Duration;

use rusqlite::{OptionalExtension as _, params};

use super::{Durability, Json, State, now_ms};
use crate::base::digest::Digest;
use crate::base::error::Error;
use crate::model::{CallError, Output};

const KEPT_MS: i64 = 24 * 3600 * 1000;

#[derive(Clone, Debug)]
pub(crate) struct IdempotencyKey {
    pub(crate) principal: String,
    pub(crate) key: String,
    /// Of the tool and its arguments.
    pub(crate) fingerprint: Digest,
}

pub(crate) enum Claim {
    /// The key is new, and the caller must run the call.
    Won,
    Running,
    Finished(Result<Output, CallError>),
    UsedForAnotherCall,
    /// The process that ran it stopped renewing its lease.
    Lost,
}

impl State {
    pub(crate) fn claim_key(&self, key: &IdempotencyKey, lease: Duration) -> Result<Claim, Error> {
        self.write(Durability::Synced, |db| {
            let now = now_ms();
            db.prepare_cached("DELETE FROM idempotency WHERE created < ?1")?.execute([now - KEPT_MS])?;
            let mut query = db.prepare_cached(
                "SELECT fingerprint = ?3, lease, outcome FROM idempotency WHERE principal = ?1 AND key = ?2",
            )?;
            let identity = params![key.principal, key.key, key.fingerprint.as_bytes()];
            let found: Option<(bool, i64, Option<Json<_>>)> =
                query.query_one(identity, |row| row.try_into()).optional()?;
            Ok(match found {
                Some((false, ..)) => Claim::UsedForAnotherCall,
                Some((_, _, Some(Json(outcome)))) => Claim::Finished(outcome),
                Some((_, lease, None)) if lease < now => Claim::Lost,
                Some(_) => Claim::Running,
                None => {
                    let until = now + lease.as_millis() as i64;
                    let row = params![key.principal, key.key, key.fingerprint.as_bytes(), now, until];
                    db.prepare_cached("INSERT INTO idempotency VALUES (?1, ?2, ?3, ?4, ?5, NULL)")?
                        .execute(row)?;
                    Claim::Won
                }
            })
        })
    }

    pub(crate) fn renew_key(&self, key: &IdempotencyKey, lease: Duration) -> Result<(), Error> {
        self.write(Durability::Buffered, |db| {
            let renew = "UPDATE idempotency SET lease = ?3 WHERE principal = ?1 AND key = ?2";
            db.execute(
                renew,
                params![key.principal, key.key, now_ms() + lease.as_millis() as i64],
            )?;
            Ok(())
        })
    }

    /// Keeps the outcome for repeats. With none, the tool never started, and the key is free again.
    pub(crate) fn settle_key(
        &self,
        key: &IdempotencyKey,
        outcome: Option<&Result<Output, CallError>>,
    ) -> Result<(), Error> {
        self.write(Durability::Buffered, |db| {
            match outcome.map(serde_json::to_string).transpose()? {
                Some(outcome) => db.execute(
                    "UPDATE idempotency SET outcome = ?3 WHERE principal = ?1 AND key = ?2",
                    [&key.principal, &key.key, &outcome],
                ),
                None => db.execute(
                    "DELETE FROM idempotency WHERE principal = ?1 AND key = ?2",
                    [&key.principal, &key.key],
                ),
            }?;
            Ok(())
        })
    }
}
