//! The part of OpenTelemetry's protobuf messages that Toolbay sends. The numbers are the protocol's.

use std::time::SystemTime;

use prost::Message;

use crate::model::{AttributeValue, SpanKind, SpanRecord};

const KIND_INTERNAL: i32 = 1;
const KIND_CLIENT: i32 = 3;
const STATUS_ERROR: i32 = 2;

#[derive(Message)]
struct ExportTraceServiceRequest {
    #[prost(message, repeated, tag = 1)]
    resource_spans: Vec<ResourceSpans>,
}

#[derive(Message)]
struct ResourceSpans {
    #[prost(message, required, tag = 1)]
    resource: Resource,
    #[prost(message, repeated, tag = 2)]
    scope_spans: Vec<ScopeSpans>,
}

#[derive(Message)]
struct Resource {
    #[prost(message, repeated, tag = 1)]
    attributes: Vec<KeyValue>,
}

#[derive(Message)]
struct ScopeSpans {
    #[prost(message, required, tag = 1)]
    scope: InstrumentationScope,
    #[prost(message, repeated, tag = 2)]
    spans: Vec<Span>,
}

#[derive(Message)]
struct InstrumentationScope {
    #[prost(string, tag = 1)]
    name: String,
}

#[derive(Message)]
struct Span {
    #[prost(bytes, tag = 1)]
    trace_id: Vec<u8>,
    #[prost(bytes, tag = 2)]
    span_id: Vec<u8>,
    #[prost(bytes, tag = 4)]
    parent_span_id: Vec<u8>,
    #[prost(string, tag = 5)]
    name: String,
    #[prost(int32, tag = 6)]
    kind: i32,
    #[prost(fixed64, tag = 7)]
    start_time_unix_nano: u64,
    #[prost(fixed64, tag = 8)]
    end_time_unix_nano: u64,
    #[prost(message, repeated, tag = 9)]
    attributes: Vec<KeyValue>,
    #[prost(message, optional, tag = 15)]
    status: Option<Status>,
}

#[derive(Message)]
struct Status {
    #[prost(int32, tag = 3)]
    code: i32,
}

#[derive(Message)]
struct KeyValue {
    #[prost(string, tag = 1)]
    key: String,
    #[prost(message, required, tag = 2)]
    value: AnyValue,
}

/// Exactly one of its fields is set.
#[derive(Message)]
struct AnyValue {
    #[prost(string, optional, tag = 1)]
    string_value: Option<String>,
    #[prost(int64, optional, tag = 3)]
    int_value: Option<i64>,
}

/// The body of a request that exports `spans` from the process that `resource` describes.
pub(super) fn encode(resource: &[(String, String)], spans: Vec<SpanRecord>) -> Vec<u8> {
    let attributes = resource
        .iter()
        .map(|(key, value)| key_value(key, AttributeValue::Text(value.clone())));
    let scope_spans = ScopeSpans {
        scope: InstrumentationScope {
            name: "toolbay".to_owned(),
        },
        spans: spans.into_iter().map(span).collect(),
    };
    let resource_spans = ResourceSpans {
        resource: Resource {
            attributes: attributes.collect(),
        },
        scope_spans: vec![scope_spans],
    };
    ExportTraceServiceRequest {
        resource_spans: vec![resource_spans],
    }
    .encode_to_vec()
}

fn span(record: SpanRecord) -> Span {
    let nanoseconds = |time: SystemTime| {
        time.duration_since(SystemTime::UNIX_EPOCH)
            .unwrap_or_default()
            .as_nanos() as u64
    };
    Span {
        trace_id: record.trace_id,
        span_id: record.span_id,
        parent_span_id: record.parent_id,
        name: record.name,
        kind: match record.kind {
            SpanKind::Internal => KIND_INTERNAL,
            SpanKind::Client => KIND_CLIENT,
        },
        start_time_unix_nano: nanoseconds(record.start),
        end_time_unix_nano: nanoseconds(record.end),
        attributes: record
            .attributes
            .into_iter()
            .map(|(key, value)| key_value(key, value))
            .collect(),
        status: record.has_failed.then_some(Status { code: STATUS_ERROR }),
    }
}

fn key_value(key: &str, value: AttributeValue) -> KeyValue {
    let (string_value, int_value) = match value {
        AttributeValue::Text(text) => (Some(text), None),
        AttributeValue::Integer(number) => (None, Some(number)),
    };
    KeyValue {
        key: key.to_owned(),
        value: AnyValue {
            string_value,
            int_value,
        },
    }
}
