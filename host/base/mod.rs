//! Small types and helpers that every other layer uses. Nothing here knows what a tool is.

pub(crate) mod address;
pub(crate) mod budget;
pub(crate) mod database_url;
pub(crate) mod digest;
pub(crate) mod document;
pub(crate) mod error;
pub(crate) mod file;
#[cfg(test)]
pub(crate) mod fuzz;
pub(crate) mod json;
pub(crate) mod name;
pub(crate) mod offload;
pub(crate) mod origin;
pub(crate) mod overload;
pub(crate) mod paths;
pub(crate) mod places;
pub(crate) mod secret;
pub(crate) mod share;
pub(crate) mod stamp;
mod state_folders;
pub(crate) mod text;
pub(crate) mod tls;
pub(crate) mod tree;
pub(crate) mod units;
