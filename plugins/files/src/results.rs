//! Search results: bounded, and honest about what they leave out.

use std::ops::ControlFlow;
use std::path::PathBuf;

use serde::Serialize;
use toolbay_sdk::{Output, Result, json};

use crate::{MAX_RESULT_BYTES, paths};

/// Results, bounded in number and in size.
pub struct Bounded<T> {
    items: Vec<T>,
    limit: usize,
    bytes: usize,
}

impl<T: Serialize> Bounded<T> {
    pub fn new(limit: usize) -> Self {
        Self {
            items: Vec::new(),
            limit,
            bytes: 0,
        }
    }

    /// Keeps `item`, or breaks if there is no room for it.
    pub fn push(&mut self, item: T) -> ControlFlow<()> {
        self.bytes += json!(item).to_string().len();
        if self.items.len() >= self.limit || self.bytes > MAX_RESULT_BYTES {
            return ControlFlow::Break(());
        }
        self.items.push(item);
        ControlFlow::Continue(())
    }

    /// Gives `{key: [...], truncated}`, with a message for each kind of omission.
    pub fn into_output(self, key: &str, omissions: &Omissions) -> Result<Output> {
        let truncated = omissions.full || omissions.out_of_time;
        let mut output = Output::new(json!({ key: self.items, "truncated": truncated }))?;
        if omissions.full {
            let shown = self.items.len();
            let remedy = if shown == self.limit {
                " or raise the limit"
            } else {
                ""
            };
            output.messages.push(format!(
                "Cut after {shown} results; narrow the search{remedy}."
            ));
        }
        if omissions.out_of_time {
            output
                .messages
                .push("Time ran out before the search finished; narrow its path.".into());
        }
        if let Some(first) = omissions.unreadable.first() {
            let (count, first) = (omissions.unreadable.len(), paths::display(first));
            output.messages.push(format!(
                "Passed over {count} unreadable or too large, such as `{first}`."
            ));
        }
        Ok(output)
    }
}

/// What a search left out.
#[derive(Default)]
pub struct Omissions {
    /// There are more results than fit.
    pub full: bool,
    pub out_of_time: bool,
    pub unreadable: Vec<PathBuf>,
}
