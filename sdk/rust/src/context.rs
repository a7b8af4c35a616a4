//! What the host tells a tool about its call.

use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Result, host};

/// The circumstances of the current call.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Context {
    /// The id that the result will carry.
    pub call_id: String,
    /// The name of the caller.
    pub principal: String,
    /// The plugin's settings; [`config`] parses them.
    pub config: Value,
    /// The folders that this call may use.
    pub folders: Vec<Folder>,
    /// The path of the first folder.
    pub cwd: Option<PathBuf>,
    /// What `~` stands for, if the path of a granted folder shows it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub home: Option<PathBuf>,
    /// How many bytes of HTTP bodies the call may transfer, if it may reach the network.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub transfer_limit: Option<u64>,
    /// How long the call had left when [`context`] was asked.
    pub remaining_ms: u64,
}

/// A granted folder.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Folder {
    /// Its name in the manifest.
    pub name: String,
    /// Where the tool finds it.
    pub path: PathBuf,
    /// What the tool may do there.
    pub access: Access,
}

/// What a tool may do in a folder.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Access {
    /// Read only.
    Read,
    /// Read and write.
    Write,
}

/// Asks the host about the current call.
pub fn context() -> Context {
    serde_json::from_str(&host::context()).expect("the host describes the call as its WIT says")
}

/// Parses the plugin's settings.
pub fn config<T: DeserializeOwned>() -> Result<T> {
    serde_json::from_value(context().config).map_err(|error| {
        format!("the plugin's config is wrong: {error}; `toolbay configure` changes it").into()
    })
}
