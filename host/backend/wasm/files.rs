//! What WASI's file system leaves to its embedder: counting writes, refusing special files, and explaining denials.
//!
//! Keeping a guest inside its folders is wasmtime's work. These wrappers only ever refuse more.

use std::path::{Component, Path};
use std::sync::Arc;

use bytes::Bytes;
use wasmtime::Result;
use wasmtime::component::{Linker, LinkerInstance, Resource};
use wasmtime_wasi::FsPerms;
use wasmtime_wasi::filesystem::{Descriptor, WasiFilesystemView as _};
use wasmtime_wasi::p2::bindings::filesystem::types::{
    DescriptorFlags, DescriptorType, ErrorCode, HostDescriptor as _, OpenFlags, PathFlags,
};
use wasmtime_wasi::p2::{DynOutputStream, FsResult, OutputStream, Pollable, StreamError};

use super::guest::Guest;
use super::imports::{Caller, WASI};
use super::{Denial, Session};
use crate::base::text::excerpt;

/// What a new file, folder or link counts as, so that empty ones cannot fill a disk.
const ENTRY_BYTES: u64 = 4 << 10;

type Fd = Resource<Descriptor>;
type Reply<T> = Result<(Result<T, ErrorCode>,)>;

/// What an operation would do to its path.
#[derive(Clone, Copy, PartialEq)]
enum Effect {
    Reads,
    Changes,
}

fn borrow(fd: &Fd) -> Fd {
    Resource::new_borrow(fd.rep())
}

impl Guest {
    /// Passes `result` on, noting why if it is a denial. `fds` are the folders or files that it touched.
    fn reply<T>(&self, result: FsResult<T>, fds: &[&Fd], path: &str, effect: Effect) -> Reply<T> {
        let code = match result {
            Ok(value) => return Ok((Ok(value),)),
            Err(error) => error.downcast()?,
        };
        if code == ErrorCode::NotPermitted {
            let is_read_only = |fd: &&Fd| match self.table.get(fd) {
                Ok(Descriptor::Dir(folder)) => folder.perms == FsPerms::ReadOnly,
                Ok(Descriptor::File(file)) => file.perms == FsPerms::ReadOnly,
                Err(_) => false,
            };
            let path = excerpt(path);
            self.session.deny(
                match effect == Effect::Changes && fds.iter().any(is_read_only) {
                    true if self.session.context.read_only
                        && self.session.context.rights.can_write() =>
                    {
                        Denial::ReadOnlyCall(format!("a change to `{path}`"))
                    }
                    true => Denial::ReadOnlyFolder(path),
                    false => Denial::OutsideFolders(path),
                },
            );
        }
        Ok((Err(code),))
    }

    /// Counts the gap that reaching `offset` would leave in a file, since not every file system makes it sparse.
    fn count_growth(&self, fd: &Fd, offset: u64) -> Result<()> {
        match self.table.get(fd)? {
            Descriptor::File(file) if offset > 0 && file.perms != FsPerms::ReadOnly => self
                .session
                .count_writes(offset.saturating_sub(file.file.metadata()?.len())),
            _ => Ok(()),
        }
    }

    fn counted(
        &mut self,
        stream: FsResult<Resource<DynOutputStream>>,
        fd: &Fd,
    ) -> Reply<Resource<DynOutputStream>> {
        if let Ok(stream) = &stream {
            let slot = self.table.get_mut(stream)?;
            let inner =
                std::mem::replace(slot, Box::new(wasmtime_wasi::p2::pipe::ClosedOutputStream));
            *slot = Box::new(Counted {
                inner,
                session: self.session.clone(),
            });
        }
        self.reply(stream, &[fd], "an open file", Effect::Changes)
    }

    async fn open(
        &mut self,
        fd: Fd,
        follow: PathFlags,
        path: String,
        how: OpenFlags,
        flags: DescriptorFlags,
    ) -> Reply<Fd> {
        // Opening a FIFO would hold a thread past any deadline, and a device is no file of the folder's.
        match self
            .filesystem()
            .stat_at(borrow(&fd), follow, path.clone())
            .await
            .map(|stat| stat.type_)
        {
            Ok(
                DescriptorType::RegularFile
                | DescriptorType::Directory
                | DescriptorType::SymbolicLink,
            ) => {}
            Ok(_) => {
                self.session.deny(Denial::SpecialFile(excerpt(&path)));
                return Ok((Err(ErrorCode::NotPermitted),));
            }
            Err(_) if how.contains(OpenFlags::CREATE) => self.session.count_writes(ENTRY_BYTES)?,
            Err(_) => {}
        }
        let changes = how.intersects(OpenFlags::CREATE | OpenFlags::TRUNCATE)
            || flags.contains(DescriptorFlags::WRITE);
        let opened = self
            .filesystem()
            .open_at(borrow(&fd), follow, path.clone(), how, flags)
            .await;
        self.reply(
            opened,
            &[&fd],
            &path,
            if changes {
                Effect::Changes
            } else {
                Effect::Reads
            },
        )
    }

