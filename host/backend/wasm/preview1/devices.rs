//! The standard streams, and the few names under `/dev` that programs take for granted.
//!
//! None of them is a device of the host's. With `/dev/stdin` and `/dev/stdout`, a program that only
//! knows files can be a filter.

use wasmtime_wasi::p1::types::{self, Errno, Fd, Filesize, Filestat, Filetype, Rights, Size};
use wasmtime_wasi::p2::bindings::random::random::Host as _;
use wasmtime_wasi::random::WasiRandomView as _;
use wiggle::GuestMemory;

use super::Result;
use super::files::{Buffer, fill, total_len};
use crate::backend::wasm::Guest;

/// Where a program finds the devices. Without the last slash, Go would look for `/devel` there too.
pub(super) const DEVICES_PATH: &str = "/dev/";
/// The most random bytes that one read gives.
const MAX_RANDOM_READ: Size = 64 << 10;

#[derive(Clone, Copy)]
pub(super) enum Device {
    /// It can seek, and each opening starts at the beginning, as when stdin comes from a file. Programs
    /// look at the start of a file to learn its format, and then read it again.
    Stdin {
        position: Filesize,
    },
    Stdout,
    Stderr,
    Null,
    Random,
}

impl Device {
    /// What every device reports. A C library would take a character device for a terminal.
    pub(super) const STAT: Filestat = Filestat {
        dev: 0,
        ino: 0,
        filetype: Filetype::Unknown,
        nlink: 1,
        size: 0,
        atim: 0,
        mtim: 0,
        ctim: 0,
    };

    pub(super) fn named(name: &str) -> Result<Self> {
        match name {
            "stdin" => Ok(Self::Stdin { position: 0 }),
            "stdout" => Ok(Self::Stdout),
            "stderr" => Ok(Self::Stderr),
            "null" => Ok(Self::Null),
            "random" | "urandom" => Ok(Self::Random),
            _ => Err(Errno::Noent.into()),
        }
    }

    pub(super) fn rights(self) -> Rights {
        match self {
            Self::Stdin { .. } => Rights::FD_READ | Rights::FD_SEEK | Rights::FD_TELL,
            Self::Random => Rights::FD_READ,
            Self::Stdout | Self::Stderr => Rights::FD_WRITE,
            Self::Null => Rights::FD_READ | Rights::FD_WRITE,
        }
    }
}

impl Guest {
    pub(super) fn read_device(
        &mut self,
        memory: &mut GuestMemory<'_>,
        fd: Fd,
        device: Device,
        buffers: &[Buffer],
    ) -> Result<Size> {
        let mut bytes = match device {
            Device::Stdin { position } => {
                let stdin = &self.preview1.stdin;
                stdin.slice(position.min(stdin.len() as u64) as usize..)
            }
            Device::Random => {
                let len = total_len(buffers)?.min(MAX_RANDOM_READ);
                self.random_bytes(len)?.into()
            }
            Device::Null => return Ok(0),
            Device::Stdout | Device::Stderr => return Err(Errno::Badf.into()),
        };
        let mut total = 0;
        for &buffer in buffers {
            let read = fill(memory, buffer, &bytes)?;
            bytes = bytes.slice(read as usize..);
            total += read;
        }
        if let Ok(position) = self.position(fd) {
            *position += u64::from(total);
        }
        Ok(total)
    }

    pub(super) fn write_device(
        &self,
        memory: &GuestMemory<'_>,
        device: Device,
        buffers: &[Buffer],
    ) -> Result<Size> {
        if !device.rights().contains(Rights::FD_WRITE) {
            return Err(Errno::Badf.into());
        }
        for &buffer in buffers {
            let bytes = memory.as_cow(buffer)?;
            match (device, &self.preview1.stdout) {
                (Device::Stdout, Some(output)) => {
                    output.keep(&bytes).map_err(types::Error::trap)?
                }
                (Device::Stdout | Device::Stderr, _) => self.invocation.print(&bytes),
                _ => {}
            }
        }
        total_len(buffers)
    }

    pub(super) fn random_bytes(&mut self, len: Size) -> Result<Vec<u8>> {
        let bytes = self.random().get_random_bytes(len.into());
        bytes.map_err(types::Error::trap)
    }
}
