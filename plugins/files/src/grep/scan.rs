//! Searches one file in bounded memory.
//!
//! The text passes through a window. Each window overlaps the next, and a match counts only in the
//! window where it starts before the overlap. So no match is missed or cut short unless it is
//! longer than the overlap, even in a line that is longer than the window.

use std::collections::VecDeque;
use std::io;
use std::ops::{ControlFlow, Range};

use serde::Serialize;

use super::query::Query;
use crate::results::Stop;
use crate::text::TextReader;
use crate::walk::Deadline;

pub const WINDOW_BYTES: usize = 4 << 20;
pub const OVERLAP_BYTES: usize = 512 << 10;
/// Of a longer line, such as minified code, only the part around the match is shown.
const MAX_LINE_BYTES: usize = 400;
/// How much searched text a window keeps, for anchors and for showing a long line around a match.
const LOOK_BEHIND_BYTES: usize = 2 * MAX_LINE_BYTES;
/// Of a match that spans more lines, only this many are shown.
const MAX_MATCH_LINES: usize = 20;

/// The lines that hold one match, with their context.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Match {
    line: u64,
    /// Given only for a match that spans lines.
    #[serde(skip_serializing_if = "Option::is_none")]
    end_line: Option<u64>,
    /// Given only for a line that was cut, so that `read_file` can show more of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    column: Option<u64>,
    text: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    before: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    after: Vec<String>,
}

/// The search of one file. Offsets of type `usize` are within the current window.
pub struct Scan<'a> {
    reader: TextReader,
    query: &'a Query,
    deadline: Deadline,
    lines: Lines,
    /// Where to look for the next match.
    search_from: usize,
    /// Set once the file or the time has run out.
    outcome: Option<ControlFlow<Stop>>,
}

impl<'a> Scan<'a> {
    pub fn new(reader: TextReader, query: &'a Query, context: usize, deadline: Deadline) -> Self {
        Self {
            reader,
            query,
            deadline,
            lines: Lines {
                context,
                number: 1,
                ..Lines::default()
            },
            search_from: 0,
            outcome: None,
        }
    }

    pub fn next_match(&mut self) -> io::Result<Option<Match>> {
        while self.outcome.is_none() && !self.lines.has_complete_match() {
            self.step()?;
        }
        Ok(self.lines.matches.pop_front())
    }

    /// Breaks if the search ended before the file did.
    pub fn outcome(&self) -> ControlFlow<Stop> {
        self.outcome.unwrap_or(ControlFlow::Continue(()))
    }

    /// Goes on to the next match in the window, or else to the next window.
    fn step(&mut self) -> io::Result<()> {
        let window = self.reader.look_ahead(WINDOW_BYTES)?;
        let overlap_start = overlap_start(window);
        let found = self.query.find(window, self.search_from);
        let found = found.filter(|found| overlap_start.is_none_or(|limit| found.start < limit));
        if let Some(found) = found {
            self.search_from = found.end.max(next_line_start(window, found.start));
            self.lines.add_match(window, found);
            return Ok(());
        }
        let Some(overlap_start) = overlap_start else {
            self.lines.finish(window);
            self.outcome = Some(ControlFlow::Continue(()));
            return Ok(());
        };

        let dropped = window.floor_char_boundary(overlap_start - LOOK_BEHIND_BYTES);
        self.lines.move_to(window, overlap_start);
        self.lines.slide(window, dropped);
        self.search_from = self.search_from.max(overlap_start) - dropped;
        self.reader.advance(dropped);
        if let stop @ ControlFlow::Break(_) = self.deadline.check() {
            self.outcome = Some(stop);
        }
        Ok(())
    }
}

/// Where the text starts that the next window searches. The last window has no such place.
fn overlap_start(window: &str) -> Option<usize> {
    if window.len() < WINDOW_BYTES {
        return None;
    }
    let searched = &window[..window.floor_char_boundary(window.len() - OVERLAP_BYTES)];
    // A search that started between CR and LF would see an empty line there.
    Some(searched.strip_suffix('\r').unwrap_or(searched).len())
}

/// Follows the search through the file's lines, to number the matches and give them their context.
#[derive(Default)]
struct Lines {
    context: usize,
    /// How far into the window the lines have been counted.
    position: usize,
    /// The number of the line at `position`.
    number: u64,
    /// Where in the window that line starts, or 0 if it started before the window.
    start: usize,
    /// The part of that line that lies before the window.
    passed: Option<PassedPart>,
    /// The last `context` lines before that line.
    recent: VecDeque<String>,
    /// A line is reported once, even if it has matches in several windows.
    last_matched: u64,
    /// The matches that have not been given out, of which the later ones may still lack context.
    matches: VecDeque<Match>,
}

