//! Backups. A backup is a SQLite state in one file, whichever store it was taken from.
//!
//! So the migrations that open an old state also open an old backup.

use std::fs;
use std::path::{Path, PathBuf};

use rusqlite::types::{Assign, ValueRef};
use rusqlite::{Connection, ToSql, params_from_iter};
use tempfile::TempDir;

use super::error::SqliteError;
use super::{log, schema, settings, upkeep};
use crate::base::error::{Error, ErrorKind};
use crate::model::Settings;
use crate::store::tables::{Cell, Kind, Row, TABLES, Table};

/// A batch of rows ends at this many bytes or rows.
const BATCH_BYTES: usize = 4 << 20;
const BATCH_ROWS: usize = 2000;

/// A backup that is being written or read. It lies in a private temporary folder.
pub(crate) struct Backup {
    db: Connection,
    file: PathBuf,
    _folder: TempDir,
}

impl Backup {
    /// Starts an empty backup in a hidden subfolder of `folder`.
    pub(crate) fn create(folder: &Path) -> Result<Self, Error> {
        let create = || {
            let mut backup = Self::in_folder(tempfile::tempdir_in(folder)?, None)?;
            schema::migrate(&mut backup.db, 0)?;
            backup.db.execute_batch("BEGIN")?;
            Ok(backup)
        };
        create().map_err(unwritable)
    }

    /// Opens a copy of `file`, which may be of any earlier version, and checks all of it.
    pub(crate) fn open(file: &Path) -> Result<Self, Error> {
        let open = || {
            let mut backup = Self::in_folder(tempfile::tempdir()?, Some(file))?;
            let version = schema::check_version(&backup.db)?;
            if version == 0 {
                return Err(SqliteError::Damaged("it holds no state"));
            }
            upkeep::check_integrity(&backup.db)?;
            schema::migrate(&mut backup.db, version)?;
            settings::read(&backup.db)?;
            Ok(backup)
        };
        open().map_err(|error| {
            ErrorKind::Invalid.because(format_args!(
                "cannot restore from {} ({error}): give a file that `toolbay backup` wrote, with this Toolbay or an older one",
                file.display()
            ))
        })
    }

    fn in_folder(folder: TempDir, original: Option<&Path>) -> Result<Self, SqliteError> {
        let file = folder.path().join("backup.db");
        let mut options = fs::File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let mut copy = options.write(true).create_new(true).open(&file)?;
        if let Some(original) = original {
            if !fs::metadata(original)?.is_file() {
                return Err(SqliteError::Damaged("it is not a file"));
            }
            std::io::copy(&mut fs::File::open(original)?, &mut copy)?;
        }
        drop(copy);
        Ok(Self {
            db: Connection::open(&file)?,
            file,
            _folder: folder,
        })
    }

    /// Completes a backup that was created, and moves it to `file`.
    pub(crate) fn save_as(self, file: &Path) -> Result<(), Error> {
        let save = || {
            count_keys(&self.db)?;
            self.db.execute_batch("COMMIT")?;
            self.db.close().map_err(|(_, error)| error)?;
            Ok(fs::rename(&self.file, file)?)
        };
        save().map_err(unwritable)
    }

    pub(crate) fn settings(&self) -> Result<Settings, Error> {
        Ok(settings::read(&self.db).map_err(unreadable)?.settings)
    }

    /// The position that the log had reached.
    pub(in crate::store) fn log_end(&self) -> Result<u64, Error> {
        log::last_position(&self.db).map_err(|error| unreadable(error.into()))
    }

    pub(in crate::store) fn set_values(
        &self,
        settings: &Settings,
        log_end: u64,
    ) -> Result<(), Error> {
        set_values(&self.db, settings, log_end).map_err(unwritable)
    }

    pub(in crate::store) fn add_rows(&self, table: &Table, rows: &[Row]) -> Result<(), Error> {
        add_rows(&self.db, table, rows).map_err(unwritable)
    }

