//! Globs.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};
use toolbay_sdk::{Error, Result};

/// A glob over the paths below a root. One without a `/` matches a name at any depth.
pub struct Pattern(GlobMatcher);

impl Pattern {
    fn new(glob: &str) -> Result<Self> {
        let anchored = match glob.contains('/') {
            true => glob.trim_start_matches("./").to_owned(),
            false => format!("**/{glob}"),
        };
        match GlobBuilder::new(&anchored).literal_separator(true).build() {
            Ok(built) => Ok(Self(built.compile_matcher())),
            Err(error) => Err(Error::InvalidArguments(format!(
                "`{glob}` is not a glob: {}",
                error.kind()
            ))),
        }
    }

    /// Moves the folders that `glob` names outright into the root. That is less to walk, and lets
    /// a glob be absolute.
    pub fn rooted(root: &Path, glob: &str) -> Result<(PathBuf, Self)> {
        let literal = &glob[..glob.find(['*', '?', '[', '{', '\\']).unwrap_or(glob.len())];
        if let Some(slash) = literal.rfind('/') {
            let (folder, rest) = glob.split_at(slash + 1);
            // A folder that is missing matches nothing; one that is out of reach is an error.
            if folder.starts_with('/') || !matches!(root.join(folder).try_exists(), Ok(false)) {
                return Ok((root.join(folder), Self::new(&format!("./{rest}"))?));
            }
        }
        Ok((root.to_owned(), Self::new(glob)?))
    }

    pub fn matches(&self, root: &Path, path: &Path) -> bool {
        path.strip_prefix(root)
            .is_ok_and(|below| self.0.is_match(below))
    }
}
