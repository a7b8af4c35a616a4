//! The tables that a backup holds. Every store has them, with these columns.
//!
//! The settings and the end of the log are single values, which each store handles by itself. What can be worked
//! out again is left out.

/// How a column's values are copied.
#[derive(Clone, Copy)]
pub(super) enum Kind {
    Integer,
    Text,
    /// Text that a caller chose, in which every character counts. PostgreSQL keeps it as bytes.
    Key,
    Bytes,
}

/// One value. A [`Kind::Key`] is text.
pub(super) enum Cell {
    Integer(Option<i64>),
    Text(Option<String>),
    Bytes(Option<Vec<u8>>),
}

pub(super) type Row = Vec<Cell>;

pub(super) struct Table {
    pub(super) name: &'static str,
    pub(super) columns: &'static [(&'static str, Kind)],
    /// Which rows are copied, and in which order, as SQL.
    pub(super) selection: &'static str,
}

impl Table {
    pub(super) fn column_list(&self) -> String {
        let names: Vec<&str> = self.columns.iter().map(|(name, _)| *name).collect();
        names.join(", ")
    }
}

macro_rules! tables {
    ($($name:ident { $($column:ident: $kind:ident),* } $selection:literal;)*) => {
        &[$(Table {
            name: stringify!($name),
            columns: &[$((stringify!($column), Kind::$kind)),*],
            selection: $selection,
        }),*]
    };
}

pub(super) const TABLES: &[Table] = tables! {
    owners { is_tool: Integer, name: Text, manifest: Text, since: Integer } "";
    tool_records { key: Text, plugin: Text, changed: Integer, record: Text } "ORDER BY changed";
    key_spaces { id: Integer, plugin: Text, manifest: Text, principal: Text, used: Integer } "";
    key_values { id: Integer, space: Integer, bucket: Key, key: Key, value: Bytes } "";
    // A yes that has been spent since the backup was made must not come back.
    approvals { id: Text, fingerprint: Bytes, principal: Text, expires: Integer, approval: Text, weight: Integer }
        "WHERE approved IS NULL ORDER BY expires";
    idempotency {
        principal: Text, key: Key, fingerprint: Bytes, created: Integer, lease: Integer, outcome: Text, is_dropped: Integer
    } "ORDER BY created";
    tallies { tool: Text, outcome: Text, bound_us: Integer, calls: Integer, total_us: Integer } "";
    log {
        position: Integer, time: Integer, action: Text, principal: Text, tool: Text, call_id: Text, version: Text,
        digest: Bytes, duration_us: Integer, outcome: Text, detail: Text
    } "ORDER BY position";
    changes {
        position: Integer, time: Integer, action: Text, principal: Text, tool: Text, detail: Text, running_size: Integer
    } "ORDER BY position";
};
