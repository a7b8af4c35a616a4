//! The files that people write: the manifest and the operator file. Also the lock, which they commit.
//!
//! Each is parsed strictly into a type that mirrors its keys. Nothing here knows what is running.

mod emptied_lists;
#[cfg(test)]
mod fuzz_tests;
mod lock;
mod manifest;
#[cfg(test)]
mod manual_tests;
mod oidc;
mod operator;
mod places;
mod script;
mod search;
mod servers;
mod stdout_format;
mod trust;

pub(crate) use self::lock::{LockFile, LockedPackage, LockedPlugin, Release};
pub(crate) use self::manifest::{Assets, Manifest, ManifestKeys, ToolEntry, ToolKeys};
pub(crate) use self::oidc::Oidc;
pub(crate) use self::operator::{MAX_FILE_SIZE, OperatorFile, PluginOverrides};
pub(crate) use self::places::resolve_places;
pub(crate) use self::script::{implied_manifest, is_lone_script};
pub(crate) use self::search::{ModelSource, SearchSettings};
pub(crate) use self::servers::{LocalServer, McpKeys, PACKAGE_PATH, ServerUrl, VariableValue};
pub(crate) use self::stdout_format::StdoutFormat;
pub(crate) use self::trust::TrustRule;

/// The subfolder of the manifests folder that holds the files of each installed version.
pub(crate) const FILES_FOLDER: &str = "toolbay_modules";
