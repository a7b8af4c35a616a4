//! The rules of `folders`: a manifest asks for folders by name, and the operator gives each a path.

use std::path::{Path, PathBuf};

use super::{Capability, Process, Proposal, check_chosen_names, check_count};
use crate::base::document::KeyError;
use crate::base::name::Name;
use crate::base::paths::{absolute, resolved};
use crate::model::{
    AssetFolder, Capabilities, FolderAccess, FolderGrant, Grant, Mount, PluginRequest, Rights, Risk,
};
use crate::policy::command::GrantFlags;
use crate::policy::exposure::HostResource;
use crate::policy::{GrantCommand, Purpose, Reach};

pub(super) struct Folders;

impl Capability for Folders {
    fn validate(&self, asked: &Capabilities) -> Result<(), KeyError> {
        check_count("folders", asked.folders.len())
    }

    fn describe_request(&self, request: &PluginRequest) -> Vec<String> {
        request.capabilities.folders.iter().map(describe).collect()
    }

    fn describe_grant(&self, grant: &Grant) -> Vec<String> {
        let describe = |(name, folder): (&Name, &FolderGrant)| {
            let access = match folder.access {
                FolderAccess::Read => "to read",
                FolderAccess::Write => "to read and change",
            };
            match &folder.path {
                Some(path) => format!("{} as `{name}`, {access}", path.display()),
                None => format!(
                    "whichever folder a process is given with `--folder {name}=PATH`, {access}"
                ),
            }
        };
        grant.folders.iter().map(describe).collect()
    }

    fn unanswered(&self, request: &PluginRequest, grant: &Grant) -> Vec<String> {
        let asked = request.capabilities.folders.iter();
        asked
            .filter(|(name, access)| !is_answered(name, **access, grant))
            .map(describe)
            .collect()
    }

    fn propose(&self, proposal: &Proposal<'_>, grant: &mut Grant) -> Result<(), String> {
        let asked = &proposal.request.capabilities.folders;
        let options = proposal.options;
        check_chosen_names("folder", options.folders.keys(), asked.keys())?;

        for (name, asked_access) in asked {
            let earlier = proposal.earlier.and_then(|grant| grant.folders.get(name));
            let path = match options.folders.get(&**name) {
                Some(chosen) => Some(existing_folder(chosen)?),
                None => earlier.and_then(|folder| folder.path.clone()),
            };
            let access = if options.read_only {
                FolderAccess::Read
            } else {
                *asked_access
            };
            let mount = earlier.and_then(|folder| folder.mount.clone());
            grant.folders.insert(
                name.clone(),
                FolderGrant {
                    path,
                    access,
                    mount,
                },
            );
        }
        Ok(())
    }

    fn suggest(&self, command: &GrantCommand<'_>, flags: &mut GrantFlags) {
        for name in command.request.capabilities.folders.keys() {
            let needs_path = match command.purpose {
                Purpose::SupplyMissing => !has_usable_path(name, command.earlier),
                Purpose::ChooseOtherFolders => true,
                Purpose::Renew
                | Purpose::AllowOrigin(_)
                | Purpose::AllowPrivate(_)
                | Purpose::AllowWrites => false,
            };
            if needs_path {
                flags.folders.push(name.clone());
            }
        }
        if let Some(earlier) = command.earlier {
            let shown = earlier.asked.as_ref().unwrap_or(command.request);
            let was_read_only = asks_to_write(shown)
                && earlier
                    .folders
                    .values()
                    .all(|folder| folder.access == FolderAccess::Read);
            flags.read_only = was_read_only && command.purpose != Purpose::AllowWrites;
        }
    }

    fn resolve(
        &self,
        request: &PluginRequest,
        grant: &Grant,
        process: &Process<'_>,
        rights: &mut Rights,
    ) -> Result<(), String> {
        for (name, asked_access) in &request.capabilities.folders {
            if let Some(folder) = grant.folders.get(name) {
                rights
                    .folders
                    .push(mount(name, *asked_access, folder, process)?);
            }
        }
        Ok(())
    }

    fn reach(&self, request: &PluginRequest, rights: Option<&Rights>) -> Reach {
        if request.capabilities.folders.is_empty() {
            return Reach::default();
        }
        let writes = rights.map_or_else(|| asks_to_write(request), Rights::can_write);
        Reach {
            has_effects: writes,
            is_open_world: false,
            risk: if writes { Risk::High } else { Risk::Medium },
            read_only_risk: Risk::Medium,
        }
    }

