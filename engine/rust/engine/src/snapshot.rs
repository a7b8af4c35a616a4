//! Handing the memory to the host, and waking up in a copy of it.

use std::arch::wasm32::memory_size;
use std::sync::atomic::{AtomicBool, Ordering};

use rquickjs::Ctx;

use crate::{STACK_BYTES, quickjs};

const PAGE_BYTES: usize = 64 << 10;

static IS_FROZEN: AtomicBool = AtomicBool::new(false);

unsafe extern "C" {
    /// Closes the folders that libc got from the host. It asks for them again when it next needs a path.
    safe fn __wasilibc_reset_preopens();
}

pub(crate) fn freeze() {
    __wasilibc_reset_preopens();
    IS_FROZEN.store(true, Ordering::Relaxed);
    let start = std::ptr::with_exposed_provenance::<u8>(STACK_BYTES);
    let len = memory_size::<0>() * PAGE_BYTES - STACK_BYTES;
    // SAFETY: every byte of a WebAssembly memory can be read, and nothing runs while the host reads these.
    let memory = unsafe { std::slice::from_raw_parts(start, len) };
    crate::save(STACK_BYTES as u32, memory);
}

/// Without this, every copy of a snapshot would draw the same random numbers.
pub(crate) fn thaw_if_frozen(ctx: &Ctx<'_>) {
    if IS_FROZEN.swap(false, Ordering::Relaxed) {
        quickjs::seed_random(ctx, node::thaw());
    }
}