    /// WASI has no way to set permissions, so a file saved by renaming would lose its own, such as being executable.
    async fn rename(&mut self, from: Fd, old: String, to: Fd, new: String) -> Reply<()> {
        let replaced = self
            .regular_file(&to, &new)
            .await
            .and_then(|file| file.metadata().ok());
        let moved = if replaced.is_some() {
            self.regular_file(&from, &old).await
        } else {
            None
        };
        let renamed = self
            .filesystem()
            .rename_at(borrow(&from), old.clone(), borrow(&to), new.clone())
            .await;
        if let (Ok(()), Some(replaced), Some(moved)) = (&renamed, replaced, moved) {
            let permissions = replaced.permissions();
            #[cfg(unix)]
            let permissions = {
                use std::os::unix::fs::PermissionsExt as _;
                std::fs::Permissions::from_mode(permissions.mode() & 0o777)
            };
            _ = moved.set_permissions(permissions);
        }
        self.reply(
            renamed,
            &[&from, &to],
            &format!("{old} -> {new}"),
            Effect::Changes,
        )
    }

    /// A guest follows no link out of its folder, but other programs do, as does a host that was given a
    /// folder inside this one. Only a link that leads downwards stays inside wherever it is moved.
    async fn symlink(&mut self, fd: Fd, target: String, path: String) -> Reply<()> {
        let shown = format!("{path} -> {target}");
        if !Path::new(&target)
            .components()
            .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
        {
            self.session.deny(Denial::OutwardLink(excerpt(&shown)));
            return Ok((Err(ErrorCode::NotPermitted),));
        }
        self.session.count_writes(ENTRY_BYTES)?;
        let made = self
            .filesystem()
            .symlink_at(borrow(&fd), target, path)
            .await;
        self.reply(made, &[&fd], &shown, Effect::Changes)
    }

    async fn regular_file(&mut self, folder: &Fd, path: &str) -> Option<Arc<std::fs::File>> {
        let (mut files, as_is) = (self.filesystem(), PathFlags::empty());
        let stat = files
            .stat_at(borrow(folder), as_is, path.to_owned())
            .await
            .ok()?;
        // Another link to the file may lie outside the folder, and would change with it.
        if stat.type_ != DescriptorType::RegularFile || stat.link_count > 1 {
            return None;
        }
        let opened = files
            .open_at(
                borrow(folder),
                as_is,
                path.to_owned(),
                OpenFlags::empty(),
                DescriptorFlags::READ,
            )
            .await;
        match self.table.delete(opened.ok()?).ok()? {
            Descriptor::File(file) => Some(file.file),
            Descriptor::Dir(_) => None,
        }
    }
}

/// Replaces a method of `descriptor` by an async body that gets the guest and the arguments.
macro_rules! wrap {
    ($types:ident, $method:literal, |$guest:ident, $($argument:ident: $type:ty),*| $body:expr) => {
        $types.func_wrap_async(
            concat!("[method]descriptor.", $method),
            |mut caller: Caller<'_>, ($($argument,)*): ($($type,)*)| {
                Box::new(async move {
                    let $guest = caller.data_mut();
                    $body
                })
            },
        )?
    };
}

pub(super) fn guard(linker: &mut Linker<Guest>) -> Result<()> {
    let mut types = linker.instance(&format!("wasi:filesystem/types@{WASI}"))?;
    guard_paths(&mut types)?;
    guard_writes(&mut types)
}

