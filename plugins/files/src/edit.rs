//! `edit_file`.

use std::iter;
use std::ops::Range;
use std::path::Path;

use toolbay_sdk::{Error, Result, Value, json, tool};

use crate::text::TextFile;
use crate::{paths, write};

/// Replace exact text in a file. It must occur once, unless replace_all is set. The file keeps its
/// encoding and line ends.
#[tool(destructive, search_hints = ["replace", "change", "patch", "modify"])]
fn edit_file(
    /// Absolute, or relative to the workspace.
    file_path: &Path,
    /// The text to replace, with its indentation and enough around it to be unique.
    old_string: &str,
    /// The text to put in its place.
    new_string: &str,
    /// Replace every occurrence.
    #[serde(default)]
    replace_all: bool,
) -> Result<Value> {
    // A model cannot see line ends, so LF and CRLF match each other.
    let (old, new) = (
        old_string.replace("\r\n", "\n"),
        new_string.replace("\r\n", "\n"),
    );
    if old.is_empty() {
        return Err(Error::InvalidArguments(
            "old_string is empty; write_file creates a file".into(),
        ));
    }
    if old == new {
        return Err(Error::InvalidArguments(
            "old_string and new_string are the same".into(),
        ));
    }

    let file = TextFile::read(file_path).map_err(|why| why.explain(file_path))?;
    let places = find(&file.text, &old, replace_all)?;
    let edited = splice(&file.text, &places, &new);
    let bytes = file.encoding.encode(&edited).map_err(|lacking| {
        format!("the file is not UTF-8, and Latin-1 has no `{lacking}`; nothing was changed")
    })?;
    write::replace(file_path, &bytes).map_err(|error| paths::explain(file_path, &error))?;
    Ok(json!({ "path": paths::display(file_path), "replacements": places.len() }))
}

/// Where in `text` to replace `old`, whose line ends are LF.
fn find(text: &str, old: &str, all: bool) -> Result<Vec<Range<usize>>, String> {
    let plain = text.replace("\r\n", "\n");
    let starts: Vec<_> = plain.match_indices(old).map(|(start, _)| start).collect();
    if starts.is_empty() {
        return Err(not_found(&plain, old));
    }
    // Unlike `starts`, this also sees an occurrence that overlaps the first.
    if !all && plain.rfind(old) != Some(starts[0]) {
        return Err(ambiguous(&plain, old));
    }

    // The offsets in `plain` of the line feeds that lost a carriage return.
    let shortened = text
        .match_indices("\r\n")
        .enumerate()
        .map(|(earlier, (at, _))| at - earlier);
    let shortened: Vec<_> = shortened.collect();
    let in_text = |at: usize| at + shortened.partition_point(|&feed| feed < at);
    Ok(starts
        .into_iter()
        .map(|start| in_text(start)..in_text(start + old.len()))
        .collect())
}

/// Puts `new` in each place, with the line ends of the line where that place starts.
fn splice(text: &str, places: &[Range<usize>], new: &str) -> String {
    let new_with_crlf = new.replace('\n', "\r\n");
    let feeds: Vec<_> = text.match_indices('\n').map(|(at, _)| at).collect();
    let mut edited = String::with_capacity(text.len());
    let mut copied = 0;
    for place in places {
        let feed = feeds
            .get(feeds.partition_point(|&feed| feed < place.start))
            .or(feeds.last());
        let is_crlf = feed.is_some_and(|&feed| text[..feed].ends_with('\r'));
        edited.push_str(&text[copied..place.start]);
        edited.push_str(if is_crlf { &new_with_crlf } else { new });
        copied = place.end;
    }
    edited + &text[copied..]
}

fn not_found(text: &str, old: &str) -> String {
    let first_line = old.lines().map(str::trim).find(|line| !line.is_empty());
    match first_line.and_then(|first| text.lines().position(|line| line.contains(first))) {
        Some(index) => format!(
            "old_string is not in the file, though its first line is at line {}; read from there and copy the text with its white space",
            index + 1
        ),
        None => {
            "old_string is not in the file; read the file again and copy the text exactly".into()
        }
    }
}

fn ambiguous(text: &str, old: &str) -> String {
    const SHOWN: usize = 10;
    let starts = iter::successors(text.find(old), |&start| {
        let from = text.ceil_char_boundary(start + 1);
        text[from..].find(old).map(|offset| from + offset)
    });
    let line_of = |start: usize| (text[..start].matches('\n').count() + 1).to_string();
    let lines: Vec<_> = starts.take(SHOWN).map(line_of).collect();
    format!(
        "old_string occurs {} times (at lines {}); add text around it to make it unique, or set replace_all",
        text.matches(old).count().max(lines.len()),
        lines.join(", ")
    )
}
