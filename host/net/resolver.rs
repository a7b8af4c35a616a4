//! Looking names up, and keeping only the addresses that may be connected to.
//!
//! The connector uses exactly the addresses that were checked here, so a name cannot pass the check
//! with one address and then lead to another.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use hyper_util::client::legacy::connect::dns::Name;

use super::NetError;
use crate::base::address::{AllowedAddresses, is_internal};

/// A resolver that gives public addresses, and the private ones that it was told to allow.
#[derive(Clone)]
pub(super) struct Resolver {
    allowed: Arc<AllowedAddresses>,
}

impl Resolver {
    pub(super) fn new(allowed: AllowedAddresses) -> Self {
        Self {
            allowed: Arc::new(allowed),
        }
    }

    pub(super) async fn resolve(&self, name: &str) -> Result<Vec<IpAddr>, NetError> {
        keep_allowed(&look_up(name).await?, &self.allowed)
    }
}

impl tower_service::Service<Name> for Resolver {
    type Response = std::vec::IntoIter<SocketAddr>;
    type Error = NetError;
    type Future = BoxFuture<'static, Result<Self::Response, NetError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), NetError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, name: Name) -> Self::Future {
        let resolver = self.clone();
        Box::pin(async move {
            let addresses = resolver.resolve(name.as_str()).await?;
            // The connector replaces the port.
            let sockets = addresses.into_iter().map(|ip| SocketAddr::new(ip, 0));
            Ok(sockets.collect::<Vec<_>>().into_iter())
        })
    }
}

/// The addresses of `name`, unchecked.
pub(super) async fn look_up(name: &str) -> Result<Vec<IpAddr>, NetError> {
    if is_localhost(name) {
        return Ok(vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]);
    }
    let found = tokio::net::lookup_host((name, 0)).await;
    let sockets = found.map_err(|_| NetError::Dns)?;
    Ok(sockets.map(|socket| socket.ip()).collect())
}

/// Those of a name's addresses that are allowed. It fails if there are none.
pub(super) fn keep_allowed(
    found: &[IpAddr],
    allowed: &AllowedAddresses,
) -> Result<Vec<IpAddr>, NetError> {
    let mut kept = found.to_vec();
    kept.retain(|address| allowed.contains(*address));
    if !kept.is_empty() {
        Ok(kept)
    } else if found.iter().copied().any(is_internal) {
        Err(NetError::PrivateAddress)
    } else {
        Err(NetError::ReservedAddress)
    }
}

/// RFC 6761 reserves the names under `localhost` for loopback, whatever a resolver would say.
pub(super) fn is_localhost(name: &str) -> bool {
    name.trim_end_matches('.').rsplit('.').next() == Some("localhost")
}

/// Whether `address` means whichever machine connects to it.
pub(super) fn is_this_machine(address: IpAddr) -> bool {
    let address = address.to_canonical();
    address.is_loopback() || address.is_unspecified()
}
