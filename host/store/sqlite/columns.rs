//! How times, names and JSON are kept in columns.

use std::time::Duration;

use jiff::Timestamp;
use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ValueRef};
use serde::de::DeserializeOwned;

/// The present, as the database keeps times: in milliseconds since 1970.
pub(super) fn now_ms() -> i64 {
    Timestamp::now().as_millisecond()
}

/// The time that lies `duration` in the future.
pub(super) fn ms_from_now(duration: Duration) -> i64 {
    now_ms().saturating_add(whole_ms(duration))
}

/// The time that lies `duration` in the past.
pub(super) fn ms_ago(duration: Duration) -> i64 {
    now_ms().saturating_sub(whole_ms(duration))
}

fn whole_ms(duration: Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX)
}

/// Reads a text column as a type that deserialises from a string, such as a name or an error code.
pub(super) struct Parsed<T>(pub(super) T);

impl<T: DeserializeOwned> FromSql for Parsed<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_value(value.as_str()?.into())
            .map(Self)
            .map_err(FromSqlError::other)
    }
}

/// Reads a text column that holds a JSON document.
pub(super) struct Json<T>(pub(super) T);

impl<T: DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_str(value.as_str()?)
            .map(Self)
            .map_err(FromSqlError::other)
    }
}
