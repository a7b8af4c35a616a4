-- The tools of each MCP server. `key` stands for the plugin's name with all that says which server it is,
-- so a new package or a new address starts a new record.
CREATE TABLE tool_records (
    key TEXT PRIMARY KEY,
    plugin TEXT NOT NULL,
    changed INTEGER NOT NULL,
    record TEXT NOT NULL
) STRICT;
CREATE INDEX tool_records_by_plugin ON tool_records (plugin, changed);
