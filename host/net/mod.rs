//! The one way out to the network.
//!
//! Everything that Toolbay sends shares this client, its TLS provider, the system's certificates and the
//! proxy variables. The client knows nothing of plugins: its caller says where a request's name may lead.

mod client;
mod connector;
mod error;
#[cfg(feature = "otlp")]
mod otlp;
mod own_request;
mod proxy;
mod proxy_variables;
mod resolver;
mod route;

pub(crate) use self::client::Client;
pub(crate) use self::error::NetError;
#[cfg(feature = "otlp")]
pub(crate) use self::otlp::Exporter;
pub(crate) use self::own_request::{OwnRequest, Reply};
pub(crate) use self::route::NameRules;

/// Many servers refuse a request that has no `User-Agent`.
const DEFAULT_USER_AGENT: &str = concat!("toolbay/", env!("CARGO_PKG_VERSION"));

/// The body of a request.
type Body = http_body_util::combinators::UnsyncBoxBody<bytes::Bytes, BoxError>;
type BoxError = Box<dyn std::error::Error + Send + Sync>;
