//! Each function of preview 1, with its arguments read from the guest's memory.

use wasmtime_wasi::I32Exit;
use wasmtime_wasi::filesystem::WasiFilesystemView as _;
use wasmtime_wasi::p1::types::{
    Advice, CiovecArray, Clockid, Dircookie, Errno, Event, Exitcode, Fd, Fdflags, Fdstat,
    Filedelta, Filesize, Filestat, Fstflags, IovecArray, Lookupflags, Oflags, Prestat, PrestatDir,
    Riflags, Rights, Roflags, Sdflags, Siflags, Signal, Size, Subscription, Timestamp, Whence,
};
use wasmtime_wasi::p1::wasi_snapshot_preview1::WasiSnapshotPreview1;
use wasmtime_wasi::p2::bindings::filesystem::types::HostDescriptor as _;
use wiggle::{GuestMemory, GuestPtr};

use super::descriptors::Descriptor;
use super::files::{fill, read_buffers, write_buffers};
use super::folders::{new_times, read_path};
use super::process::{measure_strings, write_strings};
use super::{Result, guarded};
use crate::backend::Denial;
use crate::backend::wasm::Guest;

/// The guest's memory.
type Mem<'a> = GuestMemory<'a>;
/// A path in that memory.
type Path = GuestPtr<str>;
/// An address in that memory.
type Ptr = GuestPtr<u8>;

/// The resolution that every clock reports, in nanoseconds.
const CLOCK_RESOLUTION: Timestamp = 1000;

impl Guest {
    fn deny_socket<T>(&self) -> Result<T> {
        self.invocation.deny(Denial::Socket);
        Err(Errno::Notsock.into())
    }
}

// Compact signatures keep this list of the whole interface readable.
#[rustfmt::skip]
impl WasiSnapshotPreview1 for Guest {
    fn args_get(&mut self, memory: &mut Mem<'_>, addresses: GuestPtr<Ptr>, text: Ptr) -> Result<()> {
        write_strings(memory, &self.preview1.arguments, addresses, text)
    }

    fn args_sizes_get(&mut self, _: &mut Mem<'_>) -> Result<(Size, Size)> {
        measure_strings(&self.preview1.arguments)
    }

    fn environ_get(&mut self, memory: &mut Mem<'_>, addresses: GuestPtr<Ptr>, text: Ptr) -> Result<()> {
        write_strings(memory, &self.environment(), addresses, text)
    }

    fn environ_sizes_get(&mut self, _: &mut Mem<'_>) -> Result<(Size, Size)> {
        measure_strings(&self.environment())
    }

    fn clock_res_get(&mut self, _: &mut Mem<'_>, _: Clockid) -> Result<Timestamp> {
        Ok(CLOCK_RESOLUTION)
    }

    fn clock_time_get(&mut self, _: &mut Mem<'_>, clock: Clockid, _precision: Timestamp) -> Result<Timestamp> {
        self.now(clock)
    }

    async fn fd_advise(&mut self, _: &mut Mem<'_>, fd: Fd, _: Filesize, _: Filesize, _: Advice) -> Result<()> {
        // Advice is only a hint.
        self.file(fd).map(drop)
    }

    fn fd_allocate(&mut self, _: &mut Mem<'_>, fd: Fd, _: Filesize, _: Filesize) -> Result<()> {
        self.file(fd)?;
        Err(Errno::Notsup.into())
    }

    async fn fd_close(&mut self, _: &mut Mem<'_>, fd: Fd) -> Result<()> {
        self.close_descriptor(fd)
    }

    async fn fd_datasync(&mut self, _: &mut Mem<'_>, fd: Fd) -> Result<()> {
        let handle = self.any_handle(fd)?.ok_or(Errno::Inval)?;
        Ok(self.filesystem().sync_data(handle).await?)
    }

    async fn fd_sync(&mut self, _: &mut Mem<'_>, fd: Fd) -> Result<()> {
        let handle = self.any_handle(fd)?.ok_or(Errno::Inval)?;
        Ok(self.filesystem().sync(handle).await?)
    }

    async fn fd_fdstat_get(&mut self, _: &mut Mem<'_>, fd: Fd) -> Result<Fdstat> {
        Ok(self.descriptor(fd)?.status())
    }

