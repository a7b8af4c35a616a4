//! An Extism plugin that behaves and misbehaves to order.

use extism_pdk::{Error, FnResult, Json, Memory, plugin_fn};
use serde_json::Value;

/// Exports each of the shared tools as a function that takes and gives JSON.
///
/// The names have a prefix, since the C library already has `read`, `write`, `exit` and `log`.
macro_rules! export_tools {
    ($($name:ident)*) => {$(
        const _: () = {
            #[unsafe(export_name = concat!("run_", stringify!($name)))]
            extern "C" fn export() -> i32 {
                serve(stringify!($name))
            }
        };
    )*};
}

export_tools!(
    add identity counter fail trap exit config env tally hoard log print
    read write list write_flood open_many http
    spin sleep allocate allocate_blocks output
);

/// Does what `#[plugin_fn]` does, for the shared tool `name`.
fn serve(name: &str) -> i32 {
    let run = || -> Result<(), Error> {
        let Json(arguments) = extism_pdk::input::<Json<Value>>()?;
        extism_pdk::output(Json(extism_tools::run(name, &arguments)?))
    };
    let Err(error) = run() else { return 0 };
    if let Ok(message) = Memory::from_bytes(error.to_string()) {
        // SAFETY: the import only notes the handle.
        unsafe { extism_pdk::extism::error_set(message.offset()) };
    }
    -1
}

/// Takes text and gives text.
#[plugin_fn]
pub fn shout(text: String) -> FnResult<String> {
    Ok(text.to_uppercase())
}
