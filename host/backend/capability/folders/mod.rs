//! Enforcing `folders`: a guest reaches the granted folders, and no other file.
//!
//! Keeping a guest inside the folders that were opened for it is wasmtime's work, and every path goes
//! through wasmtime in the end. The wrappers here count writes, refuse special files, note the reason
//! for a denial, and add what WASI lacks: absolute links, and keeping the attributes of a saved file.
//! Components and preview-1 modules both go through them.

mod attributes;
mod identity;
mod listing;
mod paths;
mod scratch;
mod symlinks;
mod writes;

use std::path::Path;

use serde_json::{Value, json};
use wasmtime::component::{Linker, Resource};
use wasmtime::{Result, StoreContextMut};
use wasmtime_wasi::filesystem::{Descriptor, WasiFilesystemView as _};
use wasmtime_wasi::p2::FsResult;
use wasmtime_wasi::p2::bindings::filesystem::preopens;
use wasmtime_wasi::p2::bindings::filesystem::types::ErrorCode;
use wasmtime_wasi::{FsPerms, WasiCtxBuilder};

pub(in crate::backend) use self::identity::FolderId;
pub(in crate::backend) use self::listing::Listing;
pub(in crate::backend) use self::scratch::{SCRATCH_PATH, Scratch, ScratchSpace};
use super::Enforcers;
use crate::backend::Denial;
use crate::backend::wasm::{Guest, WASI_VERSION};
use crate::base::paths::resolved;
use crate::base::text::excerpt;
use crate::model::{self, AssetFolder, CallError, FolderAccess, Mount};

/// The folders of one call. The first is the working folder.
pub(in crate::backend) struct Folders<'a> {
    pub(super) mounts: &'a [Mount],
    pub(super) assets: &'a [AssetFolder],
    pub(super) read_only: bool,
}

/// How a guest finds its working folder.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::backend) enum WorkingFolder {
    /// It reads the path from the call's context, as the SDKs do.
    FromContext,
    /// It looks for relative paths under `.`, as programs do that know nothing of Toolbay.
    AtDot,
}

