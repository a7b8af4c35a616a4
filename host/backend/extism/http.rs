//! Extism's `http_request`, which sends a whole request and gives the whole body of the response.
//!
//! Plugins expect their host to follow redirects. Each hop goes through the same sender as a component's
//! request, so each is checked against the grant and gets only its own origin's secrets.

use std::collections::BTreeMap;

use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, AUTHORIZATION, CONTENT_TYPE, COOKIE, LOCATION};
use http::{HeaderMap, HeaderName, Method, Request, Response, StatusCode};
use http_body_util::BodyExt as _;
use serde::Deserialize;
use url::Url;
use wasmtime::Result;
use wasmtime_wasi_http::WasiBody;

use crate::backend::capability::{CONNECTION_HEADERS, HttpSender, whole_body};
use crate::backend::wasm::{Guest, failed};
use crate::base::text::excerpt;
use crate::model::CallError;

/// The JSON that holds a request's address and headers.
const MAX_HEAD_LEN: usize = 64 << 10;
const MAX_HEADERS: usize = 256;
const MAX_REDIRECTS: usize = 10;

/// A request's head as the guest writes it.
#[derive(Deserialize)]
struct Head {
    url: String,
    method: Option<String>,
    #[serde(alias = "header")]
    headers: Option<BTreeMap<String, String>>,
}

/// The request for the next hop.
struct Outgoing {
    url: Url,
    method: Method,
    headers: HeaderMap,
    body: Bytes,
}

/// Sends the request in these two blocks, and gives a block with the body of the response.
///
/// Extism has no way to tell a guest that a request failed, so a failure ends the call.
pub(super) async fn request(guest: &mut Guest, head: u64, body: u64) -> Result<u64> {
    let mut outgoing = Outgoing::parse(guest.block(head)?)
        .map_err(|cause| failed(format!("the tool made a malformed request: {cause}")))?;
    // The host's copy of either body counts as the call's memory for as long as it is held.
    let sent_len = guest.block(body)?.len();
    guest.memory.reserve(sent_len)?;
    outgoing.body = Bytes::copy_from_slice(guest.block(body)?);
    guest.extism.call.blocks.free(head);
    guest.extism.call.blocks.free(body);

    let response = outgoing.send(guest.sender.clone()).await?;
    guest.memory.release(sent_len);
    let (head, mut body) = response.into_parts();
    guest.extism.call.http_status = head.status.as_u16();
    guest.extism.call.http_headers = headers_as_json(&head.headers)?;

    let mut received = Vec::new();
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|error| request_failed(&error))?;
        if let Some(chunk) = frame.data_ref() {
            guest.memory.reserve(chunk.len())?;
            received.extend_from_slice(chunk);
        }
    }
    guest.memory.release(received.len());
    guest.new_block(&received)
}

impl Outgoing {
    fn parse(json: &[u8]) -> Result<Self, String> {
        if json.len() > MAX_HEAD_LEN {
            return Err("its address and headers are too long".to_owned());
        }
        let head: Head = serde_json::from_slice(json).map_err(|error| error.to_string())?;
        let invalid = |text: &str, what: &str| format!("`{}` is not {what}", excerpt(text));
        let url = Url::parse(&head.url).map_err(|_| invalid(&head.url, "an absolute URL"))?;
        let method = head.method.as_deref().unwrap_or("GET").to_ascii_uppercase();
        let method = method.parse().map_err(|_| invalid(&method, "a method"))?;

        let written = head.headers.unwrap_or_default();
        if written.len() > MAX_HEADERS {
            return Err(format!("it has more than {MAX_HEADERS} headers"));
        }
        let mut headers = HeaderMap::new();
        for (name, value) in &written {
            let (Ok(header), Ok(value)) = (name.parse::<HeaderName>(), value.parse()) else {
                return Err(invalid(name, "a valid header"));
            };
            // The body is passed on as it comes, so it must not be compressed.
            if header != ACCEPT_ENCODING && !CONNECTION_HEADERS.contains(&header.as_str()) {
                headers.insert(header, value);
            }
        }
        Ok(Self {
            url,
            method,
            headers,
            body: Bytes::new(),
        })
    }

    /// Gives the first response that is not a redirect.
    async fn send(mut self, sender: HttpSender) -> Result<Response<WasiBody>, CallError> {
        for _ in 0..=MAX_REDIRECTS {
            let request = self.to_request().map_err(|error| request_failed(&error))?;
            let sent = sender.send(request).await;
            let response = sent.map_err(|error| request_failed(&error))?;
            match self.redirect_target(&response) {
                Some(target) => self.follow(response.status(), target),
                None => return Ok(response),
            }
        }
        Err(request_failed(&format_args!(
            "it was redirected more than {MAX_REDIRECTS} times"
        )))
    }

    fn to_request(&self) -> http::Result<Request<WasiBody>> {
        let mut request = Request::builder()
            .method(self.method.clone())
            .uri(self.url.as_str())
            .body(whole_body(self.body.clone()))?;
        request.headers_mut().clone_from(&self.headers);
        Ok(request)
    }

    fn redirect_target(&self, response: &Response<WasiBody>) -> Option<Url> {
        if !matches!(response.status().as_u16(), 301..=303 | 307 | 308) {
            return None;
        }
        let location = response.headers().get(LOCATION)?.to_str().ok()?;
        self.url.join(location).ok()
    }

    /// Becomes the request for `target`, as a browser's would.
    fn follow(&mut self, status: StatusCode, target: Url) {
        let becomes_get = match status {
            StatusCode::MOVED_PERMANENTLY | StatusCode::FOUND => self.method == Method::POST,
            StatusCode::SEE_OTHER => self.method != Method::HEAD,
            _ => false,
        };
        if becomes_get {
            self.method = Method::GET;
            self.body = Bytes::new();
            self.headers.remove(CONTENT_TYPE);
        }
        if target.origin() != self.url.origin() {
            self.headers.remove(AUTHORIZATION);
            self.headers.remove(COOKIE);
        }
        self.url = target;
    }
}

/// Of several values for one header, the last is given.
fn headers_as_json(headers: &HeaderMap) -> serde_json::Result<String> {
    let by_name: BTreeMap<_, _> = headers
        .iter()
        .map(|(name, value)| (name.as_str(), String::from_utf8_lossy(value.as_bytes())))
        .collect();
    serde_json::to_string(&by_name)
}

fn request_failed(cause: &dyn std::fmt::Display) -> CallError {
    failed(format!("a request of the tool's failed: {cause}"))
}