    fn granted_resources(&self, grant: &Grant) -> Vec<HostResource> {
        let resource = |(name, folder): (&Name, &FolderGrant)| {
            let given = folder.path.clone()?;
            Some(HostResource::Folder {
                name: name.clone(),
                root: resolved(&given),
                given,
                access: folder.access,
            })
        };
        grant.folders.iter().filter_map(resource).collect()
    }

    fn held_resources(&self, rights: &Rights) -> Vec<HostResource> {
        let resource = |mount: &Mount| HostResource::Folder {
            name: mount.name.clone(),
            given: mount.given.clone(),
            root: mount.root.clone(),
            access: mount.access,
        };
        let as_resource = |assets: &AssetFolder| HostResource::Assets(assets.root.clone());
        let granted = rights.folders.iter().map(resource);
        granted
            .chain(rights.assets.iter().map(as_resource))
            .collect()
    }
}

impl Rights {
    /// Whether any folder can be changed.
    pub(crate) fn can_write(&self) -> bool {
        self.folders
            .iter()
            .any(|mount| mount.access == FolderAccess::Write)
    }

    /// Whether `request` asks to write, and the operator allowed only reading.
    pub(crate) fn withholds_writing(&self, request: &PluginRequest) -> bool {
        asks_to_write(request) && !self.can_write()
    }
}

fn describe((name, access): (&Name, &FolderAccess)) -> String {
    match access {
        FolderAccess::Read => format!("read the folder `{name}`"),
        FolderAccess::Write => format!("read and change the folder `{name}`"),
    }
}

fn asks_to_write(request: &PluginRequest) -> bool {
    let mut accesses = request.capabilities.folders.values();
    accesses.any(|access| *access == FolderAccess::Write)
}

/// A plugin cannot work without one of its folders, but it can with less access than it asked for.
fn is_answered(name: &Name, access: FolderAccess, grant: &Grant) -> bool {
    let Some(folder) = grant.folders.get(name) else {
        return false;
    };
    let was_shown = |shown: &PluginRequest| {
        let shown_access = shown.capabilities.folders.get(name);
        shown_access.is_some_and(|shown_access| *shown_access >= access)
    };
    folder.access >= access || grant.asked.as_ref().is_none_or(was_shown)
}

fn has_usable_path(name: &Name, grant: Option<&Grant>) -> bool {
    let folder = grant.and_then(|grant| grant.folders.get(name));
    let path = folder.and_then(|folder| folder.path.as_deref());
    path.is_some_and(Path::is_dir)
}

/// Makes a path that the operator chose absolute, and checks that it can be stored and mounted.
fn existing_folder(path: &Path) -> Result<PathBuf, String> {
    let path = absolute(path).map_err(|error| error.to_string())?;
    let shown = path.display();
    if !path.is_dir() {
        return Err(format!(
            "{shown} is not a folder: create it, or give another"
        ));
    }
    if path.to_str().is_none() {
        return Err(format!(
            "the path {shown} is not Unicode: rename the folder"
        ));
    }
    Ok(path)
}

fn mount(
    name: &Name,
    asked_access: FolderAccess,
    folder: &FolderGrant,
    process: &Process<'_>,
) -> Result<Mount, String> {
    let bound_for_plugin = process.folders.get(&format!("{}.{name}", process.plugin));
    let bound_for_all = process.folders.get(&**name);
    let Some(given) = bound_for_plugin.or(folder.path.as_ref()).or(bound_for_all) else {
        return Err(format!(
            "its folder `{name}` has no path: start Toolbay with `--folder {name}=PATH`, or grant one"
        ));
    };
    let root = resolved(given);
    if !root.is_dir() {
        return Err(format!(
            "the path of its folder `{name}` is not a folder: create it, or grant another"
        ));
    }

    // Models pass the paths that they know from the host, so the folder appears there too, unless
    // the operator hid that with `mount`.
    let preferred = match &folder.mount {
        Some(mount) => vec![mount.as_str()],
        None => given.to_str().into_iter().chain(root.to_str()).collect(),
    };
    let absolute_paths = preferred.into_iter().filter(|path| path.starts_with('/'));
    let mut guest_paths: Vec<String> = absolute_paths.map(str::to_owned).collect();
    guest_paths.push(format!("/{name}"));
    guest_paths.dedup();

    Ok(Mount {
        name: name.clone(),
        given: given.clone(),
        root,
        guest_paths,
        access: folder.access.min(asked_access),
    })
}
