//! Opening, inspecting and listing what is in a folder.

use std::sync::Arc;

use wasmtime_wasi::filesystem::WasiFilesystemView as _;
use wasmtime_wasi::p1::types::{
    Dircookie, Errno, Fd, Fdflags, Filestat, Filetype, Fstflags, Lookupflags, Oflags, Rights, Size,
    Timestamp,
};
use wasmtime_wasi::p2::bindings::filesystem::types::{
    self as p2, Datetime, DescriptorFlags, DescriptorStat, DescriptorType, DirectoryEntry,
    ErrorCode, HostDescriptor as _, NewTimestamp, PathFlags,
};
use wiggle::{GuestMemory, GuestPtr};

use super::descriptors::{Descriptor, Handle, OpenFile, OpenFolder, borrow};
use super::devices::Device;
use super::files::fill;
use super::{Result, guarded};
use crate::backend::capability::Listing;
use crate::backend::wasm::Guest;

/// The longest path that Linux takes.
const MAX_PATH_BYTES: u32 = 4096;
const NANOS_PER_SECOND: u64 = 1_000_000_000;

pub(super) fn read_path(memory: &GuestMemory<'_>, path: GuestPtr<str>) -> Result<String> {
    if path.len() > MAX_PATH_BYTES {
        return Err(Errno::Nametoolong.into());
    }
    Ok(memory.as_cow_str(path)?.into_owned())
}

/// The new times of access and of modification that `flags` select.
pub(super) fn new_times(
    accessed: Timestamp,
    modified: Timestamp,
    flags: Fstflags,
) -> Result<(NewTimestamp, NewTimestamp)> {
    let choose = |nanos: Timestamp, given, now| match (flags.contains(given), flags.contains(now)) {
        (true, true) => Err(Errno::Inval),
        (true, false) => Ok(NewTimestamp::Timestamp(Datetime {
            seconds: nanos / NANOS_PER_SECOND,
            nanoseconds: (nanos % NANOS_PER_SECOND) as u32,
        })),
        (false, true) => Ok(NewTimestamp::Now),
        (false, false) => Ok(NewTimestamp::NoChange),
    };
    Ok((
        choose(accessed, Fstflags::ATIM, Fstflags::ATIM_NOW)?,
        choose(modified, Fstflags::MTIM, Fstflags::MTIM_NOW)?,
    ))
}

impl Guest {
    pub(super) async fn open_path(
        &mut self,
        fd: Fd,
        follow: Lookupflags,
        path: String,
        how: Oflags,
        rights: Rights,
        flags: Fdflags,
    ) -> Result<Fd> {
        if matches!(self.descriptor(fd)?, Descriptor::Devices) {
            return self.add_descriptor(Descriptor::Device(Device::named(&path)?));
        }
        let (folder, path) = self.route(fd, path)?;
        let access = descriptor_flags(rights, flags);
        let opened = self.open(folder, follow.into(), path, how.into(), access);
        let handle = guarded(opened.await)?;
        let descriptor = match self.table.get(&handle)? {
            p2::Descriptor::Dir(_) => Descriptor::Folder(OpenFolder::new(handle, None)),
            p2::Descriptor::File(_) => Descriptor::File(OpenFile {
                handle,
                position: 0,
                flags,
                rights,
            }),
        };
        self.add_descriptor(descriptor)
    }

    pub(super) async fn stat_descriptor(&mut self, fd: Fd) -> Result<Filestat> {
        let Some(handle) = self.any_handle(fd)? else {
            return Ok(Device::STAT);
        };
        let stat = self.filesystem().stat(borrow(&handle)).await?;
        let identity = self.filesystem().metadata_hash(handle).await?;
        filestat(&stat, identity.lower)
    }

    pub(super) async fn stat_path(
        &mut self,
        fd: Fd,
        follow: PathFlags,
        path: String,
    ) -> Result<Filestat> {
        if matches!(self.descriptor(fd)?, Descriptor::Devices) {
            return Device::named(&path).map(|_| Device::STAT);
        }
        let (folder, path) = self.route(fd, path)?;
        let stat = guarded(self.stat(borrow(&folder), follow, path.clone()).await)?;
        let identity = guarded(self.metadata_hash(folder, follow, path).await)?;
        filestat(&stat, identity.lower)
    }