impl Folders<'_> {
    pub(in crate::backend) fn is_empty(&self) -> bool {
        self.mounts.is_empty() && self.assets.is_empty()
    }

    /// The path at which the guest sees its working folder.
    pub(in crate::backend) fn working_path(&self) -> Option<&str> {
        self.mounts
            .first()
            .map(|mount| mount.guest_paths[0].as_str())
    }

    /// The home folder of the host's user, so that a guest can resolve `~/x`. It is given only if it
    /// is above or inside a folder whose host path the guest sees, and so is no news to the guest.
    pub(in crate::backend) fn home(&self) -> Option<String> {
        if self.mounts.is_empty() {
            return None;
        }
        let home = std::env::home_dir()?;
        let mut seen = self.mounts.iter().flat_map(visible_host_paths);
        if !seen.any(|path| path.starts_with(&home) || home.starts_with(path)) {
            return None;
        }
        home.into_os_string().into_string().ok()
    }

    /// Which folder is at each granted path now.
    pub(in crate::backend) fn identify(&self) -> Vec<Option<FolderId>> {
        let identify = |mount: &Mount| FolderId::of(&mount.root.metadata().ok()?);
        self.mounts.iter().map(identify).collect()
    }

    /// The folders as the call's context lists them.
    pub(in crate::backend) fn to_json(&self) -> Value {
        let describe = |mount: &Mount| json!({ "name": mount.name, "path": mount.guest_paths[0], "access": self.access(mount) });
        self.mounts.iter().map(describe).collect()
    }

    /// Opens each folder for the guest, at each of its paths, and then the assets.
    pub(super) fn preopen(
        &self,
        wasi: &mut WasiCtxBuilder,
        working_folder: WorkingFolder,
    ) -> Result<(), CallError> {
        for (index, mount) in self.mounts.iter().enumerate() {
            for guest_path in &mount.guest_paths {
                self.preopen_at(wasi, mount, guest_path)?;
            }
            // A C library takes `.` and `/` for the same place, so only one folder can have them.
            let is_at_root = self.at_root().is_some_and(|other| other.name == mount.name);
            if index == 0 && is_at_root && working_folder == WorkingFolder::AtDot {
                self.preopen_at(wasi, mount, ".")?;
            }
        }
        for assets in self.assets {
            let guest_path = assets.guest_path.as_str();
            if self.granted_at(guest_path).is_none() {
                preopen_assets(wasi, assets).map_err(|error| {
                    cannot_open(&format!("its assets at `{guest_path}`"), &error)
                })?;
            }
        }
        if let Some(path) = self.working_path() {
            wasi.initial_cwd(path);
        }
        Ok(())
    }

    fn preopen_at(
        &self,
        wasi: &mut WasiCtxBuilder,
        mount: &Mount,
        guest_path: &str,
    ) -> Result<(), CallError> {
        let permissions = match self.access(mount) {
            FolderAccess::Read => FsPerms::ReadOnly,
            FolderAccess::Write => FsPerms::ReadWrite,
        };
        wasi.preopened_dir(&mount.root, guest_path, permissions)
            .map_err(|error| {
                cannot_open(&format!("the granted folder `{}`", mount.name), &error)
            })?;
        Ok(())
    }

    fn granted_at(&self, guest_path: &str) -> Option<&Mount> {
        let is_there = |mount: &&Mount| mount.guest_paths.iter().any(|path| path == guest_path);
        self.mounts.iter().find(is_there)
    }

    /// The folder that a program finds at `/`. Its C library looks for relative paths there too.
    fn at_root(&self) -> Option<&Mount> {
        self.granted_at("/").or(self.mounts.first())
    }

    /// Whether a folder is at `guest_path`, such as `/tmp`, be it only an entry of the folder at the root.
    pub(in crate::backend) fn covers(
        &self,
        guest_path: &str,
        working_folder: WorkingFolder,
    ) -> bool {
        let at_root = match working_folder {
            WorkingFolder::AtDot => self.at_root(),
            WorkingFolder::FromContext => self.granted_at("/"),
        };
        let is_there = |assets: &AssetFolder| assets.guest_path.as_str() == guest_path;
        let name = guest_path.trim_start_matches('/');
        let has_entry = |mount: &Mount| mount.root.join(name).symlink_metadata().is_ok();
        self.granted_at(guest_path).is_some()
            || self.assets.iter().any(is_there)
            || at_root.is_some_and(has_entry)
    }

    fn access(&self, mount: &Mount) -> FolderAccess {
        if self.read_only {
            FolderAccess::Read
        } else {
            mount.access
        }
    }
}

fn preopen_assets(wasi: &mut WasiCtxBuilder, assets: &AssetFolder) -> Result<()> {
    // An update can put a symlink there before the next scan has refused it.
    if resolved(&assets.root) != assets.root {
        wasmtime::bail!("the folder has become a symlink");
    }
    wasi.preopened_dir(&assets.root, assets.guest_path.as_str(), FsPerms::ReadOnly)?;
    Ok(())
}

fn cannot_open(what: &str, error: &wasmtime::Error) -> CallError {
    let message = format!("{what} cannot be opened: {}", error.root_cause());
    model::ErrorCode::ToolUnavailable.because(message)
}

/// Those of a folder's paths in the guest that are its paths on the host too. `mount:` leaves none.
fn visible_host_paths(mount: &Mount) -> impl Iterator<Item = &Path> {
    let in_guest = mount.guest_paths.iter().map(Path::new);
    in_guest.filter(|path| *path == mount.root || *path == mount.given)
}

/// Replaces each named method of WASI's `descriptor` by the method of [`Guest`] that guards it.
macro_rules! guard_methods {
    ($types:ident, $($wasi_name:literal => $method:ident($($argument:ident),*);)*) => {
        $($types.func_wrap_async(
            concat!("[method]descriptor.", $wasi_name),
            |mut store: StoreContextMut<'_, Guest>, ($($argument,)*)| {
                Box::new(async move { Ok((store.data_mut().$method($($argument),*).await?,)) })
            },
        )?;)*
    };
}

