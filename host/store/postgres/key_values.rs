//! The SQL for plugins' keys and values. A change holds the row of its space, so changes to one space take turns.

use super::error::PostgresError;
use super::session::{Session, storable, unsigned};
use crate::store::key_values::KEYS_PER_PAGE;
use crate::store::{Bucket, ChangeOutcome, KeyPage, ValueChange};

/// Selects the rows of one bucket, by the first four parameters.
const IN_BUCKET: &str = "FROM toolbay_key_values WHERE bucket = $4 AND space =
    (SELECT id FROM toolbay_key_spaces WHERE plugin = $1 AND manifest = $2 AND principal = $3)";

pub(super) async fn read(
    db: Session,
    bucket: Bucket,
    key: String,
) -> Result<Option<Vec<u8>>, PostgresError> {
    let Bucket { space, name } = &bucket;
    let row = db
        .optional(
            &format!("SELECT value {IN_BUCKET} AND key = $5"),
            &[
                &&*space.plugin,
                &space.manifest,
                &storable(&space.principal),
                &name.as_bytes(),
                &key.as_bytes(),
            ],
        )
        .await?;
    Ok(row.map(|row| row.try_get(0)).transpose()?)
}

pub(super) async fn list(
    db: Session,
    bucket: Bucket,
    cursor: u64,
) -> Result<KeyPage, PostgresError> {
    let Bucket { space, name } = &bucket;
    let after = i64::try_from(cursor).unwrap_or(i64::MAX);
    let rows = db
        .all(
            &format!("SELECT id, key {IN_BUCKET} AND id > $5 ORDER BY id LIMIT {KEYS_PER_PAGE}"),
            &[
                &&*space.plugin,
                &space.manifest,
                &storable(&space.principal),
                &name.as_bytes(),
                &after,
            ],
        )
        .await?;
    let keys = rows
        .iter()
        .map(|row| Ok(String::from_utf8_lossy(row.try_get("key")?).into_owned()));
    Ok(KeyPage {
        keys: keys.collect::<Result<_, PostgresError>>()?,
        cursor: rows
            .get(KEYS_PER_PAGE - 1)
            .map(|last| unsigned(last, "id"))
            .transpose()?,
    })
}

pub(super) async fn change(
    db: Session,
    bucket: Bucket,
    change: ValueChange,
) -> Result<ChangeOutcome, PostgresError> {
    let Bucket { space, name } = &bucket;
    let usage = db
        .one(
            "INSERT INTO toolbay_key_spaces AS space (plugin, manifest, principal, used) VALUES ($1, $2, $3, 0)
             ON CONFLICT (plugin, manifest, principal) DO UPDATE SET used = space.used RETURNING id, used",
            &[&&*space.plugin, &space.manifest, &storable(&space.principal)],
        )
        .await?;
    let (space_id, used): (i64, u64) = (usage.try_get("id")?, unsigned(&usage, "used")?);
    let current = match change.depends_on() {
        Some(key) => read(db.clone(), bucket.clone(), key.to_owned()).await?,
        None => None,
    };
    let (writes, outcome) = change.plan(current);

    let keys: Vec<&[u8]> = writes.keys().map(String::as_bytes).collect();
    let values: Vec<Option<&[u8]>> = writes.values().map(Option::as_deref).collect();
    let mut bytes = used
        + writes
            .iter()
            .map(|(key, value)| bucket.cost(key, value.as_ref().map(Vec::len)))
            .sum::<u64>();
    let find = "SELECT key, length(value)::bigint FROM toolbay_key_values WHERE space = $1 AND bucket = $2 AND key = ANY ($3)";
    for old in db.all(find, &[&space_id, &name.as_bytes(), &keys]).await? {
        let key = String::from_utf8_lossy(old.try_get("key")?);
        bytes = bytes.saturating_sub(bucket.cost(&key, Some(unsigned(&old, "length")? as usize)));
    }
    // A plugin whose quota was lowered must still be able to make room.
    if bytes > space.quota.0.max(used) {
        return Ok(ChangeOutcome::OverQuota);
    }
    db.execute(
        "WITH writes AS (SELECT * FROM unnest($3::bytea[], $4::bytea[]) AS writes (key, value)),
              deleted AS (
                  DELETE FROM toolbay_key_values
                  WHERE space = $1 AND bucket = $2 AND key IN (SELECT key FROM writes WHERE value IS NULL)
              ),
              counted AS (UPDATE toolbay_key_spaces SET used = $5 WHERE id = $1)
         INSERT INTO toolbay_key_values (space, bucket, key, value) SELECT $1, $2, key, value FROM writes WHERE value IS NOT NULL
         ON CONFLICT (space, bucket, key) DO UPDATE SET value = excluded.value",
        &[&space_id, &name.as_bytes(), &keys, &values, &(bytes as i64)],
    )
    .await?;
    Ok(outcome)
}

pub(super) async fn delete_all(
    db: Session,
    plugin: String,
    manifest: String,
) -> Result<(), PostgresError> {
    let delete = "DELETE FROM toolbay_key_spaces WHERE plugin = $1 AND manifest = $2";
    db.execute(delete, &[&plugin, &manifest]).await.map(drop)
}
