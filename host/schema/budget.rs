//! The memory that one plugin's schemas and texts may take, estimated before they are built.
//!
//! The size of the manifest does not bound this, because a short one can repeat a value for each of many tools.

use std::collections::HashMap;

use jsonschema::{PatternCache, PatternOptions, ValidationOptions};
use serde_json::json;

use crate::base::text::excerpt;
use crate::base::units::{MIB, Size};

const MAX_PLUGIN_MEMORY: Size = Size(64 * MIB);
const MAX_PATTERN_LEN: usize = 2 << 10;
/// The regex engine does not tell a compiled pattern's size, so we try these size limits in turn.
/// A pattern that does not fit the last is refused.
const PATTERN_SIZES: [usize; 6] = [1 << 10, 4 << 10, 16 << 10, 64 << 10, 256 << 10, 1 << 20];
/// The memory in which the regex engine may cache one pattern's DFA states.
const PATTERN_CACHE_SIZE: usize = 256 << 10;

/// The memory that is left for one plugin.
pub(crate) struct Budget {
    remaining: usize,
    /// The patterns that have been paid for, each with the size limit that it fits.
    pattern_sizes: HashMap<String, usize>,
    /// Lets the plugin's schemas share each compiled pattern.
    patterns: PatternCache,
}

impl Budget {
    pub(crate) fn new() -> Self {
        Self {
            remaining: MAX_PLUGIN_MEMORY.bytes(),
            pattern_sizes: HashMap::new(),
            patterns: PatternCache::new(),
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

    /// Pays for `pattern`, the first time that it is seen. Returns a bound on its compiled size, which also
    /// bounds the time that it takes for each byte of text.
    pub(super) fn admit_pattern(&mut self, pattern: &str) -> Result<usize, String> {
        if let Some(size) = self.pattern_sizes.get(pattern) {
            return Ok(*size);
        }
        if pattern.len() > MAX_PATTERN_LEN {
            return Err(format!(
                "a pattern is longer than {}: shorten it",
                Size(MAX_PATTERN_LEN as u64)
            ));
        }
        let probe = json!({ "pattern": pattern });
        let size = PATTERN_SIZES
            .into_iter()
            .find(|size| options(*size).build(&probe).is_ok())
            .ok_or_else(|| {
                format!(
                    "the pattern `{}` is malformed or too costly: write it with no look-around, \
                 back-reference or huge repeat",
                    excerpt(pattern)
                )
            })?;
        self.spend(PATTERN_CACHE_SIZE + 4 * size)?;
        self.pattern_sizes.insert(pattern.to_owned(), size);
        Ok(size)
    }

    /// How to compile a schema whose patterns were admitted.
    pub(super) fn options(&self) -> ValidationOptions<'static> {
        options(PATTERN_SIZES[PATTERN_SIZES.len() - 1]).with_pattern_cache(self.patterns.clone())
    }
}

/// Options by which nothing is fetched, patterns run in linear time, and `format` is never checked.
fn options(pattern_size: usize) -> ValidationOptions<'static> {
    let patterns = PatternOptions::regex()
        .size_limit(pattern_size)
        .dfa_size_limit(PATTERN_CACHE_SIZE);
    jsonschema::options()
        .offline()
        .should_validate_formats(false)
        .with_pattern_options(patterns)
}
