//! Choosing a version of each package. Deno's resolver does that, with ranges, aliases and peers as in npm.

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;
use deno_error::JsErrorBox;
use deno_npm::registry::{
    NpmPackageInfo, NpmRegistryApi, NpmRegistryPackageInfoLoadError as LoadError,
};
use deno_npm::resolution::{
    AddPkgReqsOptions, NewestDependencyDateOptions,
    NpmPackageVersionResolutionError as VersionError, NpmResolutionError, NpmResolutionSnapshot,
    NpmVersionResolver,
};
use deno_semver::package::PackageReq;

use super::Registry;
use crate::base::text::{clip, excerpt};

/// How many optional dependencies may turn out to be missing. Each costs another attempt.
const MAX_LEFT_OUT: usize = 32;
const MAX_MESSAGE_LEN: usize = 400;

/// The registry, with some optional dependencies struck from every package.
struct Catalogue<'a> {
    registry: &'a Registry<'a>,
    left_out: HashSet<String>,
}

#[async_trait(?Send)]
impl NpmRegistryApi for Catalogue<'_> {
    async fn package_info(&self, name: &str) -> Result<Arc<NpmPackageInfo>, LoadError> {
        let metadata = self.registry.metadata(name).await;
        let metadata =
            metadata.map_err(|cause| LoadError::LoadError(Arc::new(JsErrorBox::generic(cause))))?;
        let mut info = metadata.ok_or_else(|| LoadError::PackageNotExists {
            package_name: name.to_owned(),
        })?;
        if self.left_out.is_empty() {
            return Ok(info);
        }
        for version in Arc::make_mut(&mut info).versions.values_mut() {
            for name in &self.left_out {
                if version
                    .optional_dependencies
                    .remove(name.as_str())
                    .is_some()
                {
                    version.dependencies.remove(name.as_str());
                }
            }
        }
        Ok(info)
    }
}

/// The graph of all that `request` needs.
pub(super) async fn resolve(
    registry: &Registry<'_>,
    request: &PackageReq,
) -> Result<NpmResolutionSnapshot, String> {
    let mut version_resolver = NpmVersionResolver::default();
    if let Some(time) = registry.settings.published_before() {
        version_resolver.newest_dependency_date_options =
            NewestDependencyDateOptions::from_date(time.into());
    }
    let options = AddPkgReqsOptions {
        package_reqs: std::slice::from_ref(request),
        version_resolver: &version_resolver,
        should_dedup: true,
    };
    let mut catalogue = Catalogue {
        registry,
        left_out: HashSet::new(),
    };
    loop {
        let attempt =
            NpmResolutionSnapshot::default().add_pkg_reqs(&catalogue, options.clone(), None);
        let error = match attempt.await.into_result() {
            Ok(graph) => return Ok(graph),
            Err(error) => error,
        };
        // The resolver insists on optional dependencies too. One that fails again is needed somewhere.
        let is_new = |name: &str| catalogue.left_out.insert(name.to_owned());
        if !missing_package(&error).is_some_and(is_new) || catalogue.left_out.len() > MAX_LEFT_OUT {
            return Err(explain(&error));
        }
    }
}

fn missing_package(error: &NpmResolutionError) -> Option<&str> {
    match error {
        NpmResolutionError::Registry(LoadError::PackageNotExists { package_name }) => {
            Some(package_name)
        }
        NpmResolutionError::Resolution(VersionError::VersionReqNotMatched {
            package_name, ..
        }) => Some(package_name),
        NpmResolutionError::DependencyEntry(entry) => Some(&entry.key),
        _ => None,
    }
}

fn explain(error: &NpmResolutionError) -> String {
    match error {
        NpmResolutionError::Registry(LoadError::PackageNotExists { package_name }) => {
            format!(
                "the registry has no package `{package_name}`: check the name, and `.npmrc` if it is private"
            )
        }
        NpmResolutionError::DependencyEntry(entry) => format!(
            "`{}` wants `{}` from `{}`, which is not a registry's package: only those are installed",
            excerpt(&entry.parent_nv.to_string()),
            excerpt(&entry.key),
            excerpt(&entry.value)
        ),
        other => clip(&other.to_string(), MAX_MESSAGE_LEN).into_owned(),
    }
}