    /// Fills `buffer` with a folder's entries, from the one that `cookie` counts to.
    ///
    /// The last entry may be cut short. A full buffer tells the guest to ask for more.
    pub(super) async fn list_folder(
        &mut self,
        memory: &mut GuestMemory<'_>,
        fd: Fd,
        mut buffer: GuestPtr<[u8]>,
        cookie: Dircookie,
    ) -> Result<Size> {
        let folder = self.folder_handle(fd)?;
        // Cookies count into one listing, so a guest can remove entries while it walks through them.
        let listing = match self.folder(fd)?.listing.clone() {
            Some(listing) if cookie > 0 => listing,
            _ => self.list_anew(fd).await?,
        };

        let mut total = 0;
        for (index, entry) in listing.entries.iter().enumerate().skip(cookie.try_into()?) {
            if buffer.len() == 0 {
                break;
            }
            let entry = match entry {
                Ok(entry) => entry,
                // A name that is not Unicode could not be opened, and a file may vanish meanwhile.
                Err(ErrorCode::IllegalByteSequence | ErrorCode::NoEntry) => continue,
                Err(code) => return Err((*code).into()),
            };
            let inode = self.inode(&folder, &entry.name).await;
            let written = fill(memory, buffer, &dirent(entry, inode, index as u64 + 1))?;
            buffer = buffer
                .as_ptr()
                .add(written)?
                .as_array(buffer.len() - written);
            total += written;
        }
        Ok(total)
    }

    /// Replaces the listing that `fd` holds.
    async fn list_anew(&mut self, fd: Fd) -> Result<Arc<Listing>> {
        if let Some(earlier) = self.folder(fd)?.listing.take() {
            self.free_listing(&earlier);
        }
        let folder = self.folder_handle(fd)?;
        let mut listing = guarded(self.list(folder).await)?;
        for name in ["..", "."] {
            listing.entries.push_front(Ok(DirectoryEntry {
                type_: DescriptorType::Directory,
                name: name.to_owned(),
            }));
        }
        Ok(self.folder(fd)?.listing.insert(Arc::new(listing)).clone())
    }

    /// The number that identifies an entry, or 0 if it has vanished.
    async fn inode(&mut self, folder: &Handle, name: &str) -> u64 {
        // The parent may lie outside the granted folder.
        let name = if name == ".." { "." } else { name };
        let identity = self
            .filesystem()
            .metadata_hash_at(borrow(folder), PathFlags::empty(), name.to_owned())
            .await;
        identity.map_or(0, |identity| identity.lower)
    }
}

fn descriptor_flags(rights: Rights, flags: Fdflags) -> DescriptorFlags {
    let mut access = DescriptorFlags::empty();
    if rights.contains(Rights::FD_READ) {
        access |= DescriptorFlags::READ;
    }
    if rights.contains(Rights::FD_WRITE) {
        access |= DescriptorFlags::WRITE;
    }
    if flags.intersects(Fdflags::SYNC | Fdflags::DSYNC | Fdflags::RSYNC) {
        access |= DescriptorFlags::FILE_INTEGRITY_SYNC;
    }
    access
}

/// An entry as preview 1 lays it out: a header of 24 bytes, and then the name.
fn dirent(entry: &DirectoryEntry, inode: u64, next: Dircookie) -> Vec<u8> {
    let mut bytes = Vec::new();
    bytes.extend(next.to_le_bytes());
    bytes.extend(inode.to_le_bytes());
    bytes.extend((entry.name.len() as u32).to_le_bytes());
    bytes.extend((filetype(entry.type_) as u32).to_le_bytes());
    bytes.extend(entry.name.as_bytes());
    bytes
}

fn filestat(stat: &DescriptorStat, inode: u64) -> Result<Filestat> {
    let nanos = |time: Option<Datetime>| time.map_or(Ok(0), Timestamp::try_from);
    Ok(Filestat {
        dev: 1,
        ino: inode,
        filetype: filetype(stat.type_),
        nlink: stat.link_count,
        size: stat.size,
        atim: nanos(stat.data_access_timestamp)?,
        mtim: nanos(stat.data_modification_timestamp)?,
        ctim: nanos(stat.status_change_timestamp)?,
    })
}

fn filetype(kind: DescriptorType) -> Filetype {
    // The conversion fails only for a socket.
    kind.try_into().unwrap_or(Filetype::SocketStream)
}
