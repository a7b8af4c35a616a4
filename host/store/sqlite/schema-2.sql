-- Changes and answers to approvals move out of `log`, so that calls cannot push them out. The two
-- tables share one sequence of positions, and are read as one log.
--
-- `running_size` is the size of this entry plus all the earlier entries of its principal, so that
-- what a principal has in the table is the difference of two rows.
CREATE TABLE changes (
    position INTEGER PRIMARY KEY,
    time INTEGER NOT NULL,
    action TEXT NOT NULL,
    principal TEXT NOT NULL,
    tool TEXT NOT NULL,
    detail TEXT,
    running_size INTEGER NOT NULL
) STRICT;
CREATE INDEX changes_by_principal ON changes (principal, running_size);

INSERT INTO changes
SELECT position, time, action, principal, tool, detail,
       sum(96 + octet_length(principal) + octet_length(tool) + coalesce(octet_length(detail), 0))
           OVER (PARTITION BY principal ORDER BY position)
FROM log WHERE action NOT IN ('call', 'dropped');
DELETE FROM log WHERE action NOT IN ('call', 'dropped');

-- The bytes of memory that an approval takes once it is parsed.
ALTER TABLE approvals ADD COLUMN weight INTEGER NOT NULL DEFAULT 0;

-- A key whose outcome was dropped to make room stays, so that its call is not run again.
ALTER TABLE idempotency ADD COLUMN is_dropped INTEGER NOT NULL DEFAULT 0;
CREATE INDEX idempotency_outcomes ON idempotency (principal, created) WHERE outcome IS NOT NULL;

-- How many keys each principal has, and the size of their outcomes. The triggers keep it up to date.
CREATE TABLE idempotency_usage (
    principal TEXT PRIMARY KEY,
    keys INTEGER NOT NULL,
    bytes INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

INSERT INTO idempotency_usage
SELECT principal, count(*), coalesce(sum(octet_length(outcome)), 0) FROM idempotency GROUP BY principal;

CREATE TRIGGER key_claimed AFTER INSERT ON idempotency BEGIN
    INSERT INTO idempotency_usage VALUES (new.principal, 1, 0) ON CONFLICT DO UPDATE SET keys = keys + 1;
END;

CREATE TRIGGER outcome_changed AFTER UPDATE OF outcome ON idempotency BEGIN
    UPDATE idempotency_usage
    SET bytes = bytes + coalesce(octet_length(new.outcome), 0) - coalesce(octet_length(old.outcome), 0)
    WHERE principal = new.principal;
END;

CREATE TRIGGER key_removed AFTER DELETE ON idempotency BEGIN
    UPDATE idempotency_usage SET keys = keys - 1, bytes = bytes - coalesce(octet_length(old.outcome), 0)
    WHERE principal = old.principal;
    DELETE FROM idempotency_usage WHERE principal = old.principal AND keys = 0;
END;
