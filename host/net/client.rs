//! Sending requests over pooled connections.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::combinators::UnsyncBoxBody;
use hyper::body::Incoming;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use parking_lot::Mutex;
use rustls::{ClientConfig, RootCertStore};

use super::NetError;
use super::resolver::Resolver;
use crate::base::origin::is_public;

const IDLE_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_IDLE_PER_ORIGIN: usize = 4;

type Body = UnsyncBoxBody<Bytes, Box<dyn std::error::Error + Send + Sync>>;
type Pool = legacy::Client<HttpsConnector<HttpConnector<Resolver>>, Body>;

/// An HTTP client that follows no redirect. It does no work until its first request.
#[derive(Default)]
pub(crate) struct Client {
    /// `None` if TLS could not be set up.
    tls: OnceLock<Option<ClientConfig>>,
    /// Each set of allowed private addresses has a pool of its own, so that no caller inherits a
    /// connection that it could not have made.
    pools: Mutex<HashMap<Arc<[IpAddr]>, Pool>>,
}

impl Client {
    /// Sends `request`. The name in its address may lead to any public address, and to those in `allowed`.
    ///
    /// An address that the request spells out is not checked here, since the caller can see it.
    pub(crate) async fn send(
        &self,
        request: Request<Body>,
        mut allowed: Vec<IpAddr>,
    ) -> Result<Response<Incoming>, NetError> {
        allowed.retain(|address| !is_public(*address));
        let pool = self.pool(allowed.into())?;
        pool.request(request).await.map_err(NetError::from)
    }

    fn pool(&self, allowed: Arc<[IpAddr]>) -> Result<Pool, NetError> {
        let tls = self
            .tls
            .get_or_init(tls_config)
            .as_ref()
            .ok_or(NetError::Tls)?;
        let mut pools = self.pools.lock();
        let pool = pools
            .entry(allowed)
            .or_insert_with_key(|allowed| new_pool(tls.clone(), Resolver::new(allowed.clone())));
        Ok(pool.clone())
    }
}

fn new_pool(tls: ClientConfig, resolver: Resolver) -> Pool {
    let mut tcp = HttpConnector::new_with_resolver(resolver);
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let connector = HttpsConnectorBuilder::new()
        .with_tls_config(tls)
        .https_or_http()
        .enable_http1()
        .wrap_connector(tcp);
    legacy::Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(IDLE_TIMEOUT)
        .pool_max_idle_per_host(MAX_IDLE_PER_ORIGIN)
        .build(connector)
}

#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but builds in seconds with any C compiler"
)]
fn tls_config() -> Option<ClientConfig> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .ok()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    Some(config)
}
