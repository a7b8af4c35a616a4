//! Sending spans to an OpenTelemetry collector, from a thread of their own.
//!
//! Spans that cannot be sent are dropped. Nothing waits for the collector but the end of the host, and that briefly.

mod proto;
mod settings;

use std::io::Write as _;
use std::sync::mpsc as blocking;
use std::thread;
use std::time::Duration;

use flate2::Compression;
use flate2::write::GzEncoder;
use http::Method;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use self::settings::Settings;
use super::{Client, OwnRequest};
use crate::base::units::{MIB, Size};
use crate::model::{SpanRecord, Tracer};

const QUEUE_LEN: usize = 16_384;
const BATCH_LEN: usize = 1024;
/// How long the end of a host waits for its last spans to be sent.
const LAST_EXPORT_TIMEOUT: Duration = Duration::from_millis(250);

/// The thread that exports spans. Dropping this sends those that are left.
pub(crate) struct Exporter {
    stop: Option<DropGuard>,
    /// Disconnects when the thread ends.
    ended: parking_lot::Mutex<blocking::Receiver<()>>,
}

impl Exporter {
    /// Starts one if the environment names a collector. A mistake there costs the traces, and not the host.
    pub(crate) fn from_environment() -> Option<(Self, Tracer)> {
        let started = Settings::read(|name| std::env::var(name).ok())
            .and_then(|settings| settings.map(Self::start).transpose());
        started
            .inspect_err(|cause| tracing::warn!("no traces are exported: {cause}"))
            .ok()?
    }

    fn start(settings: Settings) -> Result<(Self, Tracer), String> {
        let (finished, queue) = mpsc::channel(QUEUE_LEN);
        let tracer = Tracer {
            sampler: settings.sampler,
            finished,
        };
        let stop = CancellationToken::new();
        let (running, ended) = blocking::channel();
        let work = keep_exporting(settings, queue, stop.clone());
        let run = move || {
            let _running = running;
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build();
            runtime.map(|runtime| runtime.block_on(work))
        };
        thread::Builder::new()
            .name("toolbay-traces".to_owned())
            .spawn(run)
            .map_err(|error| error.to_string())?;
        let exporter = Self {
            stop: Some(stop.drop_guard()),
            ended: ended.into(),
        };
        Ok((exporter, tracer))
    }
}

impl Drop for Exporter {
    fn drop(&mut self) {
        drop(self.stop.take());
        _ = self.ended.get_mut().recv_timeout(LAST_EXPORT_TIMEOUT);
    }
}

async fn keep_exporting(
    settings: Settings,
    mut queue: mpsc::Receiver<SpanRecord>,
    stop: CancellationToken,
) {
    let client = Client::default();
    let mut is_failing = false;
    loop {
        let first = tokio::select! {
            biased;
            Some(span) = queue.recv() => span,
            () = stop.cancelled() => return,
        };
        if queue.len() < BATCH_LEN || is_failing {
            stop.run_until_cancelled(sleep(settings.delay)).await;
        }
        let mut spans = vec![first];
        while spans.len() < BATCH_LEN
            && let Ok(span) = queue.try_recv()
        {
            spans.push(span);
        }

        let sent = timeout(settings.timeout, export(&client, &settings, spans)).await;
        let sent = sent.unwrap_or_else(|_| Err("the collector is too slow".to_owned()));
        if let Err(cause) = &sent
            && !is_failing
        {
            tracing::warn!("spans are being dropped: {cause}");
        }
        is_failing = sent.is_err();
    }
}

async fn export(
    client: &Client,
    settings: &Settings,
    spans: Vec<SpanRecord>,
) -> Result<(), String> {
    let mut request = OwnRequest::new(Method::POST, settings.endpoint.clone(), &settings.endpoint)
        .allow_plain_http()
        .headers(&settings.headers)
        .header(CONTENT_TYPE, "application/x-protobuf");
    let mut body = proto::encode(&settings.resource, spans);
    if settings.is_gzipped {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        body = encoder
            .write_all(&body)
            .and_then(|()| encoder.finish())
            .map_err(|error| error.to_string())?;
        request = request.header(CONTENT_ENCODING, "gzip");
    }
    let reply = request.body(body).send(client).await?;
    if !reply.status().is_success() {
        return Err(reply.refusal());
    }
    // Reading the answer lets the connection be used again.
    reply.bytes(Size(MIB)).await.map(drop)
}
