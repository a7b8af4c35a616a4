//! `read_file`.

use std::path::Path;

use serde::Serialize;
use toolbay_sdk::{Error, Output, Result, tool};

use crate::MAX_RESULT_BYTES;
use crate::text::{Encoding, TextFile};

const DEFAULT_LINES: usize = 2000;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Excerpt {
    content: String,
    total_lines: usize,
    /// Present only when less is given than was asked for.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    truncated: bool,
}

/// Read a text file, or a range of its lines. A long file is cut, and the result says where to go on.
#[tool(read_only, concurrency_safe, search_hints = ["cat", "open", "view"])]
fn read_file(
    /// Absolute, or relative to the workspace.
    file_path: &Path,
    /// The number of the first line to read, counting from 1.
    offset: Option<usize>,
    /// How many lines to read; 2000 if left out.
    #[schemars(range(min = 1))]
    limit: Option<usize>,
) -> Result<Output> {
    let file = TextFile::read(file_path).map_err(|why| why.explain(file_path))?;
    let lines = file.text.split_inclusive('\n');
    let total_lines = lines.clone().count();
    let first = offset.unwrap_or(1).max(1);
    if first > total_lines.max(1) {
        let message = format!("offset {first} is past the end: the file has {total_lines} lines");
        return Err(Error::InvalidArguments(message));
    }

    let mut content = String::new();
    let mut messages = Vec::new();
    let mut next = first;
    for line in lines.skip(first - 1).take(limit.unwrap_or(DEFAULT_LINES)) {
        if content.len() + line.len() <= MAX_RESULT_BYTES {
            content.push_str(line);
            next += 1;
            continue;
        }
        if content.is_empty() {
            content.push_str(&line[..line.floor_char_boundary(MAX_RESULT_BYTES)]);
            messages.push(format!(
                "Line {next} has {} bytes and was cut; grep can search all of it.",
                line.len()
            ));
            next += 1;
        }
        break;
    }
    if next <= total_lines && Some(next - first) != limit {
        messages.push(format!(
            "Cut after line {} of {total_lines}; go on with offset {next}.",
            next - 1
        ));
    }
    let truncated = !messages.is_empty();
    if file.encoding == Encoding::Latin1 {
        messages.push("The file is not UTF-8, and is shown as Latin-1.".into());
    }
    let output = Output::new(Excerpt {
        content,
        total_lines,
        truncated,
    })?;
    Ok(messages.into_iter().fold(output, Output::with_message))
}
