//! Requests that the host makes for itself, to servers that the operator chose.
//!
//! Such a server may be on an intranet. It may also name further addresses, in redirects or in its answers. Those
//! must use HTTPS, so that it cannot steer the host to a service that trusts whoever can reach it.

use std::time::Duration;

use bytes::Bytes;
use http::header::{AUTHORIZATION, LOCATION};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::{BodyExt as _, Full};
use hyper::body::Incoming;
use tokio::time::timeout;
use url::Url;

use super::{Client, NameRules};
use crate::base::address::AllowedAddresses;
use crate::base::origin::Origin;
use crate::base::text::excerpt;
use crate::base::units::{Size, Span};

const MAX_REDIRECTS: usize = 10;
/// How long a server may say nothing.
const PATIENCE: Duration = Duration::from_secs(60);
/// An upload shows no progress, so it gets one more second for each this many bytes.
const SLOWEST_UPLOAD: usize = 32 << 10;

/// A request of the host's own. An error from it names the origin and never the path, which may hold a token.
#[derive(Clone)]
pub(crate) struct OwnRequest {
    method: Method,
    url: Url,
    headers: HeaderMap,
    body: Bytes,
    /// Whether the operator chose a server on this machine, which may then name others here without HTTPS.
    began_on_loopback: bool,
    allows_plain_http: bool,
}

/// The answer to an [`OwnRequest`], with its body still to be read.
pub(crate) struct Reply {
    /// Where the redirects ended.
    pub(crate) url: Url,
    response: Response<Incoming>,
}

impl OwnRequest {
    /// A request for `url`, which the operator's own choice `chosen` has led to.
    pub(crate) fn new(method: Method, url: Url, chosen: &Url) -> Self {
        Self {
            method,
            url,
            headers: HeaderMap::new(),
            body: Bytes::new(),
            began_on_loopback: Origin::of(chosen).is_ok_and(|origin| origin.is_loopback()),
            allows_plain_http: false,
        }
    }

    pub(crate) fn header(mut self, name: HeaderName, value: &'static str) -> Self {
        self.headers.insert(name, HeaderValue::from_static(value));
        self
    }

    pub(crate) fn headers(mut self, headers: &HeaderMap) -> Self {
        self.headers.extend(headers.clone());
        self
    }

    /// Lets the request go anywhere without HTTPS. That suits only a POST, which no redirect takes to another origin.
    pub(crate) fn allow_plain_http(mut self) -> Self {
        self.allows_plain_http = true;
        self
    }

    /// Adds credentials, which no redirect takes to another origin.
    pub(crate) fn authorization(mut self, value: Option<HeaderValue>) -> Self {
        self.headers
            .extend(value.map(|value| (AUTHORIZATION, value)));
        self
    }

    pub(crate) fn body(mut self, body: impl Into<Bytes>) -> Self {
        self.body = body.into();
        self
    }

    pub(crate) fn url(&self) -> &Url {
        &self.url
    }

    /// Sends the request, and follows redirects. Any status is an answer.
    pub(crate) async fn send(mut self, client: &Client) -> Result<Reply, String> {
        for _ in 0..=MAX_REDIRECTS {
            let response = self.send_once(client).await?;
            let Some(next) = self.redirect_target(&response) else {
                let url = self.url;
                return Ok(Reply { url, response });
            };
            if next.origin() != self.url.origin() {
                self.headers.remove(AUTHORIZATION);
            }
            self.url = next;
        }
        Err(format!("{} redirects without end", server_of(&self.url)))
    }

    async fn send_once(&self, client: &Client) -> Result<Response<Incoming>, String> {
        let origin = Origin::of(&self.url)?;
        let is_local = origin.is_loopback() && self.began_on_loopback;
        if !(origin.https || is_local || self.allows_plain_http) {
            return Err(format!(
                "{origin} is plain HTTP, which is only for a server on this machine: use HTTPS"
            ));
        }
        let body = Full::new(self.body.clone()).map_err(Into::into);
        let mut request = Request::new(body.boxed_unsync());
        let target = format!(
            "{origin}{}",
            &self.url[url::Position::BeforePath..url::Position::AfterQuery]
        );
        *request.uri_mut() = target
            .parse()
            .map_err(|_| format!("an address at {origin} is malformed"))?;
        *request.method_mut() = self.method.clone();
        *request.headers_mut() = self.headers.clone();
        if self.method != Method::GET && self.method != Method::HEAD {
            // Some servers insist on a length even where there is no body.
            let length = HeaderValue::from(self.body.len());
            request
                .headers_mut()
                .insert(http::header::CONTENT_LENGTH, length);
        }

        // A mirror may have any address. Its certificate shows that it is the server that was named.
        let rules = NameRules {
            addresses: AllowedAddresses {
                any: true,
                ..AllowedAddresses::default()
            },
            proxy_may_resolve: true,
        };
        let allowed = PATIENCE + Duration::from_secs((self.body.len() / SLOWEST_UPLOAD) as u64);
        match timeout(allowed, client.send(request, rules)).await {
            Ok(sent) => sent.map_err(|error| format!("no answer from {origin}: {error}")),
            Err(_) => Err(format!("no answer from {origin} within {}", Span(allowed))),
        }
    }

    /// A body may hold credentials, so a request that has one is never sent on to another origin.
    fn redirect_target(&self, response: &Response<Incoming>) -> Option<Url> {
        let is_reading = self.method == Method::GET || self.method == Method::HEAD;
        let location = response.headers().get(LOCATION)?.to_str().ok()?;
        let next = self.url.join(location).ok()?;
        let is_followed = match response.status().as_u16() {
            301..=303 => is_reading,
            307 | 308 => is_reading || next.origin() == self.url.origin(),
            _ => false,
        };
        is_followed.then_some(next)
    }
}

impl Reply {
    pub(crate) fn status(&self) -> StatusCode {
        self.response.status()
    }

    /// Each value of a header that is text.
    pub(crate) fn headers(&self, name: HeaderName) -> impl Iterator<Item = &str> {
        let values = self.response.headers().get_all(name).into_iter();
        values.filter_map(|value| value.to_str().ok())
    }

    /// Says which server gave which status.
    pub(crate) fn refusal(&self) -> String {
        format!("{} answered {}", server_of(&self.url), self.status())
    }

    /// Hands each part of the body to `receive`, unless the whole is larger than `limit`.
    pub(crate) async fn read(
        self,
        limit: Size,
        mut receive: impl FnMut(&[u8]) -> Result<(), String>,
    ) -> Result<(), String> {
        let server = server_of(&self.url);
        let too_large = || format!("the answer from {server} is larger than {limit}");
        let mut body = self.response.into_body();
        if http_body::Body::size_hint(&body).lower() > limit.0 {
            return Err(too_large());
        }
        let mut received = 0;
        loop {
            let frame = match timeout(PATIENCE, body.frame()).await {
                Ok(None) => return Ok(()),
                Ok(Some(Ok(frame))) => frame,
                _ => return Err(format!("the answer from {server} broke off: try again")),
            };
            let Some(chunk) = frame.data_ref() else {
                continue;
            };
            received += chunk.len() as u64;
            if received > limit.0 {
                return Err(too_large());
            }
            receive(chunk)?;
        }
    }

    pub(crate) async fn bytes(self, limit: Size) -> Result<Vec<u8>, String> {
        let mut bytes = Vec::new();
        let append = |chunk: &[u8]| {
            bytes.extend_from_slice(chunk);
            Ok(())
        };
        self.read(limit, append).await?;
        Ok(bytes)
    }
}

fn server_of(url: &Url) -> String {
    excerpt(&url.origin().ascii_serialization())
}
