//! A running tool's logs and progress, as notifications to the client.
//!
//! Events pass through a queue, so that a client that reads slowly does not hold up the tool.

#![expect(
    deprecated,
    reason = "the stateless era deprecates logging, which clients of both eras still use"
)]

use rmcp::model::{
    GetExtensions as _, LoggingLevel, LoggingMessageNotification, LoggingMessageNotificationParam,
    ProgressNotification, ProgressNotificationParam, ProgressToken, ServerNotification,
};
use rmcp::service::OriginatingRequestId;
use tokio::sync::mpsc;

use super::{Context, can_interject};
use crate::api::Access;
use crate::model::{Call, CallResult, Event, LogLevel};

/// Sends the client those events of one call that it asked for.
pub(super) struct EventForwarder<'a> {
    context: &'a Context,
    tool: &'a str,
    /// The lowest level of log that the client wants, if it wants any.
    min_level: Option<LoggingLevel>,
    /// The client sends a token if it wants progress.
    progress_token: Option<ProgressToken>,
    last_progress: f64,
}

/// What a running call puts in the queue.
enum Queued {
    Event(Event),
    CallEnded,
}

impl<'a> EventForwarder<'a> {
    pub(super) fn new(
        context: &'a Context,
        tool: &'a str,
        min_level: Option<LoggingLevel>,
    ) -> Self {
        Self {
            context,
            tool,
            min_level,
            progress_token: context.meta.get_progress_token(),
            last_progress: f64::NEG_INFINITY,
        }
    }

    /// Runs the call, and returns once all its notifications have been sent, so that they precede the reply.
    pub(super) async fn run(mut self, access: &Access, call: Call) -> CallResult {
        // The tool's `logs` limit bounds this queue.
        let (sender, mut queue) = mpsc::unbounded_channel();
        let call = call.on_event({
            let sender = sender.clone();
            move |event| _ = sender.send(Queued::Event(event))
        });
        let running = async {
            let result = access.call_reserved(call).await;
            _ = sender.send(Queued::CallEnded);
            result
        };
        let forwarding = async {
            while let Some(Queued::Event(event)) = queue.recv().await {
                if let Some(notification) = self.notification_for(event) {
                    // The future is large and most calls never need it, so it is boxed.
                    Box::pin(send(self.context, notification)).await;
                }
            }
        };
        let (result, ()) = tokio::join!(biased; running, forwarding);
        result
    }

    fn notification_for(&mut self, event: Event) -> Option<ServerNotification> {
        if !can_interject(self.context) {
            return None;
        }
        match event {
            Event::Log { level, message } => {
                let level = mcp_level(level);
                if (level as u8) < (self.min_level? as u8) {
                    return None;
                }
                let params = LoggingMessageNotificationParam::new(level, message.into())
                    .with_logger(self.tool);
                Some(LoggingMessageNotification::new(params).into())
            }
            // MCP requires that progress rise with each notification.
            Event::Progress {
                done,
                total,
                message,
            } if done > self.last_progress => {
                self.last_progress = done;
                let mut params = ProgressNotificationParam::new(self.progress_token.clone()?, done);
                params.total = total;
                params.message = message;
                Some(ProgressNotification::new(params).into())
            }
            Event::Progress { .. } => None,
        }
    }
}

/// Sends a notification about the request, unless the client cancels the request first.
async fn send(context: &Context, mut notification: ServerNotification) {
    // Over HTTP, this sends the notification on the request's own response.
    let origin = OriginatingRequestId(context.id.clone());
    notification.extensions_mut().insert(origin);
    let sending = context.peer.send_notification(notification);
    context.ct.run_until_cancelled(sending).await;
}

fn mcp_level(level: LogLevel) -> LoggingLevel {
    match level {
        LogLevel::Debug => LoggingLevel::Debug,
        LogLevel::Info => LoggingLevel::Info,
        LogLevel::Warn => LoggingLevel::Warning,
        LogLevel::Error => LoggingLevel::Error,
    }
}
