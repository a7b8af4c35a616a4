//! Speaking to an HTTP proxy: asking it for a tunnel, or to forward a request.
//!
//! hyper-util's `Tunnel` is not used, since its errors do not tell a caller how the proxy answered.

use http::header::{CONNECTION, HOST, PROXY_AUTHORIZATION, USER_AGENT};
use http::{HeaderValue, Request, Response, StatusCode, Uri};
use hyper::body::Incoming;
use hyper::client::conn::http1;
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tower_service::Service as _;

use super::{Body, DEFAULT_USER_AGENT, NetError};

/// A TCP connection, which has TLS if it leads to a proxy that wants that.
pub(super) type Stream = MaybeHttpsStream<TokioIo<TcpStream>>;
/// Connects to proxies. The operator chose those, so their addresses are not checked.
pub(super) type ProxyDialer = HttpsConnector<HttpConnector>;

/// An HTTP proxy, with the credentials that its variable holds.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Proxy {
    pub(super) uri: Uri,
    pub(super) authorization: Option<HeaderValue>,
}

impl Proxy {
    /// Opens a tunnel to `target`, which is `HOST:PORT`.
    pub(super) async fn tunnel(
        &self,
        dialer: &ProxyDialer,
        target: &str,
    ) -> Result<Stream, NetError> {
        let request = Request::connect(target)
            .header(HOST, target)
            .header(USER_AGENT, DEFAULT_USER_AGENT)
            .body(Body::default())
            .map_err(|_| NetError::InvalidTarget)?;
        let response = self.send(dialer, request).await?;
        if !response.status().is_success() {
            return Err(NetError::ProxyRefused(response.status()));
        }
        let upgraded = hyper::upgrade::on(response).await;
        // In HTTP and TLS the client speaks first, so nothing of the server's has been read ahead.
        match upgraded.map(|upgraded| upgraded.downcast::<Stream>()) {
            Ok(Ok(parts)) => Ok(parts.io),
            _ => Err(NetError::Terminated),
        }
    }

    /// Has the proxy send a plain HTTP request. Many proxies open tunnels only to port 443.
    pub(super) async fn forward(
        &self,
        dialer: &ProxyDialer,
        mut request: Request<Body>,
    ) -> Result<Response<Incoming>, NetError> {
        // The proxy gets the address as one text, in which any other path would become part of the host.
        if !request.uri().path().starts_with('/') {
            return Err(NetError::InvalidTarget);
        }
        let authority = request.uri().authority().ok_or(NetError::InvalidTarget)?;
        let host = HeaderValue::from_str(authority.as_str());
        let headers = request.headers_mut();
        headers.insert(HOST, host.map_err(|_| NetError::InvalidTarget)?);
        // The proxy then reads one request, so a body cannot pass for a second one to another host.
        headers.insert(CONNECTION, HeaderValue::from_static("close"));
        self.send(dialer, request).await
    }

    /// Sends `request` to the proxy, on a connection of its own.
    async fn send(
        &self,
        dialer: &ProxyDialer,
        mut request: Request<Body>,
    ) -> Result<Response<Incoming>, NetError> {
        if let Some(credentials) = self.authorization.clone() {
            request
                .headers_mut()
                .insert(PROXY_AUTHORIZATION, credentials);
        }
        let connected = dialer.clone().call(self.uri.clone()).await;
        let stream = connected.map_err(|_| NetError::ProxyUnreachable)?;
        let handshake = http1::handshake(stream).await;
        let (mut sender, connection) = handshake.map_err(|_| NetError::ProxyUnreachable)?;
        // The task ends with the exchange, or when the caller gives that up.
        tokio::spawn(connection.with_upgrades());

        let sent = sender.send_request(request).await;
        let response = sent.map_err(|_| NetError::Terminated)?;
        if response.status() == StatusCode::PROXY_AUTHENTICATION_REQUIRED {
            return Err(NetError::ProxyCredentials);
        }
        Ok(response)
    }
}
