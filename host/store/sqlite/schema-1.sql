-- Times are milliseconds since 1970.

-- Switches, config and grants: one JSON document, so that a checksum can vouch for all of it.
-- The revision also grows when an owner changes. Other processes poll it. It starts at random, so that
-- they can tell a database that was made anew.
CREATE TABLE settings (
    revision INTEGER NOT NULL,
    checksum INTEGER NOT NULL,
    document TEXT NOT NULL
) STRICT;
INSERT INTO settings VALUES (random() & 0xffffffffffff, 2745614147, '{}');

CREATE TABLE owners (
    is_tool INTEGER NOT NULL,
    name TEXT NOT NULL,
    manifest TEXT NOT NULL,
    since INTEGER NOT NULL,
    PRIMARY KEY (is_tool, name)
) STRICT, WITHOUT ROWID;

-- Spares hashing a component whose size, times and inode are as they were.
CREATE TABLE file_digests (
    stamp TEXT PRIMARY KEY,
    digest TEXT NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE tallies (
    tool TEXT NOT NULL,
    outcome TEXT NOT NULL,
    bound_us INTEGER NOT NULL,
    calls INTEGER NOT NULL,
    total_us INTEGER NOT NULL,
    PRIMARY KEY (tool, outcome, bound_us)
) STRICT, WITHOUT ROWID;

-- Each position is the one before plus the row's size, so that bounding the log needs no sum.
CREATE TABLE log (
    position INTEGER PRIMARY KEY,
    time INTEGER NOT NULL,
    action TEXT NOT NULL,
    principal TEXT NOT NULL,
    tool TEXT NOT NULL,
    call_id TEXT,
    version TEXT,
    digest BLOB,
    duration_us INTEGER,
    outcome TEXT,
    detail TEXT
) STRICT;

-- Where the log had got to when it was last emptied, so that positions never start again.
CREATE TABLE log_start (position INTEGER NOT NULL) STRICT;
INSERT INTO log_start VALUES (0);

-- `approved` is null while it waits.
CREATE TABLE approvals (
    id TEXT PRIMARY KEY,
    fingerprint BLOB NOT NULL UNIQUE,
    principal TEXT NOT NULL,
    expires INTEGER NOT NULL,
    approved INTEGER,
    approval TEXT NOT NULL
) STRICT;

-- `outcome` is null while the call runs; its process renews `lease` until then.
CREATE TABLE idempotency (
    principal TEXT NOT NULL,
    key TEXT NOT NULL,
    fingerprint BLOB NOT NULL,
    created INTEGER NOT NULL,
    lease INTEGER NOT NULL,
    outcome TEXT,
    PRIMARY KEY (principal, key)
) STRICT;
CREATE INDEX idempotency_by_age ON idempotency (created);