    /// Hands the rows of `table` to `receive`, a batch at a time.
    pub(in crate::store) fn read_rows(
        &self,
        table: &Table,
        mut receive: impl FnMut(Vec<Row>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        read_rows(&self.db, table, |rows| Ok(receive(rows)?)).map_err(unreadable)
    }
}

/// Copies all of `db` as it is at one moment. Writers go on meanwhile.
pub(super) fn export(db: &Connection, backup: &Backup) -> Result<(), SqliteError> {
    let snapshot = db.unchecked_transaction()?;
    copy(&snapshot, &backup.db)
}

/// Replaces all of `db`, which is in a transaction.
pub(super) fn import(db: &Connection, backup: &Backup) -> Result<(), SqliteError> {
    for table in TABLES {
        db.execute(&format!("DELETE FROM {}", table.name), [])?;
    }
    copy(&backup.db, db)?;
    Ok(count_keys(db)?)
}

fn copy(from: &Connection, to: &Connection) -> Result<(), SqliteError> {
    set_values(
        to,
        &settings::read(from)?.settings,
        log::last_position(from)?,
    )?;
    TABLES
        .iter()
        .try_for_each(|table| read_rows(from, table, |rows| add_rows(to, table, &rows)))
}

fn set_values(db: &Connection, settings: &Settings, log_end: u64) -> Result<(), SqliteError> {
    settings::overwrite(db, settings)?;
    db.execute("UPDATE log_start SET position = ?1", [log_end])?;
    Ok(())
}

/// The triggers count a key when it is added, but not an outcome that it has by then.
fn count_keys(db: &Connection) -> rusqlite::Result<()> {
    db.execute_batch(
        "DELETE FROM idempotency_usage;
         INSERT INTO idempotency_usage
         SELECT principal, count(*), coalesce(sum(octet_length(outcome)), 0) FROM idempotency GROUP BY principal",
    )
}

fn read_rows(
    db: &Connection,
    table: &Table,
    mut receive: impl FnMut(Vec<Row>) -> Result<(), SqliteError>,
) -> Result<(), SqliteError> {
    let mut query = db.prepare(&format!(
        "SELECT {} FROM {} {}",
        table.column_list(),
        table.name,
        table.selection
    ))?;
    let mut rows = query.query([])?;
    let (mut batch, mut bytes) = (Vec::new(), 0);
    while let Some(row) = rows.next()? {
        let mut cells = Row::new();
        for (index, (_, kind)) in table.columns.iter().enumerate() {
            if let ValueRef::Text(content) | ValueRef::Blob(content) = row.get_ref(index)? {
                bytes += content.len();
            }
            cells.push(match kind {
                Kind::Integer => Cell::Integer(row.get(index)?),
                Kind::Text | Kind::Key => Cell::Text(row.get(index)?),
                Kind::Bytes => Cell::Bytes(row.get(index)?),
            });
        }
        batch.push(cells);
        if bytes >= BATCH_BYTES || batch.len() >= BATCH_ROWS {
            receive(std::mem::take(&mut batch))?;
            bytes = 0;
        }
    }
    receive(batch)
}

fn add_rows(db: &Connection, table: &Table, rows: &[Row]) -> Result<(), SqliteError> {
    let places = vec!["?"; table.columns.len()].join(", ");
    let mut insert = db.prepare_cached(&format!(
        "INSERT INTO {} ({}) VALUES ({places})",
        table.name,
        table.column_list()
    ))?;
    for row in rows {
        insert.execute(params_from_iter(row))?;
    }
    Ok(())
}

impl ToSql for Cell {
    fn to_sql(&self, parameter: Assign) -> rusqlite::Result<()> {
        match self {
            Self::Integer(value) => value.to_sql(parameter),
            Self::Text(value) => value.to_sql(parameter),
            Self::Bytes(value) => value.to_sql(parameter),
        }
    }
}

fn unwritable(error: SqliteError) -> Error {
    ErrorKind::Setup.because(format_args!("cannot write the backup: {error}"))
}

fn unreadable(error: SqliteError) -> Error {
    match error {
        SqliteError::Refused(error) => error,
        error => ErrorKind::Invalid.because(format_args!("cannot read the backup: {error}")),
    }
}
