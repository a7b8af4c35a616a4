//! Write a Toolbay tool as one annotated function.
//!
//! ```
//! use toolbay_sdk::tool;
//!
//! /// Count the words in a text.
//! #[tool(read_only)]
//! fn count_words(text: &str) -> usize {
//!     text.split_whitespace().count()
//! }
//!
//! assert_eq!(count_words("still an ordinary function"), 4);
//! ```
//!
//! Build the crate as a `cdylib` for `wasm32-wasip2`, and it is a plugin that offers each such
//! function. A tool returns anything that is `Serialize`, an [`Output`], or a `Result` of either.
//! Granted folders are reached through `std::fs`, granted origins through [`http`], and the plugin's
//! own data through [`key_value`].

mod context;
mod dependency;
mod error;
#[cfg_attr(target_os = "wasi", path = "host/wasi.rs")]
#[cfg_attr(not(target_os = "wasi"), path = "host/native.rs")]
mod host;
pub mod http;
pub mod key_value;
pub mod log;
mod output;
mod registry;
#[cfg(not(target_os = "wasi"))]
pub mod testing;

pub use context::{Access, Context, Folder, config, context};
pub use dependency::{CallError, call};
pub use error::{Error, Result};
pub use output::{Media, Output};
pub use schemars;
pub use serde;
pub use serde_json::{self, Value, json};
pub use toolbay_sdk_macros::tool;

/// Tells the caller how far the work has come.
pub fn progress(done: f64, total: Option<f64>, message: Option<&str>) {
    host::progress(done, total, message);
}

/// What the expansion of `#[tool]` uses.
#[doc(hidden)]
pub mod __private {
    pub use inventory::submit;

    pub use crate::output::{Infallible, IntoOutput, Returned};
    pub use crate::registry::{Tool, input_schema, parse_arguments};
}
