//! Listing a folder. The host reads all its entries at once, so they count as the guest's memory.

use std::collections::VecDeque;

use wasmtime::component::{LinkerInstance, Resource, ResourceType};
use wasmtime::{Result, StoreContextMut};
use wasmtime_wasi::filesystem::WasiFilesystemView as _;
use wasmtime_wasi::p2::bindings::filesystem::types::{
    DirectoryEntry, ErrorCode, HostDescriptor as _,
};

use super::{Fd, Reply};
use crate::backend::wasm::Guest;

/// An entry of a folder, or why it could not be read.
type Entry = Result<DirectoryEntry, ErrorCode>;

/// What was in a folder when it was listed. [`Guest::free_listing`] returns its memory.
pub(in crate::backend) struct Listing {
    pub(in crate::backend) entries: VecDeque<Entry>,
    reserved_bytes: usize,
}

/// Replaces WASI's `directory-entry-stream` by [`Listing`].
pub(super) fn guard(types: &mut LinkerInstance<'_, Guest>) -> Result<()> {
    let listing_type = ResourceType::host::<Listing>();
    types.resource("directory-entry-stream", listing_type, |mut store, rep| {
        let guest = store.data_mut();
        let listing = guest.table.delete(Resource::<Listing>::new_own(rep))?;
        guest.free_listing(&listing);
        Ok(())
    })?;
    types.func_wrap(
        "[method]directory-entry-stream.read-directory-entry",
        |mut store: StoreContextMut<'_, Guest>, (listing,): (Resource<Listing>,)| {
            let listing = store.data_mut().table.get_mut(&listing)?;
            Ok((listing.entries.pop_front().transpose(),))
        },
    )
}

impl Guest {
    pub(super) async fn open_listing(&mut self, folder: Fd) -> Reply<Resource<Listing>> {
        match self.list(folder).await? {
            Ok(listing) => Ok(Ok(self.table.push(listing)?)),
            Err(code) => Ok(Err(code)),
        }
    }

    pub(in crate::backend) async fn list(&mut self, folder: Fd) -> Reply<Listing> {
        let stream = match self.filesystem().read_directory(folder).await {
            Ok(stream) => stream,
            Err(error) => return Ok(Err(error.downcast()?)),
        };
        let mut entries = VecDeque::new();
        let mut reserved_bytes = 0;
        for entry in self.table.delete(stream)? {
            let entry = match entry {
                Ok(entry) => Ok(entry),
                Err(error) => Err(error.downcast()?),
            };
            let name_len = entry.as_ref().map_or(0, |entry| entry.name.len());
            reserved_bytes += size_of::<Entry>() + name_len;
            entries.push_back(entry);
        }
        self.memory.reserve(reserved_bytes)?;
        Ok(Ok(Listing {
            entries,
            reserved_bytes,
        }))
    }

    pub(in crate::backend) fn free_listing(&mut self, listing: &Listing) {
        self.memory.release(listing.reserved_bytes);
    }
}
