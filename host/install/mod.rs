//! Placing plugins in the manifests folder, where discovery finds them like any other.
//!
//! An install gathers one version's files in a staging folder, from a registry or from the disk. Only a
//! complete and checked version is then committed to the manifests folder. Nothing here grants anything.

#[cfg(feature = "install")]
mod archive;
pub(crate) mod bundled;
#[cfg(feature = "install")]
mod credentials;
#[cfg(feature = "install")]
mod download;
#[cfg(feature = "install")]
mod draft;
#[cfg(feature = "install")]
mod files;
#[cfg(feature = "install")]
mod folder;
#[cfg(feature = "install")]
pub(crate) mod import;
#[cfg(feature = "install")]
pub(crate) mod local;
#[cfg(feature = "install")]
mod manifest_file;
#[cfg(feature = "install")]
pub(crate) mod npm;
#[cfg(feature = "install")]
pub(crate) mod oci;
#[cfg(feature = "cli")]
mod plugin_files;
#[cfg(feature = "install")]
mod progress;
#[cfg(feature = "install")]
mod source;
#[cfg(feature = "install")]
mod staging;
#[cfg(feature = "install")]
pub(crate) mod trust;

#[cfg(feature = "cli")]
pub(crate) use self::plugin_files::{PluginFiles, file_error};
#[cfg(feature = "install")]
pub(crate) use self::{
    download::Downloader,
    draft::{DraftChoices, SecretTarget},
    folder::PluginFolder,
    progress::Progress,
    source::Source,
    staging::Staging,
};
