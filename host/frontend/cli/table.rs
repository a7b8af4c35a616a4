//! Tables and paragraphs that fit the terminal, laid out by `comfy_table`.

use std::fmt::Display;

use anstream::{AutoStream, ColorChoice};
use anstyle::Style;
use comfy_table::{Attribute, CellAlignment, Color, ColumnConstraint, Row, Width, presets};

use super::text::{BOLD, DIM, ERROR, PLAIN, SUCCESS, Text, WARNING, escape_controls};
use crate::base::text::clip;

const COLUMN_GAP: u16 = 2;
/// A column that would have to be cut narrower than this is left out.
const MIN_COLUMN_WIDTH: u16 = 12;
const MAX_CELL_BYTES: usize = 400;

/// The content of one cell, shortened and with its control characters escaped.
pub(super) struct Cell(comfy_table::Cell);

impl Cell {
    pub(super) fn plain(content: impl Display) -> Self {
        Self::styled(PLAIN, content)
    }

    pub(super) fn styled(style: Style, content: impl Display) -> Self {
        let content = content.to_string();
        let cell = comfy_table::Cell::new(escape_controls(&clip(&content, MAX_CELL_BYTES)));
        Self(match style {
            BOLD => cell.add_attribute(Attribute::Bold),
            DIM => cell.add_attribute(Attribute::Dim),
            SUCCESS => cell.fg(Color::DarkGreen),
            WARNING => cell.fg(Color::DarkYellow),
            ERROR => cell.fg(Color::DarkRed),
            _ => cell,
        })
    }
}

/// A table with one line for each row. In a narrow terminal, the columns on the right are the first
/// to be cut or left out.
pub(super) struct Table<const COLUMNS: usize>(comfy_table::Table);

impl<const COLUMNS: usize> Table<COLUMNS> {
    pub(super) fn new(headings: [&str; COLUMNS]) -> Self {
        let mut table = comfy_table::Table::new();
        table.load_style(presets::NOTHING);
        table.set_header(headings.map(|heading| Cell::styled(BOLD, heading).0));
        Self(table)
    }

    /// Aligns `first_column` and all the columns after it to the right.
    pub(super) fn align_right_from(&mut self, first_column: usize) {
        for column in self.0.column_iter_mut().skip(first_column) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }

    pub(super) fn add_row(&mut self, cells: [Cell; COLUMNS]) {
        let mut row = Row::from(cells.map(|cell| cell.0));
        row.max_height(1);
        self.0.add_row(row);
    }

    /// Lays the table out for stdout.
    pub(super) fn render(mut self) -> Text {
        if let Some(width) = terminal_width() {
            self.fit_to(width);
        }
        for column in self.0.column_iter_mut() {
            column.set_padding((0, COLUMN_GAP));
        }
        if AutoStream::choice(&std::io::stdout()) == ColorChoice::Never {
            self.0.force_no_tty();
        } else {
            self.0.enforce_styling();
        }
        self.0.style_text_only();
        Text::from_escaped(self.0.trim_fmt() + "\n")
    }

    fn fit_to(&mut self, total_width: u16) {
        let mut remaining = total_width;
        let content_widths = self.0.column_max_content_widths();
        for (column, width) in self.0.column_iter_mut().zip(content_widths) {
            // The first column names the row, and part of a name is of no use.
            if width > remaining && column.index > 0 {
                let constraint = if remaining < MIN_COLUMN_WIDTH {
                    ColumnConstraint::Hidden
                } else {
                    ColumnConstraint::Absolute(Width::Fixed(remaining + COLUMN_GAP))
                };
                column.set_constraint(constraint);
            }
            remaining = remaining.saturating_sub(width + COLUMN_GAP);
        }
    }
}

/// The width that `COLUMNS` asks for, or else the terminal's. `None` stands for no limit.
fn terminal_width() -> Option<u16> {
    std::env::var("COLUMNS")
        .ok()
        .and_then(|columns| columns.parse().ok())
        .or_else(|| comfy_table::Table::new().width())
        .filter(|width| *width > 0)
}

/// Prose moved right by `indent`, and broken between words to fit the terminal.
pub(super) fn paragraphs(indent: u16, prose: &str) -> Text {
    let lines: Vec<_> = prose.trim().lines().map(escape_controls).collect();
    let mut prose = lines.join("\n");
    if let Some(width) = terminal_width() {
        prose = wrap(prose, width.saturating_sub(indent).max(MIN_COLUMN_WIDTH));
    }
    let mut text = Text::new();
    text.block(indent.into(), prose);
    text
}

/// Wraps `prose` as a table of one cell, since `comfy_table` knows how wide each character is.
fn wrap(prose: String, width: u16) -> String {
    let mut table = comfy_table::Table::new();
    table.load_style(presets::NOTHING).add_row([prose]);
    for column in table.column_iter_mut() {
        column.set_padding((0, 0));
        column.set_constraint(ColumnConstraint::Absolute(Width::Fixed(width)));
    }
    table.trim_fmt()
}
