//! Node's built-in modules that need no event loop: files, buffers, streams, crypto and the like.
//!
//! They come from the `wasm-rquickjs` crate, which `engine/fetch` unpacks. Its module loader, timers and
//! HTTP are not used, since they hold handles of the host that would not survive a snapshot.

mod internal;

use include_dir::{Dir, include_dir};
use rand::RngCore as _;
use rquickjs::{Ctx, Module, Result};

pub use self::internal::runtime_services::RuntimeServices;

static SOURCES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/../vendor/js");

#[rustfmt::skip]
#[allow(warnings, clippy::all, clippy::undocumented_unsafe_blocks, reason = "the files are not ours")]
#[path = "../../vendor/wasm-rquickjs/skeleton/src/builtin"]
mod builtin {
    pub mod base64;
    pub mod encoding;
    pub mod fs;
    pub mod internal_binding_util;
    pub mod intl;
    pub mod os;
    pub mod perf_hooks;
    pub mod string_decoder;
    pub mod url;
    pub mod v8;
    pub mod web_crypto;
    pub mod zlib;
}

/// The JavaScript in the file at `path`, such as `internal/errors.js`.
pub fn source(path: &str) -> Option<&'static str> {
    SOURCES.get_file(path)?.contents_utf8()
}

/// Declares the native half of a module, if `name` is that of one.
pub fn declare_native<'js>(ctx: &Ctx<'js>, name: &str) -> Option<Result<Module<'js>>> {
    use builtin::*;

    let declare = match name.strip_prefix("native:")? {
        "base64" => Module::declare_def::<base64::js_native_module, _>,
        "encoding" => Module::declare_def::<encoding::js_native_module, _>,
        "fs" => Module::declare_def::<fs::js_native_module, _>,
        "internal/binding/util" => {
            Module::declare_def::<internal_binding_util::js_native_module, _>
        }
        "intl" => Module::declare_def::<intl::js_native_module, _>,
        "os" => Module::declare_def::<os::js_native_module, _>,
        "perf_hooks" => Module::declare_def::<perf_hooks::js_native_module, _>,
        "string_decoder" => Module::declare_def::<string_decoder::js_native_module, _>,
        "url" => Module::declare_def::<url::js_native_module, _>,
        "v8" => Module::declare_def::<v8::js_native_module, _>,
        "web_crypto" => Module::declare_def::<web_crypto::js_native_module, _>,
        "zlib" => Module::declare_def::<zlib::js_native_module, _>,
        _ => return None,
    };
    Some(declare(ctx.clone(), name))
}

/// Gives a copy of a snapshot its own random numbers and its own time origin. The result is a seed for others.
pub fn thaw() -> u64 {
    builtin::perf_hooks::reset_time_origin();
    let mut random = rand::rng();
    random.reseed().expect("WASI always has random numbers");
    random.next_u64()
}
