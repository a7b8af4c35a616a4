//! Copying the tables into a backup, and out of one.

use tokio::runtime::Handle;
use tokio_postgres::types::ToSql;

use super::error::PostgresError;
use super::session::{Session, storable, unsigned};
use super::settings;
use crate::base::error::ErrorKind;
use crate::store::Backup;
use crate::store::tables::{Cell, Kind, Row, TABLES, Table};

/// One row may hold some megabytes, so only this many are fetched at once.
const ROWS_PER_FETCH: usize = 100;

pub(super) async fn export(db: Session, backup: Backup) -> Result<Backup, PostgresError> {
    let stored = settings::read(db.clone()).await?;
    let log_end = db.one("SELECT position FROM toolbay_log_end", &[]).await?;
    backup.set_values(&stored.settings, unsigned(&log_end, "position")?)?;
    for table in TABLES {
        let Table {
            name, selection, ..
        } = table;
        db.batch(&format!(
            "DECLARE {name}_rows CURSOR FOR SELECT {} FROM toolbay_{name} {selection}",
            table.column_list()
        ))
        .await?;
        loop {
            let rows = db
                .all(&format!("FETCH {ROWS_PER_FETCH} FROM {name}_rows"), &[])
                .await?;
            let rows = rows
                .iter()
                .map(|row| cells_of(table, row))
                .collect::<Result<Vec<_>, _>>()?;
            if rows.is_empty() {
                break;
            }
            backup.add_rows(table, &rows)?;
        }
    }
    Ok(backup)
}

fn cells_of(table: &Table, row: &tokio_postgres::Row) -> Result<Row, tokio_postgres::Error> {
    let cell = |(name, kind): &(&str, Kind)| {
        Ok(match kind {
            Kind::Integer => Cell::Integer(row.try_get(name)?),
            Kind::Text => Cell::Text(row.try_get(name)?),
            Kind::Key => Cell::Text(Some(
                String::from_utf8_lossy(row.try_get(name)?).into_owned(),
            )),
            Kind::Bytes => Cell::Bytes(row.try_get(name)?),
        })
    };
    table.columns.iter().map(cell).collect()
}

pub(super) async fn import(db: Session, backup: Backup) -> Result<(), PostgresError> {
    let names: Vec<String> = TABLES
        .iter()
        .map(|table| format!("toolbay_{}", table.name))
        .collect();
    let names = names.join(", ");
    // Replicas can still read their settings meanwhile, and wait with all else.
    db.batch(&format!(
        "LOCK toolbay_settings, toolbay_approvals, toolbay_log_end IN EXCLUSIVE MODE;
         TRUNCATE {names}, toolbay_idempotency_usage"
    ))
    .await?;
    let document = serde_json::to_string(&backup.settings()?)?;
    let log_end = backup.log_end()? as i64;
    db.execute("UPDATE toolbay_settings SET document = $1", &[&document])
        .await?;
    db.execute("UPDATE toolbay_log_end SET position = $1", &[&log_end])
        .await?;

    let (session, runtime) = (db.clone(), Handle::current());
    let copy = tokio::task::spawn_blocking(move || {
        TABLES.iter().try_for_each(|table| {
            backup.read_rows(table, |rows| {
                let added = runtime.block_on(add_rows(&session, table, rows));
                added.map_err(|error| {
                    ErrorKind::State
                        .because(format_args!("cannot restore `{}`: {error}", table.name))
                })
            })
        })
    });
    copy.await
        .map_err(|error| PostgresError::Away(error.to_string()))??;

    db.batch(
        "INSERT INTO toolbay_idempotency_usage
         SELECT principal, count(*), coalesce(sum(octet_length(outcome)), 0) FROM toolbay_idempotency GROUP BY principal;
         SELECT setval('toolbay_key_spaces_id_seq', (SELECT coalesce(max(id), 1) FROM toolbay_key_spaces));
         SELECT setval('toolbay_key_values_id_seq', (SELECT coalesce(max(id), 1) FROM toolbay_key_values))",
    )
    .await?;
    settings::announce_change(&db).await
}

/// Sends the rows as one array for each column.
async fn add_rows(db: &Session, table: &Table, rows: Vec<Row>) -> Result<(), PostgresError> {
    let mut rows: Vec<_> = rows.into_iter().map(Vec::into_iter).collect();
    let mut columns = Vec::new();
    let mut places = Vec::new();
    for (index, (_, kind)) in table.columns.iter().enumerate() {
        let (column, sql_type) = column_of(*kind, rows.iter_mut().filter_map(Iterator::next));
        columns.push(column);
        places.push(format!("${}::{sql_type}[]", index + 1));
    }
    let sql = format!(
        "INSERT INTO toolbay_{} ({}) SELECT * FROM unnest({})",
        table.name,
        table.column_list(),
        places.join(", ")
    );
    let parameters: Vec<&(dyn ToSql + Sync)> =
        columns.iter().map(|column| &**column as _).collect();
    db.execute(&sql, &parameters).await.map(drop)
}

/// The cells of one column as an array, and the type of its items.
fn column_of(
    kind: Kind,
    cells: impl Iterator<Item = Cell>,
) -> (Box<dyn ToSql + Sync>, &'static str) {
    let (mut integers, mut texts, mut bytes) = (Vec::new(), Vec::new(), Vec::new());
    for cell in cells {
        match (cell, kind) {
            (Cell::Integer(value), _) => integers.push(value),
            (Cell::Text(key), Kind::Key) => bytes.push(key.map(String::into_bytes)),
            (Cell::Text(text), _) => texts.push(text.map(|text| storable(&text).into_owned())),
            (Cell::Bytes(value), _) => bytes.push(value),
        }
    }
    match kind {
        Kind::Integer => (Box::new(integers), "bigint"),
        Kind::Text => (Box::new(texts), "text"),
        Kind::Key | Kind::Bytes => (Box::new(bytes), "bytea"),
    }
}
