//! The languages that have an SDK, and how to tell which one a project is in.

use clap::ValueEnum;

use crate::api::authoring::Project;
use crate::model::Runtime;

/// A language that has an SDK.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub(super) enum Language {
    #[value(alias = "rs")]
    Rust,
    #[value(alias = "py")]
    Python,
    #[value(alias = "js")]
    Javascript,
}

impl Language {
    /// The language of the sources beside the project's manifest, if there are any.
    pub(super) fn of(project: &Project) -> Option<Self> {
        let candidates: &[Self] = match project.runtime() {
            Some(Runtime::Rust) => &[Self::Rust],
            Some(Runtime::Python) => &[Self::Python],
            Some(Runtime::Javascript) => &[Self::Javascript],
            Some(Runtime::Native) => &[],
            None => Self::value_variants(),
        };
        let has_sources = |language: &Self| project.folder().join(language.marker_file()).is_file();
        candidates.iter().copied().find(has_sources)
    }

    /// The file that the tools are written in.
    pub(super) fn main_file(self) -> &'static str {
        match self {
            Self::Rust => "src/lib.rs",
            Self::Python => "main.py",
            Self::Javascript => "main.js",
        }
    }

    /// The file that shows a folder to be a project in this language.
    fn marker_file(self) -> &'static str {
        match self {
            Self::Rust => "Cargo.toml",
            Self::Python | Self::Javascript => self.main_file(),
        }
    }
}
