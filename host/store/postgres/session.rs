//! One connection of the pool, for the length of one operation.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use deadpool_postgres::Object;
use serde::de::DeserializeOwned;
use tokio_postgres::Row;
use tokio_postgres::types::ToSql;

use super::error::PostgresError;

pub(super) type Parameters<'a> = &'a [&'a (dyn ToSql + Sync)];

/// Runs statements, each of which is prepared once for its connection. Cheap to clone.
#[derive(Clone)]
pub(super) struct Session(Arc<Lease>);

struct Lease {
    /// Taken only when the lease is dropped.
    connection: Option<Object>,
    is_reusable: AtomicBool,
}

impl Drop for Lease {
    /// An operation that was cut short may have left a transaction open, so its connection is closed.
    fn drop(&mut self) {
        if !*self.is_reusable.get_mut() {
            drop(self.connection.take().map(Object::take));
        }
    }
}

impl Session {
    pub(super) fn new(connection: Object) -> Self {
        Self(Arc::new(Lease {
            connection: Some(connection),
            is_reusable: AtomicBool::new(false),
        }))
    }

    /// Lets the connection go back to the pool.
    pub(super) fn finish(self) {
        self.0.is_reusable.store(true, Ordering::Relaxed);
    }

    fn client(&self) -> &Object {
        self.0
            .connection
            .as_ref()
            .expect("the lease has not been dropped")
    }

    pub(super) async fn all(
        &self,
        sql: &str,
        parameters: Parameters<'_>,
    ) -> Result<Vec<Row>, PostgresError> {
        let statement = self.client().prepare_cached(sql).await?;
        Ok(self.client().query(&statement, parameters).await?)
    }

    pub(super) async fn optional(
        &self,
        sql: &str,
        parameters: Parameters<'_>,
    ) -> Result<Option<Row>, PostgresError> {
        Ok(self.all(sql, parameters).await?.into_iter().next())
    }

    pub(super) async fn one(
        &self,
        sql: &str,
        parameters: Parameters<'_>,
    ) -> Result<Row, PostgresError> {
        let row = self.optional(sql, parameters).await?;
        row.ok_or(PostgresError::Unsuitable(
            "a row is missing from its tables: restore it from a backup",
        ))
    }

    /// Gives how many rows were changed.
    pub(super) async fn execute(
        &self,
        sql: &str,
        parameters: Parameters<'_>,
    ) -> Result<u64, PostgresError> {
        let statement = self.client().prepare_cached(sql).await?;
        Ok(self.client().execute(&statement, parameters).await?)
    }

    /// Runs several statements that have no parameters, in one round trip.
    pub(super) async fn batch(&self, sql: &str) -> Result<(), PostgresError> {
        Ok(self.client().batch_execute(sql).await?)
    }

    /// Waits until no other transaction holds the lock for this kind of thing and this name.
    pub(super) async fn lock(&self, kind: &str, name: &str) -> Result<(), PostgresError> {
        let sql = "SELECT pg_advisory_xact_lock(hashtext('toolbay ' || $1), hashtext($2))";
        self.execute(sql, &[&kind, &name]).await.map(drop)
    }
}

/// `text` as PostgreSQL can hold it. It refuses a NUL, and one caller's would fail a whole batch.
pub(super) fn storable(text: &str) -> Cow<'_, str> {
    if text.contains('\0') {
        text.replace('\0', "\u{fffd}").into()
    } else {
        text.into()
    }
}

/// Reads a text column as a type that deserialises from a string, such as a name or an error code.
pub(super) fn parsed<T: DeserializeOwned>(row: &Row, column: &str) -> Result<T, PostgresError> {
    Ok(serde_json::from_value(
        row.try_get::<_, &str>(column)?.into(),
    )?)
}

/// Reads a text column that holds a JSON document.
pub(super) fn json<T: DeserializeOwned>(row: &Row, column: &str) -> Result<T, PostgresError> {
    Ok(serde_json::from_str(row.try_get(column)?)?)
}

/// Reads a count or a size, which is never negative.
pub(super) fn unsigned(row: &Row, column: &str) -> Result<u64, PostgresError> {
    Ok(row.try_get::<_, i64>(column)?.unsigned_abs())
}
