//! Toolbay runs other people's tools for AI agents without trusting them.
//!
//! A plugin is a manifest and a WebAssembly file in a folder. Each call runs in a sandbox that
//! holds only what the operator granted.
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
//! [`Host`] acts as the operator, who may do anything. To act for someone else, as a front end does,
//! take an [`Access`] from [`Host::access`]: each of its methods applies that principal's rights.
//!
//! | feature | adds |
//! | --- | --- |
//! | `mcp` | MCP on stdio |
//! | `http` | MCP over HTTP, REST, metrics and the console |
//! | `cli` (default) | the `toolbay` binary |

// Without a feature, the parts of the core that only it uses are idle.
#![cfg_attr(
    not(all(
        feature = "install",
        feature = "otlp",
        feature = "postgres",
        feature = "search-model"
    )),
    allow(dead_code, unused_imports)
)]

mod api;
mod backend;
mod base;
mod catalog;
mod config;
mod executor;
mod frontend;
mod install;
mod model;
mod net;
mod policy;
mod schema;
mod store;

pub use tokio_util::sync::CancellationToken;

pub use crate::api::{Access, GrantPreview, Host, HostBuilder, NativeTool};
pub use crate::base::error::{Error, ErrorKind, Problem, Severity};
#[cfg(feature = "cli")]
#[doc(hidden)]
pub use crate::frontend::cli;
#[cfg(feature = "http")]
pub use crate::frontend::http::{HttpOptions, HttpServer};
pub use crate::model::{
    Action, Approval, ApprovalDecision, Call, CallError, CallResult, ErrorCode, Event, Example,
    Format, GrantOptions, LogEntry, LogFilter, LogLevel, Media, Output, Permission, Principal,
    Risk, Stats, Status, ToolFilter, ToolInfo, ToolStats,
};