fn guard_paths(types: &mut LinkerInstance<'_, Guest>) -> Result<()> {
    wrap!(
        types,
        "open-at",
        |guest, fd: Fd, follow: PathFlags, path: String, how: OpenFlags, flags: DescriptorFlags| {
            guest.open(fd, follow, path, how, flags).await
        }
    );
    wrap!(
        types,
        "rename-at",
        |guest, from: Fd, old: String, to: Fd, new: String| guest.rename(from, old, to, new).await
    );
    wrap!(
        types,
        "stat-at",
        |guest, fd: Fd, follow: PathFlags, path: String| {
            let result = guest
                .filesystem()
                .stat_at(borrow(&fd), follow, path.clone())
                .await;
            guest.reply(result, &[&fd], &path, Effect::Reads)
        }
    );
    wrap!(
        types,
        "create-directory-at",
        |guest, fd: Fd, path: String| {
            guest.session.count_writes(ENTRY_BYTES)?;
            let result = guest
                .filesystem()
                .create_directory_at(borrow(&fd), path.clone())
                .await;
            guest.reply(result, &[&fd], &path, Effect::Changes)
        }
    );
    wrap!(
        types,
        "metadata-hash-at",
        |guest, fd: Fd, follow: PathFlags, path: String| {
            let result = guest
                .filesystem()
                .metadata_hash_at(borrow(&fd), follow, path.clone())
                .await;
            guest.reply(result, &[&fd], &path, Effect::Reads)
        }
    );
    wrap!(
        types,
        "symlink-at",
        |guest, fd: Fd, target: String, path: String| guest.symlink(fd, target, path).await
    );
    wrap!(types, "link-at", |guest,
                             from: Fd,
                             follow: PathFlags,
                             old: String,
                             to: Fd,
                             new: String| {
        guest.session.count_writes(ENTRY_BYTES)?;
        let result = guest
            .filesystem()
            .link_at(borrow(&from), follow, old.clone(), borrow(&to), new.clone())
            .await;
        guest.reply(
            result,
            &[&from, &to],
            &format!("{new} -> {old}"),
            Effect::Changes,
        )
    });
    wrap!(types, "unlink-file-at", |guest, fd: Fd, path: String| {
        let result = guest
            .filesystem()
            .unlink_file_at(borrow(&fd), path.clone())
            .await;
        guest.reply(result, &[&fd], &path, Effect::Changes)
    });
    wrap!(
        types,
        "remove-directory-at",
        |guest, fd: Fd, path: String| {
            let result = guest
                .filesystem()
                .remove_directory_at(borrow(&fd), path.clone())
                .await;
            guest.reply(result, &[&fd], &path, Effect::Changes)
        }
    );
    Ok(())
}

fn guard_writes(types: &mut LinkerInstance<'_, Guest>) -> Result<()> {
    wrap!(types, "write", |guest,
                           fd: Fd,
                           bytes: Vec<u8>,
                           offset: u64| {
        guest.count_growth(&fd, offset)?;
        guest.session.count_writes(bytes.len() as u64)?;
        let result = guest.filesystem().write(borrow(&fd), bytes, offset).await;
        guest.reply(result, &[&fd], "an open file", Effect::Changes)
    });
    wrap!(types, "set-size", |guest, fd: Fd, size: u64| {
        guest.count_growth(&fd, size)?;
        let result = guest.filesystem().set_size(borrow(&fd), size).await;
        guest.reply(result, &[&fd], "an open file", Effect::Changes)
    });
    wrap!(types, "write-via-stream", |guest, fd: Fd, offset: u64| {
        guest.count_growth(&fd, offset)?;
        let stream = guest.filesystem().write_via_stream(borrow(&fd), offset);
        guest.counted(stream, &fd)
    });
    wrap!(types, "append-via-stream", |guest, fd: Fd| {
        let stream = guest.filesystem().append_via_stream(borrow(&fd));
        guest.counted(stream, &fd)
    });
    Ok(())
}

/// A file's stream, which stops the guest at the `writes` limit.
struct Counted {
    inner: DynOutputStream,
    session: Arc<Session>,
}

#[async_trait::async_trait]
impl Pollable for Counted {
    async fn ready(&mut self) {
        self.inner.ready().await;
    }
}

#[async_trait::async_trait]
impl OutputStream for Counted {
    fn write(&mut self, bytes: Bytes) -> Result<(), StreamError> {
        self.session
            .count_writes(bytes.len() as u64)
            .map_err(StreamError::Trap)?;
        self.inner.write(bytes)
    }

    async fn blocking_write_and_flush(&mut self, bytes: Bytes) -> Result<(), StreamError> {
        self.session
            .count_writes(bytes.len() as u64)
            .map_err(StreamError::Trap)?;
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
