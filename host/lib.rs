//! Toolbay runs other people's tools for AI agents without trusting them.
//!
//! A plugin is a manifest and a WebAssembly component in a folder. Each call gets a fresh sandbox
//! that holds only what the operator granted.
//!
//! ```
//! use serde_json::json;
//! use toolbay::{Call, Host};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let scratch = tempfile::tempdir()?;
//! let host = Host::builder()
//!     .manifests("manifests")
//!     .state(scratch.path().join("state"))
//!     .cache(scratch.path().join("cache"))
//!     .open()
//!     .await?;
//!
//! let result = host.call(Call::new("add", json!({ "a": 2, "b": 3 }))).await;
//! assert_eq!(result.outcome?.data, 5);
//! # Ok(()) }
//! ```
//!
//! | feature | adds |
//! | --- | --- |
//! | `mcp` | MCP on stdio |
//! | `http` | MCP over HTTP, REST, metrics and the console |
//! | `cli` (default) | the `toolbay` binary |

// Without the front ends, the parts of the core that only they use are idle.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

mod approval;
mod bundled;
mod call;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod describe;
mod document;
mod error;
mod executor;
#[cfg(test)]
mod fuzz;
mod grant;
mod host;
#[cfg(feature = "http")]
mod http;
mod limits;
mod loader;
mod manifest;
#[cfg(test)]
mod manual;
#[cfg(feature = "mcp")]
mod mcp;
mod name;
mod native;
mod operator;
mod origin;
mod outcome;
mod places;
mod plugin;
mod principal;
mod registry;
mod sandbox;
mod schema;
mod search;
mod secret;
mod settings;
mod state;
mod telemetry;
mod text;
mod units;
mod wire;

pub use tokio_util::sync::CancellationToken;

pub use crate::approval::Approval;
pub use crate::call::{Call, Event, LogLevel};
pub use crate::describe::Format;
pub use crate::error::{Error, ErrorKind, Problem, Severity};
pub use crate::grant::GrantOptions;
pub use crate::host::{Host, HostBuilder};
#[cfg(feature = "http")]
pub use crate::http::{HttpOptions, HttpServer};
pub use crate::manifest::{Example, Risk};
pub use crate::native::NativeTool;
pub use crate::outcome::{CallError, CallResult, ErrorCode, Media, Output};
pub use crate::principal::Principal;
pub use crate::registry::{Status, ToolFilter, ToolInfo};
pub use crate::telemetry::{Stats, ToolStats};
