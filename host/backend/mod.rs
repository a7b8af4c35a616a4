//! Loading and running each kind of plugin.

mod native;
mod plugin;
mod wasm;

pub(crate) use self::native::Handler;
pub use self::native::NativeTool;
pub(crate) use self::plugin::{Body, Plugin};
pub(crate) use self::wasm::*;
