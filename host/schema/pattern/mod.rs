//! The regular expressions of `pattern`, matched at a cost that is known before the validator starts.
//!
//! No regex engine can be stopped, and the size of a pattern says little of its speed: `[ab]*a[ab]{20}c`
//! is short, and a hundred times slower than most. So a pattern that has a small DFA runs as that, at a
//! fixed cost for each byte. Any other, including each one that looks around, runs in `program`, which
//! counts its steps.

mod program;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;

use jsonschema::{Keyword, ValidationError};
use regex_automata::Input;
use regex_automata::dfa::{Automaton as _, StartKind, dense};
use regex_automata::nfa::thompson::NFA;
use serde_json::Value;

use self::program::Program;
use super::meter::{Meter, TooCostly};
use crate::base::text::excerpt;

/// The most memory that a pattern's NFAs may take together.
pub(super) const MAX_NFA_SIZE: usize = 1 << 20;
pub(super) const MAX_DFA_SIZE: usize = 256 << 10;
/// A larger NFA is unlikely to have a small DFA, and finding that out would be slow.
const MAX_STATES_TO_DETERMINIZE: usize = 2048;
/// Building a DFA reads each of its states once for each class of bytes. This bounds the bytes read.
const MAX_DETERMINIZING_WORK: usize = 1 << 20;
/// How many bytes a DFA reads in one step.
const DFA_BYTES_PER_STEP: usize = 2;

/// The compiled patterns of one schema, by their text.
pub(super) type Patterns = HashMap<String, Arc<Pattern>>;

/// A compiled pattern.
pub(super) struct Pattern {
    text: String,
    engine: Engine,
}

enum Engine {
    Dfa(Box<dense::DFA<Vec<u32>>>),
    Program(Program),
}

impl Pattern {
    pub(super) fn compile(text: &str) -> Result<Self, String> {
        let translated = jsonschema_regex::to_rust_regex(text).ok();
        let Some(program) = translated.and_then(|translated| Program::compile(&translated)) else {
            return Err(format!(
                "the pattern `{}` is malformed or too costly: write it with no back-reference or huge repeat",
                excerpt(text)
            ));
        };
        let engine = match program.plain_nfa().and_then(determinize) {
            Some(dfa) => Engine::Dfa(Box::new(dfa)),
            None => Engine::Program(program),
        };
        let text = text.to_owned();
        Ok(Self { text, engine })
    }

    pub(super) fn looks_around(&self) -> bool {
        matches!(&self.engine, Engine::Program(program) if program.plain_nfa().is_none())
    }

    /// The memory that it takes beyond [`MAX_DFA_SIZE`].
    pub(super) fn weight(&self) -> usize {
        match &self.engine {
            Engine::Dfa(_) => 0,
            Engine::Program(program) => program.weight(),
        }
    }

    /// Spends the steps of matching `text`. Without a DFA, only matching it can tell how many they are.
    pub(super) fn pay_for(&self, text: &str, meter: &mut Meter<'_>) -> Result<(), TooCostly> {
        match &self.engine {
            Engine::Dfa(_) => meter.spend(1 + text.len() / DFA_BYTES_PER_STEP),
            Engine::Program(program) => program.is_match(text, meter).map(drop),
        }
    }

    pub(super) fn is_match(&self, text: &str, meter: &mut Meter<'_>) -> Result<bool, TooCostly> {
        match &self.engine {
            Engine::Dfa(dfa) => {
                self.pay_for(text, meter)?;
                let found = dfa.try_search_fwd(&Input::new(text).earliest(true));
                Ok(matches!(found, Ok(Some(_))))
            }
            Engine::Program(program) => program.is_match(text, meter),
        }
    }
}

/// The DFA of `nfa`, if it is small and quick to build.
fn determinize(nfa: &NFA) -> Option<dense::DFA<Vec<u32>>> {
    if nfa.states().len() > MAX_STATES_TO_DETERMINIZE {
        return None;
    }
    let classes = nfa.byte_classes().alphabet_len();
    let config = dense::Config::new()
        .start_kind(StartKind::Unanchored)
        .dfa_size_limit(Some(MAX_DFA_SIZE))
        .determinize_size_limit(Some(MAX_DETERMINIZING_WORK / classes));
    let built = dense::Builder::new().configure(config).build_from_nfa(nfa);
    built.ok()
}

/// Whether every JavaScript engine compiles `pattern` with the `u` flag. When in doubt, this says no.
pub(crate) fn is_portable_pattern(pattern: &str) -> bool {
    // That check also allows needless escapes, any Unicode property, and groups that only new engines have.
    if !jsonschema_regex::is_valid_ecma_regex(pattern) {
        return false;
    }
    let mut is_in_class = false;
    let mut rest = pattern.chars();
    while let Some(c) = rest.next() {
        let is_portable = match c {
            '\\' => match rest.next() {
                Some('-') => is_in_class,
                Some(escaped) => r"^$\.*+?()[]{}|/bBdDsSwWfnrtvux".contains(escaped),
                None => false,
            },
            '(' if !is_in_class && rest.as_str().starts_with('?') => {
                let openers = ["?:", "?=", "?!", "?<=", "?<!"];
                openers
                    .iter()
                    .any(|opener| rest.as_str().starts_with(opener))
            }
            '[' | ']' => {
                is_in_class = c == '[';
                true
            }
            _ => true,
        };
        if !is_portable {
            return false;
        }
    }
    true
}

/// The validator's `pattern` keyword. It runs only on values whose matches have been paid for.
pub(super) struct PatternKeyword(pub(super) Arc<Pattern>);

impl<'i> Keyword<'i> for PatternKeyword {
    fn validate(&self, instance: &'i Value) -> Result<(), ValidationError<'i>> {
        if self.is_valid(instance) {
            return Ok(());
        }
        let message = format!("does not match \"{}\"", self.0.text);
        Err(ValidationError::custom(message))
    }

    fn is_valid(&self, instance: &'i Value) -> bool {
        let Value::String(text) = instance else {
            return true;
        };
        self.0.is_match(text, &mut Meter::allowing(usize::MAX)) == Ok(true)
    }
}
