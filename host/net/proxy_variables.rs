//! Reading `HTTP_PROXY`, `HTTPS_PROXY` and `NO_PROXY`.
//!
//! hyper-util parses and matches them. On its own it passes over a proxy that it cannot parse, which
//! would send requests out directly, so here such a proxy is an error.

use std::net::{IpAddr, SocketAddr};

use http::Uri;
use hyper_util::client::proxy::matcher::Matcher;

use super::NetError;
use super::proxy::Proxy;
use super::resolver::{is_localhost, is_this_machine};

/// Which proxy serves each scheme, and which hosts are reached without one.
pub(super) struct ProxyVariables {
    http: Result<Option<Proxy>, NetError>,
    https: Result<Option<Proxy>, NetError>,
    /// It intercepts every host that `NO_PROXY` does not name.
    no_proxy: Matcher,
}

impl ProxyVariables {
    pub(super) fn from_env() -> Self {
        Self::read(|name| Some(std::env::var_os(name)?.to_string_lossy().into_owned()))
    }

    #[cfg(test)]
    pub(super) fn of(variables: &[(&str, &str)]) -> Self {
        Self::read(|name| {
            let (_, value) = variables.iter().find(|(known, _)| *known == name)?;
            Some((*value).to_owned())
        })
    }

    fn read(variable: impl Fn(&str) -> Option<String>) -> Self {
        // Under CGI, a request's `Proxy` header arrives as `HTTP_PROXY`.
        let is_cgi = variable("REQUEST_METHOD").is_some();
        let first_set = |names: [&'static str; 2]| {
            names
                .into_iter()
                .filter(|name| !(is_cgi && *name == "HTTP_PROXY"))
                .filter_map(|name| Some((name, variable(name)?.trim().to_owned())))
                .find(|(_, value)| !value.is_empty())
        };
        let proxy = |names| match first_set(names) {
            Some((name, value)) => parse_proxy(&value)
                .map(Some)
                .ok_or(NetError::ProxyVariable(name)),
            None => Ok(None),
        };
        let (_, no_proxy) = first_set(["no_proxy", "NO_PROXY"]).unwrap_or_default();
        Self {
            http: proxy(["http_proxy", "HTTP_PROXY"]),
            https: proxy(["https_proxy", "HTTPS_PROXY"]),
            no_proxy: parse_no_proxy(&no_proxy),
        }
    }

    /// The proxy for a request to `uri`, as far as the text of its host decides that.
    pub(super) fn proxy_for(&self, uri: &Uri) -> Result<Option<Proxy>, NetError> {
        let proxy = match uri.scheme_str() {
            Some("https") => &self.https,
            _ => &self.http,
        };
        if *proxy == Ok(None) {
            return Ok(None);
        }
        let host = uri.host().unwrap_or_default();
        let is_bypassed = match host.trim_matches(['[', ']']).parse() {
            Ok(address) => self.bypasses(address),
            Err(_) => is_localhost(host) || self.no_proxy.intercept(uri).is_none(),
        };
        if is_bypassed { Ok(None) } else { proxy.clone() }
    }

    /// Whether `address` is reached without a proxy.
    pub(super) fn bypasses(&self, address: IpAddr) -> bool {
        let uri = format!("http://{}", SocketAddr::new(address, 80)).parse();
        is_this_machine(address) || uri.is_ok_and(|uri| self.no_proxy.intercept(&uri).is_none())
    }
}

fn parse_proxy(text: &str) -> Option<Proxy> {
    let matcher = Matcher::builder().all(text).build();
    let parsed = matcher.intercept(&Uri::from_static("http://any.invalid"))?;
    let uri = parsed.uri();
    let is_http = matches!(uri.scheme_str(), Some("http" | "https"));
    is_http.then(|| Proxy {
        uri: uri.clone(),
        authorization: parsed.basic_auth().cloned(),
    })
}

/// People also separate the entries with spaces, write `*.name`, and mean addresses too by `*`.
fn parse_no_proxy(text: &str) -> Matcher {
    let entries: Vec<&str> = text
        .split([',', ' '])
        .map(|entry| match entry {
            "*" => "*,0.0.0.0/0,::/0",
            _ => entry.trim_start_matches('*'),
        })
        .collect();
    Matcher::builder()
        .all("http://any.invalid")
        .no(entries.join(","))
        .build()
}

#[cfg(test)]
mod tests {
    use super::*;

    const PROXY: &str = "http://proxy.test:3128/";

    fn proxy_for(variables: &[(&str, &str)], uri: &str) -> Result<Option<String>, NetError> {
        let proxy = ProxyVariables::of(variables).proxy_for(&uri.parse().unwrap())?;
        Ok(proxy.map(|proxy| proxy.uri.to_string()))
    }

    #[test]
    fn each_scheme_has_its_variable_in_either_case() {
        for (variables, is_proxied) in [
            (&[("HTTP_PROXY", " proxy.test:3128 ")][..], true),
            (&[("http_proxy", PROXY), ("HTTP_PROXY", "other.test")], true),
            (&[("http_proxy", ""), ("HTTP_PROXY", PROXY)], true),
            (&[("HTTPS_PROXY", PROXY)], false),
            (&[("HTTP_PROXY", PROXY), ("REQUEST_METHOD", "GET")], false),
        ] {
            let expected = is_proxied.then(|| PROXY.to_owned());
            let proxy = proxy_for(variables, "http://name.test");
            assert_eq!(proxy, Ok(expected), "{variables:?}");
        }
    }

    #[test]
    fn loopback_and_what_no_proxy_names_go_directly() {
        for (no_proxy, host, is_direct) in [
            ("", "localhost", true),
            ("", "app.localhost", true),
            ("", "127.9.9.9", true),
            ("", "[::ffff:127.0.0.1]", true),
            ("", "0.0.0.0", true),
            ("", "10.0.0.1", false),
            ("corp.test", "wiki.corp.test", true),
            ("corp.test", "notcorp.test", false),
            ("a.test *.corp.test", "wiki.corp.test", true),
            ("a.test, 10.0.0.0/8", "10.0.0.1", true),
            ("*", "name.test", true),
            ("*", "[fd12::1]", true),
        ] {
            let variables = [("HTTPS_PROXY", PROXY), ("NO_PROXY", no_proxy)];
            let proxy = proxy_for(&variables, &format!("https://{host}")).unwrap();
            assert_eq!(proxy.is_none(), is_direct, "{host} with `{no_proxy}`");
        }
    }

    #[test]
    fn a_proxy_that_cannot_be_used_is_not_passed_over() {
        for value in ["socks5://proxy.test", "ftp://proxy.test", "proxy .test"] {
            let variables = [("https_proxy", value)];
            assert_eq!(
                proxy_for(&variables, "https://name.test"),
                Err(NetError::ProxyVariable("https_proxy"))
            );
            assert_eq!(proxy_for(&variables, "https://localhost"), Ok(None));
        }
    }
}
