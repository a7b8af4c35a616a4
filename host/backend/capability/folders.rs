//! Enforcing `folders`: a guest reaches the granted folders, and no other file.
//!
//! Keeping a guest inside the folders that were opened for it is wasmtime's work. The wrappers here
//! only ever refuse more: they count writes, refuse special files, and note the reason for a denial.

use std::fs::{File, Permissions};
use std::path::{Component, Path};
use std::sync::Arc;

use bytes::Bytes;
use serde_json::{Value, json};
use wasmtime::component::{Linker, Resource};
use wasmtime::{Result, StoreContextMut};
use wasmtime_wasi::filesystem::{Descriptor, WasiFilesystemView as _};
use wasmtime_wasi::p2::bindings::filesystem::types::{
    DescriptorFlags, DescriptorStat, DescriptorType, ErrorCode, HostDescriptor as _,
    MetadataHashValue, OpenFlags, PathFlags,
};
use wasmtime_wasi::p2::pipe::ClosedOutputStream;
use wasmtime_wasi::p2::{DynOutputStream, FsResult, OutputStream, Pollable, StreamError};
use wasmtime_wasi::{FsPerms, WasiCtxBuilder};

use crate::backend::wasm::{Guest, WASI_VERSION};
use crate::backend::{Denial, Invocation};
use crate::base::text::excerpt;
use crate::model::{self, CallError, FolderAccess, Mount};

/// What a new file, folder or link costs of the `writes` limit, so that empty ones cannot fill a disk.
const ENTRY_COST: u64 = 4 << 10;
/// What a denial calls a file that is known only by its descriptor.
const OPEN_FILE: &str = "an open file";

