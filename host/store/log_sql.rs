//! The parts of the log's SQL that both databases read alike.

/// Whether a call counts as an error. One that waits for approval has not failed.
pub(super) const IS_ERROR: &str = "outcome NOT IN ('ok', 'APPROVAL_REQUIRED')";

/// Whether the sandbox denied a call anything. Logged arguments can have such a key too, so readers check again.
pub(super) const HAS_DENIALS: &str = r#"detail LIKE '%"denied":[%'"#;

/// Sums the calls in `table` for each tool and step. Its parameters are the start, a step's length, the end and a tool.
pub(super) fn activity(table: &str) -> String {
    // Anyone can make up names of tools, so those are summed as one.
    format!(
        "SELECT CASE WHEN outcome = 'TOOL_NOT_FOUND' THEN '' ELSE tool END AS name,
                (time - $1) / $2 AS step,
                count(*) AS calls,
                count(*) FILTER (WHERE {IS_ERROR}) AS errors,
                CAST(sum(duration_us) AS bigint) AS total_us,
                max(duration_us) AS max_us,
                min(time) FILTER (WHERE {IS_ERROR}) AS first_error_time,
                min(position) FILTER (WHERE {IS_ERROR}) AS first_error_position
         FROM {table}
         WHERE time >= $1 AND time < $3 AND action = 'call' AND (CAST($4 AS text) IS NULL OR tool = $4)
         GROUP BY name, step"
    )
}
