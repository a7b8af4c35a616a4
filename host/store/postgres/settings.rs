//! The SQL for all that moves the revision: the settings, the owners of names, and the tools of servers.
//!
//! Each change first locks the one row of the settings, so they take turns, and none can deadlock with another.

use jiff::Timestamp;

use super::error::PostgresError;
use super::session::{Session, json, parsed, unsigned};
use super::{log, schema};
use crate::base::digest::Digest;
use crate::model::{
    ListEvent, LogEntry, LogPolicy, NameKind, Owner, OwnerChanges, Owners, ToolRecord,
};
use crate::store::{RECORDS_PER_PLUGIN, RecordKey, Replacement, Revision, StoredSettings};

pub(super) async fn revision(db: Session) -> Result<Revision, PostgresError> {
    read_revision(&db, "SELECT schema_version, revision FROM toolbay_settings").await
}

async fn lock(db: &Session) -> Result<Revision, PostgresError> {
    read_revision(
        db,
        "SELECT schema_version, revision FROM toolbay_settings FOR UPDATE",
    )
    .await
}

async fn read_revision(db: &Session, sql: &str) -> Result<Revision, PostgresError> {
    let row = db.one(sql, &[]).await?;
    schema::check_version(row.try_get("schema_version")?)?;
    Ok(Revision(unsigned(&row, "revision")?))
}

/// Moves the revision on. Other processes get the notice when the transaction commits.
pub(super) async fn announce_change(db: &Session) -> Result<(), PostgresError> {
    db.batch("UPDATE toolbay_settings SET revision = revision + 1; NOTIFY toolbay")
        .await
}

pub(super) async fn read(db: Session) -> Result<StoredSettings, PostgresError> {
    let row = db
        .one(
            "SELECT schema_version, revision, document FROM toolbay_settings",
            &[],
        )
        .await?;
    schema::check_version(row.try_get("schema_version")?)?;
    Ok(StoredSettings {
        revision: Revision(unsigned(&row, "revision")?),
        settings: json(&row, "document")?,
    })
}

pub(super) async fn replace(
    db: Session,
    new: StoredSettings,
    entry: Option<LogEntry>,
    policy: LogPolicy,
) -> Result<Replacement, PostgresError> {
    if lock(&db).await? != new.revision {
        return Ok(Replacement::Conflict);
    }
    let document = serde_json::to_string(&new.settings)?;
    // Repeating a change keeps the revision, so that it cannot make other writers start over.
    if db
        .execute(
            "UPDATE toolbay_settings SET document = $1 WHERE document != $1",
            &[&document],
        )
        .await?
        > 0
    {
        announce_change(&db).await?;
    }
    if let Some(entry) = &entry {
        log::append_change(&db, entry, &policy).await?;
    }
    Ok(Replacement::Done)
}

pub(super) async fn owners(db: Session) -> Result<Owners, PostgresError> {
    let mut owners = Owners::new();
    for row in db
        .all(
            "SELECT is_tool, name, manifest, since FROM toolbay_owners",
            &[],
        )
        .await?
    {
        let kind = match unsigned(&row, "is_tool")? {
            0 => NameKind::Plugin,
            _ => NameKind::Tool,
        };
        let owner = Owner {
            manifest: row.try_get("manifest")?,
            since: Timestamp::from_millisecond(row.try_get("since")?).unwrap_or_default(),
        };
        owners.insert((kind, parsed(&row, "name")?), owner);
    }
    Ok(owners)
}

pub(super) async fn change_owners(db: Session, changes: OwnerChanges) -> Result<(), PostgresError> {
    const CHANGED: &str = "unnest($1::bigint[], $2::text[], $3::text[], $4::bigint[]) AS changed (is_tool, name, manifest, since)";
    let release = format!(
        "DELETE FROM toolbay_owners WHERE (is_tool, name, manifest) IN (SELECT is_tool, name, manifest FROM {CHANGED})"
    );
    let claim =
        format!("INSERT INTO toolbay_owners SELECT * FROM {CHANGED} ON CONFLICT DO NOTHING");

    lock(&db).await?;
    for (sql, names) in [(release, &changes.released), (claim, &changes.claimed)] {
        let columns = names.iter().map(|((kind, name), owner)| {
            let is_tool = i64::from(*kind == NameKind::Tool);
            (
                is_tool,
                name.to_string(),
                owner.manifest.clone(),
                owner.since.as_millisecond(),
            )
        });
        let (are_tools, names, manifests, times): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) =
            columns.collect();
        db.execute(&sql, &[&are_tools, &names, &manifests, &times])
            .await?;
    }
    announce_change(&db).await
}

pub(super) async fn tool_record(
    db: Session,
    server: Digest,
) -> Result<Option<ToolRecord>, PostgresError> {
    let row = db
        .optional(
            "SELECT record FROM toolbay_tool_records WHERE key = $1",
            &[&server.to_string()],
        )
        .await?;
    row.map(|row| json(&row, "record")).transpose()
}

pub(super) async fn change_tool_record(
    db: Session,
    key: RecordKey,
    event: ListEvent,
    entry: Option<(LogEntry, LogPolicy)>,
) -> Result<ToolRecord, PostgresError> {
    lock(&db).await?;
    if let Some((entry, policy)) = &entry {
        log::append_change(&db, entry, policy).await?;
    }
    let before = tool_record(db.clone(), key.server).await?;
    let record = event.apply_to(before.clone());
    if before.as_ref() == Some(&record) {
        return Ok(record);
    }
    let plugin = &*key.plugin;
    db.execute(
        "INSERT INTO toolbay_tool_records VALUES ($1, $2, toolbay_now(), $3)
         ON CONFLICT (key) DO UPDATE SET changed = excluded.changed, record = excluded.record, turn = excluded.turn",
        &[&key.server.to_string(), &plugin, &serde_json::to_string(&record)?],
    )
    .await?;
    db.execute(
        "DELETE FROM toolbay_tool_records
         WHERE key IN (SELECT key FROM toolbay_tool_records WHERE plugin = $1 ORDER BY turn DESC OFFSET $2)",
        &[&plugin, &(RECORDS_PER_PLUGIN as i64)],
    )
    .await?;
    announce_change(&db).await?;
    Ok(record)
}
