//! The versions of the database's schema, and the way from each to the latest.

use rusqlite::{Connection, TransactionBehavior};

use super::error::SqliteError;

/// The script at index N takes the schema from version N to the next. A released script never changes.
const MIGRATIONS: &[&str] = &[
    include_str!("schema-1.sql"),
    include_str!("schema-2.sql"),
    include_str!("schema-3.sql"),
    include_str!("schema-4.sql"),
];

/// Gives the version of the schema, unless a newer Toolbay has migrated it beyond what this one knows.
pub(super) fn check_version(connection: &Connection) -> Result<usize, SqliteError> {
    let found = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    let supported = MIGRATIONS.len();
    if found > supported {
        return Err(SqliteError::TooNew { found, supported });
    }
    Ok(found)
}

/// Brings the schema from `version` to the latest, in one transaction.
pub(super) fn migrate(connection: &mut Connection, version: usize) -> rusqlite::Result<()> {
    if version == MIGRATIONS.len() {
        return Ok(());
    }
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    for migration in &MIGRATIONS[version..] {
        transaction.execute_batch(migration)?;
    }
    transaction.pragma_update(None, "user_version", MIGRATIONS.len())?;
    transaction.commit()?;
    // A rewrite needs spare room on the disk. The database works without it, and pruning tries again.
    _ = super::upkeep::make_shrinkable(connection);
    Ok(())
}
