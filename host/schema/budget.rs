//! The memory that one plugin's schemas and texts may take, estimated before they are built.
//!
//! The size of the manifest does not bound this, because a short one can repeat a value for each of many tools.

use std::collections::HashMap;
use std::sync::Arc;

use jsonschema::{PatternCache, PatternOptions, ValidationError, ValidationOptions};

use super::meter::Meter;
use super::pattern::{MAX_DFA_SIZE, MAX_NFA_SIZE, Pattern, PatternKeyword, Patterns};
use crate::base::units::{MIB, Size};

const MAX_PLUGIN_MEMORY: Size = Size(64 * MIB);
const MAX_PATTERN_LEN: usize = 2 << 10;
/// The steps in which all of a plugin's defaults are checked against their schemas.
const DEFAULTS_STEPS: usize = 16 << 20;

/// The memory that is left for one plugin.
pub(crate) struct Budget {
    remaining: usize,
    /// The patterns that have been paid for, which the plugin's schemas share.
    patterns: Patterns,
    /// The same for `patternProperties`, which the validator compiles for itself.
    name_patterns: PatternCache,
    pub(super) defaults_meter: Meter<'static>,
    /// A `pattern` that cannot be compiled lets any text pass, and is no error.
    pub(crate) skips_unsupported_patterns: bool,
}

impl Budget {
    pub(crate) fn new() -> Self {
        Self {
            remaining: MAX_PLUGIN_MEMORY.bytes(),
            patterns: HashMap::new(),
            name_patterns: PatternCache::new(),
            defaults_meter: Meter::allowing(DEFAULTS_STEPS),
            skips_unsupported_patterns: false,
        }
    }

    /// Takes `bytes` from the budget, or says that the plugin is too large.
    pub(crate) fn spend(&mut self, bytes: usize) -> Result<(), String> {
        self.remaining = self.remaining.checked_sub(bytes).ok_or_else(|| {
            format!(
                "the plugin's schemas, patterns and texts would take more than {MAX_PLUGIN_MEMORY} of memory: \
                 shorten them, or split the plugin"
            )
        })?;
        Ok(())
    }

    /// Compiles `pattern` and pays for it, the first time that it is seen.
    pub(super) fn admit_pattern(&mut self, pattern: &str) -> Result<Arc<Pattern>, String> {
        if let Some(compiled) = self.patterns.get(pattern) {
            return Ok(compiled.clone());
        }
        if pattern.len() > MAX_PATTERN_LEN {
            return Err(format!(
                "a pattern is longer than {}: shorten it",
                Size(MAX_PATTERN_LEN as u64)
            ));
        }
        let compiled = Arc::new(match Pattern::compile(pattern) {
            Err(_) if self.skips_unsupported_patterns => Pattern::compile("")?,
            compiled => compiled?,
        });
        // Each pattern pays for the largest DFA, which also bounds the time spent on trying to build them.
        self.spend(MAX_DFA_SIZE + 4 * compiled.weight())?;
        self.patterns.insert(pattern.to_owned(), compiled.clone());
        Ok(compiled)
    }

    /// How to compile a schema that has these `patterns`. Nothing is fetched, and `format` is never checked.
    pub(super) fn options(&self, patterns: &Patterns) -> ValidationOptions<'static> {
        let name_patterns = PatternOptions::regex()
            .size_limit(MAX_NFA_SIZE)
            .dfa_size_limit(MAX_DFA_SIZE);
        let patterns = patterns.clone();
        jsonschema::options()
            .offline()
            .should_validate_formats(false)
            .with_pattern_options(name_patterns)
            .with_pattern_cache(self.name_patterns.clone())
            .with_keyword("pattern", move |_, text, _| {
                match text.as_str().and_then(|text| patterns.get(text)) {
                    Some(pattern) => Ok(Box::new(PatternKeyword(pattern.clone()))),
                    None => Err(ValidationError::custom("a `pattern` must be text")),
                }
            })
    }
}
