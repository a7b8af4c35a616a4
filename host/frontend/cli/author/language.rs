//! The languages that have an SDK, and how to tell which toolchain builds a project.

use clap::ValueEnum;

use crate::api::authoring::Project;
use crate::model::Runtime;

/// A language that has an SDK.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub(super) enum Language {
    /// One file, which needs no toolchain and no build
    #[value(alias = "ts")]
    Typescript,
    #[value(alias = "rs")]
    Rust,
    #[value(alias = "py")]
    Python,
    #[value(alias = "js")]
    Javascript,
}

impl Language {
    /// The file that the tools of a new project called `name` are written in.
    pub(super) fn main_file(self, name: &str) -> String {
        match self {
            Self::Typescript => format!("{name}.tool.ts"),
            Self::Rust => "src/lib.rs".to_owned(),
            Self::Python => "main.py".to_owned(),
            Self::Javascript => "main.js".to_owned(),
        }
    }
}

/// What turns a project's sources into a component.
#[derive(Clone, Copy)]
pub(super) enum Toolchain {
    Cargo,
    ComponentizePy,
    Jco,
}

impl Toolchain {
    /// The toolchain for the sources beside the project's manifest, if there are any. A script needs none.
    pub(super) fn of(project: &Project) -> Option<Self> {
        let candidates: &[Self] = match project.runtime() {
            _ if project.is_script() => &[],
            Some(Runtime::Rust) => &[Self::Cargo],
            Some(Runtime::Python) => &[Self::ComponentizePy],
            Some(Runtime::Javascript) => &[Self::Jco],
            Some(Runtime::Typescript | Runtime::Native) => &[],
            None => &[Self::Cargo, Self::ComponentizePy, Self::Jco],
        };
        let has_sources =
            |toolchain: &Self| project.folder().join(toolchain.marker_file()).is_file();
        candidates.iter().copied().find(has_sources)
    }

    /// The file that shows a folder to be a project for this toolchain.
    fn marker_file(self) -> &'static str {
        match self {
            Self::Cargo => "Cargo.toml",
            Self::ComponentizePy => "main.py",
            Self::Jco => "main.js",
        }
    }
}
