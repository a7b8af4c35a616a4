//! What a plugin really gets: the part of its grant that it asks for, with paths and values filled in.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::{Grant, PluginRequest};
use crate::base::name::Name;
use crate::base::origin::{Origin, OriginPattern};
use crate::base::paths::resolved;
use crate::base::secret::Secret;
use crate::model::{FolderAccess, Placement};

/// Paths bound for this process alone: by `NAME` for grants with no path, or by `PLUGIN.NAME` in place of one.
pub(crate) type BoundFolders = BTreeMap<String, PathBuf>;

/// Everything that a guest can reach. The default is nothing.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Rights {
    pub(crate) folders: Vec<Mount>,
    pub(crate) network: Network,
    pub(crate) env: Vec<(String, String)>,
    pub(crate) dependencies: Vec<Name>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Mount {
    pub(crate) name: Name,
    /// The path as the operator gave it.
    pub(crate) given: PathBuf,
    /// The same with symlinks resolved: what is opened.
    pub(crate) root: PathBuf,
    /// Where the guest sees it, the preferred path first.
    pub(crate) guest_paths: Vec<String>,
    pub(crate) access: FolderAccess,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Network {
    asked: Vec<OriginPattern>,
    pub(crate) granted: Vec<OriginPattern>,
    pub(crate) secrets: Vec<HeldSecret>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct HeldSecret {
    pub(crate) origin: Origin,
    pub(crate) placement: Placement,
    pub(crate) prefix: String,
    pub(crate) value: Secret,
}

impl Network {
    pub(crate) fn is_open(&self) -> bool {
        !self.asked.is_empty() && !self.granted.is_empty()
    }

    pub(crate) fn asks_for(&self, origin: &Origin) -> bool {
        self.asked.iter().any(|pattern| pattern.matches(origin))
    }

    pub(crate) fn is_granted(&self, origin: &Origin) -> bool {
        let wanted = OriginPattern::Exact(origin.clone());
        self.granted.iter().any(|pattern| pattern.grants(&wanted))
    }
}

impl Rights {
    /// The rights that `grant` gives `plugin`, or what is still missing. The reason names no host path.
    pub(crate) fn new(
        plugin: &Name,
        request: &PluginRequest,
        grant: &Grant,
        bound: &BoundFolders,
    ) -> Result<Self, String> {
        let asked = &request.capabilities;
        let mut rights = Self::default();

        for (name, access) in &asked.folders {
            let Some(folder) = grant.folders.get(name) else {
                continue;
            };
            let given = bound
                .get(&format!("{plugin}.{name}"))
                .or(folder.path.as_ref())
                .or(bound.get(&**name));
            let given = given.ok_or_else(|| {
                format!(
                    "its folder `{name}` has no path: start Toolbay with `--folder {name}=PATH`, or grant one"
                )
            })?;
            let root = resolved(given);
            if !root.is_dir() {
                return Err(format!(
                    "the path of its folder `{name}` is not a folder: create it, or grant another"
                ));
            }
            let mut guest_paths = match &folder.mount {
                Some(mount) => vec![mount.clone()],
                None => [given, &root]
                    .iter()
                    .filter_map(|path| Some(path.to_str()?.to_owned()))
                    .collect(),
            };
            guest_paths.retain(|path| path.starts_with('/'));
            guest_paths.push(format!("/{name}"));
            guest_paths.dedup();
            let access = folder.access.min(*access);
            rights.folders.push(Mount {
                name: name.clone(),
                given: given.clone(),
                root,
                guest_paths,
                access,
            });
        }

        rights.network.asked.clone_from(&asked.http);
        rights.network.granted.clone_from(&grant.http);
        for (name, usage) in &asked.secrets {
            let Some(secret) = grant.secrets.get(name) else {
                continue;
            };
            rights.network.secrets.push(HeldSecret {
                origin: secret.origin.clone(),
                placement: secret.usage().placement()?,
                prefix: secret.prefix.as_ref().or(usage.prefix.as_ref()).cloned().unwrap_or_default(),
                value: secret.from.read().map_err(|cause| {
                    format!("it lacks its secret `{name}`, since {cause}: mend that, or grant another source")
                })?,
            });
        }

        let variables = asked
            .env
            .iter()
            .filter(|variable| grant.env.contains(variable));
        rights.env = variables
            .filter_map(|name| Some((name.clone(), std::env::var(name).ok()?)))
            .collect();
        let dependencies = request
            .dependencies
            .iter()
            .filter(|name| grant.dependencies.contains(name));
        rights.dependencies = dependencies.cloned().collect();
        Ok(rights)
    }

    pub(crate) fn can_write(&self) -> bool {
        self.folders
            .iter()
            .any(|folder| folder.access == FolderAccess::Write)
    }
}
