//! Installing a package and all that it depends on from an npm registry, without Node.js.
//!
//! The result is an ordinary `node_modules`. No script of any package is run.

mod layout;
mod registry;
mod resolve;
mod settings;

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{fmt, fs, io};

use deno_semver::VersionReq;
use deno_semver::package::PackageReq;
use futures_util::{StreamExt as _, TryStreamExt as _, stream};
use serde_json::json;

pub(crate) use self::registry::Registry;
use super::archive::{self, Allowance};
use super::files::blocking;
use crate::base::text::excerpt;
use crate::base::units::Size;
use crate::config::LockedPackage;

/// How many requests are made at once.
const CONCURRENCY: usize = 16;
const MAX_NAME_LEN: usize = 214;

/// The packages of one plugin, by their folders, such as `node_modules/a/node_modules/b`.
type Packages = BTreeMap<String, LockedPackage>;

/// A package's name, with a range or a tag if one was given.
#[derive(Clone, Debug)]
pub(crate) struct NpmSpec {
    request: PackageReq,
    text: String,
}

impl NpmSpec {
    pub(crate) fn name(&self) -> &str {
        &self.request.name
    }

    /// The package itself, among all that were resolved for it.
    pub(crate) fn main_package<'a>(&self, packages: &'a Packages) -> Option<&'a LockedPackage> {
        let found = packages.get(&format!("node_modules/{}", self.name()));
        found.filter(|package| package.name == self.name())
    }
}

impl FromStr for NpmSpec {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // The `@` of a scope comes first, and any other begins the range.
        let range_start = text.match_indices('@').map(|(at, _)| at).find(|at| *at > 0);
        let (name, range) = match range_start {
            Some(at) => (&text[..at], &text[at + 1..]),
            None => (text, "*"),
        };
        check_name(name)?;
        let version_req = VersionReq::parse_from_npm(range).map_err(|_| {
            format!(
                "`{}` is neither a range nor a tag: write it like `^1.2` or `latest`",
                excerpt(range)
            )
        })?;
        Ok(Self {
            request: PackageReq {
                name: name.into(),
                version_req,
            },
            text: text.to_owned(),
        })
    }
}

impl fmt::Display for NpmSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// A name becomes part of a path and of an address, so it may hold nothing that steers either.
fn check_name(name: &str) -> Result<(), String> {
    let is_plain = |part: &str| {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-._~".contains(c);
        !part.is_empty() && !part.starts_with('.') && part.chars().all(is_allowed)
    };
    let is_valid = match name.strip_prefix('@').and_then(|rest| rest.split_once('/')) {
        Some((scope, rest)) => is_plain(scope) && is_plain(rest),
        None => is_plain(name),
    };
    if !is_valid || name.len() > MAX_NAME_LEN || name == "node_modules" {
        return Err(format!(
            "`{}` is not the name of an npm package: write it like `name` or `@scope/name`",
            excerpt(name)
        ));
    }
    Ok(())
}

impl Registry<'_> {
    /// Chooses a version and a folder for the package and for each that it needs.
    pub(crate) async fn resolve(&self, spec: &NpmSpec) -> Result<Packages, String> {
        self.progress().begin(format_args!("resolving {spec}"));
        let graph = resolve::resolve(self, &spec.request).await?;
        layout::lay_out(&graph, &spec.request)
    }

    /// Downloads `packages` and unpacks them in `folder`, where they may take up to `limit`.
    pub(crate) async fn fetch(
        &self,
        spec: &NpmSpec,
        packages: &Packages,
        folder: &Path,
        limit: Size,
    ) -> Result<(), String> {
        let main = spec.main_package(packages);
        let main = main.ok_or_else(|| format!("the lock lacks `{}` itself", spec.name()))?;
        let project = json!({ "private": true, "dependencies": { spec.name(): main.version } });
        let tarballs = self.download_all(packages, limit).await?;

        self.progress().begin(format_args!("unpacking {spec}"));
        let (packages, folder) = (packages.clone(), folder.to_owned());
        blocking(move || {
            let mut allowance = Allowance::new(limit);
            // A package comes before those that are nested in it.
            for (path, package) in &packages {
                let tarball = &tarballs[&package.integrity];
                unpack_package(tarball, &folder, path, &mut allowance).map_err(|error| {
                    format!("cannot unpack `{}`: {error}", excerpt(&package.name))
                })?;
            }
            fs::write(folder.join("package.json"), format!("{project:#}\n"))
                .map_err(|error| format!("cannot write in {}: {error}", folder.display()))
        })
        .await
    }

    /// The tarball of each package, by its integrity.
    async fn download_all(
        &self,
        packages: &Packages,
        limit: Size,
    ) -> Result<HashMap<String, PathBuf>, String> {
        let distinct: HashMap<&String, &LockedPackage> = packages
            .values()
            .map(|package| (&package.integrity, package))
            .collect();
        self.progress().begin("downloading packages");
        self.progress().expect_items(distinct.len());
        let downloads = stream::iter(distinct.into_values()).map(|package| async move {
            let tarball = self.download(package, limit).await.map_err(|cause| {
                let id = excerpt(&format!("{}@{}", package.name, package.version));
                format!("cannot download `{id}`: {cause}")
            })?;
            self.progress().count_item();
            Ok((package.integrity.clone(), tarball))
        });
        downloads.buffer_unordered(CONCURRENCY).try_collect().await
    }
}

/// Unpacks a tarball at `path` within `project`, in place of any copy that another package bundled.
fn unpack_package(
    tarball: &Path,
    project: &Path,
    path: &str,
    allowance: &mut Allowance,
) -> io::Result<()> {
    let path = archive::confined(Path::new(path))?;
    if !path.starts_with("node_modules") {
        return Err(io::Error::other("the lock puts it outside `node_modules`"));
    }
    let folder = project.join(path);
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    // All of a package lies in one top folder, whatever that is called.
    archive::unpack(tarball, allowance, |path| {
        let inside: PathBuf = path.iter().skip(1).collect();
        (inside != Path::new("")).then(|| folder.join(inside))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_could_steer_a_path_or_an_address_is_refused() {
        for good in ["a", "@s/a@^1.2", "a.b@latest", "A_b@>=1 <2 || 3.x"] {
            assert_eq!(good.parse::<NpmSpec>().unwrap().to_string(), good);
        }
        for bad in [
            "",
            "..",
            "a/b",
            "@s/..",
            "@s",
            "@s/a/b",
            "a?x",
            "a\\b",
            "node_modules",
            "a@npm:b",
        ] {
            assert!(bad.parse::<NpmSpec>().is_err(), "{bad}");
        }
    }
}
