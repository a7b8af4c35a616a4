//! Aligned columns that fit the terminal.

use std::fmt::Display;

use anstream::{AutoStream, ColorChoice};
use anstyle::Style;
use comfy_table::{Attribute, Cell, CellAlignment, Color, ColumnConstraint, Row, Width, presets};

use super::text::{BAD, BOLD, DIM, GOOD, PLAIN, Text, WARN, inert};
use crate::base::text::clip;

const GAP: u16 = 2;
/// A column that would have to be cut narrower than this is left out.
const NARROWEST: u16 = 12;
const MAX_CELL_BYTES: usize = 400;

/// The content of one cell.
pub(super) struct Entry(Cell);

impl Entry {
    pub(super) fn styled(style: Style, content: impl Display) -> Self {
        let cell = Cell::new(inert(&clip(&content.to_string(), MAX_CELL_BYTES)));
        Self(match style {
            BOLD => cell.add_attribute(Attribute::Bold),
            DIM => cell.add_attribute(Attribute::Dim),
            GOOD => cell.fg(Color::DarkGreen),
            WARN => cell.fg(Color::DarkYellow),
            BAD => cell.fg(Color::DarkRed),
            _ => cell,
        })
    }
}

impl<T: Display> From<T> for Entry {
    fn from(content: T) -> Self {
        Self::styled(PLAIN, content)
    }
}

/// One line for each row. The columns to the right are the first to be cut or left out.
pub(super) struct Table<const COLUMNS: usize>(comfy_table::Table);

impl<const COLUMNS: usize> Table<COLUMNS> {
    pub(super) fn new(headings: [&str; COLUMNS]) -> Self {
        let mut table = comfy_table::Table::new();
        table
            .load_style(presets::NOTHING)
            .set_header(headings.map(|heading| Entry::styled(BOLD, heading).0));
        Self(table)
    }

    /// Aligns the columns from `first` on to the right.
    pub(super) fn figures_from(mut self, first: usize) -> Self {
        self.0
            .column_iter_mut()
            .skip(first)
            .for_each(|column| column.set_cell_alignment(CellAlignment::Right));
        self
    }

    pub(super) fn row(&mut self, entries: [Entry; COLUMNS]) -> &mut Self {
        let mut row = Row::from(entries.map(|entry| entry.0));
        row.max_height(1);
        self.0.add_row(row);
        self
    }

    /// Lays it out for stdout.
    pub(super) fn render(&mut self) -> Text {
        if let Some(width) = terminal_width() {
            self.fit(width);
        }
        self.0
            .column_iter_mut()
            .for_each(|column| _ = column.set_padding((0, GAP)));
        match AutoStream::choice(&std::io::stdout()) {
            ColorChoice::Never => self.0.force_no_tty(),
            _ => self.0.enforce_styling(),
        };
        self.0.style_text_only();
        Text::laid_out(self.0.trim_fmt() + "\n")
    }

    fn fit(&mut self, mut room: u16) {
        let widths = self.0.column_max_content_widths();
        for (column, width) in self.0.column_iter_mut().zip(widths) {
            // The first column names the row, and is no use in part.
            if width > room && column.index > 0 {
                let cut = ColumnConstraint::Absolute(Width::Fixed(room + GAP));
                column.set_constraint(if room < NARROWEST {
                    ColumnConstraint::Hidden
                } else {
                    cut
                });
            }
            room = room.saturating_sub(width + GAP);
        }
    }
}

fn terminal_width() -> Option<u16> {
    let wanted = std::env::var("COLUMNS")
        .ok()
        .and_then(|columns| columns.parse().ok());
    wanted
        .or_else(|| comfy_table::Table::new().width())
        .filter(|width| *width > 0)
}

/// Prose moved right by `indent`, and broken between words to fit the terminal.
pub(super) fn paragraphs(indent: u16, prose: &str) -> Text {
    let mut lines = prose
        .trim()
        .lines()
        .map(inert)
        .collect::<Vec<_>>()
        .join("\n");
    if let Some(room) = terminal_width().map(|width| width.saturating_sub(indent).max(NARROWEST)) {
        let mut table = comfy_table::Table::new();
        table.load_style(presets::NOTHING).add_row([lines]);
        for column in table.column_iter_mut() {
            column
                .set_padding((0, 0))
                .set_constraint(ColumnConstraint::Absolute(Width::Fixed(room)));
        }
        lines = table.trim_fmt();
    }
    let mut text = Text::new();
    text.block(indent.into(), lines);
    text
}
