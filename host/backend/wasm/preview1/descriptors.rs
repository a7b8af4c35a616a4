//! The table of numbered descriptors.
//!
//! Each open file or folder here stands for an entry in the guest's resource table, which is what the
//! `handles` limit bounds.

use std::sync::Arc;

use wasmtime::component::Resource;
use wasmtime_wasi::p1::types::{self, Errno, Fd, Fdflags, Fdstat, Filetype, Rights};
use wasmtime_wasi::p2::bindings::filesystem::types::{self as p2, DirectoryEntry};

use super::Result;
use crate::backend::capability::SCRATCH_PATH;
use crate::backend::wasm::Guest;

/// The descriptors below this one are the standard streams.
const FIRST_PREOPEN: usize = 3;

/// What the guards and wasmtime know an open file or folder by.
pub(super) type Handle = Resource<p2::Descriptor>;

pub(super) enum Descriptor {
    Stdin,
    Stdout,
    Stderr,
    File(OpenFile),
    Folder(OpenFolder),
    /// The private `/tmp`, until its first use makes it a folder. Most programs never use it.
    Scratch,
}

pub(super) struct OpenFile {
    pub(super) handle: Handle,
    pub(super) position: u64,
    pub(super) flags: Fdflags,
    pub(super) rights: Rights,
}

pub(super) struct OpenFolder {
    handle: Handle,
    /// Where the guest sees the folder, if the host opened it.
    preopened_at: Option<String>,
    /// The entries as they were when the guest last began to list them.
    pub(super) listing: Option<Arc<[DirectoryEntry]>>,
}

impl OpenFolder {
    pub(super) fn new(handle: Handle, preopened_at: Option<String>) -> Self {
        Self {
            handle,
            preopened_at,
            listing: None,
        }
    }
}

/// The open descriptors by number. It is filled at the first use of any.
#[derive(Default)]
pub(super) struct Descriptors {
    slots: Vec<Option<Descriptor>>,
    has_preopens: bool,
}

/// A second handle to pass on, since the guards take theirs by value.
pub(super) fn borrow(handle: &Handle) -> Handle {
    Resource::new_borrow(handle.rep())
}

impl Guest {
    /// The place of an open descriptor. Folders are looked for only once the guest asks for one.
    fn slot(&mut self, fd: Fd) -> Result<&mut Option<Descriptor>> {
        let number = u32::from(fd) as usize;
        if self.preview1.descriptors.slots.is_empty() {
            let streams = [Descriptor::Stdin, Descriptor::Stdout, Descriptor::Stderr];
            self.preview1.descriptors.slots.extend(streams.map(Some));
        }
        if number >= FIRST_PREOPEN && !self.preview1.descriptors.has_preopens {
            self.add_preopens()?;
        }
        let slot = self.preview1.descriptors.slots.get_mut(number);
        Ok(slot.filter(|slot| slot.is_some()).ok_or(Errno::Badf)?)
    }

    fn add_preopens(&mut self) -> Result<()> {
        let preopens = self.preopens().map_err(types::Error::trap)?;
        let has_scratch = self.has_scratch();
        let descriptors = &mut self.preview1.descriptors;
        descriptors.has_preopens = true;
        for (handle, path) in preopens {
            let folder = OpenFolder::new(handle, Some(path));
            descriptors.slots.push(Some(Descriptor::Folder(folder)));
        }
        if has_scratch {
            descriptors.slots.push(Some(Descriptor::Scratch));
        }
        Ok(())
    }

    pub(super) fn descriptor(&mut self, fd: Fd) -> Result<&mut Descriptor> {
        Ok(self.slot(fd)?.as_mut().ok_or(Errno::Badf)?)
    }

    /// Gives `descriptor` the lowest free number, as POSIX does.
    pub(super) fn add_descriptor(&mut self, descriptor: Descriptor) -> Result<Fd> {
        let slots = &mut self.preview1.descriptors.slots;
        let number = slots.iter().position(Option::is_none).unwrap_or_else(|| {
            slots.push(None);
            slots.len() - 1
        });
        slots[number] = Some(descriptor);
        Ok(u32::try_from(number)?.into())
    }

