//! Sends a request through `wasi:http`.

use std::io::{self, Read};

use wasip2::http::outgoing_handler;
use wasip2::http::types::{
    ErrorCode, Fields, IncomingBody, Method, OutgoingBody, OutgoingRequest, Scheme, http_error_code,
};
use wasip2::io::streams::{InputStream, StreamError};

use super::{Request, Response};

/// The most that `blocking-write-and-flush` takes at once.
const WRITE_CHUNK: usize = 4096;

pub(super) fn send(request: &Request) -> Result<Response, String> {
    let outgoing = head(request)?;
    let body = outgoing.body().expect("the body is taken once");
    let pending = outgoing_handler::handle(outgoing, None).map_err(explain)?;
    // A refusal or an early answer closes the stream, and says more than the failed write does.
    let _ = write_body(body, request.body.as_deref().unwrap_or_default());

    pending.subscribe().block();
    let ready = pending.get().and_then(Result::ok);
    let response = ready
        .expect("the response is ready, and taken once")
        .map_err(explain)?;
    let headers = response.headers().entries().into_iter();
    let headers = headers.map(|(name, value)| (name, String::from_utf8_lossy(&value).into_owned()));
    let body = response.consume().expect("the body is taken once");
    Ok(Response {
        status: response.status(),
        headers: headers.collect(),
        body: Box::new(Body {
            stream: body.stream().expect("the stream is taken once"),
            _parent: body,
        }),
    })
}

fn head(request: &Request) -> Result<OutgoingRequest, String> {
    let headers = Fields::new();
    for (name, value) in &request.headers {
        let appended = headers.append(name, value.as_bytes());
        appended.map_err(|_| format!("the header `{name}` is malformed or may not be set"))?;
    }
    if let Some(body) = &request.body {
        let set = headers.set("content-length", &[body.len().to_string().into_bytes()]);
        set.map_err(|_| "the host refused the body's length")?;
    }

    let url = request.url.split('#').next().unwrap_or_default();
    let (scheme, rest) = match url.split_once("://") {
        Some((scheme, rest)) if scheme.eq_ignore_ascii_case("https") => (Scheme::Https, rest),
        Some((scheme, rest)) if scheme.eq_ignore_ascii_case("http") => (Scheme::Http, rest),
        _ => return Err("the URL must start with https:// or http://".into()),
    };
    let (authority, target) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));

    let head = OutgoingRequest::new(headers);
    let malformed = |part| move |()| format!("the {part} is malformed");
    head.set_method(&method(&request.method))
        .map_err(malformed("method"))?;
    head.set_scheme(Some(&scheme))
        .map_err(malformed("scheme"))?;
    head.set_authority(Some(authority))
        .map_err(malformed("host"))?;
    head.set_path_with_query(Some(&encode_target(target)))
        .map_err(malformed("path"))?;
    Ok(head)
}

fn method(name: &str) -> Method {
    match name {
        "GET" => Method::Get,
        "HEAD" => Method::Head,
        "POST" => Method::Post,
        "PUT" => Method::Put,
        "PATCH" => Method::Patch,
        "DELETE" => Method::Delete,
        "OPTIONS" => Method::Options,
        other => Method::Other(other.into()),
    }
}

/// Percent-encodes what cannot stand in a request line.
fn encode_target(target: &str) -> String {
    let mut encoded = String::from(if target.starts_with('/') { "" } else { "/" });
    for byte in target.bytes() {
        if byte.is_ascii_graphic() && !b"\"<>`".contains(&byte) {
            encoded.push(byte.into());
        } else {
            encoded.push_str(&format!("%{byte:02X}"));
        }
    }
    encoded
}

fn write_body(body: OutgoingBody, bytes: &[u8]) -> Option<()> {
    let stream = body.write().ok()?;
    for chunk in bytes.chunks(WRITE_CHUNK) {
        stream.blocking_write_and_flush(chunk).ok()?;
    }
    drop(stream);
    OutgoingBody::finish(body, None).ok()
}

/// The fields drop in order, and a stream must go before its parent.
struct Body {
    stream: InputStream,
    _parent: IncomingBody,
}

impl Read for Body {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.stream.blocking_read(buffer.len() as u64) {
                // An empty chunk is not the end of the body.
                Ok(chunk) if chunk.is_empty() && !buffer.is_empty() => {}
                Ok(chunk) => {
                    buffer[..chunk.len()].copy_from_slice(&chunk);
                    return Ok(chunk.len());
                }
                Err(StreamError::Closed) => return Ok(0),
                Err(StreamError::LastOperationFailed(error)) => {
                    let reason = http_error_code(&error);
                    let reason = reason.map_or_else(|| error.to_debug_string(), explain);
                    return Err(io::Error::other(reason));
                }
            }
        }
    }
}

fn explain(code: ErrorCode) -> String {
    match code {
        ErrorCode::HttpRequestDenied => "the sandbox denied it (HTTP-request-denied)".into(),
        ErrorCode::DestinationIpProhibited => "the sandbox denied that address".into(),
        ErrorCode::DnsError(_) | ErrorCode::DnsTimeout | ErrorCode::DestinationNotFound => {
            "the host name was not found".into()
        }
        ErrorCode::ConnectionRefused => "the connection was refused".into(),
        ErrorCode::ConnectionTerminated | ErrorCode::HttpResponseIncomplete => {
            "the connection closed early".into()
        }
        ErrorCode::ConnectionTimeout
        | ErrorCode::ConnectionReadTimeout
        | ErrorCode::HttpResponseTimeout => "the server did not answer in time".into(),
        ErrorCode::TlsCertificateError => "the server's certificate is not trusted".into(),
        ErrorCode::HttpResponseBodySize(_) => "the response is larger than the host allows".into(),
        ErrorCode::InternalError(Some(message)) => message,
        other => other.to_string().replace("ErrorCode::", ""),
    }
}
