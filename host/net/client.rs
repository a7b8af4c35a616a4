//! Sending requests over pooled connections.

use std::collections::HashMap;
use std::sync::OnceLock;
use std::time::Duration;

use http::header::USER_AGENT;
use http::{HeaderValue, Request, Response};
use hyper::body::Incoming;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy;
use hyper_util::client::legacy::connect::dns::GaiResolver;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use parking_lot::Mutex;
use rustls::ClientConfig;

use super::connector::{Connector, tcp_connector};
use super::proxy::ProxyDialer;
use super::proxy_variables::ProxyVariables;
use super::resolver::Resolver;
use super::route::{self, NameRules, Route};
use super::{Body, DEFAULT_USER_AGENT, NetError};
use crate::base::address::AllowedAddresses;
use crate::base::tls;

const IDLE_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_IDLE_PER_ORIGIN: usize = 4;

type Pool = legacy::Client<HttpsConnector<Connector>, Body>;

/// An HTTP client that follows no redirect. It does no work until its first request.
#[derive(Default)]
pub(crate) struct Client {
    /// `None` if TLS could not be set up.
    environment: OnceLock<Option<Environment>>,
    /// Each route and set of allowed addresses has a pool of its own, so that no caller inherits a
    /// connection that it could not have made.
    pools: Mutex<HashMap<(Route, AllowedAddresses), Pool>>,
}

/// What the client takes from the system: its certificates and its proxies.
struct Environment {
    tls: ClientConfig,
    proxies: ProxyVariables,
    dialer: ProxyDialer,
}

impl Client {
    /// Sends `request`, if the name in its address leads where `rules` allow.
    ///
    /// An address that the request spells out is not checked here, since the caller can see it.
    pub(crate) async fn send(
        &self,
        mut request: Request<Body>,
        rules: NameRules,
    ) -> Result<Response<Incoming>, NetError> {
        let environment = self.environment.get_or_init(Environment::load);
        let environment = environment.as_ref().ok_or(NetError::Tls)?;
        request
            .headers_mut()
            .entry(USER_AGENT)
            .or_insert(HeaderValue::from_static(DEFAULT_USER_AGENT));

        let route = route::choose(&environment.proxies, request.uri(), &rules).await?;
        if let Route::ProxyToHost(proxy) = &route
            && request.uri().scheme_str() == Some("http")
        {
            return proxy.forward(&environment.dialer, request).await;
        }
        let pool = self
            .pools
            .lock()
            .entry((route, rules.addresses))
            .or_insert_with_key(|(route, allowed)| environment.new_pool(route, allowed))
            .clone();
        pool.request(request).await.map_err(NetError::from)
    }
}

impl Environment {
    fn load() -> Option<Self> {
        let tls = tls_config()?;
        Some(Self {
            proxies: ProxyVariables::from_env(),
            dialer: with_tls(&tls, tcp_connector(GaiResolver::new())),
            tls,
        })
    }

    fn new_pool(&self, route: &Route, allowed: &AllowedAddresses) -> Pool {
        let connector = Connector {
            route: route.clone(),
            resolver: Resolver::new(allowed.clone()),
            dialer: self.dialer.clone(),
        };
        legacy::Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(IDLE_TIMEOUT)
            .pool_max_idle_per_host(MAX_IDLE_PER_ORIGIN)
            .build(with_tls(&self.tls, connector))
    }
}

/// The same connector, with TLS for each `https` address.
fn with_tls<C>(tls: &ClientConfig, connector: C) -> HttpsConnector<C> {
    HttpsConnectorBuilder::new()
        .with_tls_config(tls.clone())
        .https_or_http()
        .enable_http1()
        .wrap_connector(connector)
}

fn tls_config() -> Option<ClientConfig> {
    let builder = tls::client_builder().ok()?;
    Some(
        builder
            .with_root_certificates(tls::system_roots())
            .with_no_client_auth(),
    )
}
