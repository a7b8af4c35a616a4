//! Opening the connections of a pool, along one route. TLS to the server is added on top of them.

use std::net::SocketAddr;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use http::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use tower_service::Service;

use super::proxy::{Proxy, ProxyDialer, Stream};
use super::resolver::{Resolver, is_this_machine};
use super::route::Route;
use super::{BoxError, NetError};

/// How many of a name's addresses the proxy is asked for, before the request fails.
const MAX_TUNNEL_ATTEMPTS: usize = 4;

#[derive(Clone)]
pub(super) struct Connector {
    pub(super) route: Route,
    pub(super) resolver: Resolver,
    pub(super) dialer: ProxyDialer,
}

impl Connector {
    async fn connect(self, uri: Uri) -> Result<Stream, BoxError> {
        let host = uri.host().ok_or(NetError::InvalidTarget)?;
        let is_https = uri.scheme_str() == Some("https");
        let port = uri.port_u16().unwrap_or(if is_https { 443 } else { 80 });
        match &self.route {
            Route::Direct => Ok(Stream::Http(tcp_connector(self.resolver).call(uri).await?)),
            Route::ProxyToHost(proxy) => {
                let target = format!("{host}:{port}");
                Ok(proxy.tunnel(&self.dialer, &target).await?)
            }
            Route::ProxyToAddress(proxy) => Ok(self.tunnel_to_address(proxy, host, port).await?),
        }
    }

    /// Tries the name's addresses in turn, since the proxy may lack IPv6 or find one of them down.
    async fn tunnel_to_address(
        &self,
        proxy: &Proxy,
        name: &str,
        port: u16,
    ) -> Result<Stream, NetError> {
        let mut addresses = self.resolver.resolve(name).await?;
        // To the proxy, loopback is another machine than the one that was allowed.
        addresses.retain(|address| !is_this_machine(*address));

        let mut failure = NetError::Unreachable;
        for address in addresses.into_iter().take(MAX_TUNNEL_ATTEMPTS) {
            let target = SocketAddr::new(address, port).to_string();
            failure = match proxy.tunnel(&self.dialer, &target).await {
                Err(refusal @ NetError::ProxyRefused(_)) => refusal,
                outcome => return outcome,
            };
        }
        Err(failure)
    }
}

impl Service<Uri> for Connector {
    type Response = Stream;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Stream, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        Box::pin(self.clone().connect(uri))
    }
}

/// A connector that opens a TCP connection for an address of any scheme.
pub(super) fn tcp_connector<R>(resolver: R) -> HttpConnector<R> {
    let mut tcp = HttpConnector::new_with_resolver(resolver);
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp
}
