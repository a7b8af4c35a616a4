//! `read_file`: one page of a file, from a given line or from the end.

use std::io;

use serde::Serialize;
use toolbay_sdk::{Error, Output, Result, Value, json, tool};

use crate::resolve;
use crate::results::Bounds;
use crate::text::TextReader;

const DEFAULT_LINES: usize = 2000;
/// Counting lines means reading the whole file, which for a larger one is not worth the wait.
const MAX_COUNTED_BYTES: u64 = 256 << 20;

/// Read a text file of any size, a range of its lines, or its end. A long file is cut, and the
/// result says where to go on.
#[tool(
    read_only,
    concurrency_safe,
    search_hints = ["cat", "open", "view", "head", "tail", "log"],
    output_schema = Page::schema(),
)]
fn read_file(
    /// Absolute, or relative to the workspace.
    file_path: &str,
    /// The number of the first line to read, counting from 1.
    offset: Option<u64>,
    /// How many lines to read; 2000 if left out.
    #[schemars(range(min = 1))]
    limit: Option<usize>,
    /// Read this many lines from the end of the file, in place of offset.
    #[schemars(range(min = 1))]
    tail: Option<usize>,
    /// Put its number and a tab before each line. They are not part of the file.
    #[serde(default)]
    line_numbers: bool,
    /// For a very long line: the byte of the first line to start at, counting from 1.
    column: Option<u64>,
) -> Result<Output> {
    let start = Position {
        line: offset.unwrap_or(1).max(1),
        column: column.unwrap_or(1).max(1),
    };
    if tail.is_some() && (start.line > 1 || start.column > 1) {
        let message = "tail reads the end of the file, so leave out offset and column";
        return Err(Error::InvalidArguments(message.into()));
    }
    let path = resolve::required("file_path", file_path)?;
    let mut pager = Pager {
        reader: TextReader::open(&path).map_err(|why| why.explain(&path))?,
        bounds: Bounds::new(limit, DEFAULT_LINES),
        has_limit: limit.is_some(),
        line_numbers,
    };
    let page = match tail {
        Some(count) => pager.page_at_end(count)?,
        None => pager.page_from(start)?,
    };

    let mut output = Output::new(&page)?;
    if let Some(cut) = page.cut {
        output.messages.push(cut);
    }
    if pager.reader.met_latin1() {
        let remark = "Text that is not UTF-8 is shown as Latin-1.";
        output.messages.push(remark.into());
    }
    Ok(output)
}

/// A place in a file. Both parts count from 1, and the column counts bytes of UTF-8.
#[derive(Clone, Copy)]
struct Position {
    line: u64,
    column: u64,
}

/// What `read_file` gives.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Page {
    content: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    first_line: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    total_lines: Option<u64>,
    /// If less is given than was asked for, the remark that says so and how to go on.
    #[serde(
        rename = "truncated",
        serialize_with = "serialize_as_true",
        skip_serializing_if = "Option::is_none"
    )]
    cut: Option<String>,
}

impl Page {
    /// The media type makes the host give `content` to a model as it is, and not inside JSON.
    fn schema() -> Value {
        json!({
            "type": "object",
            "properties": {
                "content": { "type": "string", "contentMediaType": "text/plain" },
                "firstLine": { "type": "integer" },
                "totalLines": { "type": "integer" },
                "truncated": { "type": "boolean" },
            },
            "required": ["content"],
        })
    }
}

fn serialize_as_true<T, S: serde::Serializer>(_: &T, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bool(true)
}

/// An open file, and how the caller wants its page.
struct Pager {
    reader: TextReader,
    bounds: Bounds,
    /// The caller gave `bounds.items`, so a page of that many lines is not a cut one.
    has_limit: bool,
    line_numbers: bool,
}

