//! Enforcing `secrets`: the host adds a secret to a request after the guest has made it, and redacts any
//! echo of it from the response before the guest can read that.

use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::header::ACCEPT_ENCODING;
use http::{HeaderMap, HeaderValue, Response};
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt as _;
use url::form_urlencoded;
use wasmtime_wasi_http::{Error, WasiBody};

use crate::base::origin::Origin;
use crate::base::text::excerpt;
use crate::model::{HeldSecret, Placement};
use crate::policy::Redactor;

/// The secrets of one call.
pub(super) struct Secrets<'a> {
    pub(super) held: &'a [HeldSecret],
    pub(super) redactor: Option<&'a Arc<Redactor>>,
}

impl Secrets<'_> {
    /// The places in a request to `origin` where a secret would replace a value of the guest's own.
    pub(super) fn conflicts(
        &self,
        origin: &Origin,
        headers: &HeaderMap,
        query: Option<&str>,
    ) -> Vec<Placement> {
        let has_own_value = |placement: &Placement| match placement {
            Placement::Header(name) => headers
                .get_all(name)
                .iter()
                .any(|value| !value.to_str().is_ok_and(HeldSecret::is_placeholder)),
            Placement::Query(key) => form_urlencoded::parse(query.unwrap_or_default().as_bytes())
                .any(|(name, value)| name == *key && !HeldSecret::is_placeholder(&value)),
        };
        self.held
            .iter()
            .filter(|secret| secret.origin == *origin && has_own_value(&secret.placement))
            .map(|secret| secret.placement.clone())
            .collect()
    }

    /// The places in a request to `origin` that hold a placeholder, and will get no secret.
    pub(super) fn misplaced(
        &self,
        origin: &Origin,
        headers: &HeaderMap,
        query: Option<&str>,
    ) -> Vec<Placement> {
        if self.held.is_empty() {
            return Vec::new();
        }
        let in_headers = headers
            .iter()
            .filter(|(_, value)| value.to_str().is_ok_and(HeldSecret::is_placeholder))
            .map(|(name, _)| Placement::Header(name.clone()));
        let in_query = form_urlencoded::parse(query.unwrap_or_default().as_bytes())
            .filter(|(_, value)| HeldSecret::is_placeholder(value))
            .map(|(name, _)| Placement::Query(excerpt(&name)));
        let is_filled = |placement: &Placement| {
            let mut held = self.held.iter();
            held.any(|secret| secret.origin == *origin && secret.placement == *placement)
        };
        in_headers
            .chain(in_query)
            .filter(|placement| !is_filled(placement))
            .collect()
    }

    /// Adds the secrets that belong to `origin` to the headers and the query of a request.
    pub(super) fn add_to_request(
        &self,
        origin: &Origin,
        headers: &mut HeaderMap,
        query: &mut Option<String>,
    ) -> Result<(), Error> {
        for secret in self.held.iter().filter(|secret| secret.origin == *origin) {
            let value = format!("{}{}", secret.prefix, secret.value.expose());
            match &secret.placement {
                Placement::Header(name) => {
                    let mut value =
                        HeaderValue::try_from(value).map_err(|_| Error::HttpRequestUriInvalid)?;
                    value.set_sensitive(true);
                    headers.insert(name, value);
                }
                Placement::Query(key) => {
                    *query = Some(with_parameter(query.as_deref(), key, &value))
                }
            }
            // An echo in a compressed body could not be redacted.
            headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        }
        Ok(())
    }

    /// Redacts the headers and the body of any response to a plugin that has secrets.
    pub(super) fn redact_response(&self, mut response: Response<WasiBody>) -> Response<WasiBody> {
        let Some(redactor) = self.redactor.filter(|_| !self.held.is_empty()) else {
            return response;
        };
        for value in response.headers_mut().values_mut() {
            let mut bytes = value.as_bytes().to_vec();
            redactor.redact_bytes(&mut bytes);
            *value = HeaderValue::from_bytes(&bytes).unwrap_or(HeaderValue::from_static(""));
        }
        response.map(|inner| {
            let body = RedactedBody {
                inner,
                redactor: redactor.clone(),
                held_back: Vec::new(),
                has_ended: false,
            };
            body.boxed_unsync()
        })
    }
}

/// `query` with `key` set to `value`. The other parameters keep the guest's own encoding.
fn with_parameter(query: Option<&str>, key: &str, value: &str) -> String {
    let sets_key =
        |pair: &str| form_urlencoded::parse(pair.as_bytes()).any(|(name, _)| name == key);
    let pairs = query.into_iter().flat_map(|query| query.split('&'));
    let others: Vec<&str> = pairs.filter(|pair| !sets_key(pair)).collect();
    form_urlencoded::Serializer::new(others.join("&"))
        .append_pair(key, value)
        .finish()
}

/// A response's body with secrets redacted, however the server splits it into chunks.
struct RedactedBody {
    inner: WasiBody,
    redactor: Arc<Redactor>,
    /// The end of the last chunk, which the next chunk could complete to a secret.
    held_back: Vec<u8>,
    has_ended: bool,
}

impl RedactedBody {
    /// Takes in a chunk, and gives the bytes that are now safe to pass on.
    fn push(&mut self, chunk: &[u8]) -> Bytes {
        let mut bytes = mem::take(&mut self.held_back);
        bytes.extend_from_slice(chunk);
        self.redactor.redact_bytes(&mut bytes);
        let safe_len = bytes.len() - self.redactor.undecided_len(&bytes);
        self.held_back = bytes.split_off(safe_len);
        bytes.into()
    }
}

impl Body for RedactedBody {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        while !self.has_ended {
            let frame = ready!(Pin::new(&mut self.inner).poll_frame(context)).transpose()?;
            // Trailers could echo a secret too. They are rare, so they are dropped.
            let Some(chunk) = frame.and_then(|frame| frame.into_data().ok()) else {
                self.has_ended = true;
                break;
            };
            let safe = self.push(&chunk);
            if !safe.is_empty() {
                return Poll::Ready(Some(Ok(Frame::data(safe))));
            }
        }
        if self.held_back.is_empty() {
            return Poll::Ready(None);
        }
        let rest = mem::take(&mut self.held_back);
        Poll::Ready(Some(Ok(Frame::data(rest.into()))))
    }

    fn is_end_stream(&self) -> bool {
        self.held_back.is_empty() && (self.has_ended || self.inner.is_end_stream())
    }

    fn size_hint(&self) -> SizeHint {
        if self.held_back.is_empty() {
            self.inner.size_hint()
        } else {
            SizeHint::default()
        }
    }
}
