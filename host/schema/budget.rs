//! The memory that one plugin's schemas and texts may take, reckoned before they are built.

use std::collections::HashMap;

use jsonschema::{PatternCache, PatternOptions, ValidationOptions};
use serde_json::json;

use crate::base::text::excerpt;
use crate::base::units::{MIB, Size};

const MAX_PLUGIN_WEIGHT: Size = Size(64 * MIB);
const MAX_PATTERN_LEN: usize = 2 << 10;
/// The sizes that a compiled pattern is tried against. It must fit the last.
const PATTERN_SIZES: [usize; 6] = [1 << 10, 4 << 10, 16 << 10, 64 << 10, 256 << 10, 1 << 20];
/// What a pattern may remember of its earlier matches.
const PATTERN_MEMORY: usize = 256 << 10;

/// What is left for one plugin. A short manifest can repeat a value for each of many tools.
pub(crate) struct Budget {
    left: usize,
    pattern_sizes: HashMap<String, usize>,
    patterns: PatternCache,
}

impl Budget {
    pub(crate) fn new() -> Self {
        Self {
            left: MAX_PLUGIN_WEIGHT.bytes(),
            pattern_sizes: HashMap::new(),
            patterns: PatternCache::new(),
        }
    }

    pub(crate) fn spend(&mut self, weight: usize) -> Result<(), String> {
        self.left = self.left.checked_sub(weight).ok_or_else(|| {
            format!(
                "the plugin's schemas, patterns and texts would take more than {MAX_PLUGIN_WEIGHT} of memory: \
                 shorten them, or split the plugin"
            )
        })?;
        Ok(())
    }

    /// Pays for `pattern` once, and gives a bound on its compiled size, which bounds its time for each byte.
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
        let alone = json!({ "pattern": pattern });
        let size = PATTERN_SIZES
            .into_iter()
            .find(|size| options(*size).build(&alone).is_ok());
        let size = size.ok_or_else(|| {
            format!(
                "the pattern `{}` is malformed or too costly: write it with no look-around, \
                 back-reference or huge repeat",
                excerpt(pattern)
            )
        })?;
        self.spend(PATTERN_MEMORY + 4 * size)?;
        self.pattern_sizes.insert(pattern.to_owned(), size);
        Ok(size)
    }

    /// How to compile a schema whose patterns were admitted.
    pub(super) fn options(&self) -> ValidationOptions<'static> {
        options(PATTERN_SIZES[PATTERN_SIZES.len() - 1]).with_pattern_cache(self.patterns.clone())
    }
}

/// Nothing is fetched, patterns run in linear time, and `format` is a note in every draft.
fn options(pattern_size: usize) -> ValidationOptions<'static> {
    let patterns = PatternOptions::regex()
        .size_limit(pattern_size)
        .dfa_size_limit(PATTERN_MEMORY);
    jsonschema::options()
        .offline()
        .should_validate_formats(false)
        .with_pattern_options(patterns)
}
