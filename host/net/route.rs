//! Choosing how a request travels: directly, or through the proxy.
//!
//! A proxy that is given a name looks it up itself, where no check of ours sees the answer. So it is
//! given an address that was checked here, unless the caller trusts that very name.

use std::net::IpAddr;
use std::time::Duration;

use http::Uri;

use super::NetError;
use super::proxy::Proxy;
use super::proxy_variables::ProxyVariables;
use super::resolver::{keep_allowed, look_up};
use crate::base::address::AllowedAddresses;

/// How long to wait for the addresses of a name that the proxy may resolve. Behind a proxy, a query
/// for an outside name often gets no answer at all.
const OPTIONAL_LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);

/// Where the name in a request's address may lead. The default is to checked, public addresses.
#[derive(Default)]
pub(crate) struct NameRules {
    pub(crate) addresses: AllowedAddresses,
    /// Whether a proxy may be told the name. That suits only a name that the operator chose exactly.
    pub(crate) proxy_may_resolve: bool,
}

/// How a request reaches its server.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Route {
    Direct,
    /// The proxy is told the host as the request spells it.
    ProxyToHost(Proxy),
    /// The proxy is asked for a tunnel to a checked address, and is not told the name.
    ProxyToAddress(Proxy),
}

/// The route of a request to `uri`. It looks the name up only if a proxy may be needed.
pub(super) async fn choose(
    variables: &ProxyVariables,
    uri: &Uri,
    rules: &NameRules,
) -> Result<Route, NetError> {
    let Some(proxy) = variables.proxy_for(uri)? else {
        return Ok(Route::Direct);
    };
    let host = uri.host().unwrap_or_default();
    if host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok() {
        return Ok(Route::ProxyToHost(proxy));
    }
    let found = if rules.proxy_may_resolve {
        let lookup = tokio::time::timeout(OPTIONAL_LOOKUP_TIMEOUT, look_up(host)).await;
        lookup.unwrap_or(Err(NetError::Dns))
    } else {
        look_up(host).await
    };
    for_name(variables, proxy, rules, found.ok())
}

/// The route to a name that has the addresses `found` on this machine, if it could be looked up.
fn for_name(
    variables: &ProxyVariables,
    proxy: Proxy,
    rules: &NameRules,
    found: Option<Vec<IpAddr>>,
) -> Result<Route, NetError> {
    let Some(found) = found else {
        if rules.proxy_may_resolve {
            return Ok(Route::ProxyToHost(proxy));
        }
        return Err(NetError::UnresolvedBehindProxy);
    };
    let allowed = keep_allowed(&found, &rules.addresses)?;
    if allowed.iter().all(|address| variables.bypasses(*address)) {
        return Ok(Route::Direct);
    }
    // Given the name, the proxy could pick any of its addresses.
    if rules.proxy_may_resolve && allowed.len() == found.len() {
        return Ok(Route::ProxyToHost(proxy));
    }
    Ok(Route::ProxyToAddress(proxy))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_proxy_is_told_only_a_trusted_name_with_no_forbidden_address() {
        let variables = ProxyVariables::of(&[
            ("HTTPS_PROXY", "http://proxy.test:3128"),
            ("NO_PROXY", "10.1.0.0/16"),
        ]);
        let uri = Uri::from_static("https://name.test");
        let proxy = variables.proxy_for(&uri).unwrap().unwrap();
        let to_host = || Ok(Route::ProxyToHost(proxy.clone()));
        let to_address = || Ok(Route::ProxyToAddress(proxy.clone()));
        let private = || Err(NetError::PrivateAddress);

        for (found, if_trusted, otherwise) in [
            (Some("1.1.1.1"), to_host(), to_address()),
            (Some("1.1.1.1 192.168.0.1"), to_address(), to_address()),
            (Some("192.168.0.1"), private(), private()),
            (Some("127.0.0.1"), private(), private()),
            (Some("10.2.0.1"), to_host(), to_address()),
            (Some("10.1.0.1"), Ok(Route::Direct), Ok(Route::Direct)),
            (None, to_host(), Err(NetError::UnresolvedBehindProxy)),
        ] {
            for (proxy_may_resolve, expected) in [(true, if_trusted), (false, otherwise)] {
                let mut rules = NameRules {
                    proxy_may_resolve,
                    ..NameRules::default()
                };
                rules.addresses.ranges.push("10.0.0.0/8".parse().unwrap());
                let addresses =
                    found.map(|found| found.split(' ').map(|text| text.parse().unwrap()).collect());
                let route = for_name(&variables, proxy.clone(), &rules, addresses);
                assert_eq!(route, expected, "{found:?}, trusted: {proxy_may_resolve}");
            }
        }
    }
}
