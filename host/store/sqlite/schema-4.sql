-- Plugins' keys and values. A space belongs to a plugin's name and manifest together, and `used` is how much
-- of its quota is taken. `principal` is empty unless each caller has a space of their own.
CREATE TABLE key_spaces (
    id INTEGER PRIMARY KEY,
    plugin TEXT NOT NULL,
    manifest TEXT NOT NULL,
    principal TEXT NOT NULL,
    used INTEGER NOT NULL,
    UNIQUE (plugin, manifest, principal)
) STRICT;

CREATE TABLE key_values (
    id INTEGER PRIMARY KEY,
    space INTEGER NOT NULL,
    bucket TEXT NOT NULL,
    key TEXT NOT NULL,
    value BLOB NOT NULL,
    UNIQUE (space, bucket, key)
) STRICT;
-- A listing goes by `id`, so that its cursor is a number which outlasts any change.
CREATE INDEX key_values_by_bucket ON key_values (space, bucket);
