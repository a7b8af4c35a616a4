//! The one way out to the network.
//!
//! Everything that Toolbay sends shares this client, its TLS provider and the system's certificates.
//! The client knows nothing of plugins: its caller says which private addresses a request may reach.

mod client;
mod error;
mod resolver;

pub(crate) use self::client::Client;
pub(crate) use self::error::NetError;