/// What is remembered of a line whose start has left the window.
struct PassedPart {
    len: u64,
    /// The line as it is shown for context.
    shown: String,
}

impl Lines {
    fn has_complete_match(&self) -> bool {
        let first = self.matches.front();
        first.is_some_and(|found| found.after.len() == self.context)
    }

    fn add_match(&mut self, window: &str, found: Range<usize>) {
        self.move_to(window, found.start);
        if self.last_matched == self.number {
            return;
        }
        self.last_matched = self.number;

        // A match that ends with a line feed does not reach into the next line.
        let last_character = window.floor_char_boundary(found.end.saturating_sub(1));
        let end = next_line_start(window, last_character.max(found.start));
        let mut lines = window[self.start..end].lines();
        let first = lines.next().unwrap_or_default();
        let focus = found.start - self.start;

        let mut text = shorten(first, focus);
        let mut line_count = 1;
        for line in lines {
            line_count += 1;
            if line_count <= MAX_MATCH_LINES {
                text.push('\n');
                text += &shorten(line, 0);
            }
        }
        if line_count > MAX_MATCH_LINES {
            text += "\n…";
        }
        let passed_len = self.passed.as_ref().map_or(0, |passed| passed.len);
        self.matches.push_back(Match {
            line: self.number,
            end_line: (line_count > 1).then(|| self.number + line_count as u64 - 1),
            column: (first.len() > MAX_LINE_BYTES).then(|| passed_len + focus as u64 + 1),
            text,
            before: self.recent.iter().cloned().collect(),
            after: Vec::new(),
        });
    }

    /// Passes each line that ends before `target`.
    fn move_to(&mut self, window: &str, target: usize) {
        while let Some(offset) = window[self.position..target].find('\n') {
            self.position += offset + 1;
            self.leave_line(window);
        }
        self.position = target;
    }

    /// Gives the matches that still lack context the last lines of the file.
    fn finish(&mut self, window: &str) {
        if self.matches.is_empty() {
            return;
        }
        self.move_to(window, window.len());
        if self.start < window.len() {
            self.leave_line(window);
        }
    }

    /// Moves on to the line that starts at `position`.
    fn leave_line(&mut self, window: &str) {
        let passed = self.passed.take();
        if self.context > 0 {
            let shown = passed.map_or_else(|| self.shown(window), |passed| passed.shown);
            for found in &mut self.matches {
                let is_past_match = self.number > found.end_line.unwrap_or(found.line);
                if is_past_match && found.after.len() < self.context {
                    found.after.push(shown.clone());
                }
            }
            if self.recent.len() == self.context {
                self.recent.pop_front();
            }
            self.recent.push_back(shown);
        }
        self.number += 1;
        self.start = self.position;
    }

    /// Allows for the window losing its first `dropped` bytes.
    fn slide(&mut self, window: &str, dropped: usize) {
        if self.start < dropped {
            let mut passed = self.passed.take().unwrap_or_else(|| PassedPart {
                len: 0,
                shown: self.shown(window),
            });
            passed.len += (dropped - self.start) as u64;
            self.passed = Some(passed);
        }
        self.start = self.start.saturating_sub(dropped);
        self.position -= dropped;
    }

    /// The current line as it is shown for context.
    fn shown(&self, window: &str) -> String {
        shorten(window[self.start..].lines().next().unwrap_or_default(), 0)
    }
}

/// Where the line after the one at `offset` starts, or else where the window ends.
fn next_line_start(window: &str, offset: usize) -> usize {
    let line_feed = window[offset..].find('\n');
    line_feed.map_or(window.len(), |line_feed| offset + line_feed + 1)
}

/// The line, or the part of it around the offset `focus`, with `…` where it was cut.
fn shorten(line: &str, focus: usize) -> String {
    if line.len() <= MAX_LINE_BYTES {
        return line.to_owned();
    }
    let start = line.floor_char_boundary(focus.saturating_sub(MAX_LINE_BYTES / 4));
    let end = line.floor_char_boundary(start + MAX_LINE_BYTES);
    let opening = if start > 0 { "…" } else { "" };
    let closing = if end < line.len() { "…" } else { "" };
    format!("{opening}{}{closing}", &line[start..end])
}
