//! Getting the files of one version from its source, as far as `trust` allows.

use std::path::Path;

use super::Installer;
use super::publish::gather_local;
use crate::base::name::Name;
use crate::config::Release;
use crate::install::npm::{NpmSpec, Registry};
use crate::install::oci::{PublicKey, Reference, Repository};
use crate::install::{Source, Staging, trust};

/// A version whose files are in a staging folder.
pub(super) struct Fetched {
    pub(super) release: Release,
    pub(super) staging: Staging,
    /// The name in its author's manifest.
    pub(super) own_name: Option<Name>,
}

impl Installer {
    /// Fetches exactly `pinned`, or without that, what `source` now stands for.
    pub(super) async fn fetch(
        &self,
        source: &Source,
        pinned: Option<&Release>,
    ) -> Result<Fetched, String> {
        let keys = self.required_keys(source)?;
        let staging = self.folder.stage()?;
        let folder = staging.incoming();
        let mut release = match source {
            Source::Npm(spec) => self.fetch_package(spec, pinned, &folder).await?,
            Source::Oci(reference) => {
                self.fetch_artifact(reference, pinned, &keys, &folder)
                    .await?
            }
            Source::Local(path) => {
                gather_local(&self.builder, path, &folder).await?;
                Release::default()
            }
            Source::Remote(_) => Release::default(),
        };

        release.source = source.to_string();
        if !matches!(source, Source::Remote(_)) {
            release.files = Some(staging.digest().await?);
        }
        if pinned.is_some_and(|pinned| pinned.files != release.files) {
            return Err("its files do not have the digest that the lock gives: to take them as they are, run `toolbay update`".to_owned());
        }
        let manifest = staging.manifest(self.limits().manifest)?;
        if let Some(manifest) = &manifest {
            release.has_manifest = true;
            release.version = manifest.version.clone().or(release.version);
        }
        Ok(Fetched {
            release,
            staging,
            own_name: manifest.map(|manifest| manifest.name),
        })
    }

    /// Fetches a source that is installed already. Only `update` moves on from what the lock pins of a registry's.
    pub(super) async fn fetch_again(
        &self,
        source: &Source,
        installed: &Release,
    ) -> Result<Fetched, String> {
        let pinned = matches!(source, Source::Npm(_)).then_some(installed);
        let fetched = self.fetch(source, pinned).await?;
        if fetched.release.artifact != installed.artifact {
            return Err("its tag has been moved since it was installed: to see what has changed, run `toolbay update`".to_owned());
        }
        Ok(fetched)
    }

    pub(super) fn required_keys(&self, source: &Source) -> Result<Vec<PublicKey>, String> {
        trust::required_keys(&self.host.snapshot().operator.trust, source)
    }

    async fn fetch_package(
        &self,
        spec: &NpmSpec,
        pinned: Option<&Release>,
        folder: &Path,
    ) -> Result<Release, String> {
        let registry = Registry::new(&self.downloader, &self.host.places().manifests)?;
        let packages = match pinned {
            Some(pinned) => pinned.packages.clone(),
            None => registry.resolve(spec).await?,
        };
        registry
            .fetch(spec, &packages, folder, self.limits().package)
            .await?;
        Ok(Release {
            version: spec
                .main_package(&packages)
                .and_then(|main| main.version.parse().ok()),
            packages,
            ..Release::default()
        })
    }

    async fn fetch_artifact(
        &self,
        reference: &Reference,
        pinned: Option<&Release>,
        keys: &[PublicKey],
        folder: &Path,
    ) -> Result<Release, String> {
        let repository = Repository::to_pull(&self.downloader, reference).await?;
        let artifact = match pinned {
            Some(pinned) => pinned.artifact.ok_or("the lock gives no digest for it")?,
            None => repository.resolve().await?,
        };
        let mut signed_by = None;
        if !keys.is_empty() {
            signed_by = Some(repository.verify(artifact, keys).await?);
            repository.check_tag(artifact).await?;
        }
        repository
            .pull(artifact, folder, self.limits().package)
            .await?;
        Ok(Release {
            version: reference
                .exact_version()
                .and_then(|version| version.parse().ok()),
            artifact: Some(artifact),
            signed_by,
            ..Release::default()
        })
    }
}
