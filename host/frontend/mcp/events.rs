//! A running tool's logs and progress, as notifications.

#![expect(
    deprecated,
    reason = "the newer era deprecates logging, which clients of both still use"
)]

use rmcp::model::{
    GetExtensions as _, LoggingLevel, LoggingMessageNotification, LoggingMessageNotificationParam,
    ProgressNotification, ProgressNotificationParam, ProgressToken, ServerNotification,
};
use rmcp::service::OriginatingRequestId;
use tokio::sync::mpsc;

use super::Context;
use crate::api::Host;
use crate::model::{Call, CallResult, Event, LogLevel};

/// Passes on the events that the client asked for.
pub(super) struct Relay<'a> {
    context: &'a Context,
    tool: &'a str,
    log_level: Option<LoggingLevel>,
    progress_token: Option<ProgressToken>,
    progress: f64,
}

impl<'a> Relay<'a> {
    pub(super) fn new(
        context: &'a Context,
        tool: &'a str,
        log_level: Option<LoggingLevel>,
    ) -> Self {
        let progress_token = context.meta.get_progress_token();
        Self {
            context,
            tool,
            log_level,
            progress_token,
            progress: f64::NEG_INFINITY,
        }
    }

    /// Runs the call, which a slow client does not hold up. Its notifications are sent before this returns.
    pub(super) async fn run(mut self, host: &Host, call: Call) -> CallResult {
        // The tool's `logs` limit bounds this queue. `None` marks the end.
        let (queue, mut events) = mpsc::unbounded_channel();
        let listener = queue.clone();
        let running = async {
            let result = host
                .call(call.on_event(move |event| _ = listener.send(Some(event))))
                .await;
            _ = queue.send(None);
            result
        };
        let relaying = async {
            while let Some(Some(event)) = events.recv().await {
                if let Some(notification) = self.notification(event) {
                    Box::pin(send(self.context, notification)).await;
                }
            }
        };
        tokio::join!(biased; running, relaying).0
    }

    fn notification(&mut self, event: Event) -> Option<ServerNotification> {
        match event {
            Event::Log { level, message } => {
                let (level, least) = (mcp_level(level), self.log_level?);
                let params = LoggingMessageNotificationParam::new(level, message.into())
                    .with_logger(self.tool);
                (level as u8 >= least as u8).then(|| LoggingMessageNotification::new(params).into())
            }
            // The protocol has progress only rise.
            Event::Progress {
                done,
                total,
                message,
            } if done > self.progress => {
                self.progress = done;
                let mut params = ProgressNotificationParam::new(self.progress_token.clone()?, done);
                (params.total, params.message) = (total, message);
                Some(ProgressNotification::new(params).into())
            }
            Event::Progress { .. } => None,
        }
    }
}

async fn send(context: &Context, mut notification: ServerNotification) {
    notification
        .extensions_mut()
        .insert(OriginatingRequestId(context.id.clone()));
    context
        .ct
        .run_until_cancelled(context.peer.send_notification(notification))
        .await;
}

fn mcp_level(level: LogLevel) -> LoggingLevel {
    match level {
        LogLevel::Debug => LoggingLevel::Debug,
        LogLevel::Info => LoggingLevel::Info,
        LogLevel::Warn => LoggingLevel::Warning,
        LogLevel::Error => LoggingLevel::Error,
    }
}
