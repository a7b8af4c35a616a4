//! The versions of the database's schema, and the way from each to the latest.

use super::error::PostgresError;
use super::session::Session;

/// The script at index N takes the schema from version N to the next. A released script never changes.
const MIGRATIONS: &[&str] = &[include_str!("schema-1.sql")];
const OLDEST_SERVER: i32 = 15_00_00;

/// Fails if a newer Toolbay has migrated the schema beyond what this one knows.
pub(super) fn check_version(found: i64) -> Result<(), PostgresError> {
    if found > MIGRATIONS.len() as i64 {
        return Err(PostgresError::Unsuitable(
            "a newer Toolbay has migrated it: upgrade this one",
        ));
    }
    Ok(())
}

/// Brings the schema to the latest version, and gives the id of the installation. Replicas take turns at this.
pub(super) async fn migrate(db: Session) -> Result<String, PostgresError> {
    db.lock("schema", "").await?;
    let about = db
        .one(
            "SELECT current_setting('server_version_num')::int, current_setting('server_encoding'),
                    EXISTS (SELECT FROM pg_tables WHERE tablename = 'toolbay_settings' AND schemaname = ANY (current_schemas(false)))",
            &[],
        )
        .await?;
    if about.try_get::<_, i32>(0)? < OLDEST_SERVER {
        return Err(PostgresError::Unsuitable(
            "Toolbay needs PostgreSQL 15 or later",
        ));
    }
    if !matches!(about.try_get(1)?, "UTF8" | "SQL_ASCII") {
        return Err(PostgresError::Unsuitable(
            "it cannot hold all text: create it with `ENCODING 'UTF8'`",
        ));
    }

    let mut version = 0;
    if about.try_get(2)? {
        version = db
            .one("SELECT schema_version FROM toolbay_settings", &[])
            .await?
            .try_get(0)?;
    }
    check_version(version)?;
    for (index, migration) in MIGRATIONS.iter().enumerate().skip(version as usize) {
        db.batch(migration).await?;
        db.execute(
            "UPDATE toolbay_settings SET schema_version = $1",
            &[&(index as i64 + 1)],
        )
        .await?;
    }
    Ok(db
        .one("SELECT installation FROM toolbay_settings", &[])
        .await?
        .try_get(0)?)
}