    pub(super) fn close_descriptor(&mut self, fd: Fd) -> Result<()> {
        let closed = self.slot(fd)?.take();
        self.release(closed)
    }

    /// Closes `to`, and gives its number to `from`.
    pub(super) fn renumber(&mut self, from: Fd, to: Fd) -> Result<()> {
        self.slot(to)?;
        if from == to {
            return Ok(());
        }
        let moved = self.slot(from)?.take();
        let closed = std::mem::replace(self.slot(to)?, moved);
        self.release(closed)
    }

    fn release(&mut self, closed: Option<Descriptor>) -> Result<()> {
        if let Some(
            Descriptor::File(OpenFile { handle, .. })
            | Descriptor::Folder(OpenFolder { handle, .. }),
        ) = closed
        {
            self.table.delete(handle)?;
        }
        Ok(())
    }

    pub(super) fn file(&mut self, fd: Fd) -> Result<&mut OpenFile> {
        match self.descriptor(fd)? {
            Descriptor::File(file) => Ok(file),
            Descriptor::Folder(_) | Descriptor::Scratch => Err(Errno::Isdir.into()),
            Descriptor::Stdin | Descriptor::Stdout | Descriptor::Stderr => Err(Errno::Spipe.into()),
        }
    }

    pub(super) fn folder(&mut self, fd: Fd) -> Result<&mut OpenFolder> {
        if matches!(self.descriptor(fd)?, Descriptor::Scratch) {
            let folder = OpenFolder::new(self.open_scratch()?, Some(SCRATCH_PATH.to_owned()));
            *self.descriptor(fd)? = Descriptor::Folder(folder);
        }
        match self.descriptor(fd)? {
            Descriptor::Folder(folder) => Ok(folder),
            _ => Err(Errno::Notdir.into()),
        }
    }

    pub(super) fn file_handle(&mut self, fd: Fd) -> Result<Handle> {
        Ok(borrow(&self.file(fd)?.handle))
    }

    pub(super) fn folder_handle(&mut self, fd: Fd) -> Result<Handle> {
        Ok(borrow(&self.folder(fd)?.handle))
    }

    /// The handle of a file or a folder, or `None` for a standard stream.
    pub(super) fn any_handle(&mut self, fd: Fd) -> Result<Option<Handle>> {
        match self.descriptor(fd)? {
            Descriptor::File(file) => Ok(Some(borrow(&file.handle))),
            Descriptor::Folder(_) | Descriptor::Scratch => self.folder_handle(fd).map(Some),
            Descriptor::Stdin | Descriptor::Stdout | Descriptor::Stderr => Ok(None),
        }
    }

    /// Where the guest sees a folder that the host opened. A C library asks until this fails.
    pub(super) fn preopened_path(&mut self, fd: Fd) -> Result<&str> {
        let path = match self.descriptor(fd)? {
            Descriptor::Folder(folder) => folder.preopened_at.as_deref(),
            Descriptor::Scratch => Some(SCRATCH_PATH),
            _ => None,
        };
        Ok(path.ok_or(Errno::Badf)?)
    }
}

impl Descriptor {
    /// The rights that this reports only tell a C library how the descriptor was opened. The guards
    /// decide what is allowed.
    pub(super) fn status(&self) -> Fdstat {
        let no_flags = Fdflags::empty();
        let (fs_filetype, fs_flags, rights) = match self {
            Self::Stdin => (Filetype::Unknown, no_flags, Rights::FD_READ),
            Self::Stdout | Self::Stderr => (Filetype::Unknown, no_flags, Rights::FD_WRITE),
            Self::File(file) => (Filetype::RegularFile, file.flags, file.rights),
            Self::Folder(_) | Self::Scratch => {
                let of_files = Rights::FD_READ | Rights::FD_WRITE | Rights::FD_SEEK;
                return Fdstat {
                    fs_filetype: Filetype::Directory,
                    fs_flags: no_flags,
                    fs_rights_base: Rights::all() - of_files,
                    fs_rights_inheriting: Rights::all(),
                };
            }
        };
        Fdstat {
            fs_filetype,
            fs_flags,
            fs_rights_base: rights,
            fs_rights_inheriting: rights,
        }
    }
}
