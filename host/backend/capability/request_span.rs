//! The span of a guest's request, named as OpenTelemetry's conventions for HTTP clients say.
//!
//! It leaves out the path and the query, which are made of the call's arguments and may hold a secret.

use http::{Method, StatusCode};

use crate::backend::GuestContext;
use crate::base::origin::Origin;
use crate::model::{OpenSpan, SpanKind};
use crate::net::NetError;

const KNOWN_METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];

pub(super) struct RequestSpan<'a> {
    /// There is none unless traces are exported.
    span: Option<OpenSpan>,
    /// The `traceparent` of the call.
    parent: Option<&'a str>,
}

impl<'a> RequestSpan<'a> {
    pub(super) fn start(context: &'a GuestContext, method: &Method, origin: &Origin) -> Self {
        let parent = context.traceparent.as_deref();
        let mut span = context
            .tracer
            .as_ref()
            .map(|tracer| tracer.start(SpanKind::Client, parent));
        if let Some(span) = &mut span {
            let method = Some(method.as_str()).filter(|method| KNOWN_METHODS.contains(method));
            span.set_name(method.unwrap_or("HTTP"));
            span.set_text("http.request.method", method.unwrap_or("_OTHER"));
            span.set_text("url.scheme", origin.scheme());
            span.set_text("server.address", origin.host.to_string());
            span.set_integer("server.port", origin.port);
        }
        Self { span, parent }
    }

    /// The header for the request.
    pub(super) fn traceparent(&self) -> Option<&str> {
        self.span
            .as_ref()
            .map(OpenSpan::traceparent)
            .or(self.parent)
    }

    /// Ends the span, now that the head of the response has come or never will.
    pub(super) fn end(self, outcome: Result<StatusCode, &NetError>) {
        let Some(mut span) = self.span else {
            return;
        };
        match outcome {
            Ok(status) => {
                span.set_integer("http.response.status_code", status.as_u16());
                if status.is_client_error() || status.is_server_error() {
                    span.fail(status.as_str());
                }
            }
            Err(error) => span.fail(format!("{error:?}")),
        }
    }
}