    fn fd_fdstat_set_flags(&mut self, _: &mut Mem<'_>, fd: Fd, flags: Fdflags) -> Result<()> {
        if flags.intersects(Fdflags::SYNC | Fdflags::DSYNC | Fdflags::RSYNC) {
            return Err(Errno::Notsup.into());
        }
        // Nothing ever blocks and only a file can append, so other descriptors have nothing to change.
        if let Descriptor::File(file) = self.descriptor(fd)? {
            file.flags = flags;
        }
        Ok(())
    }

    fn fd_fdstat_set_rights(&mut self, _: &mut Mem<'_>, fd: Fd, _: Rights, _: Rights) -> Result<()> {
        self.descriptor(fd)?;
        Err(Errno::Notsup.into())
    }

    async fn fd_filestat_get(&mut self, _: &mut Mem<'_>, fd: Fd) -> Result<Filestat> {
        self.stat_descriptor(fd).await
    }

    async fn fd_filestat_set_size(&mut self, _: &mut Mem<'_>, fd: Fd, size: Filesize) -> Result<()> {
        let file = self.file_handle(fd)?;
        guarded(self.set_size(file, size).await)
    }

    async fn fd_filestat_set_times(
        &mut self, _: &mut Mem<'_>, fd: Fd, accessed: Timestamp, modified: Timestamp, which: Fstflags,
    ) -> Result<()> {
        let handle = self.any_handle(fd)?.ok_or(Errno::Badf)?;
        let (accessed, modified) = new_times(accessed, modified, which)?;
        Ok(self.filesystem().set_times(handle, accessed, modified).await?)
    }

    async fn fd_read(&mut self, memory: &mut Mem<'_>, fd: Fd, list: IovecArray) -> Result<Size> {
        let buffers = read_buffers(memory, list)?;
        self.read_descriptor(memory, fd, buffers).await
    }

    async fn fd_pread(&mut self, memory: &mut Mem<'_>, fd: Fd, list: IovecArray, offset: Filesize) -> Result<Size> {
        let buffers = read_buffers(memory, list)?;
        self.read_at(memory, fd, buffers, offset).await
    }

    async fn fd_write(&mut self, memory: &mut Mem<'_>, fd: Fd, list: CiovecArray) -> Result<Size> {
        let buffers = write_buffers(memory, list)?;
        self.write_descriptor(memory, fd, buffers).await
    }

    async fn fd_pwrite(&mut self, memory: &mut Mem<'_>, fd: Fd, list: CiovecArray, offset: Filesize) -> Result<Size> {
        let buffers = write_buffers(memory, list)?;
        self.write_at(memory, fd, buffers, offset).await
    }

    fn fd_prestat_get(&mut self, _: &mut Mem<'_>, fd: Fd) -> Result<Prestat> {
        let pr_name_len = self.preopened_path(fd)?.len().try_into()?;
        Ok(Prestat::Dir(PrestatDir { pr_name_len }))
    }

    fn fd_prestat_dir_name(&mut self, memory: &mut Mem<'_>, fd: Fd, buffer: Ptr, len: Size) -> Result<()> {
        let path = self.preopened_path(fd)?;
        if path.len() > len as usize {
            return Err(Errno::Nametoolong.into());
        }
        fill(memory, buffer.as_array(len), path.as_bytes()).map(drop)
    }

    async fn fd_readdir(
        &mut self, memory: &mut Mem<'_>, fd: Fd, buffer: Ptr, len: Size, cookie: Dircookie,
    ) -> Result<Size> {
        self.list_folder(memory, fd, buffer.as_array(len), cookie).await
    }

    async fn fd_renumber(&mut self, _: &mut Mem<'_>, from: Fd, to: Fd) -> Result<()> {
        self.renumber(from, to)
    }

    async fn fd_seek(&mut self, _: &mut Mem<'_>, fd: Fd, offset: Filedelta, whence: Whence) -> Result<Filesize> {
        self.seek(fd, offset, whence).await
    }

    fn fd_tell(&mut self, _: &mut Mem<'_>, fd: Fd) -> Result<Filesize> {
        Ok(*self.position(fd)?)
    }

    async fn path_create_directory(&mut self, memory: &mut Mem<'_>, fd: Fd, path: Path) -> Result<()> {
        let (folder, path) = self.route(fd, read_path(memory, path)?)?;
        guarded(self.create_directory(folder, path).await)
    }

    async fn path_filestat_get(
        &mut self, memory: &mut Mem<'_>, fd: Fd, follow: Lookupflags, path: Path,
    ) -> Result<Filestat> {
        self.stat_path(fd, follow.into(), read_path(memory, path)?).await
    }