/// The folders of one call. The first is the working folder.
pub(in crate::backend) struct Folders<'a> {
    pub(super) mounts: &'a [Mount],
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
        self.mounts.is_empty()
    }

    /// The path at which the guest sees its working folder.
    pub(in crate::backend) fn working_path(&self) -> Option<&str> {
        self.mounts
            .first()
            .map(|mount| mount.guest_paths[0].as_str())
    }

    /// The folders as the call's context lists them.
    pub(in crate::backend) fn to_json(&self) -> Value {
        let describe = |mount: &Mount| json!({ "name": mount.name, "path": mount.guest_paths[0], "access": self.access(mount) });
        self.mounts.iter().map(describe).collect()
    }

    /// Opens each folder for the guest, at each of its paths.
    pub(super) fn preopen(
        &self,
        wasi: &mut WasiCtxBuilder,
        working_folder: WorkingFolder,
    ) -> Result<(), CallError> {
        for (index, mount) in self.mounts.iter().enumerate() {
            for guest_path in &mount.guest_paths {
                self.preopen_at(wasi, mount, guest_path)?;
            }
            if index == 0 && working_folder == WorkingFolder::AtDot {
                self.preopen_at(wasi, mount, ".")?;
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
                let cause = error.root_cause();
                let message = format!(
                    "the granted folder `{}` cannot be opened: {cause}",
                    mount.name
                );
                model::ErrorCode::ToolUnavailable.because(message)
            })?;
        Ok(())
    }

    fn access(&self, mount: &Mount) -> FolderAccess {
        if self.read_only {
            FolderAccess::Read
        } else {
            mount.access
        }
    }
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
    guard_methods! { types,
        "open-at" => open(folder, follow, path, how, flags);
        "stat-at" => stat(folder, follow, path);
        "metadata-hash-at" => metadata_hash(folder, follow, path);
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
    Ok(())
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
    async fn open(
        &mut self,
        folder: Fd,
        follow: PathFlags,
        path: String,
        how: OpenFlags,
        flags: DescriptorFlags,
    ) -> Reply<Fd> {
        // Opening a FIFO would hold a thread past any deadline, and a device is no file of the folder's.
        let found = self
            .filesystem()
            .stat_at(borrow(&folder), follow, path.clone())
            .await;
        match found.map(|stat| stat.type_) {
            Ok(
                DescriptorType::RegularFile
                | DescriptorType::Directory
                | DescriptorType::SymbolicLink,
            ) => {}
            Ok(_) => return self.refuse(Denial::SpecialFile(excerpt(&path))),
            Err(_) if how.contains(OpenFlags::CREATE) => {
                self.invocation.count_writes(ENTRY_COST)?
            }
            Err(_) => {}
        }
        let changes = how.intersects(OpenFlags::CREATE | OpenFlags::TRUNCATE)
            || flags.contains(DescriptorFlags::WRITE);
        let effect = if changes {
            Effect::Changes
        } else {
            Effect::Reads
        };
        let result = self
            .filesystem()
            .open_at(borrow(&folder), follow, path.clone(), how, flags)
            .await;
        self.reply(result, &[&folder], &path, effect)
    }

    async fn stat(&mut self, folder: Fd, follow: PathFlags, path: String) -> Reply<DescriptorStat> {
        let result = self
            .filesystem()
            .stat_at(borrow(&folder), follow, path.clone())
            .await;
        self.reply(result, &[&folder], &path, Effect::Reads)
    }

    async fn metadata_hash(
        &mut self,
        folder: Fd,
        follow: PathFlags,
        path: String,
    ) -> Reply<MetadataHashValue> {
        let result = self
            .filesystem()
            .metadata_hash_at(borrow(&folder), follow, path.clone())
            .await;
        self.reply(result, &[&folder], &path, Effect::Reads)
    }

    async fn create_directory(&mut self, folder: Fd, path: String) -> Reply<()> {
        self.invocation.count_writes(ENTRY_COST)?;
        let result = self
            .filesystem()
            .create_directory_at(borrow(&folder), path.clone())
            .await;
        self.reply(result, &[&folder], &path, Effect::Changes)
    }

    /// WASI has no way to set permissions, so a file that is saved by renaming a new one over it would
    /// lose its own, such as being executable. The host carries them over.
    async fn rename(&mut self, from: Fd, old_path: String, to: Fd, new_path: String) -> Reply<()> {
        let replaced = self.regular_file(&to, &new_path).await;
        let replaced = replaced.and_then(|file| file.metadata().ok());
        let moved = match replaced {
            Some(_) => self.regular_file(&from, &old_path).await,
            None => None,
        };
        let shown = format!("{old_path} -> {new_path}");
        let result = self
            .filesystem()
            .rename_at(borrow(&from), old_path, borrow(&to), new_path)
            .await;
        if result.is_ok()
            && let Some((replaced, moved)) = replaced.zip(moved)
        {
            _ = moved.set_permissions(without_special_bits(replaced.permissions()));
        }
        self.reply(result, &[&from, &to], &shown, Effect::Changes)
    }

    /// A guest follows no link out of its folder, but other programs do, and so does a host that was
    /// granted a folder inside this one. Only a link that leads downwards stays inside wherever it is moved.
    async fn symlink(&mut self, folder: Fd, target: String, path: String) -> Reply<()> {
        let shown = format!("{path} -> {target}");
        let mut steps = Path::new(&target).components();
        if !steps.all(|step| matches!(step, Component::Normal(_) | Component::CurDir)) {
            return self.refuse(Denial::OutwardLink(excerpt(&shown)));
        }
        self.invocation.count_writes(ENTRY_COST)?;
        let result = self
            .filesystem()
            .symlink_at(borrow(&folder), target, path)
            .await;
        self.reply(result, &[&folder], &shown, Effect::Changes)
    }

    async fn link(
        &mut self,
        from: Fd,
        follow: PathFlags,
        old_path: String,
        to: Fd,
        new_path: String,
    ) -> Reply<()> {
        self.invocation.count_writes(ENTRY_COST)?;
        let shown = format!("{new_path} -> {old_path}");
        let result = self
            .filesystem()
            .link_at(borrow(&from), follow, old_path, borrow(&to), new_path)
            .await;
        self.reply(result, &[&from, &to], &shown, Effect::Changes)
    }

    async fn unlink(&mut self, folder: Fd, path: String) -> Reply<()> {
        let result = self
            .filesystem()
            .unlink_file_at(borrow(&folder), path.clone())
            .await;
        self.reply(result, &[&folder], &path, Effect::Changes)
    }

    async fn remove_directory(&mut self, folder: Fd, path: String) -> Reply<()> {
        let result = self
            .filesystem()
            .remove_directory_at(borrow(&folder), path.clone())
            .await;
        self.reply(result, &[&folder], &path, Effect::Changes)
    }

    async fn write(&mut self, file: Fd, bytes: Vec<u8>, offset: u64) -> Reply<u64> {
        self.count_gap(&file, offset)?;
        self.invocation.count_writes(bytes.len() as u64)?;
        let result = self.filesystem().write(borrow(&file), bytes, offset).await;
        self.reply(result, &[&file], OPEN_FILE, Effect::Changes)
    }

    async fn set_size(&mut self, file: Fd, size: u64) -> Reply<()> {
        self.count_gap(&file, size)?;
        let result = self.filesystem().set_size(borrow(&file), size).await;
        self.reply(result, &[&file], OPEN_FILE, Effect::Changes)
    }

    async fn write_via_stream(
        &mut self,
        file: Fd,
        offset: u64,
    ) -> Reply<Resource<DynOutputStream>> {
        self.count_gap(&file, offset)?;
        let stream = self.filesystem().write_via_stream(borrow(&file), offset);
        self.reply_with_counted(stream, &file)
    }

    async fn append_via_stream(&mut self, file: Fd) -> Reply<Resource<DynOutputStream>> {
        let stream = self.filesystem().append_via_stream(borrow(&file));
        self.reply_with_counted(stream, &file)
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
        self.refuse(if !changes_read_only {
            Denial::OutsideFolders(path)
        } else if context.read_only && context.rights.can_write() {
            Denial::ReadOnlyCall(format!("a change to `{path}`"))
        } else {
            Denial::ReadOnlyFolder(path)
        })
    }

    /// Passes a new stream on, wrapped so that what is written to it is counted.
    fn reply_with_counted(
        &mut self,
        stream: FsResult<Resource<DynOutputStream>>,
        file: &Fd,
    ) -> Reply<Resource<DynOutputStream>> {
        if let Ok(stream) = &stream {
            let slot = self.table.get_mut(stream)?;
            let inner = std::mem::replace(slot, Box::new(ClosedOutputStream));
            *slot = Box::new(CountedStream {
                inner,
                invocation: self.invocation.clone(),
            });
        }
        self.reply(stream, &[file], OPEN_FILE, Effect::Changes)
    }

    fn is_read_only(&self, fd: &Fd) -> bool {
        match self.table.get(fd) {
            Ok(Descriptor::Dir(folder)) => folder.perms == FsPerms::ReadOnly,
            Ok(Descriptor::File(file)) => file.perms == FsPerms::ReadOnly,
            Err(_) => false,
        }
    }

    /// Counts the gap between a file's end and `offset` as written, since not every file system leaves it sparse.
    fn count_gap(&self, fd: &Fd, offset: u64) -> Result<()> {
        match self.table.get(fd)? {
            Descriptor::File(file) if offset > 0 && file.perms != FsPerms::ReadOnly => {
                let len = file.file.metadata()?.len();
                self.invocation.count_writes(offset.saturating_sub(len))
            }
            _ => Ok(()),
        }
    }

    /// Opens `path` for the host's own use, if it is an ordinary file that has no other name.
    async fn regular_file(&mut self, folder: &Fd, path: &str) -> Option<Arc<File>> {
        let no_follow = PathFlags::empty();
        let mut files = self.filesystem();
        let stat = files
            .stat_at(borrow(folder), no_follow, path.to_owned())
            .await
            .ok()?;
        // Another link to the file may lie outside the folder, and would change with it.
        if stat.type_ != DescriptorType::RegularFile || stat.link_count > 1 {
            return None;
        }
        let opened = files.open_at(
            borrow(folder),
            no_follow,
            path.to_owned(),
            OpenFlags::empty(),
            DescriptorFlags::READ,
        );
        let fd = opened.await.ok()?;
        match self.table.delete(fd).ok()? {
            Descriptor::File(file) => Some(file.file),
            Descriptor::Dir(_) => None,
        }
    }
}

