//! Counting the work that is done on one value, so that it can be stopped.
//!
//! Work is counted in steps, each about one simple operation of the validator.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::Value;

use crate::base::json::json_len;

/// The steps of a quick pass over a value, which come to a fraction of a millisecond.
const QUICK_STEPS: usize = 64 << 10;
/// A full pass may take this many steps, and [`STEPS_PER_BYTE`] more for each byte of the value as JSON.
const BASE_STEPS: usize = 4 << 20;
const STEPS_PER_BYTE: usize = 32;
/// The steps of reading a subschema's source, in which keywords are looked up by name.
const SOURCE_STEPS: usize = 24;
/// The deepest nesting of subschemas, which the validator keeps on the stack.
const MAX_NESTING: usize = 320;

/// How much work a caller will wait for.
#[derive(Clone, Copy)]
pub(crate) enum Effort<'a> {
    /// As little as a thread that serves requests can spare. Work that needs more is interrupted.
    Quick,
    /// As much as the limits allow. The work is interrupted when the flag is set.
    Full(&'a AtomicBool),
}

impl Effort<'_> {
    /// Full effort that nobody interrupts.
    pub(crate) fn uninterrupted() -> Self {
        static NEVER: AtomicBool = AtomicBool::new(false);
        Self::Full(&NEVER)
    }
}

/// Why the work on a value was given up.
#[derive(Debug, PartialEq)]
pub(super) enum TooCostly {
    Work,
    Nesting,
    /// The caller's [`Effort`] ended before any limit was reached.
    Interrupted,
}

/// The steps of one pass over a value.
pub(super) struct Meter<'a> {
    spent: usize,
    allowed: usize,
    effort: Effort<'a>,
}

impl<'a> Meter<'a> {
    pub(super) fn new(effort: Effort<'a>, value: &Value) -> Self {
        let allowed = match effort {
            Effort::Quick => QUICK_STEPS,
            Effort::Full(_) => BASE_STEPS + json_len(value) * STEPS_PER_BYTE,
        };
        Self {
            spent: 0,
            allowed,
            effort,
        }
    }

    /// A meter that allows `steps`, whatever the value.
    pub(super) fn allowing(steps: usize) -> Self {
        Self {
            spent: 0,
            allowed: steps,
            effort: Effort::uninterrupted(),
        }
    }

    pub(super) fn spent(&self) -> usize {
        self.spent
    }

    pub(super) fn spend(&mut self, steps: usize) -> Result<(), TooCostly> {
        self.spent = self.spent.saturating_add(steps);
        let is_used_up = self.spent > self.allowed;
        match self.effort {
            Effort::Quick if is_used_up => Err(TooCostly::Interrupted),
            Effort::Full(stop) if stop.load(Ordering::Relaxed) => Err(TooCostly::Interrupted),
            Effort::Full(_) if is_used_up => Err(TooCostly::Work),
            _ => Ok(()),
        }
    }

    /// Pays for reading the source of `schema`, which is inside `nesting` others.
    pub(super) fn enter(&mut self, schema: &Value, nesting: usize) -> Result<(), TooCostly> {
        check_nesting(nesting)?;
        let reference_len = schema["$ref"].as_str().map_or(0, str::len);
        self.spend(SOURCE_STEPS + reference_len)
    }
}

/// Refuses to go into a subschema that is inside too many others.
pub(super) fn check_nesting(nesting: usize) -> Result<(), TooCostly> {
    if nesting > MAX_NESTING {
        return Err(TooCostly::Nesting);
    }
    Ok(())
}