impl Pager {
    fn page_from(&mut self, wanted: Position) -> Result<Page> {
        let start = self.move_to(wanted)?;
        let text = self.reader.look_ahead(self.bounds.bytes + 1)?;

        let mut content = String::new();
        let mut shown_lines = 0;
        let mut shown_bytes = 0;
        let mut cut_at_column = None;
        for line in text.split_inclusive('\n').take(self.bounds.items) {
            let label = label(self.line_numbers.then_some(start.line + shown_lines));
            let room = self
                .bounds
                .bytes
                .saturating_sub(content.len() + label.len());
            if line.len() > room {
                if shown_lines == 0 {
                    let part = &line[..line.floor_char_boundary(room)];
                    content = label + part;
                    cut_at_column = Some(start.column + part.len() as u64);
                }
                break;
            }
            content += &label;
            content += line;
            shown_lines += 1;
            shown_bytes += line.len();
        }
        let is_at_end = shown_bytes == text.len();
        let is_at_limit = self.has_limit && shown_lines == self.bounds.items as u64;

        let mut total_lines = None;
        if is_at_end || self.is_worth_counting() {
            total_lines = Some(start.line - 1 + self.count_remaining_lines()?);
        }
        let cut = if let Some(column) = cut_at_column {
            let line = start.line;
            Some(format!(
                "Line {line} is too long and was cut; go on with offset {line} and column {column}."
            ))
        } else if is_at_end || is_at_limit {
            None
        } else {
            let next = start.line + shown_lines;
            let of_total = total_lines.map_or_else(String::new, |total| format!(" of {total}"));
            Some(format!(
                "Cut after line {}{of_total}; go on with offset {next}.",
                next - 1
            ))
        };
        Ok(Page {
            content,
            first_line: None,
            total_lines,
            cut,
        })
    }

    /// Gives the position reached, which is just before `wanted` if that lies inside a character.
    fn move_to(&mut self, wanted: Position) -> Result<Position> {
        let Position { line, column } = wanted;
        let skipped_lines = self.reader.skip_lines(line - 1)?;
        if line > 1 && self.reader.look_ahead(1)?.is_empty() {
            return Err(Error::InvalidArguments(format!(
                "offset {line} is past the end: the file has {skipped_lines} lines"
            )));
        }
        let reached = 1 + self.reader.skip_in_line(column - 1)?;
        let next_character = self.reader.look_ahead(1)?.chars().next();
        let next_column = reached + next_character.map_or(1, char::len_utf8) as u64;
        if column >= next_column {
            return Err(Error::InvalidArguments(format!(
                "column {column} is past the end of line {line}, whose last column is {reached}"
            )));
        }
        Ok(Position {
            line,
            column: reached,
        })
    }

    /// The last `count` lines, or as much of their end as fits.
    fn page_at_end(&mut self, count: usize) -> Result<Page> {
        let count = if self.has_limit {
            count.min(self.bounds.items)
        } else {
            count
        };
        let mut total_lines = None;
        if self.line_numbers || self.is_worth_counting() {
            total_lines = Some(self.count_remaining_lines()?);
        }
        // Gives the number of the line that has `later` lines after it.
        let number = |later: usize| total_lines.map(|total| total.saturating_sub(later as u64));
        let text = self.reader.look_at_end(self.bounds.bytes)?;

        let mut last_first = Vec::new();
        let mut room = self.bounds.bytes;
        let mut cut = None;
        for line in text.split_inclusive('\n').rev().take(count) {
            let shown = last_first.len();
            let label = label(number(shown).filter(|_| self.line_numbers));
            if label.len() + line.len() <= room {
                room -= label.len() + line.len();
                last_first.push(label + line);
                continue;
            }
            if shown == 0 {
                let start = line.ceil_char_boundary(label.len() + line.len() - room);
                last_first.push(label + &line[start..]);
                cut = Some("The last line is too long, and only its end is shown.".to_owned());
            } else {
                cut = Some(format!(
                    "Only the last {shown} lines fit; read earlier ones with offset."
                ));
            }
            break;
        }
        Ok(Page {
            first_line: last_first.len().checked_sub(1).and_then(number),
            content: last_first.into_iter().rev().collect(),
            total_lines,
            cut,
        })
    }

    fn is_worth_counting(&self) -> bool {
        self.reader.size() <= MAX_COUNTED_BYTES
    }

    fn count_remaining_lines(&mut self) -> io::Result<u64> {
        self.reader.skip_lines(u64::MAX)
    }
}

/// What goes before a line: its number as `cat -n` writes it, or nothing.
fn label(number: Option<u64>) -> String {
    number.map_or_else(String::new, |number| format!("{number:>6}\t"))
}