    async fn path_filestat_set_times(
        &mut self, memory: &mut Mem<'_>, fd: Fd, follow: Lookupflags, path: Path, accessed: Timestamp,
        modified: Timestamp, which: Fstflags,
    ) -> Result<()> {
        let (folder, path) = self.route(fd, read_path(memory, path)?)?;
        let (accessed, modified) = new_times(accessed, modified, which)?;
        guarded(self.set_times(folder, follow.into(), path, accessed, modified).await)
    }

    async fn path_link(
        &mut self, memory: &mut Mem<'_>, from: Fd, follow: Lookupflags, old: Path, to: Fd, new: Path,
    ) -> Result<()> {
        let (from, old) = self.route(from, read_path(memory, old)?)?;
        let (to, new) = self.route(to, read_path(memory, new)?)?;
        guarded(self.link(from, follow.into(), old, to, new).await)
    }

    async fn path_open(
        &mut self, memory: &mut Mem<'_>, fd: Fd, follow: Lookupflags, path: Path, how: Oflags,
        rights: Rights, _inherited: Rights, flags: Fdflags,
    ) -> Result<Fd> {
        self.open_path(fd, follow, read_path(memory, path)?, how, rights, flags).await
    }

    async fn path_readlink(
        &mut self, memory: &mut Mem<'_>, fd: Fd, path: Path, buffer: Ptr, len: Size,
    ) -> Result<Size> {
        let (folder, path) = self.route(fd, read_path(memory, path)?)?;
        let target = guarded(self.read_link(folder, path).await)?;
        fill(memory, buffer.as_array(len), target.as_bytes())
    }

    async fn path_remove_directory(&mut self, memory: &mut Mem<'_>, fd: Fd, path: Path) -> Result<()> {
        let (folder, path) = self.route(fd, read_path(memory, path)?)?;
        guarded(self.remove_directory(folder, path).await)
    }

    async fn path_rename(&mut self, memory: &mut Mem<'_>, from: Fd, old: Path, to: Fd, new: Path) -> Result<()> {
        let (from, old) = self.route(from, read_path(memory, old)?)?;
        let (to, new) = self.route(to, read_path(memory, new)?)?;
        guarded(self.rename(from, old, to, new).await)
    }

    async fn path_symlink(&mut self, memory: &mut Mem<'_>, target: Path, fd: Fd, path: Path) -> Result<()> {
        let (folder, path) = self.route(fd, read_path(memory, path)?)?;
        guarded(self.symlink(folder, read_path(memory, target)?, path).await)
    }

    async fn path_unlink_file(&mut self, memory: &mut Mem<'_>, fd: Fd, path: Path) -> Result<()> {
        let (folder, path) = self.route(fd, read_path(memory, path)?)?;
        guarded(self.unlink(folder, path).await)
    }

    async fn poll_oneoff(
        &mut self, memory: &mut Mem<'_>, subscriptions: GuestPtr<Subscription>, events: GuestPtr<Event>,
        count: Size,
    ) -> Result<Size> {
        self.poll(memory, subscriptions.as_array(count), events).await
    }

    fn proc_exit(&mut self, _: &mut Mem<'_>, status: Exitcode) -> wasmtime::Error {
        I32Exit(status.cast_signed()).into()
    }

    fn proc_raise(&mut self, _: &mut Mem<'_>, _: Signal) -> Result<()> {
        Err(Errno::Notsup.into())
    }

    fn sched_yield(&mut self, _: &mut Mem<'_>) -> Result<()> {
        Ok(())
    }

    fn random_get(&mut self, memory: &mut Mem<'_>, buffer: Ptr, len: Size) -> Result<()> {
        let bytes = self.random_bytes(len)?;
        fill(memory, buffer.as_array(len), &bytes).map(drop)
    }

    fn sock_accept(&mut self, _: &mut Mem<'_>, _: Fd, _: Fdflags) -> Result<Fd> {
        self.deny_socket()
    }

    fn sock_recv(&mut self, _: &mut Mem<'_>, _: Fd, _: IovecArray, _: Riflags) -> Result<(Size, Roflags)> {
        self.deny_socket()
    }

    fn sock_send(&mut self, _: &mut Mem<'_>, _: Fd, _: CiovecArray, _: Siflags) -> Result<Size> {
        self.deny_socket()
    }

    fn sock_shutdown(&mut self, _: &mut Mem<'_>, _: Fd, _: Sdflags) -> Result<()> {
        self.deny_socket()
    }
}