/// Drops set-user-ID and the like, which must not pass to content that a guest wrote.
#[cfg(unix)]
fn without_special_bits(permissions: Permissions) -> Permissions {
    use std::os::unix::fs::PermissionsExt as _;
    Permissions::from_mode(permissions.mode() & 0o777)
}

#[cfg(not(unix))]
fn without_special_bits(permissions: Permissions) -> Permissions {
    permissions
}

/// A stream to a file, which traps the guest at the `writes` limit.
struct CountedStream {
    inner: DynOutputStream,
    invocation: Arc<Invocation>,
}

impl CountedStream {
    fn count(&self, bytes: &Bytes) -> Result<(), StreamError> {
        self.invocation
            .count_writes(bytes.len() as u64)
            .map_err(StreamError::Trap)
    }
}

#[async_trait::async_trait]
impl Pollable for CountedStream {
    async fn ready(&mut self) {
        self.inner.ready().await;
    }
}

#[async_trait::async_trait]
impl OutputStream for CountedStream {
    fn write(&mut self, bytes: Bytes) -> Result<(), StreamError> {
        self.count(&bytes)?;
        self.inner.write(bytes)
    }

    async fn blocking_write_and_flush(&mut self, bytes: Bytes) -> Result<(), StreamError> {
        self.count(&bytes)?;
        self.inner.blocking_write_and_flush(bytes).await
    }

    fn flush(&mut self) -> Result<(), StreamError> {
        self.inner.flush()
    }

    fn check_write(&mut self) -> Result<usize, StreamError> {
        self.inner.check_write()
    }

    async fn cancel(&mut self) {
        self.inner.cancel().await;
    }
}
