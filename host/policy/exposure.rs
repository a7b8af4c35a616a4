//! What no grant may reach, whoever makes it.
//!
//! A tool that could read a token, or write to the state or the manifests, could widen its own rights
//! or another plugin's. Each grant is checked when it is made, and the rights that come of it are
//! checked again for every snapshot, since paths and symlinks change. No reason names a host path.

use std::path::{Path, PathBuf};

use super::capability::ALL;
use crate::base::name::Name;
use crate::base::paths::resolved;
use crate::base::secret::SecretSource;
use crate::model::{FolderAccess, Grant, Rights};

/// How many symlinks are followed on the way to one path, which also ends loops.
const MAX_LINKS: usize = 64;

/// Something on the host that a grant names.
pub(super) enum HostResource {
    /// A folder that the plugin reaches. `root` is `given` with its symlinks resolved.
    Folder {
        name: Name,
        given: PathBuf,
        root: PathBuf,
        access: FolderAccess,
    },
    /// A folder of the plugin's own files, with its symlinks resolved.
    Assets(PathBuf),
    /// A variable that the plugin reads.
    Variable(String),
    /// The place where a secret is kept, which no plugin may reach.
    Secret(SecretSource),
}

/// The files and variables that must stay out of every plugin's reach.
#[derive(Debug, Default)]
pub(crate) struct Protected {
    unreadable: Vec<ProtectedPath>,
    unwritable: Vec<ProtectedPath>,
    variables: Vec<String>,
    /// Each folder that a plugin can write, with that plugin's name.
    writable_roots: Vec<(Name, PathBuf)>,
}

#[derive(Debug)]
struct ProtectedPath {
    /// What a message calls it, such as "the state".
    label: &'static str,
    route: Route,
}

/// Where a path leads, and the folders that decide that.
#[derive(Debug)]
struct Route {
    target: PathBuf,
    /// The target's folder, and the folder of each symlink on the way. Whoever can write in one of
    /// these can make the path lead elsewhere.
    folders: Vec<PathBuf>,
}

impl Protected {
    /// Forbids reading what the operating system shows of this process.
    pub(crate) fn hide_process(&mut self) {
        if cfg!(target_os = "linux") {
            self.hide("the host's memory and environment", Path::new("/proc"));
        }
    }

    /// Forbids reading and changing `path`.
    pub(crate) fn hide(&mut self, label: &'static str, path: &Path) {
        let route = Route::to(path);
        self.unreadable.push(ProtectedPath { label, route });
    }

    /// Forbids changing `path`.
    pub(crate) fn freeze(&mut self, label: &'static str, path: &Path) {
        let route = Route::to(path);
        self.unwritable.push(ProtectedPath { label, route });
    }

    /// Forbids reaching the place where a secret or a token is kept.
    pub(crate) fn hide_secret(&mut self, source: &SecretSource) {
        match source {
            SecretSource::Env(variable) => self.variables.push(variable.clone()),
            SecretSource::File(path) => self.hide("a secret or a token", path),
        }
    }

    /// Takes a grant on record into account, since some process may be using it.
    pub(crate) fn add_grant(&mut self, plugin: &Name, grant: &Grant) {
        self.add_resources(plugin, granted_resources(grant));
    }

    /// Takes the rights that a plugin holds in this process into account.
    pub(crate) fn add_rights(&mut self, plugin: &Name, rights: &Rights) {
        self.add_resources(plugin, held_resources(rights));
    }

    /// Each way in which `grant` would expose something.
    pub(crate) fn exposures(&self, grant: &Grant) -> impl Iterator<Item = String> {
        granted_resources(grant).filter_map(|resource| self.check(&resource).err())
    }

    /// Refuses rights that would expose something.
    pub(crate) fn check_rights(&self, rights: &Rights) -> Result<(), String> {
        held_resources(rights).try_for_each(|resource| self.check(&resource))
    }

    /// Refuses assets that would expose something. No grant can mend that.
    pub(crate) fn check_assets_of(&self, rights: &Rights) -> Result<(), String> {
        let mut assets = rights.assets.iter();
        assets.try_for_each(|folder| self.check_assets(&folder.root))
    }

    /// Whether `rights` reach any file or variable of the host, and so need checking at all.
    pub(crate) fn applies_to(rights: &Rights) -> bool {
        held_resources(rights).next().is_some()
    }

