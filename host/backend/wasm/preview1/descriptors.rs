//! The table of numbered descriptors.
//!
//! Each open file or folder here stands for an entry in the guest's resource table.

use std::sync::Arc;

use wasmtime::component::{Resource, ResourceTableError};
use wasmtime_wasi::p1::types::{self, Errno, Fd, Fdflags, Fdstat, Filesize, Filetype, Rights};
use wasmtime_wasi::p2::bindings::filesystem::types as p2;

use super::Result;
use super::devices::{DEVICES_PATH, Device};
use crate::backend::capability::{Enforcers, Listing, SCRATCH_PATH};
use crate::backend::wasm::{Guest, WorkingFolder};

/// The first descriptors, in order. The folders that the host opens come after them.
const STANDARD_STREAMS: [Device; 3] = [
    Device::Stdin { position: 0 },
    Device::Stdout,
    Device::Stderr,
];

/// What the guards and wasmtime know an open file or folder by.
pub(super) type Handle = Resource<p2::Descriptor>;

pub(super) enum Descriptor {
    Device(Device),
    File(OpenFile),
    Folder(OpenFolder),
    /// The private `/tmp`, until its first use makes it a folder. Most programs never use it.
    Scratch,
    /// `/dev`, which can only have its devices opened.
    Devices,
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
    pub(super) listing: Option<Arc<Listing>>,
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
    /// Whether `/tmp` is reached through the folder at `/`, and has no descriptor of its own.
    ///
    /// Go picks the folder for a path by comparing letters, not names. Given both `/` and `/tmp`, it
    /// would look for `/tmpl.js` in the second.
    is_scratch_under_root: bool,
    /// The handle for that, once it has been used.
    scratch: Option<Handle>,
}

/// A second handle to pass on, since the guards take theirs by value.
pub(super) fn borrow(handle: &Handle) -> Handle {
    Resource::new_borrow(handle.rep())
}

impl Guest {
    /// The place of an open descriptor. Folders are looked for only once the guest asks for one.
    fn slot(&mut self, fd: Fd) -> Result<&mut Option<Descriptor>> {
        let number = u32::from(fd) as usize;
        let descriptors = &mut self.preview1.descriptors;
        if descriptors.slots.is_empty() {
            let streams = STANDARD_STREAMS.map(Descriptor::Device);
            descriptors.slots.extend(streams.map(Some));
        }
        if number >= STANDARD_STREAMS.len() && !descriptors.has_preopens {
            self.add_preopens()?;
        }
        let slot = self.preview1.descriptors.slots.get_mut(number);
        Ok(slot.filter(|slot| slot.is_some()).ok_or(Errno::Badf)?)
    }

    fn add_preopens(&mut self) -> Result<()> {
        let preopens = self.preopens().map_err(types::Error::trap)?;
        let has_root = preopens.iter().any(|(_, path)| path == "/");
        let has_scratch = self.has_scratch();
        let has_devices = !Enforcers::new(&self.invocation)
            .folders
            .covers("/dev", WorkingFolder::AtDot);

        let descriptors = &mut self.preview1.descriptors;
        descriptors.has_preopens = true;
        descriptors.is_scratch_under_root = has_scratch && has_root;
        for (handle, path) in preopens {
            let folder = OpenFolder::new(handle, Some(path));
            descriptors.slots.push(Some(Descriptor::Folder(folder)));
        }
        if has_scratch && !has_root {
            descriptors.slots.push(Some(Descriptor::Scratch));
        }
        if has_devices {
            descriptors.slots.push(Some(Descriptor::Devices));
        }
        Ok(())
    }

    pub(super) fn descriptor(&mut self, fd: Fd) -> Result<&mut Descriptor> {
        Ok(self.slot(fd)?.as_mut().ok_or(Errno::Badf)?)
    }

    /// Gives `descriptor` the lowest free number, as POSIX does.
    pub(super) fn add_descriptor(&mut self, descriptor: Descriptor) -> Result<Fd> {
        let slots = &mut self.preview1.descriptors.slots;
        let number = slots
            .iter()
            .position(Option::is_none)
            .unwrap_or(slots.len());
        // A device takes no place in the resource table, so the `handles` limit is applied here too.
        let limit = usize::from(self.invocation.context.limits.handles.get());
        if number >= STANDARD_STREAMS.len() + limit {
            return Err(ResourceTableError::Full.into());
        }
        match slots.get_mut(number) {
            Some(free) => *free = Some(descriptor),
            None => slots.push(Some(descriptor)),
        }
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
        let handle = match closed {
            Some(Descriptor::File(file)) => file.handle,
            Some(Descriptor::Folder(folder)) => {
                if let Some(listing) = &folder.listing {
                    self.free_listing(listing);
                }
                folder.handle
            }
            _ => return Ok(()),
        };
        self.table.delete(handle)?;
        Ok(())
    }

