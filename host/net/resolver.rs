//! Looking names up, and keeping only the addresses that may be connected to.
//!
//! The connector uses exactly the addresses that were checked here, so a name cannot pass the check
//! with one address and then lead to another.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use hyper_util::client::legacy::connect::dns::Name;

use super::NetError;
use crate::base::origin::is_public;

/// A resolver that gives public addresses, and the private ones that it was told to allow.
#[derive(Clone)]
pub(super) struct Resolver {
    allowed: Arc<[IpAddr]>,
}

impl Resolver {
    pub(super) fn new(allowed: Arc<[IpAddr]>) -> Self {
        Self { allowed }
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
        let allowed = self.allowed.clone();
        Box::pin(async move {
            let mut addresses = look_up(name.as_str()).await.map_err(|_| NetError::Dns)?;
            addresses.retain(|address| is_public(address.ip()) || allowed.contains(&address.ip()));
            if addresses.is_empty() {
                return Err(NetError::PrivateAddress);
            }
            Ok(addresses.into_iter())
        })
    }
}

/// The addresses of `name`. Their port is 0, which the connector replaces.
async fn look_up(name: &str) -> io::Result<Vec<SocketAddr>> {
    // RFC 6761 reserves the names under `localhost` for loopback, whatever a resolver would say.
    let top_level = name.trim_end_matches('.').rsplit('.').next();
    if top_level == Some("localhost") {
        return Ok(vec![
            (Ipv4Addr::LOCALHOST, 0).into(),
            (Ipv6Addr::LOCALHOST, 0).into(),
        ]);
    }
    Ok(tokio::net::lookup_host((name, 0)).await?.collect())
}
