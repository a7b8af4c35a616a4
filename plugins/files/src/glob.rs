//! Globs, which choose the files that `glob` gives and that `grep` searches.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};
use toolbay_sdk::{Error, Result};

use crate::{paths, resolve};

/// A glob over the paths below a folder. One without a `/` matches a name at any depth, and one
/// that starts with `!` chooses every file but those that it matches.
pub struct Glob {
    /// Where to start walking.
    pub root: PathBuf,
    /// The folder that `matcher` is relative to.
    base: PathBuf,
    matcher: GlobMatcher,
    is_negated: bool,
}

impl Glob {
    pub fn new(folder: &Path, glob: &str) -> Result<Self> {
        if let Some(excluded) = glob.strip_prefix('!') {
            let excluded = Self::positive(folder, excluded.trim_end_matches('/'))?;
            return Ok(Self {
                root: folder.to_owned(),
                base: paths::normalize(&excluded.base),
                matcher: excluded.matcher,
                is_negated: true,
            });
        }
        Self::positive(folder, glob)
    }

    /// Starts the walk in the folders that `glob` names outright. That is less to walk, and lets
    /// a glob be absolute.
    fn positive(folder: &Path, glob: &str) -> Result<Self> {
        let mut root = folder.to_owned();
        let mut below_root = if glob.contains('/') {
            glob.trim_start_matches("./").to_owned()
        } else {
            format!("**/{glob}")
        };

        let literal_len = glob.find(['*', '?', '[', '{', '\\']).unwrap_or(glob.len());
        if let Some(slash) = glob[..literal_len].rfind('/') {
            let (named, rest) = glob.split_at(slash + 1);
            let named = resolve::expand(named)?;
            let start = resolve::respell(&folder.join(&named))?;
            // A folder that is missing matches nothing; one that is out of reach is an error.
            if named.is_absolute() || !matches!(start.try_exists(), Ok(false)) {
                root = start;
                below_root = rest.to_owned();
            }
        }

        let built = GlobBuilder::new(&resolve::fold(below_root))
            .literal_separator(true)
            .build()
            .map_err(|error| {
                Error::InvalidArguments(format!("`{glob}` is not a glob: {}", error.kind()))
            })?;
        Ok(Self {
            base: root.clone(),
            root,
            matcher: built.compile_matcher(),
            is_negated: false,
        })
    }

    /// Whether the glob chooses `file`, which a walk from `root` has found.
    pub fn chooses(&self, file: &Path) -> bool {
        if !self.is_negated {
            return self.matches(file);
        }
        // As in an ignore file, excluding a folder excludes all that it holds.
        let file = paths::normalize(file);
        !file.ancestors().any(|path| self.matches(path))
    }

    fn matches(&self, path: &Path) -> bool {
        path.strip_prefix(&self.base).is_ok_and(|below| {
            !below.as_os_str().is_empty() && self.matcher.is_match(resolve::fold(below))
        })
    }
}
