//! Publishing a plugin. One that is a lone component gets the CNCF's layout, which other hosts can pull too.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use bytes::Bytes;
use http::header::{CONTENT_TYPE, LOCATION};
use http::{Method, StatusCode};
use serde_json::{Value, json};
use wasmparser::{Parser, Payload};

use super::{
    Descriptor, FILES_LAYER, MANIFEST_ANNOTATION, OCI_MANIFEST, Repository, VERSION_ANNOTATION,
    WASM_LAYER,
};
use crate::base::digest::Digest;
use crate::base::tree::Tree;
use crate::install::archive;
use crate::install::files::{AUTHORS_MANIFEST, COMPONENT, blocking};
use crate::model::AssetFolder;

const WASM_CONFIG: &str = "application/vnd.wasm.config.v0+json";
const FILES_CONFIG: &str = "application/vnd.toolbay.plugin.config.v1+json";

struct Blob {
    descriptor: Descriptor,
    bytes: Bytes,
}

impl Blob {
    fn new(media_type: &str, bytes: impl Into<Bytes>) -> Self {
        let bytes = bytes.into();
        let descriptor = Descriptor {
            media_type: media_type.to_owned(),
            digest: format!("sha256:{}", Digest::of(&bytes)),
            size: bytes.len() as u64,
            ..Descriptor::default()
        };
        Self { descriptor, bytes }
    }
}

/// All that is published. It holds no time, so the same files always get the same digest.
struct Artifact {
    config: Blob,
    layer: Blob,
    annotations: BTreeMap<&'static str, String>,
}

impl Artifact {
    fn of(folder: &Path) -> io::Result<Self> {
        let tree = Tree::list(folder, AssetFolder::MAX_PACKAGE_ENTRIES, |_| true)?;
        let mut annotations = BTreeMap::new();
        let manifest_file = folder.join(AUTHORS_MANIFEST);
        if manifest_file.exists() {
            annotations.insert(MANIFEST_ANNOTATION, fs::read_to_string(manifest_file)?);
        }
        let mut paths = tree.entries.iter().map(|entry| entry.path.as_os_str());
        let has_only_component = paths.all(|path| path == COMPONENT || path == AUTHORS_MANIFEST);
        if !(has_only_component && folder.join(COMPONENT).exists()) {
            return Ok(Self {
                config: Blob::new(FILES_CONFIG, "{}"),
                layer: Blob::new(FILES_LAYER, archive::pack(folder, &tree)?),
                annotations,
            });
        }
        let mut layer = Blob::new(WASM_LAYER, fs::read(folder.join(COMPONENT))?);
        let title = "org.opencontainers.image.title".to_owned();
        layer
            .descriptor
            .annotations
            .insert(title, COMPONENT.to_owned());
        let config = wasm_config(&layer).map_err(io::Error::other)?;
        Ok(Self {
            config: Blob::new(WASM_CONFIG, config.to_string()),
            layer,
            annotations,
        })
    }
}

impl Repository<'_> {
    /// Publishes the plugin whose files are in `folder`, and gives the artifact's digest.
    pub(crate) async fn push(&self, folder: &Path) -> Result<Digest, String> {
        self.downloader
            .progress
            .begin(format_args!("uploading to {}", self.reference));
        let folder = folder.to_owned();
        let pack =
            move || Artifact::of(&folder).map_err(|error| format!("cannot pack it: {error}"));
        let mut artifact = blocking(pack).await?;
        let version = self.reference.exact_version();
        artifact
            .annotations
            .extend(version.map(|version| (VERSION_ANNOTATION, version.to_owned())));

        self.upload(&artifact.config).await?;
        self.upload(&artifact.layer).await?;
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": OCI_MANIFEST,
            "config": artifact.config.descriptor,
            "layers": [artifact.layer.descriptor],
            "annotations": artifact.annotations,
        })
        .to_string();
        let digest = Digest::of(&manifest);
        let request = self.request(Method::PUT, &format!("manifests/{}", self.reference.tag()))?;
        self.accepted(
            self.send(request.header(CONTENT_TYPE, OCI_MANIFEST).body(manifest))
                .await?,
        )?;
        Ok(digest)
    }

    async fn upload(&self, blob: &Blob) -> Result<(), String> {
        let digest = &blob.descriptor.digest;
        let known = self
            .send(self.request(Method::HEAD, &format!("blobs/{digest}"))?)
            .await?;
        if known.status() == StatusCode::OK {
            return Ok(());
        }
        let begun = self.accepted(
            self.send(self.request(Method::POST, "blobs/uploads/")?)
                .await?,
        )?;
        let location = begun
            .headers(LOCATION)
            .find_map(|location| begun.url.join(location).ok());
        let mut location = location.ok_or("the registry does not say where to upload")?;
        location.query_pairs_mut().append_pair("digest", digest);
        let request = self
            .request(Method::PUT, location.as_str())?
            .header(CONTENT_TYPE, "application/octet-stream")
            .body(blob.bytes.clone());
        self.accepted(self.send(request).await?)?;
        self.downloader.progress.count_bytes(blob.bytes.len());
        Ok(())
    }
}

/// The config that the CNCF's layout gives a module or a component.
fn wasm_config(layer: &Blob) -> wasmparser::Result<Value> {
    let mut config = json!({
        "created": "1970-01-01T00:00:00Z",
        "architecture": "wasm",
        "os": "wasip1",
        "layerDigests": [layer.descriptor.digest],
    });
    if !Parser::is_component(&layer.bytes) {
        return Ok(config);
    }
    let (mut imports, mut exports) = (Vec::new(), Vec::new());
    let mut depth = 0;
    for payload in Parser::new(0).parse_all(&layer.bytes) {
        match payload? {
            Payload::Version { .. } => depth += 1,
            Payload::End(_) => depth -= 1,
            Payload::ComponentImportSection(section) if depth == 1 => {
                for import in section {
                    imports.push(import?.name.name);
                }
            }
            Payload::ComponentExportSection(section) if depth == 1 => {
                for export in section {
                    exports.push(export?.name.name);
                }
            }
            _ => {}
        }
    }
    config["os"] = "wasip2".into();
    config["component"] = json!({ "imports": imports, "exports": exports });
    Ok(config)
}
