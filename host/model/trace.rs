//! Spans of calls and of outgoing requests, for OpenTelemetry.
//!
//! A span holds names, outcomes and times. It holds no argument, output, message, path or query, since any of those
//! may be private.

use std::time::SystemTime;

use data_encoding::HEXLOWER;
use tokio::sync::mpsc;
use uuid::Uuid;

/// Which traces are recorded.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Sampler {
    /// Whether a caller's own decision holds.
    pub(crate) follows_parent: bool,
    /// The share of the other traces, from 0 to 1.
    pub(crate) ratio: f64,
}

/// Starts spans. Cheap to clone.
#[derive(Clone)]
pub(crate) struct Tracer {
    pub(crate) sampler: Sampler,
    /// The exporter's queue. A span that finds it full is dropped, so no call ever waits for a collector.
    pub(crate) finished: mpsc::Sender<SpanRecord>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum SpanKind {
    Internal,
    Client,
}

pub(crate) enum AttributeValue {
    Text(String),
    Integer(i64),
}

pub(crate) struct SpanRecord {
    pub(crate) trace_id: Vec<u8>,
    pub(crate) span_id: Vec<u8>,
    /// It is empty for the first span of a trace.
    pub(crate) parent_id: Vec<u8>,
    pub(crate) name: String,
    pub(crate) kind: SpanKind,
    pub(crate) start: SystemTime,
    pub(crate) end: SystemTime,
    pub(crate) attributes: Vec<(&'static str, AttributeValue)>,
    pub(crate) has_failed: bool,
}

/// A span that has begun. It ends when it is dropped.
pub(crate) struct OpenSpan {
    /// Taken when the span ends.
    record: Option<SpanRecord>,
    traceparent: String,
    /// There is none if the span is not sampled.
    finished: Option<mpsc::Sender<SpanRecord>>,
}

impl Tracer {
    /// Starts a span under `traceparent`, which is well formed, or else a new trace.
    pub(crate) fn start(&self, kind: SpanKind, traceparent: Option<&str>) -> OpenSpan {
        let field = |index: usize| {
            HEXLOWER
                .decode(traceparent?.split('-').nth(index)?.as_bytes())
                .ok()
        };
        let trace_id = field(1).unwrap_or_else(|| Uuid::new_v4().into_bytes().to_vec());
        let span_id = Uuid::new_v4().into_bytes()[8..].to_vec();
        let parents_choice =
            field(3).map(|flags| flags.first().is_some_and(|flags| flags & 1 == 1));
        let is_sampled = match parents_choice {
            // A request is part of its call, which has been decided on already.
            Some(choice) if self.sampler.follows_parent || kind == SpanKind::Client => choice,
            _ => randomness_of(&trace_id) < self.sampler.ratio,
        };
        let now = SystemTime::now();
        OpenSpan {
            traceparent: format!(
                "00-{}-{}-0{}",
                HEXLOWER.encode(&trace_id),
                HEXLOWER.encode(&span_id),
                u8::from(is_sampled)
            ),
            finished: is_sampled.then(|| self.finished.clone()),
            record: Some(SpanRecord {
                trace_id,
                span_id,
                parent_id: field(2).unwrap_or_default(),
                name: String::new(),
                kind,
                start: now,
                end: now,
                attributes: Vec::new(),
                has_failed: false,
            }),
        }
    }
}

/// A number below 1 that is the same wherever this trace goes. The last bytes of its id are random.
fn randomness_of(trace_id: &[u8]) -> f64 {
    let last = trace_id.last_chunk().copied().unwrap_or_default();
    f64::from(u32::from_be_bytes(last)) / 2_f64.powi(32)
}

impl OpenSpan {
    /// The header that makes this span the parent of what follows.
    pub(crate) fn traceparent(&self) -> &str {
        &self.traceparent
    }

    fn change(&mut self, change: impl FnOnce(&mut SpanRecord)) {
        self.record.as_mut().map(change);
    }

    pub(crate) fn set_name(&mut self, name: impl Into<String>) {
        self.change(|record| record.name = name.into());
    }

    pub(crate) fn set_text(&mut self, key: &'static str, value: impl Into<String>) {
        self.change(|record| {
            record
                .attributes
                .push((key, AttributeValue::Text(value.into())))
        });
    }

    pub(crate) fn set_integer(&mut self, key: &'static str, value: impl Into<i64>) {
        self.change(|record| {
            record
                .attributes
                .push((key, AttributeValue::Integer(value.into())))
        });
    }

    /// Marks the span as failed. `kind` is one of a few words, and never a message.
    pub(crate) fn fail(&mut self, kind: impl Into<String>) {
        self.set_text("error.type", kind);
        self.change(|record| record.has_failed = true);
    }
}

impl Drop for OpenSpan {
    fn drop(&mut self) {
        if let Some((mut record, finished)) = self.record.take().zip(self.finished.take()) {
            record.end = SystemTime::now();
            _ = finished.try_send(record);
        }
    }
}