    fn add_resources(&mut self, plugin: &Name, resources: impl Iterator<Item = HostResource>) {
        for resource in resources {
            match resource {
                HostResource::Folder {
                    root,
                    access: FolderAccess::Write,
                    ..
                } => {
                    self.writable_roots.push((plugin.clone(), root));
                }
                HostResource::Secret(source) => self.hide_secret(&source),
                HostResource::Folder { .. }
                | HostResource::Assets(_)
                | HostResource::Variable(_) => {}
            }
        }
    }

    fn check(&self, resource: &HostResource) -> Result<(), String> {
        match resource {
            HostResource::Folder {
                name,
                given,
                root,
                access,
            } => {
                self.check_contents(name, root, *access)?;
                self.check_route(name, given)
            }
            HostResource::Assets(root) => self.check_assets(root),
            HostResource::Variable(variable) => self.check_variable(variable),
            HostResource::Secret(_) => Ok(()),
        }
    }

    /// Refuses a folder that overlaps something protected.
    fn check_contents(&self, name: &Name, root: &Path, access: FolderAccess) -> Result<(), String> {
        let refusal = |harm: &str, path: &ProtectedPath| {
            format!(
                "the folder `{name}` would {harm} {}, which Toolbay must guard: \
                 grant a narrower one, or move them apart",
                path.label
            )
        };
        if let Some(path) = self
            .unreadable
            .iter()
            .find(|path| path.route.overlaps(root))
        {
            return Err(refusal("expose", path));
        }
        if access == FolderAccess::Write {
            for path in self.unreadable.iter().chain(&self.unwritable) {
                if path.route.overlaps(root) || path.route.passes_through(root) {
                    return Err(refusal("let a tool change", path));
                }
            }
        }
        Ok(())
    }

    /// Assets lie in the manifests folder, which no tool can change, so only what they hold matters.
    fn check_assets(&self, root: &Path) -> Result<(), String> {
        let mut unreadable = self.unreadable.iter();
        match unreadable.find(|path| path.route.overlaps(root)) {
            Some(path) => Err(format!(
                "its assets would expose {}, which Toolbay must guard: move them apart",
                path.label
            )),
            None => Ok(()),
        }
    }

    /// Refuses a folder that a tool could swap for a symlink, since each call opens it by its path.
    fn check_route(&self, name: &Name, given: &Path) -> Result<(), String> {
        let route = Route::to(given);
        for (writer, root) in &self.writable_roots {
            if route.passes_through(root) {
                return Err(format!(
                    "the folder `{name}` lies inside one that `{writer}` can write, so `{writer}` could \
                     replace it: grant both the same folder, or separate ones"
                ));
            }
        }
        Ok(())
    }

    fn check_variable(&self, variable: &str) -> Result<(), String> {
        // Windows does not tell upper from lower case in the names of variables.
        if self
            .variables
            .iter()
            .any(|secret| secret.eq_ignore_ascii_case(variable))
        {
            return Err(format!(
                "the variable `{variable}` holds a secret or a token, and cannot be granted"
            ));
        }
        Ok(())
    }
}

fn granted_resources(grant: &Grant) -> impl Iterator<Item = HostResource> {
    ALL.iter().flat_map(|rules| rules.granted_resources(grant))
}

fn held_resources(rights: &Rights) -> impl Iterator<Item = HostResource> {
    ALL.iter().flat_map(|rules| rules.held_resources(rights))
}

impl Route {
    fn to(path: &Path) -> Self {
        let target = resolved(path);
        let mut folders = Vec::from_iter(target.parent().map(Path::to_owned));
        if target != path {
            add_folders_of_links(path, &mut folders);
        }
        Self { target, folders }
    }

    fn overlaps(&self, root: &Path) -> bool {
        self.target.starts_with(root) || root.starts_with(&self.target)
    }

    fn passes_through(&self, root: &Path) -> bool {
        self.folders.iter().any(|folder| folder.starts_with(root))
    }
}

/// Adds the folder of each symlink that `path` leads through.
fn add_folders_of_links(path: &Path, folders: &mut Vec<PathBuf>) {
    for step in path.ancestors() {
        if folders.len() < MAX_LINKS
            && let Ok(target) = step.read_link()
            && let Some(parent) = step.parent()
        {
            folders.push(resolved(parent));
            add_folders_of_links(&parent.join(target), folders);
        }
    }
}
