//! Results that leave room in a model's context, and say what they leave out.

use std::ops::ControlFlow;
use std::path::PathBuf;

use serde::Serialize;
use toolbay_sdk::{Output, Result, json};

use crate::paths;

/// Clients cut results that are much larger than this.
pub const DEFAULT_PAGE_BYTES: usize = 40_000;
/// The size of a result for a caller who says how many items to give.
pub const MAX_PAGE_BYTES: usize = 100_000;

/// How much one result may hold.
#[derive(Clone, Copy)]
pub struct Bounds {
    /// Lines, paths or matches.
    pub items: usize,
    pub bytes: usize,
}

impl Bounds {
    /// The bounds for a tool's `limit` argument.
    pub fn new(limit: Option<usize>, default_limit: usize) -> Self {
        match limit {
            Some(items) => Self {
                items,
                bytes: MAX_PAGE_BYTES,
            },
            None => Self {
                items: default_limit,
                bytes: DEFAULT_PAGE_BYTES,
            },
        }
    }
}

/// Why a search ended early.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stop {
    /// There are more results than fit.
    Full,
    OutOfTime,
}

/// What a search left out.
#[derive(Default)]
pub struct Omissions {
    pub stop: Option<Stop>,
    pub unreadable: Vec<PathBuf>,
}

/// What a search has found so far.
pub struct Results<T> {
    items: Vec<T>,
    bytes: usize,
    bounds: Bounds,
}

impl<T: Serialize> Results<T> {
    pub fn new(bounds: Bounds) -> Self {
        Self {
            items: Vec::new(),
            bytes: 0,
            bounds,
        }
    }

    /// Keeps `item`, or breaks if there is no room for it. There is always room for the first.
    pub fn push(&mut self, item: T) -> ControlFlow<Stop> {
        self.bytes += json!(item).to_string().len() + ",".len();
        let is_full = self.items.len() >= self.bounds.items || self.bytes > self.bounds.bytes;
        if is_full && !self.items.is_empty() {
            return ControlFlow::Break(Stop::Full);
        }
        self.items.push(item);
        ControlFlow::Continue(())
    }

    /// Gives `{key: [...], truncated}`, with a message for each kind of omission.
    pub fn into_output(self, key: &str, omissions: &Omissions) -> Result<Output> {
        let truncated = omissions.stop.is_some();
        let mut output = Output::new(json!({ key: self.items, "truncated": truncated }))?;
        if let Some(stop) = omissions.stop {
            output.messages.push(self.explain(stop));
        }
        if let Some(first) = omissions.unreadable.first() {
            output.messages.push(format!(
                "Passed over {} that could not be read, such as `{}`.",
                omissions.unreadable.len(),
                paths::display(first)
            ));
        }
        Ok(output)
    }

    fn explain(&self, stop: Stop) -> String {
        let shown = self.items.len();
        match stop {
            Stop::Full if self.bytes <= MAX_PAGE_BYTES => {
                format!("Cut after {shown} results; narrow the search or raise the limit.")
            }
            Stop::Full => format!("Cut after {shown} results; narrow the search."),
            Stop::OutOfTime => "Time ran out before the search finished; narrow its path.".into(),
        }
    }
}
