//! `edit_file`. All of a call's edits are made in memory and saved in one step, or none is.

use std::iter;
use std::ops::Range;

use serde::Deserialize;
use toolbay_sdk::schemars::JsonSchema;
use toolbay_sdk::{Error, Result, Value, json, tool};

use crate::text::TextFile;
use crate::{paths, resolve, write};

/// Replace exact text in a file. It must occur once, unless replace_all is set. For several
/// replacements, give edits. The file keeps its encoding and line ends.
#[tool(destructive, search_hints = ["replace", "change", "patch", "modify", "multi edit"])]
fn edit_file(
    /// Absolute, or relative to the workspace.
    file_path: &str,
    /// The text to replace, with its indentation and enough around it to be unique.
    old_string: Option<String>,
    /// The text to put in its place.
    new_string: Option<String>,
    /// Replace every occurrence.
    #[serde(default)]
    replace_all: bool,
    /// In place of the three above: replacements to make in order, each on the result of the last.
    /// If one fails, the file is not changed.
    edits: Option<Vec<Edit>>,
) -> Result<Value> {
    let single = SingleEdit {
        old_string,
        new_string,
        replace_all,
    };
    let edits = single.or_list(edits.unwrap_or_default())?;
    let path = resolve::required("file_path", file_path)?;
    let mut file = TextFile::read(&path).map_err(|why| why.explain(&path))?;

    let mut replacements = 0;
    for (index, edit) in edits.iter().enumerate() {
        replacements += edit.apply(&mut file.text).map_err(|error| {
            if edits.len() == 1 {
                return error;
            }
            let place = format!("edit {} of {} failed", index + 1, edits.len());
            prefixed(error, &format!("{place}, so nothing was changed"))
        })?;
    }
    let bytes = file.encoding.encode(&file.text).map_err(|lacking| {
        format!("the file is not UTF-8, and Latin-1 has no `{lacking}`; nothing was changed")
    })?;
    write::replace(&path, &bytes).map_err(|error| paths::explain(&path, &error))?;
    Ok(json!({ "path": paths::display(&path), "replacements": replacements }))
}

/// The arguments that describe one edit without a list.
struct SingleEdit {
    old_string: Option<String>,
    new_string: Option<String>,
    replace_all: bool,
}

impl SingleEdit {
    /// The edits to make, of which the caller must have given just one of the two forms.
    fn or_list(self, list: Vec<Edit>) -> Result<Vec<Edit>> {
        if list.is_empty() {
            let Some(old_string) = self.old_string else {
                return Err(invalid("give old_string and new_string, or else edits"));
            };
            let Some(new_string) = self.new_string else {
                return Err(invalid(
                    "new_string is missing; an empty one deletes old_string",
                ));
            };
            return Ok(vec![Edit {
                old_string,
                new_string,
                replace_all: self.replace_all,
            }]);
        }
        let is_given = |text: Option<String>| text.is_some_and(|text| !text.is_empty());
        if is_given(self.old_string) || is_given(self.new_string) || self.replace_all {
            return Err(invalid(
                "with edits, put old_string, new_string and replace_all inside each edit",
            ));
        }
        Ok(list)
    }
}

/// One replacement.
#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "toolbay_sdk::schemars")]
#[serde(deny_unknown_fields)]
struct Edit {
    old_string: String,
    new_string: String,
    #[serde(default)]
    replace_all: bool,
}

impl Edit {
    /// Changes `text`, and says in how many places.
    fn apply(&self, text: &mut String) -> Result<usize> {
        // A model cannot see line ends, so LF and CRLF match each other.
        let old = self.old_string.replace("\r\n", "\n");
        let new = self.new_string.replace("\r\n", "\n");
        if old.is_empty() {
            return Err(invalid("old_string is empty; write_file creates a file"));
        }
        if old == new {
            return Err(invalid("old_string and new_string are the same"));
        }
        let places = self.find(text, &old)?;
        *text = splice(text, &places, &new);
        Ok(places.len())
    }

    /// Where in `text` to replace `old`, whose line ends are LF.
    fn find(&self, text: &str, old: &str) -> Result<Vec<Range<usize>>, String> {
        let plain = text.replace("\r\n", "\n");
        let Some(first) = plain.find(old) else {
            return Err(not_found(&plain, old));
        };
        // Searching from the end also finds an occurrence that overlaps the first.
        if !self.replace_all && plain.rfind(old) != Some(first) {
            return Err(ambiguous(&plain, old));
        }

        // The offsets in `plain` of the line feeds that lost a carriage return.
        let shortened: Vec<_> = text
            .match_indices("\r\n")
            .enumerate()
            .map(|(earlier, (at, _))| at - earlier)
            .collect();
        let in_text = |at: usize| at + shortened.partition_point(|&feed| feed < at);
        let places = plain
            .match_indices(old)
            .map(|(start, _)| in_text(start)..in_text(start + old.len()));
        Ok(places.collect())
    }
}

/// Puts `new` in each place, with the line ends of the line where that place starts.
fn splice(text: &str, places: &[Range<usize>], new: &str) -> String {
    let new_with_crlf = new.replace('\n', "\r\n");
    let mut feeds = text.match_indices('\n').map(|(at, _)| at).peekable();
    // A last line without a line end takes that of the line before it.
    let last_feed = text.rfind('\n');
    let mut edited = String::with_capacity(text.len());
    let mut copied = 0;
    for place in places {
        while feeds.next_if(|&feed| feed < place.start).is_some() {}
        let feed = feeds.peek().copied().or(last_feed);
        let is_crlf = feed.is_some_and(|feed| text[..feed].ends_with('\r'));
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

fn invalid(message: &str) -> Error {
    Error::InvalidArguments(message.to_owned())
}

fn prefixed(mut error: Error, prefix: &str) -> Error {
    let (Error::InvalidArguments(message) | Error::Failed(message)) = &mut error;
    *message = format!("{prefix}: {message}");
    error
}
