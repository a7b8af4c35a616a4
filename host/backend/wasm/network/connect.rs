//! Connections. A name is resolved once, and only the addresses that pass are connected to.

use std::collections::HashMap;
use std::error::Error as _;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::BoxFuture;
use http::{Request, Response};
use hyper::body::Incoming;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::dns::Name;
use hyper_util::client::legacy::{self, Client};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use parking_lot::Mutex;
use rustls::{ClientConfig, RootCertStore};
use wasmtime_wasi_http::{Error, WasiBody};

use crate::base::origin::{Origin, OriginPattern, is_public};
use crate::model::Network;

const LOOPBACK: [IpAddr; 2] = [
    IpAddr::V4(Ipv4Addr::LOCALHOST),
    IpAddr::V6(Ipv6Addr::LOCALHOST),
];
const IDLE_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_IDLE_PER_ORIGIN: usize = 4;

/// The private addresses that a grant names, and that a name may therefore lead to.
type Allowed = Arc<[IpAddr]>;
type Pool = Client<HttpsConnector<HttpConnector<Resolver>>, WasiBody>;

/// One pool of connections for each set of allowed addresses, so that no tool inherits a connection that it
/// could not have made.
#[derive(Default)]
pub(in crate::backend) struct Clients {
    tls: OnceLock<Option<ClientConfig>>,
    pools: Mutex<HashMap<Allowed, Pool>>,
}

impl Clients {
    /// Sends a request whose origin is granted.
    pub(super) async fn send(
        &self,
        request: Request<WasiBody>,
        origin: &Origin,
        network: &Network,
    ) -> Result<Response<Incoming>, Error> {
        let tls = self
            .tls
            .get_or_init(tls_config)
            .as_ref()
            .ok_or(Error::TlsProtocolError)?;
        let client = self
            .pools
            .lock()
            .entry(allowed(origin, network))
            .or_insert_with_key(|allowed| {
                let mut tcp = HttpConnector::new_with_resolver(Resolver(allowed.clone()));
                tcp.enforce_http(false);
                tcp.set_nodelay(true);
                let connector = HttpsConnectorBuilder::new()
                    .with_tls_config(tls.clone())
                    .https_or_http()
                    .enable_http1();
                Client::builder(TokioExecutor::new())
                    .pool_timer(TokioTimer::new())
                    .pool_idle_timeout(IDLE_TIMEOUT)
                    .pool_max_idle_per_host(MAX_IDLE_PER_ORIGIN)
                    .build(connector.wrap_connector(tcp))
            })
            .clone();
        client
            .request(request)
            .await
            .map_err(|error| translate(&error))
    }
}

#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but builds in seconds with any C compiler"
)]
fn tls_config() -> Option<ClientConfig> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    let builder =
        ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
    Some(
        builder
            .with_safe_default_protocol_versions()
            .ok()?
            .with_root_certificates(roots)
            .with_no_client_auth(),
    )
}

fn allowed(origin: &Origin, network: &Network) -> Allowed {
    let named = network.granted.iter().filter_map(|pattern| match pattern {
        OriginPattern::Exact(named) if (named.https, named.port) == (origin.https, origin.port) => {
            Some(named)
        }
        _ => None,
    });
    let addresses = named.flat_map(|named| {
        if named.is_localhost() {
            LOOPBACK.to_vec()
        } else {
            Vec::from_iter(named.address())
        }
    });
    addresses.filter(|address| !is_public(*address)).collect()
}

#[derive(Debug, thiserror::Error)]
enum Unresolved {
    #[error("the name leads only to addresses that are not granted")]
    Prohibited,
    #[error(transparent)]
    Lookup(#[from] io::Error),
}

#[derive(Clone)]
struct Resolver(Allowed);

impl tower_service::Service<Name> for Resolver {
    type Response = std::vec::IntoIter<SocketAddr>;
    type Error = Unresolved;
    type Future = BoxFuture<'static, Result<Self::Response, Unresolved>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Unresolved>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, name: Name) -> Self::Future {
        let allowed = self.0.clone();
        Box::pin(async move {
            // RFC 6761 reserves these names for loopback, whatever a resolver would say.
            let is_local =
                name.as_str().trim_end_matches('.').rsplit('.').next() == Some("localhost");
            let mut addresses: Vec<SocketAddr> = match is_local {
                true => LOOPBACK
                    .iter()
                    .map(|address| (*address, 0).into())
                    .collect(),
                false => tokio::net::lookup_host((name.as_str(), 0)).await?.collect(),
            };
            addresses.retain(|address| is_public(address.ip()) || allowed.contains(&address.ip()));
            if addresses.is_empty() {
                Err(Unresolved::Prohibited)
            } else {
                Ok(addresses.into_iter())
            }
        })
    }
}

/// The WASI error nearest to the cause.
fn translate(error: &legacy::Error) -> Error {
    let mut cause = error.source();
    while let Some(current) = cause {
        match (
            current.downcast_ref(),
            current.downcast_ref(),
            current.downcast_ref::<io::Error>().map(io::Error::kind),
        ) {
            (Some(Unresolved::Prohibited), ..) => return Error::DestinationIpProhibited,
            (Some(Unresolved::Lookup(_)), ..) => {
                return Error::DnsError {
                    rcode: None,
                    info_code: None,
                };
            }
            (_, Some(rustls::Error::InvalidCertificate(_)), _) => {
                return Error::TlsCertificateError;
            }
            (_, Some(_), _) => return Error::TlsProtocolError,
            (.., Some(io::ErrorKind::ConnectionRefused)) => return Error::ConnectionRefused,
            (.., Some(io::ErrorKind::TimedOut)) => return Error::ConnectionTimeout,
            _ => {}
        }
        // An `io::Error` skips what it wraps when asked for its source.
        let wrapped = current
            .downcast_ref::<io::Error>()
            .and_then(io::Error::get_ref);
        cause = wrapped
            .map(|wrapped| wrapped as _)
            .or_else(|| current.source());
    }
    if error.is_connect() {
        Error::DestinationUnavailable
    } else {
        Error::ConnectionTerminated
    }
}