    pub(super) fn file(&mut self, fd: Fd) -> Result<&mut OpenFile> {
        match self.descriptor(fd)? {
            Descriptor::File(file) => Ok(file),
            Descriptor::Device(_) => Err(Errno::Spipe.into()),
            Descriptor::Folder(_) | Descriptor::Scratch | Descriptor::Devices => {
                Err(Errno::Isdir.into())
            }
        }
    }

    /// Where the next read or write of a file or of stdin starts.
    pub(super) fn position(&mut self, fd: Fd) -> Result<&mut Filesize> {
        match self.descriptor(fd)? {
            Descriptor::File(OpenFile { position, .. })
            | Descriptor::Device(Device::Stdin { position }) => Ok(position),
            Descriptor::Device(_) => Err(Errno::Spipe.into()),
            _ => Err(Errno::Isdir.into()),
        }
    }

    pub(super) fn folder(&mut self, fd: Fd) -> Result<&mut OpenFolder> {
        if matches!(self.descriptor(fd)?, Descriptor::Scratch) {
            let folder = OpenFolder::new(self.open_scratch()?, Some(SCRATCH_PATH.to_owned()));
            *self.descriptor(fd)? = Descriptor::Folder(folder);
        }
        match self.descriptor(fd)? {
            Descriptor::Folder(folder) => Ok(folder),
            Descriptor::Devices => Err(Errno::Acces.into()),
            _ => Err(Errno::Notdir.into()),
        }
    }

    pub(super) fn file_handle(&mut self, fd: Fd) -> Result<Handle> {
        Ok(borrow(&self.file(fd)?.handle))
    }

    pub(super) fn folder_handle(&mut self, fd: Fd) -> Result<Handle> {
        Ok(borrow(&self.folder(fd)?.handle))
    }

    /// The handle of a file or a folder, or `None` for a device.
    pub(super) fn any_handle(&mut self, fd: Fd) -> Result<Option<Handle>> {
        match self.descriptor(fd)? {
            Descriptor::File(file) => Ok(Some(borrow(&file.handle))),
            Descriptor::Folder(_) | Descriptor::Scratch => self.folder_handle(fd).map(Some),
            Descriptor::Device(_) | Descriptor::Devices => Ok(None),
        }
    }

    /// The folder and the path within it that `path` means, when it is given with `fd`.
    pub(super) fn route(&mut self, fd: Fd, path: String) -> Result<(Handle, String)> {
        let folder = self.folder(fd)?;
        let is_root = matches!(folder.preopened_at.as_deref(), Some("/" | "."));
        let handle = borrow(&folder.handle);
        let (first, rest) = path.split_once('/').unwrap_or((&path, ""));
        let is_scratch = is_root && SCRATCH_PATH.strip_prefix('/') == Some(first);
        if !(is_scratch && self.preview1.descriptors.is_scratch_under_root) {
            return Ok((handle, path));
        }
        let scratch = match self.preview1.descriptors.scratch.take() {
            Some(scratch) => scratch,
            None => self.open_scratch()?,
        };
        let scratch = self.preview1.descriptors.scratch.insert(scratch);
        Ok((borrow(scratch), format!("./{rest}")))
    }

    /// Where the guest sees a folder that the host opened. A C library asks until this fails.
    pub(super) fn preopened_path(&mut self, fd: Fd) -> Result<&str> {
        let path = match self.descriptor(fd)? {
            Descriptor::Folder(folder) => folder.preopened_at.as_deref(),
            Descriptor::Scratch => Some(SCRATCH_PATH),
            Descriptor::Devices => Some(DEVICES_PATH),
            Descriptor::Device(_) | Descriptor::File(_) => None,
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
            Self::Device(device) => (Device::STAT.filetype, no_flags, device.rights()),
            Self::File(file) => (Filetype::RegularFile, file.flags, file.rights),
            Self::Folder(_) | Self::Scratch | Self::Devices => {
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
