//! What `grep` looks for: a regular expression that stays within a line unless it names a line end.

use std::convert::Infallible;
use std::ops::Range;

use regex::{Regex, RegexBuilder};
use regex_syntax::ast::parse::Parser;
use regex_syntax::ast::{self, Ast, ClassSet, ClassSetItem, Visitor};
use toolbay_sdk::{Error, Result};

pub struct Query {
    regex: Regex,
    spans_lines: bool,
}

impl Query {
    pub fn new(pattern: &str, ignore_case: bool) -> Result<Self> {
        let syntax = Parser::new().parse(pattern).map_err(invalid)?;
        let Ok(line_feeds) = ast::visit(&syntax, LineFeeds::default());

        // A model cannot see line ends, so `\n` matches CRLF too.
        let mut widened = String::new();
        let mut copied = 0;
        for place in &line_feeds.bare {
            widened += &pattern[copied..place.start];
            widened += r"(?:\r?\n)";
            copied = place.end;
        }
        widened += &pattern[copied..];

        let regex = RegexBuilder::new(&widened)
            .case_insensitive(ignore_case)
            .multi_line(true)
            .crlf(true)
            .build()
            .map_err(invalid)?;
        Ok(Self {
            regex,
            spans_lines: line_feeds.is_in_class || !line_feeds.bare.is_empty(),
        })
    }

    /// The first match in `text` that starts at `from` or later. Anchors see the text before `from`.
    pub fn find(&self, text: &str, from: usize) -> Option<Range<usize>> {
        if self.spans_lines {
            let found = self.regex.find_at(text, from)?;
            return (found.start() < text.len()).then(|| found.range());
        }
        // Most text has no match, and one search of the whole is far quicker than one for each line.
        if !self.regex.is_match_at(text, from) {
            return None;
        }
        let mut start = from;
        for line in text[from..].split_inclusive('\n') {
            let end = start + line.lines().next().map_or(0, str::len);
            if let Some(found) = self.regex.find_at(&text[..end], start) {
                return Some(found.range());
            }
            start += line.len();
        }
        None
    }
}

fn invalid(error: impl std::error::Error) -> Error {
    Error::InvalidArguments(format!("{error}\nSet `literal` to search for plain text."))
}

/// Finds where a pattern asks for a line feed. `[^\n]` and `\\n` do not ask for one.
#[derive(Default)]
struct LineFeeds {
    /// The places of those outside brackets, in order.
    bare: Vec<Range<usize>>,
    is_in_class: bool,
}

impl Visitor for LineFeeds {
    type Output = Self;
    type Err = Infallible;

    fn finish(self) -> Result<Self, Infallible> {
        Ok(self)
    }

    fn visit_pre(&mut self, node: &Ast) -> Result<(), Infallible> {
        match node {
            Ast::Literal(literal) if literal.c == '\n' => {
                let span = literal.span;
                self.bare.push(span.start.offset..span.end.offset);
            }
            Ast::ClassBracketed(class) if !class.negated => {
                if let ClassSet::Item(item) = &class.kind {
                    self.is_in_class |= lists_line_feed(item);
                }
            }
            _ => {}
        }
        Ok(())
    }
}

fn lists_line_feed(item: &ClassSetItem) -> bool {
    match item {
        ClassSetItem::Literal(literal) => literal.c == '\n',
        ClassSetItem::Union(union) => union.items.iter().any(lists_line_feed),
        _ => false,
    }
}
