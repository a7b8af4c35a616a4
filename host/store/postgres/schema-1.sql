-- The tables have the columns of those in SQLite, whose schema says what each is for. Times are milliseconds
-- since 1970.

CREATE FUNCTION toolbay_now() RETURNS bigint
    LANGUAGE sql AS 'SELECT floor(extract(epoch FROM clock_timestamp()) * 1000)::bigint';

CREATE TABLE toolbay_settings (
    schema_version bigint NOT NULL,
    -- Lets replicas recognise what another has handed to a client.
    installation text NOT NULL,
    revision bigint NOT NULL,
    document text NOT NULL
);
INSERT INTO toolbay_settings VALUES (0, gen_random_uuid(), (random() * 1e14)::bigint, '{}');

CREATE TABLE toolbay_owners (
    is_tool bigint,
    name text,
    manifest text NOT NULL,
    since bigint NOT NULL,
    PRIMARY KEY (is_tool, name)
);

CREATE TABLE toolbay_tool_records (
    key text PRIMARY KEY,
    plugin text NOT NULL,
    changed bigint NOT NULL,
    record text NOT NULL,
    turn bigserial
);
CREATE INDEX ON toolbay_tool_records (plugin);

CREATE TABLE toolbay_key_spaces (
    id bigserial PRIMARY KEY,
    plugin text NOT NULL,
    manifest text NOT NULL,
    principal text NOT NULL,
    used bigint NOT NULL,
    UNIQUE (plugin, manifest, principal)
);

CREATE TABLE toolbay_key_values (
    id bigserial,
    space bigint REFERENCES toolbay_key_spaces ON DELETE CASCADE,
    bucket bytea,
    key bytea,
    value bytea NOT NULL,
    PRIMARY KEY (space, bucket, key)
);
CREATE INDEX ON toolbay_key_values (space, bucket, id);

CREATE TABLE toolbay_approvals (
    id text PRIMARY KEY,
    fingerprint bytea NOT NULL UNIQUE,
    principal text NOT NULL,
    expires bigint NOT NULL,
    approved boolean,
    approval text NOT NULL,
    weight bigint NOT NULL,
    turn bigserial
);
CREATE INDEX ON toolbay_approvals (principal);

CREATE TABLE toolbay_idempotency (
    principal text,
    key bytea,
    fingerprint bytea NOT NULL,
    created bigint NOT NULL,
    lease bigint NOT NULL,
    outcome text,
    is_dropped bigint NOT NULL,
    PRIMARY KEY (principal, key)
);
CREATE INDEX ON toolbay_idempotency (created);
CREATE INDEX ON toolbay_idempotency (principal, created) WHERE outcome IS NOT NULL;

CREATE TABLE toolbay_idempotency_usage (
    principal text PRIMARY KEY,
    keys bigint NOT NULL,
    bytes bigint NOT NULL
);

CREATE TABLE toolbay_tallies (
    tool text,
    outcome text,
    bound_us bigint,
    calls bigint NOT NULL,
    total_us bigint NOT NULL,
    PRIMARY KEY (tool, outcome, bound_us)
);

-- Whoever adds to the log holds this one row until it commits. Entries therefore appear in the order of their
-- positions, and a reader that follows the log misses none.
CREATE TABLE toolbay_log_end (position bigint NOT NULL);
INSERT INTO toolbay_log_end VALUES (0);

-- The last batch of calls from each process. A process that never heard of its commit sends that batch again.
CREATE TABLE toolbay_batches (
    writer text PRIMARY KEY,
    number bigint NOT NULL,
    time bigint NOT NULL
);

CREATE TABLE toolbay_log (
    position bigint PRIMARY KEY,
    time bigint NOT NULL,
    action text NOT NULL,
    principal text NOT NULL,
    tool text NOT NULL,
    call_id text,
    version text,
    digest bytea,
    duration_us bigint,
    outcome text,
    detail text
);

CREATE TABLE toolbay_changes (
    position bigint PRIMARY KEY,
    time bigint NOT NULL,
    action text NOT NULL,
    principal text NOT NULL,
    tool text NOT NULL,
    detail text,
    running_size bigint NOT NULL
);
CREATE INDEX ON toolbay_changes (principal, running_size);
