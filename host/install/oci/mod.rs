//! Pulling plugins from OCI registries and pushing them there, and checking their cosign signatures.

mod auth;
mod pull;
mod push;
mod reference;
mod repository;
mod signature;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub(crate) use self::reference::Reference;
pub(crate) use self::repository::Repository;
pub(crate) use self::signature::PublicKey;
use crate::base::digest::Digest;

const OCI_MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const WASM_LAYER: &str = "application/wasm";
/// The layer of a plugin that has more files than one component.
const FILES_LAYER: &str = "application/vnd.toolbay.plugin.layer.v1.tar+gzip";
/// Holds the plugin's manifest. Other hosts refuse an artifact that has a second layer.
const MANIFEST_ANNOTATION: &str = "dev.toolbay.manifest";
/// Holds the tag that it was published under, if that is an exact version.
const VERSION_ANNOTATION: &str = "org.opencontainers.image.version";

/// An image manifest or an index, with the fields that matter here.
#[derive(Default, Deserialize)]
#[serde(default)]
struct OciManifest {
    layers: Vec<Descriptor>,
    /// The entries of an index.
    manifests: Vec<Descriptor>,
    annotations: BTreeMap<String, String>,
}

/// A reference to a blob or to a manifest.
#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Descriptor {
    media_type: String,
    digest: String,
    size: u64,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    annotations: BTreeMap<String, String>,
    #[serde(skip_serializing)]
    platform: Platform,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Platform {
    os: String,
    architecture: String,
}

impl Descriptor {
    fn digest(&self) -> Result<Digest, String> {
        self.digest.parse()
    }
}

fn parse_json<T: serde::de::DeserializeOwned>(bytes: &[u8], what: &str) -> Result<T, String> {
    serde_json::from_slice(bytes).map_err(|_| format!("the registry sent a malformed {what}"))
}
