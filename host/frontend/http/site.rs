//! The names by which the server may be reached, which keep other sites' pages away from it.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use http::header::{HOST, ORIGIN};
use http::uri::Authority;
use http::{HeaderMap, Uri};
use url::Url;

use super::failure::{Code, Failure};
use super::routes;
use crate::base::error::{Error, ErrorKind};
use crate::base::text::excerpt;

pub(super) struct Site {
    local: SocketAddr,
    /// The host names that it answers to, besides addresses.
    names: Vec<String>,
    public: Option<PublicUrl>,
}

struct PublicUrl {
    origin: String,
    /// Its host, unless that is this machine.
    name: Option<String>,
    /// Empty, or a path with no `/` at its end.
    prefix: String,
}

impl Site {
    pub(super) fn new(
        local: SocketAddr,
        address: &str,
        public_url: Option<&str>,
    ) -> Result<Self, Error> {
        let mut names = vec!["localhost".to_owned()];
        names.extend(address.rsplit_once(':').map(|(name, _)| name.to_owned()));
        let public = public_url.map(|text| {
            let url = parse_public_url(text).map_err(|cause| {
                ErrorKind::Setup.because(format_args!("`--public-url {}` {cause}", excerpt(text)))
            })?;
            names.extend(url.domain().map(str::to_owned));
            let is_loopback = match url.host() {
                Some(url::Host::Ipv4(address)) => address.is_loopback(),
                Some(url::Host::Ipv6(address)) => address.is_loopback(),
                name => name == Some(url::Host::Domain("localhost")),
            };
            Ok(PublicUrl {
                origin: url.origin().ascii_serialization(),
                name: url.host_str().filter(|_| !is_loopback).map(str::to_owned),
                prefix: url.path().trim_end_matches('/').to_owned(),
            })
        });
        let public = public.transpose()?;
        Ok(Self {
            local,
            names,
            public,
        })
    }

    pub(super) fn is_loopback(&self) -> bool {
        self.local.ip().is_loopback()
            && self
                .public
                .as_ref()
                .is_none_or(|public| public.name.is_none())
    }

    pub(super) fn local_url(&self) -> String {
        format!("http://{}", self.local)
    }

    /// The address to give a client, with no `/` at its end.
    pub(super) fn url(&self) -> String {
        match self.public_url() {
            Some(url) => url,
            None if self.local.ip().is_unspecified() => {
                format!("http://localhost:{}", self.local.port())
            }
            None => self.local_url(),
        }
    }

    pub(super) fn public_url(&self) -> Option<String> {
        self.public
            .as_ref()
            .map(|public| format!("{}{}", public.origin, public.prefix))
    }

    /// Refuses a request that was sent to another name, as in DNS rebinding, or by another site's page.
    pub(super) fn check(&self, headers: &HeaderMap) -> Result<(), Failure> {
        let mut hosts = headers
            .get_all(HOST)
            .into_iter()
            .map(|host| Authority::try_from(host.as_bytes()));
        let (Some(Ok(authority)), None) = (hosts.next(), hosts.next()) else {
            return Err(Code::BadRequest.because("send one well-formed `Host` header"));
        };
        if !self.answers_to(authority.host()) {
            return Err(Code::ForeignHost.because(format_args!(
                "this server does not answer to the name `{}`: the operator can allow it with `--public-url`",
                excerpt(authority.host())
            )));
        }
        let is_own = |origin: &str| match &self.public {
            Some(public) if public.origin.eq_ignore_ascii_case(origin) => true,
            // The public name has one origin, so that its page without TLS does not count.
            Some(public)
                if public
                    .name
                    .as_ref()
                    .is_some_and(|name| name.eq_ignore_ascii_case(authority.host())) =>
            {
                false
            }
            _ => origin
                .strip_prefix("http://")
                .is_some_and(|rest| authority == *rest),
        };
        match headers.get_all(ORIGIN).into_iter().find(|origin| !origin.to_str().is_ok_and(is_own)) {
            Some(origin) => Err(Code::ForeignOrigin.because(format_args!(
                "pages from `{}` may not use this server: if that is its own address, the operator can say so \
                 with `--public-url`",
                excerpt(&String::from_utf8_lossy(origin.as_bytes()))
            ))),
            None => Ok(()),
        }
    }

    /// Only a name can be made to point here from elsewhere, so any address will do.
    fn answers_to(&self, host: &str) -> bool {
        host.parse::<Ipv4Addr>().is_ok()
            || host
                .strip_prefix('[')
                .is_some_and(|rest| rest.trim_end_matches(']').parse::<Ipv6Addr>().is_ok())
            || self
                .names
                .iter()
                .any(|name| name.eq_ignore_ascii_case(host))
    }

    /// What follows the public URL's path in `uri`, for a proxy that leaves that path on.
    pub(super) fn after_prefix<'a>(&self, uri: &'a Uri) -> Option<&'a str> {
        let prefix = self
            .public
            .as_ref()
            .map(|public| &*public.prefix)
            .filter(|prefix| !prefix.is_empty())?;
        let rest = uri.path_and_query()?.as_str().strip_prefix(prefix)?;
        (rest.is_empty() || rest.starts_with(['/', '?'])).then_some(rest)
    }
}

fn parse_public_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or("is not an HTTP address: write it like https://tools.example.com")?;
    if url.query().is_some() || url.fragment().is_some() || url.authority().contains('@') {
        return Err("may hold only a scheme, a host, a port and a path".to_owned());
    }
    let first_segment = |path: &str| path.split('/').nth(1).unwrap_or_default().to_owned();
    let segment = first_segment(url.path());
    if !segment.is_empty()
        && routes::table()
            .iter()
            .any(|route| first_segment(route.path) == segment)
    {
        return Err(format!(
            "starts its path with `/{segment}`, as one of the routes does: give the address above it"
        ));
    }
    Ok(url)
}
