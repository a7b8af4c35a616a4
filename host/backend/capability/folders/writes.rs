//! The operations that write to an open file, which count towards the `writes` limit.

use bytes::Bytes;
use wasmtime::Result;
use wasmtime::component::Resource;
use wasmtime_wasi::FsPerms;
use wasmtime_wasi::filesystem::{Descriptor, WasiFilesystemView as _};
use wasmtime_wasi::p2::bindings::filesystem::types::HostDescriptor as _;
use wasmtime_wasi::p2::pipe::ClosedOutputStream;
use wasmtime_wasi::p2::{DynOutputStream, FsResult, OutputStream, Pollable, StreamError};

use super::{Effect, Fd, Reply, borrow};
use crate::backend::CurrentInvocation;
use crate::backend::wasm::Guest;

/// What a denial calls a file that is known only by its descriptor.
const OPEN_FILE: &str = "an open file";

impl Guest {
    pub(in crate::backend) async fn write(
        &mut self,
        file: Fd,
        bytes: Vec<u8>,
        offset: u64,
    ) -> Reply<u64> {
        self.count_gap(&file, offset)?;
        self.invocation.count_writes(bytes.len() as u64)?;
        let result = self.filesystem().write(borrow(&file), bytes, offset).await;
        self.reply(result, &[&file], OPEN_FILE, Effect::Changes)
    }

    pub(in crate::backend) async fn set_size(&mut self, file: Fd, size: u64) -> Reply<()> {
        self.count_gap(&file, size)?;
        let result = self.filesystem().set_size(borrow(&file), size).await;
        self.reply(result, &[&file], OPEN_FILE, Effect::Changes)
    }

    pub(in crate::backend) async fn write_via_stream(
        &mut self,
        file: Fd,
        offset: u64,
    ) -> Reply<Resource<DynOutputStream>> {
        self.count_gap(&file, offset)?;
        let stream = self.filesystem().write_via_stream(borrow(&file), offset);
        self.reply_with_counted(stream, &file)
    }

    pub(in crate::backend) async fn append_via_stream(
        &mut self,
        file: Fd,
    ) -> Reply<Resource<DynOutputStream>> {
        let stream = self.filesystem().append_via_stream(borrow(&file));
        self.reply_with_counted(stream, &file)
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
                current: self.current.clone(),
            });
        }
        self.reply(stream, &[file], OPEN_FILE, Effect::Changes)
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
}

/// A stream to a file, which traps the guest at the `writes` limit.
struct CountedStream {
    inner: DynOutputStream,
    current: CurrentInvocation,
}

impl CountedStream {
    fn count(&self, bytes: &Bytes) -> Result<(), StreamError> {
        self.current
            .get()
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
