//! A program's HTTP requests. The grant and the secrets apply to them as to any other guest's.
//!
//! A request is driven only while a call waits for the program. One that outlasts its call goes on with the next.

use std::collections::HashMap;

use bytes::Bytes;
use futures_util::future::Either;
use futures_util::stream::{self, AbortHandle, BoxStream, SelectAll};
use futures_util::{FutureExt as _, StreamExt as _, TryStreamExt as _};
use http::header::CONTENT_LENGTH;
use http::{HeaderName, HeaderValue, Method, Request, Response};
use http_body_util::BodyExt as _;
use hyper::ext::ReasonPhrase;
use wasmtime_wasi_http::{Error, WasiBody};

use super::bindings::Message;
use super::protocol::{Event, RequestHead};
use crate::backend::capability::{CONNECTION_HEADERS, describe_failure, whole_body};
use crate::backend::wasm::Guest;
use crate::model::CallError;

/// One step of a request.
enum Step {
    Response(http::response::Parts),
    Chunk(Bytes),
    End,
    Failure(Error),
}

#[derive(Default)]
pub(super) struct Requests {
    steps: SelectAll<BoxStream<'static, (u32, Step)>>,
    /// The requests that have not ended, by the engine's numbers.
    open: HashMap<u32, AbortHandle>,
    has_been_used: bool,
}

impl Requests {
    pub(super) fn has_been_used(&self) -> bool {
        self.has_been_used
    }

    pub(super) fn start(
        &mut self,
        guest: &Guest,
        head: RequestHead,
        body: Vec<u8>,
    ) -> Result<(), CallError> {
        self.has_been_used = true;
        let limit = guest.invocation.context.limits.handles;
        if self.open.len() >= limit.get().into() {
            return Err(CallError::over_limit("handles", limit));
        }
        // The host's copy of the body counts as the caller's memory until it has been sent.
        let mut claim = guest.memory.separate_claim();
        claim.grow(body.len())?;

        let id = head.id;
        let sender = guest.sender.clone();
        let sending = async move {
            let _claim = claim;
            sender.send(to_request(head, body)?).await
        };
        let steps = sending.map(steps_of).flatten_stream();
        let (steps, abort) = stream::abortable(steps.map(move |step| (id, step)));
        self.steps.push(steps.boxed());
        if let Some(same_number) = self.open.insert(id, abort) {
            same_number.abort();
        }
        Ok(())
    }

    pub(super) fn abort(&mut self, id: u32) {
        if let Some(request) = self.open.remove(&id) {
            request.abort();
        }
    }

    /// Ends every request, and gives the events that tell the engine so.
    pub(super) fn abort_all(&mut self) -> impl Iterator<Item = Message> {
        self.steps.clear();
        let ids = self.open.drain().map(|(id, _)| id);
        ids.map(|id| to_event(id, Step::Failure(Error::ConnectionTerminated)))
    }

    /// Waits for the next step of any request. There is none if no request is open.
    pub(super) async fn next_event(&mut self) -> Option<Message> {
        let (id, step) = self.steps.next().await?;
        if matches!(step, Step::End | Step::Failure(_)) {
            self.abort(id);
        }
        Some(to_event(id, step))
    }
}

fn to_request(head: RequestHead, body: Vec<u8>) -> Result<Request<WasiBody>, Error> {
    let mut request = Request::builder().method(&*head.method).uri(head.url);
    // Node gives the length of an empty body too, and some servers refuse a POST without one.
    let expects_body = [Method::POST, Method::PUT, Method::PATCH]
        .iter()
        .any(|method| *method == *head.method);
    if expects_body || !body.is_empty() {
        request = request.header(CONTENT_LENGTH, body.len());
    }
    for (name, value) in head.headers {
        let name = HeaderName::try_from(name).map_err(|_| Error::HttpRequestUriInvalid)?;
        let bytes: Vec<u8> = value.chars().map(|byte| byte as u8).collect();
        if !CONNECTION_HEADERS.contains(&name.as_str()) {
            request = request.header(name, bytes);
        }
    }
    let request = request.body(whole_body(body.into()));
    request.map_err(|_| Error::HttpRequestUriInvalid)
}

fn steps_of(sent: Result<Response<WasiBody>, Error>) -> impl stream::Stream<Item = Step> {
    let (head, body) = match sent {
        Ok(response) => response.into_parts(),
        Err(error) => return Either::Left(stream::iter([Step::Failure(error)])),
    };
    let chunks = body
        .into_data_stream()
        .try_filter(|chunk| std::future::ready(!chunk.is_empty()))
        .map(|chunk| chunk.map_or_else(Step::Failure, Step::Chunk));
    let steps = stream::iter([Step::Response(head)]).chain(chunks);
    Either::Right(steps.chain(stream::iter([Step::End])))
}

fn to_event(id: u32, step: Step) -> Message {
    let (event, body) = match step {
        Step::Response(head) => (response_event(id, &head), Vec::new()),
        Step::Chunk(chunk) => (Event::Chunk { id }, chunk.into()),
        Step::End => (Event::End { id }, Vec::new()),
        Step::Failure(error) => {
            let code = node_code(&error);
            let message = describe_failure(&error);
            (Event::Failure { id, code, message }, Vec::new())
        }
    };
    event.with_body(body)
}

fn response_event(id: u32, head: &http::response::Parts) -> Event<'static> {
    let as_text = |bytes: &[u8]| bytes.iter().copied().map(char::from).collect::<String>();
    let header =
        |(name, value): (&HeaderName, &HeaderValue)| (name.to_string(), as_text(value.as_bytes()));
    let status_text = match head.extensions.get::<ReasonPhrase>() {
        Some(unusual) => as_text(unusual.as_bytes()),
        None => head
            .status
            .canonical_reason()
            .unwrap_or_default()
            .to_owned(),
    };
    Event::Response {
        id,
        status: head.status.as_u16(),
        status_text,
        headers: head.headers.iter().map(header).collect(),
    }
}

/// Libraries decide by this whether to try again.
fn node_code(error: &Error) -> &'static str {
    match error {
        Error::HttpRequestDenied | Error::DestinationIpProhibited => "EACCES",
        Error::HttpRequestUriInvalid => "EINVAL",
        Error::DnsError { .. } => "ENOTFOUND",
        Error::TlsCertificateError => "UNABLE_TO_VERIFY_LEAF_SIGNATURE",
        Error::TlsProtocolError => "EPROTO",
        Error::ConnectionRefused => "ECONNREFUSED",
        Error::ConnectionTimeout => "ETIMEDOUT",
        Error::DestinationUnavailable => "EHOSTUNREACH",
        _ => "ECONNRESET",
    }
}
