//! Placing plugins in the manifests folder, where discovery finds them like any other.

pub(crate) mod bundled;
#[cfg(feature = "cli")]
mod plugin_files;

#[cfg(feature = "cli")]
pub(crate) use self::plugin_files::{PluginFiles, file_error};
