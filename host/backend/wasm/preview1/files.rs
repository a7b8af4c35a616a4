//! Reading, writing and seeking, in open files.

use bytes::Bytes;
use wasmtime_wasi::filesystem::WasiFilesystemView as _;
use wasmtime_wasi::p1::types::{
    CiovecArray, Errno, Fd, Fdflags, Filedelta, Filesize, IovecArray, Size, Whence,
};
use wasmtime_wasi::p2::bindings::filesystem::types::HostDescriptor as _;
use wiggle::{GuestMemory, GuestPtr};

use super::descriptors::{Descriptor, Handle, borrow};
use super::{Result, guarded};
use crate::backend::wasm::Guest;

/// How many buffers one call may name. This is POSIX's `IOV_MAX` on Linux.
const MAX_BUFFERS: u32 = 1024;
/// How much of a guest's memory is copied at once for a write to a file.
const CHUNK_BYTES: usize = 1 << 20;

/// A range of the guest's memory.
pub(super) type Buffer = GuestPtr<[u8]>;

/// The buffers that a read is to fill.
pub(super) fn read_buffers(memory: &GuestMemory<'_>, list: IovecArray) -> Result<Vec<Buffer>> {
    collect_buffers(list.iter().map(|entry| {
        let vector = memory.read(entry?)?;
        Ok(vector.buf.as_array(vector.buf_len))
    }))
}

/// The buffers that a write is to take its bytes from.
pub(super) fn write_buffers(memory: &GuestMemory<'_>, list: CiovecArray) -> Result<Vec<Buffer>> {
    collect_buffers(list.iter().map(|entry| {
        let vector = memory.read(entry?)?;
        Ok(vector.buf.as_array(vector.buf_len))
    }))
}

fn collect_buffers(buffers: impl ExactSizeIterator<Item = Result<Buffer>>) -> Result<Vec<Buffer>> {
    if buffers.len() > MAX_BUFFERS as usize {
        return Err(Errno::Inval.into());
    }
    let buffers = buffers.collect::<Result<Vec<_>>>()?;
    total_len(&buffers)?;
    Ok(buffers)
}

/// Buffers may overlap, so their lengths can add up to more than a result can hold.
pub(super) fn total_len(buffers: &[Buffer]) -> Result<Size> {
    let total: u64 = buffers.iter().map(|buffer| u64::from(buffer.len())).sum();
    Ok(Size::try_from(total).map_err(|_| Errno::Inval)?)
}

/// Copies as much of `bytes` as fits into `buffer`, and says how much that was.
pub(super) fn fill(memory: &mut GuestMemory<'_>, buffer: Buffer, bytes: &[u8]) -> Result<Size> {
    let len = bytes.len().min(buffer.len() as usize);
    let size = Size::try_from(len)?;
    memory.copy_from_slice(&bytes[..len], buffer.as_ptr().as_array(size))?;
    Ok(size)
}

impl Guest {
    pub(super) async fn read_descriptor(
        &mut self,
        memory: &mut GuestMemory<'_>,
        fd: Fd,
        buffers: Vec<Buffer>,
    ) -> Result<Size> {
        if let Descriptor::Device(device) = *self.descriptor(fd)? {
            return self.read_device(memory, fd, device, &buffers);
        }
        let position = self.file(fd)?.position;
        let read = self.read_at(memory, fd, buffers, position).await?;
        self.file(fd)?.position = advanced(position, read.into())?;
        Ok(read)
    }

    /// Fills the buffers unless the file ends first, since programs take a short read for its end.
    pub(super) async fn read_at(
        &mut self,
        memory: &mut GuestMemory<'_>,
        fd: Fd,
        buffers: Vec<Buffer>,
        start: Filesize,
    ) -> Result<Size> {
        let file = self.file_handle(fd)?;
        let mut total = 0;
        for mut buffer in buffers {
            while buffer.len() > 0 {
                let offset = advanced(start, total.into())?;
                let (bytes, _) = self
                    .filesystem()
                    .read(borrow(&file), buffer.len().into(), offset)
                    .await?;
                if bytes.is_empty() {
                    return Ok(total);
                }
                let read = fill(memory, buffer, &bytes)?;
                buffer = buffer.as_ptr().add(read)?.as_array(buffer.len() - read);
                total += read;
            }
        }
        Ok(total)
    }

    pub(super) async fn write_descriptor(
        &mut self,
        memory: &mut GuestMemory<'_>,
        fd: Fd,
        buffers: Vec<Buffer>,
    ) -> Result<Size> {
        if let Descriptor::Device(device) = *self.descriptor(fd)? {
            return self.write_device(memory, device, &buffers);
        }
        let position = self.file(fd)?.position;
        let written = self.write_at(memory, fd, buffers, position).await?;
        if self.file(fd)?.flags.contains(Fdflags::APPEND) {
            self.seek(fd, 0, Whence::End).await?;
        } else {
            self.file(fd)?.position = advanced(position, written.into())?;
        }
        Ok(written)
    }

    /// Writes at `start`, or as Linux does, at the end of a file that was opened for appending.
    pub(super) async fn write_at(
        &mut self,
        memory: &mut GuestMemory<'_>,
        fd: Fd,
        buffers: Vec<Buffer>,
        start: Filesize,
    ) -> Result<Size> {
        let file = self.file_handle(fd)?;
        let appends = self.file(fd)?.flags.contains(Fdflags::APPEND);
        let mut total = 0;
        for buffer in buffers {
            let bytes = memory.as_cow(buffer)?;
            for chunk in bytes.chunks(CHUNK_BYTES) {
                let written = if appends {
                    self.append(&file, chunk).await?
                } else {
                    let offset = advanced(start, total)?;
                    guarded(self.write(borrow(&file), chunk.to_vec(), offset).await)?
                };
                total += written;
                if written < chunk.len() as u64 {
                    return Ok(total.try_into()?);
                }
            }
        }
        Ok(total.try_into()?)
    }

    async fn append(&mut self, file: &Handle, bytes: &[u8]) -> Result<u64> {
        let stream = guarded(self.append_via_stream(borrow(file)).await)?;
        let mut stream = self.table.delete(stream)?;
        stream
            .blocking_write_and_flush(Bytes::copy_from_slice(bytes))
            .await?;
        Ok(bytes.len() as u64)
    }

    pub(super) async fn seek(
        &mut self,
        fd: Fd,
        offset: Filedelta,
        whence: Whence,
    ) -> Result<Filesize> {
        let current = *self.position(fd)?;
        let origin = match (whence, self.any_handle(fd)?) {
            (Whence::Set, _) => 0,
            (Whence::Cur, _) => current,
            (Whence::End, Some(file)) => self.filesystem().stat(file).await?.size,
            (Whence::End, None) => self.preview1.stdin.len() as u64,
        };
        let position = origin.checked_add_signed(offset).ok_or(Errno::Inval)?;
        *self.position(fd)? = position;
        Ok(position)
    }
}

fn advanced(position: Filesize, by: u64) -> Result<Filesize> {
    Ok(position.checked_add(by).ok_or(Errno::Overflow)?)
}
