//! Why a request got no response.

use std::error::Error;
use std::{io, iter};

use http::StatusCode;
use hyper_util::client::legacy;

/// The cause of a failed request, as far as its sender can act on it.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub(crate) enum NetError {
    #[error("the name leads only to private addresses that are not allowed")]
    PrivateAddress,
    #[error("the name leads only to link-local or reserved addresses")]
    ReservedAddress,
    #[error("the request's host or path is malformed")]
    InvalidTarget,
    #[error("the name cannot be resolved")]
    Dns,
    #[error("the server's certificate is not valid")]
    Certificate,
    #[error("the TLS handshake failed")]
    Tls,
    #[error("the connection was refused")]
    Refused,
    #[error("the connection timed out")]
    Timeout,
    #[error("the server cannot be reached")]
    Unreachable,
    #[error("the connection ended early")]
    Terminated,
    // Guests read these messages, so they show neither the proxy's address nor its credentials.
    #[error("`{0}` is not the address of an HTTP proxy: write it like http://proxy.example:3128")]
    ProxyVariable(&'static str),
    #[error("the proxy cannot be reached: check `HTTP_PROXY` and `HTTPS_PROXY`")]
    ProxyUnreachable,
    #[error(
        "the proxy wants other credentials: write its variable like http://USER:PASSWORD@HOST:PORT"
    )]
    ProxyCredentials,
    #[error("the proxy answered the request for a tunnel with {0}")]
    ProxyRefused(StatusCode),
    #[error("the name cannot be resolved on this machine")]
    UnresolvedBehindProxy,
}

impl From<legacy::Error> for NetError {
    fn from(error: legacy::Error) -> Self {
        let mut causes = iter::successors(error.source(), |cause| next_cause(*cause));
        match causes.find_map(recognize) {
            Some(known) => known,
            None if error.is_connect() => Self::Unreachable,
            None => Self::Terminated,
        }
    }
}

fn next_cause<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a (dyn Error + 'static)> {
    // The `source` of an `io::Error` skips the error that it wraps.
    match error.downcast_ref().and_then(io::Error::get_ref) {
        Some(wrapped) => Some(wrapped),
        None => error.source(),
    }
}

fn recognize(cause: &(dyn Error + 'static)) -> Option<NetError> {
    if let Some(own) = cause.downcast_ref::<NetError>() {
        return Some(*own);
    }
    if let Some(tls) = cause.downcast_ref::<rustls::Error>() {
        return Some(match tls {
            rustls::Error::InvalidCertificate(_) => NetError::Certificate,
            _ => NetError::Tls,
        });
    }
    match cause.downcast_ref::<io::Error>()?.kind() {
        io::ErrorKind::ConnectionRefused => Some(NetError::Refused),
        io::ErrorKind::TimedOut => Some(NetError::Timeout),
        _ => None,
    }
}
