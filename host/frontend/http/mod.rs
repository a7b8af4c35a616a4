//! The HTTP server: MCP, REST, metrics and the console.
//!
//! `connection` accepts a request, and `addresses` checks that it is meant for this server. `route`
//! then authenticates it and reads its input, and the handler that `routes` names answers it through
//! the caller's [`Access`](crate::Access).

mod addresses;
mod audit;
mod auth;
mod buffers;
mod calls;
mod cancellation;
mod connection;
mod console;
mod error;
mod limits;
mod mcp;
mod metrics;
mod oauth;
mod occupancy;
mod openapi;
mod resources;
mod route;
mod routes;
mod server;

mod sign_in;
mod socket;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::Arc;

use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use self::addresses::Addresses;
use self::auth::Authenticator;
use self::limits::ServerLimits;
use self::server::Server;
use crate::api::Host;
use crate::base::error::{Error, ErrorKind};
use crate::base::text::excerpt;

/// Where and for whom to serve HTTP.
#[derive(Clone, Debug)]
#[must_use]
pub struct HttpOptions {
    address: String,
    public_urls: Vec<String>,
    no_auth: bool,
}

impl HttpOptions {
    /// Listens on `HOST:PORT`. A port alone is on loopback, and port 0 picks a free one.
    pub fn new(address: &str) -> Self {
        // The server prints its address as a URL, and people paste that back.
        let address = address
            .strip_prefix("http://")
            .map_or(address, |rest| rest.trim_end_matches('/'));
        let address = match address.strip_prefix(':').unwrap_or(address).parse::<u16>() {
            Ok(port) => format!("127.0.0.1:{port}"),
            Err(_) => address.to_owned(),
        };
        Self {
            address,
            public_urls: Vec::new(),
            no_auth: false,
        }
    }

    /// The address at which clients reach the server through a proxy or by a name. It may have a path.
    pub fn public_url(self, url: impl Into<String>) -> Self {
        self.public_urls([url])
    }

    /// Several such addresses, in place of any that were given before. The console's link has the first.
    pub fn public_urls(self, urls: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            public_urls: urls.into_iter().map(Into::into).collect(),
            ..self
        }
    }

    /// Lets callers without a token list and call the tools that have no roles. Only on loopback.
    pub fn no_auth(self) -> Self {
        Self {
            no_auth: true,
            ..self
        }
    }
}

/// A server that has its port, and answers once [`HttpServer::serve`] runs.
pub struct HttpServer {
    host: Host,
    listener: TcpListener,
    addresses: Addresses,
    authenticator: Authenticator,
    limits: ServerLimits,
}

impl Host {
    /// Takes the port. With no principals configured, it also reads or makes the operator token.
    pub async fn bind_http(&self, options: HttpOptions) -> Result<HttpServer, Error> {
        let cannot_listen = |error| {
            ErrorKind::Setup.because(format_args!(
                "cannot listen on `{}`: {error}; give a free address of this machine, such as 127.0.0.1:8080",
                excerpt(&options.address)
            ))
        };
        let listener = TcpListener::bind(&options.address)
            .await
            .map_err(cannot_listen)?;
        let local = listener.local_addr().map_err(cannot_listen)?;
        let addresses = Addresses::new(local, &options.address, &options.public_urls)?;
        if options.no_auth && !addresses.is_loopback() {
            return Err(ErrorKind::Setup.because(
                "`--no-auth` works only on loopback: listen on 127.0.0.1 with no `--public-url`, or use tokens",
            ));
        }
        let authenticator = Authenticator::new(self, &options)?;
        Ok(HttpServer {
            host: self.clone(),
            listener,
            addresses,
            authenticator,
            limits: ServerLimits::default(),
        })
    }
}

impl HttpServer {
    /// The address that it listens on, such as `http://127.0.0.1:8080`.
    pub fn url(&self) -> String {
        self.addresses.local_url()
    }

    /// The link that signs the operator in to the console. There is none if principals are configured.
    pub fn console_link(&self) -> Option<String> {
        let token = self.authenticator.operator_token()?.expose();
        Some(format!("{}/#token={token}", self.addresses.url()))
    }

    /// Answers until `shutdown` is cancelled, then gives the requests in flight 30 seconds to finish.
    pub async fn serve(self, shutdown: CancellationToken) -> Result<(), Error> {
        let server = Arc::new(Server::new(
            self.host,
            self.addresses,
            self.authenticator,
            self.limits,
            shutdown,
        ));
        tokio::join!(
            server.track_first_load(),
            connection::accept(self.listener, &server)
        );
        let host = server.host.clone();
        server.blocking(move || host.flush()).await
    }
}

impl fmt::Debug for HttpServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpServer")
            .field("url", &self.url())
            .finish_non_exhaustive()
    }
}
