//! Giving each package of a graph a folder in which Node's resolution finds it.
//!
//! A package goes in the top `node_modules` if its name is free there, and otherwise inside the package that
//! needs it. Packages are placed from the top down, so no placement can hide a package from one that has found it.

use std::collections::{HashMap, VecDeque};
use std::iter;

use data_encoding::{BASE64, HEXLOWER_PERMISSIVE};
use deno_npm::registry::NpmPackageVersionDistInfoIntegrity as DistIntegrity;
use deno_npm::resolution::NpmResolutionSnapshot;
use deno_npm::{NpmPackageId, NpmResolutionPackage, NpmSystemInfo};
use deno_semver::package::PackageReq;

use super::{Packages, check_name};
use crate::base::text::excerpt;
use crate::config::LockedPackage;
use crate::install::download::Integrity;

const MAX_FOLDERS: usize = 20_000;
/// A cycle among conflicting versions could nest for ever.
const MAX_DEPTH: usize = 32;
/// The index of the project's own folder.
const TOP: usize = 0;

/// A folder that has a `node_modules`.
#[derive(Default)]
struct Folder<'a> {
    /// Its path, ending in a slash. That of the top is empty.
    prefix: String,
    parent: Option<usize>,
    /// What its `node_modules` holds, by name.
    modules: HashMap<&'a str, &'a NpmPackageId>,
}

struct Layout<'a> {
    graph: &'a NpmResolutionSnapshot,
    folders: Vec<Folder<'a>>,
    packages: Packages,
    /// The placed packages whose own dependencies have yet to be, with their folders.
    pending: VecDeque<(usize, &'a NpmResolutionPackage)>,
}

pub(super) fn lay_out(
    graph: &NpmResolutionSnapshot,
    request: &PackageReq,
) -> Result<Packages, String> {
    let main = graph
        .resolve_pkg_from_pkg_req(request)
        .map_err(|error| error.to_string())?;
    let mut layout = Layout {
        graph,
        folders: vec![Folder::default()],
        packages: Packages::new(),
        pending: VecDeque::new(),
    };
    layout.place(TOP, &request.name, main)?;
    while let Some((folder, package)) = layout.pending.pop_front() {
        for (name, dependency) in layout.dependencies_of(package) {
            match layout.find(folder, name) {
                Some((_, id)) if *id == dependency.id => {}
                None if layout.peers_are_on_top(folder, dependency) => {
                    layout.place(TOP, name, dependency)?
                }
                _ => layout.place(folder, name, dependency)?,
            }
        }
    }
    Ok(layout.packages)
}

impl<'a> Layout<'a> {
    /// Those with peers come last, so that their peers have been placed by then.
    fn dependencies_of(
        &self,
        package: &'a NpmResolutionPackage,
    ) -> Vec<(&'a str, &'a NpmResolutionPackage)> {
        // No native addon can run in the sandbox. Leaving them all out also makes the lock the same on any machine.
        let sandbox = NpmSystemInfo {
            os: "linux".into(),
            cpu: "none".into(),
        };
        let mut found = Vec::new();
        for (name, id) in &package.dependencies {
            let is_optional = package.optional_dependencies.contains(name);
            let dependency = self.graph.package_from_id(id);
            let wanted = dependency
                .filter(|dependency| !is_optional || dependency.system.matches_system(&sandbox));
            found.extend(wanted.map(|dependency| (name.as_str(), dependency)));
        }
        found.sort_by_key(|(name, dependency)| {
            (dependency.id.peer_dependencies.iter().count(), *name)
        });
        found
    }

    /// The package that `name` means in `folder`, and the folder whose `node_modules` holds it.
    fn find(&self, folder: usize, name: &str) -> Option<(usize, &'a NpmPackageId)> {
        self.ancestors(folder)
            .find_map(|index| Some((index, *self.folders[index].modules.get(name)?)))
    }

    fn ancestors(&self, folder: usize) -> impl Iterator<Item = usize> {
        iter::successors(Some(folder), |index| self.folders[*index].parent)
    }

    /// Whether `package` would, from the top, share the very copies of its peers that `folder` sees.
    fn peers_are_on_top(&self, folder: usize, package: &NpmResolutionPackage) -> bool {
        let mut peers = package.id.peer_dependencies.iter();
        peers.all(|peer| {
            self.find(folder, &peer.nv.name)
                .is_none_or(|(holder, _)| holder == TOP)
        })
    }

    fn place(
        &mut self,
        holder: usize,
        name: &'a str,
        package: &'a NpmResolutionPackage,
    ) -> Result<(), String> {
        check_name(name)?;
        if self.folders.len() > MAX_FOLDERS || self.ancestors(holder).count() > MAX_DEPTH {
            return Err(format!("its dependencies nest without end, at `{name}`"));
        }
        let path = format!("{}node_modules/{name}", self.folders[holder].prefix);
        self.folders[holder].modules.insert(name, &package.id);
        self.pending.push_back((self.folders.len(), package));
        self.folders.push(Folder {
            prefix: format!("{path}/"),
            parent: Some(holder),
            modules: HashMap::new(),
        });
        self.packages.insert(path, locked(package)?);
        Ok(())
    }
}

fn locked(package: &NpmResolutionPackage) -> Result<LockedPackage, String> {
    let id = &package.id.nv;
    let integrity = match package.dist.as_ref().map(|dist| dist.integrity()) {
        Some(DistIntegrity::Integrity {
            algorithm,
            base64_hash,
        }) => format!("{algorithm}-{base64_hash}"),
        Some(DistIntegrity::LegacySha1Hex(hex)) => {
            let hash = HEXLOWER_PERMISSIVE
                .decode(hex.as_bytes())
                .unwrap_or_default();
            format!("sha1-{}", BASE64.encode(&hash))
        }
        _ => String::new(),
    };
    let integrity: Integrity = integrity.parse().map_err(|_| {
        format!(
            "the registry gives no hash for `{}`, so it cannot be pinned",
            excerpt(&id.to_string())
        )
    })?;
    Ok(LockedPackage {
        name: id.name.to_string(),
        version: id.version.to_string(),
        integrity: integrity.to_string(),
    })
}
