//! The Model Context Protocol, on stdio and Streamable HTTP.
//!
//! Two eras of the protocol are in use. Until 2025-11-25 a client opens a session with `initialize`,
//! and the server may send it requests and notifications at any time. From 2026-07-28 the protocol is
//! stateless: each request stands alone. `server` answers both, and `stdio` and `http` carry its messages.

mod approval;
mod batch;
mod call;
mod content;
mod events;
#[cfg(feature = "http")]
mod http;
mod listing;
mod loose_arguments;
mod memory;
mod server;
mod stdio;

#[cfg(feature = "http")]
pub(crate) use self::http::http_service;
#[cfg(feature = "http")]
pub(crate) use self::memory::MessageMemory;

/// What rmcp knows of the request that is being served.
type Context = rmcp::service::RequestContext<rmcp::RoleServer>;

/// Marks an HTTP request whose response has room for the reply and for no other message.
#[derive(Clone)]
struct ReplyOnly;

/// Whether the client can be sent notifications and questions while it waits for the reply.
fn can_interject(context: &Context) -> bool {
    let http_request = context.extensions.get::<::http::request::Parts>();
    http_request.is_none_or(|request| request.extensions.get::<ReplyOnly>().is_none())
}

/// Whether the request belongs to a session, as all did before 2026-07-28.
fn is_in_session(context: &Context) -> bool {
    context
        .protocol_version()
        .is_none_or(|version| version.has_initialize())
}
