//! Finding the plugin in an artifact, in each of the layouts that publishers use.
//!
//! A Wasm artifact has the component as a layer. That is how the CNCF, Wassette and hyper-mcp publish, and Toolbay
//! too where it can. An ordinary image has `/plugin.wasm` in one of its tar layers.

use std::fs::{self, File};
use std::io::{self, Read as _};
use std::path::{Path, PathBuf};

use super::{
    Descriptor, FILES_LAYER, MANIFEST_ANNOTATION, OciManifest, Repository, VERSION_ANNOTATION,
};
use crate::base::digest::Digest;
use crate::base::text::excerpt;
use crate::base::units::Size;
use crate::install::archive::{self, Allowance};
use crate::install::files::{AUTHORS_MANIFEST, COMPONENT, blocking};

const MAX_LAYERS: usize = 32;
const WASM_MAGIC: [u8; 4] = *b"\0asm";

impl Repository<'_> {
    /// The digest that the reference stands for now.
    pub(crate) async fn resolve(&self) -> Result<Digest, String> {
        self.downloader
            .progress
            .begin(format_args!("resolving {}", self.reference));
        if let Some(digest) = self.reference.digest {
            return Ok(digest);
        }
        let tag = self.reference.tag();
        let found = self.find_tag(tag).await?;
        found.ok_or_else(|| format!("the registry has no such repository, or no tag `{tag}` in it"))
    }

    /// The manifest with the plugin's layers, and its digest. That is the artifact's own, unless that is an index.
    pub(super) async fn plugin_manifest(
        &self,
        artifact: Digest,
    ) -> Result<(Digest, OciManifest), String> {
        let manifest = self.manifest(artifact).await?;
        if manifest.manifests.is_empty() {
            return Ok((artifact, manifest));
        }
        // The machine's own platform plays no part, so every machine gets the same files.
        let entries = || manifest.manifests.iter();
        let is_usual = |entry: &&Descriptor| {
            entry.platform.os == "linux" && entry.platform.architecture == "amd64"
        };
        let chosen = entries()
            .find(|entry| entry.platform.architecture == "wasm")
            .or_else(|| entries().find(is_usual))
            .or_else(|| entries().find(|entry| entry.platform.architecture.is_empty()))
            .ok_or("its index has no entry for `wasm` or for `linux/amd64`")?;
        let digest = chosen.digest()?;
        Ok((digest, self.manifest(digest).await?))
    }

    /// Fails if the tag is one exact version, and Toolbay published the artifact as another.
    ///
    /// A signature does not cover the tag, so an old version could otherwise pass for a new one.
    pub(crate) async fn check_tag(&self, artifact: Digest) -> Result<(), String> {
        let (_, manifest) = self.plugin_manifest(artifact).await?;
        let is_ours = manifest.annotations.contains_key(MANIFEST_ANNOTATION);
        let published = manifest
            .annotations
            .get(VERSION_ANNOTATION)
            .filter(|_| is_ours);
        match published.zip(self.reference.exact_version()) {
            Some((published, wanted)) if published != wanted => Err(format!(
                "the tag `{}` has been moved to what was published as `{}`",
                self.reference.tag(),
                excerpt(published)
            )),
            _ => Ok(()),
        }
    }

    /// Puts the plugin's files in `folder`, where they may take up to `limit`.
    pub(crate) async fn pull(
        &self,
        artifact: Digest,
        folder: &Path,
        limit: Size,
    ) -> Result<(), String> {
        let (_, manifest) = self.plugin_manifest(artifact).await?;
        if manifest.layers.len() > MAX_LAYERS {
            return Err(format!(
                "it has more than {MAX_LAYERS} layers, which no plugin has"
            ));
        }
        self.downloader
            .progress
            .begin(format_args!("downloading {}", self.reference));
        if let Some(layer) = manifest
            .layers
            .iter()
            .find(|layer| layer.media_type == FILES_LAYER)
        {
            let (archive, folder) = (self.blob(layer, limit).await?, folder.to_owned());
            let unpack = move || {
                archive::unpack(&archive, &mut Allowance::new(limit), |path| {
                    Some(folder.join(path))
                })
            };
            return blocking(move || unpack().map_err(cannot_unpack)).await;
        }

        self.pull_component(&manifest.layers, folder.join(COMPONENT), limit)
            .await?;
        match manifest.annotations.get(MANIFEST_ANNOTATION) {
            Some(text) => fs::write(folder.join(AUTHORS_MANIFEST), text).map_err(cannot_unpack),
            None => Ok(()),
        }
    }

    async fn pull_component(
        &self,
        layers: &[Descriptor],
        to: PathBuf,
        limit: Size,
    ) -> Result<(), String> {
        let is_policy = |layer: &&Descriptor| layer.media_type.contains("policy");
        if layers.iter().any(|layer| is_policy(&layer)) {
            tracing::warn!("the artifact has a policy for another host, which grants nothing here");
        }
        // A later layer of an image replaces the files of an earlier one.
        for layer in layers.iter().rev().filter(|layer| !is_policy(layer)) {
            let is_archive = layer.media_type.contains("tar");
            let (blob, target) = (self.blob(layer, limit).await?, to.clone());
            let extract = move || extract_component(&blob, is_archive, &target, limit);
            blocking(move || extract().map_err(cannot_unpack)).await?;
            if to.is_file() {
                return Ok(());
            }
        }
        Err("it is not a plugin: it has neither a Wasm layer nor a `/plugin.wasm`".to_owned())
    }
}

/// Writes the component to `target`, if the layer is one or holds one. ORAS calls any layer a tar by default.
fn extract_component(layer: &Path, is_archive: bool, target: &Path, limit: Size) -> io::Result<()> {
    let mut start = [0; WASM_MAGIC.len()];
    if File::open(layer)?.read_exact(&mut start).is_ok() && start == WASM_MAGIC {
        io::copy(&mut File::open(layer)?, &mut File::create(target)?)?;
    } else if is_archive {
        let destination = |path: &Path| (path == Path::new(COMPONENT)).then(|| target.to_owned());
        archive::unpack(layer, &mut Allowance::new(limit), destination)?;
    }
    Ok(())
}

fn cannot_unpack(error: io::Error) -> String {
    format!("cannot unpack it: {error}")
}
