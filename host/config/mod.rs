//! The files that people write: the manifest and the operator file.
//!
//! Each is parsed strictly into a type that mirrors its keys. Nothing here knows what is running.

mod emptied_lists;
#[cfg(test)]
mod fuzz_tests;
mod manifest;
#[cfg(test)]
mod manual_tests;
mod operator;
mod places;
mod script;
mod servers;
mod stdout_format;

pub(crate) use self::manifest::{Assets, Manifest, ToolEntry, ToolKeys};
pub(crate) use self::operator::{MAX_FILE_SIZE, OperatorFile, PluginOverrides};
pub(crate) use self::places::resolve_places;
pub(crate) use self::script::{implied_manifest, is_lone_script};
pub(crate) use self::servers::{LocalServer, McpKeys, PACKAGE_PATH, ServerUrl, VariableValue};
pub(crate) use self::stdout_format::StdoutFormat;
