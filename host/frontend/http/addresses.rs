//! The addresses under which the server may be reached.
//!
//! A browser can send requests to any server on its machine or network. Checking `Host` stops DNS
//! rebinding, and checking `Origin` stops the pages of other sites.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use http::header::{HOST, ORIGIN};
use http::uri::Authority;
use http::{HeaderMap, Uri};
use url::Url;

use super::error::{ApiError, ApiErrorCode};
use super::routes;
use crate::base::error::{Error, ErrorKind};
use crate::base::text::excerpt;

/// Where the server listens, and the names that it answers to.
pub(super) struct Addresses {
    local: SocketAddr,
    /// The host names that the server answers to, besides IP addresses.
    names: Vec<String>,
    public: Vec<PublicUrl>,
}

/// An address at which clients reach the server through a proxy or by a name.
struct PublicUrl {
    origin: String,
    /// The URL's host, unless that is this machine's loopback.
    remote_host: Option<String>,
    /// Empty, or a path with no `/` at its end.
    prefix: String,
}

impl PublicUrl {
    fn new(url: &Url) -> Self {
        let is_loopback = match url.host() {
            Some(url::Host::Ipv4(address)) => address.is_loopback(),
            Some(url::Host::Ipv6(address)) => address.is_loopback(),
            Some(url::Host::Domain(name)) => name == "localhost",
            None => false,
        };
        Self {
            origin: url.origin().ascii_serialization(),
            remote_host: url.host_str().filter(|_| !is_loopback).map(str::to_owned),
            prefix: url.path().trim_end_matches('/').to_owned(),
        }
    }
}

impl Addresses {
    /// `local` is the bound socket, and `address` is the `HOST:PORT` that the operator wrote for it.
    pub(super) fn new(
        local: SocketAddr,
        address: &str,
        public_urls: &[String],
    ) -> Result<Self, Error> {
        let mut names = vec!["localhost".to_owned()];
        if let Some((name, _port)) = address.rsplit_once(':') {
            names.push(name.to_owned());
        }
        let mut public = Vec::new();
        for text in public_urls {
            let url = parse_public_url(text).map_err(|cause| {
                ErrorKind::Setup.because(format_args!("`--public-url {}` {cause}", excerpt(text)))
            })?;
            if let Some(domain) = url.domain() {
                names.push(domain.to_owned());
            }
            public.push(PublicUrl::new(&url));
        }
        Ok(Self {
            local,
            names,
            public,
        })
    }

    /// Whether only this machine is meant to reach the server.
    pub(super) fn is_loopback(&self) -> bool {
        self.local.ip().is_loopback() && self.remote_hosts().next().is_none()
    }

    fn remote_hosts(&self) -> impl Iterator<Item = &str> {
        self.public
            .iter()
            .filter_map(|public| public.remote_host.as_deref())
    }

    pub(super) fn local_url(&self) -> String {
        format!("http://{}", self.local)
    }

    /// The address to give a client, with no `/` at its end.
    pub(super) fn url(&self) -> String {
        match self.public_urls().next() {
            Some(url) => url,
            None if self.local.ip().is_unspecified() => {
                format!("http://localhost:{}", self.local.port())
            }
            None => self.local_url(),
        }
    }

    pub(super) fn public_urls(&self) -> impl Iterator<Item = String> {
        self.public
            .iter()
            .map(|public| format!("{}{}", public.origin, public.prefix))
    }

    /// Refuses a request that was sent to another name, as in DNS rebinding, or by another site's page.
    pub(super) fn check(&self, headers: &HeaderMap) -> Result<(), ApiError> {
        let Some(authority) = sole_host_header(headers) else {
            return Err(ApiErrorCode::BadRequest.because("send one well-formed `Host` header"));
        };
        if !self.answers_to(authority.host()) {
            return Err(ApiErrorCode::ForeignHost.because(format_args!(
                "this server does not answer to the name `{}`: the operator can allow it with `--public-url`",
                excerpt(authority.host())
            )));
        }
        for origin in headers.get_all(ORIGIN) {
            let origin = String::from_utf8_lossy(origin.as_bytes());
            if !self.is_own_origin(&origin, &authority) {
                return Err(ApiErrorCode::ForeignOrigin.because(format_args!(
                    "pages from `{}` may not use this server: if that is its own address, the operator can say so \
                     with `--public-url`",
                    excerpt(&origin)
                )));
            }
        }
        Ok(())
    }

    /// Whether a page from `origin` is this server's own, for a request that was sent to `authority`.
    fn is_own_origin(&self, origin: &str, authority: &Authority) -> bool {
        if self
            .public
            .iter()
            .any(|public| public.origin.eq_ignore_ascii_case(origin))
        {
            return true;
        }
        // A public name has only the origins above, so a page under that name without TLS is foreign.
        if self
            .remote_hosts()
            .any(|name| name.eq_ignore_ascii_case(authority.host()))
        {
            return false;
        }
        origin
            .strip_prefix("http://")
            .is_some_and(|rest| authority == rest)
    }

    /// DNS rebinding needs a name, so any IP address is accepted.
    fn answers_to(&self, host: &str) -> bool {
        is_ip_address(host)
            || self
                .names
                .iter()
                .any(|name| name.eq_ignore_ascii_case(host))
    }

    /// What follows a public URL's path in `uri`, for a proxy that does not strip that path.
    /// If several paths match, the longest counts.
    pub(super) fn after_prefix<'a>(&self, uri: &'a Uri) -> Option<&'a str> {
        let target = uri.path_and_query()?.as_str();
        self.public
            .iter()
            .filter(|public| !public.prefix.is_empty())
            .filter_map(|public| target.strip_prefix(&public.prefix))
            .filter(|rest| rest.is_empty() || rest.starts_with(['/', '?']))
            .min_by_key(|rest| rest.len())
    }
}

/// The `Host` header, if there is exactly one and it is well-formed.
fn sole_host_header(headers: &HeaderMap) -> Option<Authority> {
    let mut values = headers.get_all(HOST).into_iter();
    let first = values.next()?;
    if values.next().is_some() {
        return None;
    }
    Authority::try_from(first.as_bytes()).ok()
}

fn is_ip_address(host: &str) -> bool {
    match host.strip_prefix('[') {
        Some(rest) => rest.trim_end_matches(']').parse::<Ipv6Addr>().is_ok(),
        None => host.parse::<Ipv4Addr>().is_ok(),
    }
}

/// Parses `--public-url`. The error completes a sentence that starts with the flag.
fn parse_public_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or("is not an HTTP address: write it like https://tools.example.com")?;
    if url.query().is_some() || url.fragment().is_some() || url.authority().contains('@') {
        return Err("may hold only a scheme, a host, a port and a path".to_owned());
    }
    let first_segment = |path: &str| path.split('/').nth(1).unwrap_or_default().to_owned();
    let segment = first_segment(url.path());
    // A request under such a prefix could not be told from one whose prefix the proxy has stripped.
    let is_taken = routes::table()
        .iter()
        .any(|route| first_segment(route.path) == segment);
    if !segment.is_empty() && is_taken {
        return Err(format!(
            "starts its path with `/{segment}`, as one of the routes does: give the address above it"
        ));
    }
    Ok(url)
}
