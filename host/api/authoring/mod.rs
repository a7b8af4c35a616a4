//! What the author of a plugin needs: projects, inspection, tests and installing a build.
//!
//! A plugin under development is tried in a [`ScratchHost`], so it never touches the grants, the
//! log or the manifests of the user's own host until it is known to load.

mod build;
mod inspection;
mod project;
mod schemas;
mod scratch_host;
mod testing;

use std::fmt;
use std::path::Path;

pub(crate) use self::build::BuiltPlugin;
pub(crate) use self::inspection::{ComponentKind, ComponentReport, Inspection, ManifestKey};
pub(crate) use self::project::Project;
pub(crate) use self::schemas::{manifest_schema, operator_file_schema};
pub(crate) use self::scratch_host::ScratchHost;
pub(crate) use self::testing::{TestInputs, is_expected_output};
use crate::api::HostBuilder;
use crate::base::error::{Error, ErrorKind, Problem};
use crate::base::file::read_bounded;
use crate::config::OperatorFile;
use crate::install::file_error;

/// Why a project or a component could not be used.
#[derive(Debug)]
pub(crate) enum AuthoringError {
    /// A file or a folder is missing or cannot be used.
    Setup(Error),
    /// A manifest has a mistake.
    Manifest(Problem),
    /// The file is not WebAssembly that can be inspected.
    Component(String),
    /// The manifests folder lacks a plugin that the project depends on.
    MissingDependency(String),
}

impl fmt::Display for AuthoringError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Setup(error) => error.fmt(f),
            Self::Manifest(problem) => problem.fmt(f),
            Self::Component(message) | Self::MissingDependency(message) => message.fmt(f),
        }
    }
}

impl From<Error> for AuthoringError {
    fn from(error: Error) -> Self {
        Self::Setup(error)
    }
}

/// Reads a component, within the size that the operator file allows.
pub(super) fn read_component(builder: &HostBuilder, file: &Path) -> Result<Vec<u8>, Error> {
    let operator = OperatorFile::load(&builder.places()?)
        .map_err(|problem| ErrorKind::Setup.because(problem))?;
    read_bounded(file, operator.host.component, "host.component").map_err(file_error("read", file))
}
