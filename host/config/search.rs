//! The operator file's `search`.

use std::fmt;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;

use crate::base::paths::absolute_from;
use crate::base::text::excerpt;

/// How tools are found.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct SearchSettings {
    /// A sentence-transformers model, to search by meaning too: `OWNER/NAME[@REVISION]` on Hugging Face, or a folder.
    #[schemars(with = "Option<String>")]
    pub(crate) model: Option<ModelSource>,
}

/// Where a search model comes from.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "String")]
pub(crate) enum ModelSource {
    Hub {
        repository: String,
        revision: String,
    },
    Folder(PathBuf),
}

impl From<String> for ModelSource {
    fn from(text: String) -> Self {
        let (repository, revision) = text.split_once('@').unwrap_or((&text, "main"));
        let (owner, name) = repository.split_once('/').unwrap_or_default();
        if ![owner, name, revision].into_iter().all(is_hub_name) {
            return Self::Folder(text.into());
        }
        Self::Hub {
            repository: repository.to_owned(),
            revision: revision.to_owned(),
        }
    }
}

impl ModelSource {
    /// Takes a relative path from `base`. A hub's name is such a path too, if there is a folder by that name.
    pub(super) fn anchor(&mut self, base: &Path) {
        match self {
            Self::Folder(folder) => *folder = absolute_from(base, folder),
            Self::Hub { repository, .. } if base.join(&repository).is_dir() => {
                *self = Self::Folder(base.join(repository));
            }
            Self::Hub { .. } => {}
        }
    }
}

impl fmt::Display for ModelSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Hub { repository, .. } => f.write_str(&excerpt(repository)),
            Self::Folder(folder) => folder.display().fmt(f),
        }
    }
}

/// Such a name is safe as one part of a URL's path, and of a file's.
fn is_hub_name(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}
