//! What the host holds for an Extism guest, and passing whole blocks to and from that guest.

use std::mem;

use wasmtime::{Result, format_err};

use super::blocks::Blocks;
use super::variables::Variables;
use crate::backend::wasm::Guest;

/// The Extism part of a guest's store. It allocates nothing until it is used.
#[derive(Default)]
pub(in crate::backend) struct ExtismState {
    pub(super) call: CallState,
    pub(super) variables: Option<Box<Variables>>,
}

/// The part that starts empty for each call, even in a kept instance.
#[derive(Default)]
pub(super) struct CallState {
    pub(super) blocks: Blocks,
    pub(super) input: Span,
    pub(super) output: Span,
    /// The message with which the call fails, unless it is empty.
    pub(super) error: Span,
    /// The status of the last HTTP response, or 0.
    pub(super) http_status: u16,
    /// The headers of the last HTTP response, as a JSON object.
    pub(super) http_headers: String,
}

/// A range of the address space, as the guest gave it. It may lie outside.
#[derive(Clone, Copy, Default)]
pub(super) struct Span {
    pub(super) offset: u64,
    pub(super) len: u64,
}

impl CallState {
    /// The `N` bytes at `index` in the input, or zeros if they lie past its end.
    pub(super) fn load_input<const N: usize>(&self, index: u64) -> [u8; N] {
        if index.saturating_add(N as u64) > self.input.len {
            return [0; N];
        }
        self.blocks.load(self.input.offset.saturating_add(index))
    }

    /// The contents of a block that the guest has passed to the host. An unknown handle traps.
    pub(super) fn argument(&self, handle: u64) -> Result<&[u8]> {
        let contents = self.blocks.contents(handle);
        contents
            .ok_or_else(|| format_err!("it passed the host {handle}, which is no block's handle"))
    }
}

impl Guest {
    /// Reserves a block within the call's `memory` limit. It gives 0 if there is no room.
    pub(super) fn allocate_block(&mut self, len: u64) -> u64 {
        let blocks = &mut self.extism.call.blocks;
        blocks.allocate(len, |more| self.memory.allows(more))
    }

    /// Copies `contents` into a new block for the guest. It traps if there is no room.
    pub(in crate::backend) fn new_block(&mut self, contents: &[u8]) -> Result<u64> {
        let handle = self.allocate_block(contents.len() as u64);
        wasmtime::ensure!(handle != 0 || contents.is_empty(), "it has no memory left");
        self.extism.call.blocks.write(handle, contents);
        Ok(handle)
    }

    /// The contents of a block that the guest has passed to the host. An unknown handle traps.
    pub(in crate::backend) fn block(&self, handle: u64) -> Result<&[u8]> {
        self.extism.call.argument(handle)
    }

    /// Frees the address space, and gives its memory back.
    pub(super) fn clear_call_state(&mut self) {
        let call = mem::take(&mut self.extism.call);
        self.memory.release(call.blocks.granted());
    }
}