pub(super) fn guard(linker: &mut Linker<Guest>) -> Result<()> {
    let mut types = linker.instance(&format!("wasi:filesystem/types@{WASI_VERSION}"))?;
    listing::guard(&mut types)?;
    guard_methods! { types,
        "read-directory" => open_listing(folder);
        "set-times-at" => set_times(folder, follow, path, accessed, modified);
        "open-at" => open(folder, follow, path, how, flags);
        "stat-at" => stat(folder, follow, path);
        "metadata-hash-at" => metadata_hash(folder, follow, path);
        "readlink-at" => read_link(folder, path);
        "create-directory-at" => create_directory(folder, path);
        "rename-at" => rename(from, old_path, to, new_path);
        "symlink-at" => symlink(folder, target, path);
        "link-at" => link(from, follow, old_path, to, new_path);
        "unlink-file-at" => unlink(folder, path);
        "remove-directory-at" => remove_directory(folder, path);
        "write" => write(file, bytes, offset);
        "set-size" => set_size(file, size);
        "write-via-stream" => write_via_stream(file, offset);
        "append-via-stream" => append_via_stream(file);
    }
    let mut preopens = linker.instance(&format!("wasi:filesystem/preopens@{WASI_VERSION}"))?;
    preopens.func_wrap(
        "get-directories",
        |mut store: StoreContextMut<'_, Guest>, (): ()| {
            let guest = store.data_mut();
            let mut folders = guest.preopens()?;
            if guest.has_scratch() {
                // A program that cannot have a `/tmp` may well do without.
                match guest.open_scratch() {
                    Ok(folder) => folders.push((folder, SCRATCH_PATH.to_owned())),
                    Err(error) => _ = error.downcast()?,
                }
            }
            Ok((folders,))
        },
    )
}

/// A guest's handle to an open file or folder.
type Fd = Resource<Descriptor>;
/// The outer error traps the guest. The inner one is an error code that the guest can handle.
type Reply<T> = Result<Result<T, ErrorCode>>;

/// What an operation would do to its path.
#[derive(Clone, Copy, PartialEq)]
enum Effect {
    Reads,
    Changes,
}

/// A second handle to pass on, since wasmtime's methods take theirs by value.
fn borrow(fd: &Fd) -> Fd {
    Resource::new_borrow(fd.rep())
}

impl Guest {
    /// New handles to the folders that were opened for the guest, each with its path.
    pub(in crate::backend) fn preopens(&mut self) -> Result<Vec<(Fd, String)>> {
        if Enforcers::new(&self.invocation).folders.is_empty() {
            return Ok(Vec::new());
        }
        preopens::Host::get_directories(&mut self.filesystem())
    }

    /// Whether the guest has a private `/tmp`. A granted folder wins over it.
    pub(in crate::backend) fn has_scratch(&self) -> bool {
        self.scratch.is_some()
            && !Enforcers::new(&self.invocation)
                .folders
                .covers(SCRATCH_PATH, self.working_folder)
    }

    pub(in crate::backend) fn open_scratch(&mut self) -> FsResult<Fd> {
        let folder = self.scratch.as_mut().ok_or(ErrorCode::NoEntry)?.open()?;
        Ok(self.table.push(Descriptor::Dir(folder))?)
    }

    fn refuse<T>(&self, denial: Denial) -> Reply<T> {
        self.invocation.deny(denial);
        Ok(Err(ErrorCode::NotPermitted))
    }

    /// Passes wasmtime's result on. If wasmtime denied the operation on `fds`, this notes why.
    fn reply<T>(&self, result: FsResult<T>, fds: &[&Fd], path: &str, effect: Effect) -> Reply<T> {
        let code = match result {
            Ok(value) => return Ok(Ok(value)),
            Err(error) => error.downcast()?,
        };
        if code != ErrorCode::NotPermitted {
            return Ok(Err(code));
        }
        let context = &self.invocation.context;
        let path = excerpt(path);
        let changes_read_only =
            effect == Effect::Changes && fds.iter().any(|fd| self.is_read_only(fd));
        let is_writable = |mount: &Mount| mount.access == FolderAccess::Write;
        self.refuse(if !changes_read_only {
            Denial::OutsideFolders(path)
        } else if context.read_only && context.rights.can_write() {
            Denial::ReadOnlyCall(format!("a change to `{path}`"))
        } else if context.rights.folders.iter().all(is_writable) {
            Denial::Asset(path)
        } else {
            Denial::ReadOnlyFolder(path)
        })
    }

    fn is_read_only(&self, fd: &Fd) -> bool {
        match self.table.get(fd) {
            Ok(Descriptor::Dir(folder)) => folder.perms == FsPerms::ReadOnly,
            Ok(Descriptor::File(file)) => file.perms == FsPerms::ReadOnly,
            Err(_) => false,
        }
    }
}
