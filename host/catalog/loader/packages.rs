//! Knowing an npm package by its digest, without looking at each of its thousands of files in every scan.
//!
//! A quick scan looks only at what an edit or an `npm install` would touch: all outside `node_modules`, and the
//! top of that. If this is as it was, the rest is assumed to be. A full scan checks that assumption, and so does
//! the first call of the package's tools, so that no package runs under a digest that this process never checked.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use super::Thoroughness;
use super::assets::unreadable;
use super::components::ComponentFinder;
use crate::base::digest::Digest;
use crate::base::tree::Tree;
use crate::model::AssetFolder;

/// The check of each package, by its folder.
pub(super) type PackageChecks = HashMap<PathBuf, Arc<PackageCheck>>;

/// Whether all of a package's files are as they were when it was hashed.
pub(crate) struct PackageCheck {
    root: PathBuf,
    /// The stamp that the whole package had then.
    stamp: Digest,
    verdict: OnceLock<bool>,
}

impl PackageCheck {
    /// Looks at every file, unless that has been done. This blocks.
    pub(crate) fn passes(&self) -> bool {
        let look = || list_whole(&self.root).is_ok_and(|tree| tree.stamp() == self.stamp);
        *self.verdict.get_or_init(look)
    }

    pub(crate) fn has_passed(&self) -> bool {
        self.verdict.get() == Some(&true)
    }
}

impl ComponentFinder<'_> {
    pub(super) fn examine_package(&mut self, root: &Path) -> Result<Digest, String> {
        let surface = Tree::list(root, AssetFolder::MAX_PACKAGE_ENTRIES, is_on_surface)
            .map_err(unreadable)?;
        self.folders.extend(
            surface
                .folders()
                .filter(|folder| folder.strip_prefix(root).is_ok_and(is_on_surface)),
        );
        let surface_stamp = surface.stamp();
        let keys = [
            format!("package.{surface_stamp}"),
            format!("package-stamp.{surface_stamp}"),
        ];
        let earlier = |key| self.earlier_digests.get(key).copied();
        let remembered = earlier(&keys[0]).zip(earlier(&keys[1]));

        let check = remembered.map(|(_, stamp)| self.earlier_check(root, stamp));
        let is_assumed = self.thoroughness == Thoroughness::Quick
            && check
                .as_ref()
                .is_some_and(|check| check.verdict.get() != Some(&false));
        let (digest, check) = match remembered.zip(check) {
            Some(((digest, _), check)) if is_assumed => (digest, check),
            _ => {
                let whole = list_whole(root)?;
                let stamp = whole.stamp();
                let digest = match remembered {
                    Some((digest, earlier_stamp)) if earlier_stamp == stamp => digest,
                    _ if !whole.is_settled() => return self.hash_package(root, &surface, &whole),
                    _ => self.hash_package(root, &surface, &whole)?,
                };
                (digest, PackageCheck::new(root, stamp, OnceLock::from(true)))
            }
        };
        self.digests
            .extend(keys.into_iter().zip([digest, check.stamp]));
        self.package_checks.insert(root.to_owned(), check);
        Ok(digest)
    }

    /// This process's check of the package as it was with `stamp`, which may not have been made yet.
    fn earlier_check(&self, root: &Path, stamp: Digest) -> Arc<PackageCheck> {
        let known = self
            .earlier_checks
            .get(root)
            .filter(|check| check.stamp == stamp);
        known.map_or_else(
            || PackageCheck::new(root, stamp, OnceLock::new()),
            Arc::clone,
        )
    }

    fn hash_package(
        &mut self,
        root: &Path,
        surface: &Tree,
        whole: &Tree,
    ) -> Result<Digest, String> {
        let limit = self.limits.package;
        if whole.len() > limit.0 {
            return Err(format!(
                "holds more than {limit}: make it smaller, or raise `host.package` in the operator file"
            ));
        }
        // Discovery never enters `node_modules`, so nothing in there is a plugin.
        self.check_holds_no_plugin(root, surface)?;
        whole.digest().map_err(unreadable)
    }
}

impl PackageCheck {
    fn new(root: &Path, stamp: Digest, verdict: OnceLock<bool>) -> Arc<Self> {
        Arc::new(Self {
            root: root.to_owned(),
            stamp,
            verdict,
        })
    }
}

fn list_whole(root: &Path) -> Result<Tree, String> {
    Tree::list(root, AssetFolder::MAX_PACKAGE_ENTRIES, |_| true).map_err(unreadable)
}

/// Whether `folder`, a path within a package, is not below a `node_modules`.
fn is_on_surface(folder: &Path) -> bool {
    let mut above = folder.parent().into_iter().flat_map(Path::iter);
    !above.any(|name| name == "node_modules")
}
