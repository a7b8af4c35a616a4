//! The ways in: the command line, MCP and HTTP. Each is a cargo feature.
//!
//! A front end translates between its protocol and `api`. It decides nothing about who may do what.

#[cfg(feature = "cli")]
pub mod cli;
#[cfg(feature = "http")]
pub(crate) mod http;
#[cfg(feature = "mcp")]
mod mcp;
