//! Asking the client's user to approve a call, which MCP calls elicitation.
//!
//! In a session, the server sends the question as a request of its own, and the call waits for the
//! answer. A stateless client gets the question as the call's reply, and sends the answer with a retry.
//! Either way, the host decides whether this principal's approval counts.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use rmcp::model::{
    CancelledNotificationParam, ClientResult, ElicitRequest, ElicitRequestParams, ElicitResult,
    ElicitationAction, ElicitationSchema, InputRequest, InputRequiredResult, InputResponses,
    RequestId, RequestStateCodec,
};
use rmcp::service::{OriginatingRequestId, PeerRequestOptions};
use rmcp::{ErrorData, Peer, RoleServer};
use serde_json::Value;
use uuid::Uuid;

use super::server::Endpoint;
use super::{Context, can_interject, is_in_session};
use crate::base::text::{clip, reveal_invisible};
use crate::model::{Approval, ApprovalDecision};

/// How many of a call's arguments the question shows.
const MAX_SHOWN_ARGUMENTS: usize = 32;
/// How much of each argument the question shows.
const MAX_ARGUMENT_BYTES: usize = 1000;

/// Signs the `requestState` that a stateless client gets with a question and sends back with the answer.
///
/// The state is the id of the approval. The retry may reach any replica, so those share their key.
pub(super) struct RequestStateSigner(RequestStateCodec);

impl RequestStateSigner {
    pub(super) fn new(installation_id: Option<&str>) -> Self {
        let key = installation_id
            .map_or_else(|| Uuid::new_v4().to_string(), str::to_owned)
            .into_bytes();
        Self(RequestStateCodec::new_unchecked(key))
    }

    fn sign(&self, approval_id: &str) -> String {
        self.0.seal(approval_id.as_bytes())
    }

    /// The id of the approval in `state`, if this signer signed it.
    fn verify(&self, state: &str) -> Option<String> {
        let approval_id = self.0.open(state).ok()?;
        String::from_utf8(approval_id).ok()
    }
}

/// The user's answer, as a stateless client sends it with the retry of a call.
pub(super) struct RetryAnswer {
    approval_id: String,
    decision: ApprovalDecision,
}

impl RetryAnswer {
    /// Finds the answer to the question that `state` was sent with. A forged state is an error.
    pub(super) fn read(
        signer: &RequestStateSigner,
        state: &str,
        responses: Option<InputResponses>,
    ) -> Result<Option<Self>, ErrorData> {
        let Some(approval_id) = signer.verify(state) else {
            let message = "`requestState` is not this server's: call again without it";
            return Err(ErrorData::invalid_params(message, None));
        };
        let answer = responses
            .and_then(|mut responses| responses.remove(&question_key(&approval_id)))
            .and_then(|response| serde_json::from_value(response).ok());
        Ok(answer.map(|answer| Self {
            approval_id,
            decision: decision_of(&answer),
        }))
    }
}

/// Gets the user's decision on one call, in whichever way the client's era allows.
pub(super) struct ApprovalPrompt {
    endpoint: Arc<Endpoint>,
    context: Arc<Context>,
    retry_answer: Option<RetryAnswer>,
    /// The approval that the call's reply is to ask a stateless client about.
    pending: Mutex<Option<Approval>>,
}

impl ApprovalPrompt {
    pub(super) fn new(
        endpoint: Arc<Endpoint>,
        context: Arc<Context>,
        retry_answer: Option<RetryAnswer>,
    ) -> Self {
        Self {
            endpoint,
            context,
            retry_answer,
            pending: Mutex::default(),
        }
    }

    /// The call's approval callback.
    pub(super) async fn ask(self: Arc<Self>, approval: Approval) -> ApprovalDecision {
        // An id stands for one principal, tool, set of arguments and component, and is spent by its
        // first use. So an answer cannot be moved to another call, or replayed.
        if let Some(answer) = &self.retry_answer
            && answer.approval_id == approval.id
        {
            return answer.decision;
        }
        if !self.client_shows_forms() {
            return ApprovalDecision::Unanswered;
        }
        if is_in_session(&self.context) {
            if !can_interject(&self.context) {
                return ApprovalDecision::Unanswered;
            }
            return self.ask_in_session(&approval).await;
        }
        *self.pending.lock() = Some(approval);
        ApprovalDecision::AskAndRetry
    }

    /// The reply that puts the question to a stateless client, if [`Self::ask`] left one to be put.
    pub(super) fn take_input_required(&self) -> Option<InputRequiredResult> {
        let approval = self.pending.lock().take()?;
        let request = InputRequest::Elicitation(question(&approval));
        let requests = [(question_key(&approval.id), request)];
        let state = self.endpoint.signer.sign(&approval.id);
        Some(InputRequiredResult::new(Some(requests.into()), Some(state)))
    }

    fn client_shows_forms(&self) -> bool {
        let elicitation = self
            .context
            .client_capabilities()
            .and_then(|capabilities| capabilities.elicitation);
        // A client that predates the URL mode names no mode, and means forms.
        elicitation.is_some_and(|modes| modes.form.is_some() || modes.url.is_none())
    }

    /// Waits for the user until the approval expires or the endpoint closes.
    async fn ask_in_session(&self, approval: &Approval) -> ApprovalDecision {
        let time_left = Timestamp::now().duration_until(approval.expires_at);
        let time_left = Duration::try_from(time_left).unwrap_or_default();
        tokio::select! {
            biased;
            () = self.endpoint.closing.cancelled() => ApprovalDecision::Unanswered,
            answer = self.elicit(approval) => {
                answer.as_ref().map_or(ApprovalDecision::Unanswered, decision_of)
            }
            () = tokio::time::sleep(time_left) => ApprovalDecision::Unanswered,
        }
    }

    /// Sends the question and waits for its answer. Dropping the future withdraws the question.
    async fn elicit(&self, approval: &Approval) -> Option<ElicitResult> {
        let mut request = question(approval);
        // Over HTTP, this sends the question on the response of the call that it is about.
        let origin = OriginatingRequestId(self.context.id.clone());
        request.extensions.insert(origin);

        let peer = &self.context.peer;
        let sent = peer
            .send_cancellable_request(request.into(), PeerRequestOptions::no_options())
            .await
            .ok()?;
        let guard = CancelOnDrop::new(peer, sent.id.clone());
        let response = sent.await_response().await;
        guard.disarm();

        match response {
            Ok(ClientResult::ElicitResult(answer)) => Some(answer),
            _ => None,
        }
    }
}

/// Cancels a request to the client, so that a question leaves the user's screen when its call has ended.
struct CancelOnDrop<'a> {
    peer: &'a Peer<RoleServer>,
    request: Option<RequestId>,
}

impl<'a> CancelOnDrop<'a> {
    fn new(peer: &'a Peer<RoleServer>, request: RequestId) -> Self {
        Self {
            peer,
            request: Some(request),
        }
    }

    fn disarm(mut self) {
        self.request = None;
    }
}

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        if let Some(request) = self.request.take() {
            let peer = self.peer.clone();
            let reason = "the call has ended".to_owned();
            let params = CancelledNotificationParam::new(Some(request), Some(reason));
            tokio::spawn(async move { peer.notify_cancelled(params).await });
        }
    }
}

/// Some clients attach an old answer to a new question of the same key, so the key names the approval.
fn question_key(approval_id: &str) -> String {
    format!("approve-{approval_id}")
}

/// A form with no fields: the client's own accept and decline buttons give the answer.
fn question(approval: &Approval) -> ElicitRequest {
    ElicitRequest::new(ElicitRequestParams::FormElicitationParams {
        meta: None,
        message: question_text(&approval.tool, &approval.arguments),
        requested_schema: ElicitationSchema::new(BTreeMap::new()),
    })
}

fn decision_of(answer: &ElicitResult) -> ApprovalDecision {
    match answer.action {
        ElicitationAction::Accept => ApprovalDecision::Approve,
        ElicitationAction::Decline => ApprovalDecision::Refuse,
        _ => ApprovalDecision::Unanswered,
    }
}

/// Each argument gets a line and is shortened separately, so that a long one cannot push another out of sight.
fn question_text(tool: &str, arguments: &Value) -> String {
    let mut text = format!("Allow `{tool}` to run?");
    let Some(arguments) = arguments.as_object() else {
        return text;
    };
    let mut is_shortened = arguments.len() > MAX_SHOWN_ARGUMENTS;
    for (key, value) in arguments.iter().take(MAX_SHOWN_ARGUMENTS) {
        let quoted_key = Value::from(key.as_str());
        let line = format!("{quoted_key}: {value}");
        is_shortened |= line.len() > MAX_ARGUMENT_BYTES;
        text.push('\n');
        text.push_str(&reveal_invisible(&clip(&line, MAX_ARGUMENT_BYTES)));
    }
    if is_shortened {
        text.push_str(
            "\nThis is not all: `toolbay approvals --json` shows the whole of the arguments.",
        );
    }
    text
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn no_argument_hides_or_forges_another() {
        let arguments = json!({ "content": "x".repeat(5000), "note": "a\n\"path\": \u{202e}b", "path": "/etc" });
        let text = question_text("write_file", &arguments);
        let lines: Vec<&str> = text.lines().collect();
        assert_eq!(lines[0], "Allow `write_file` to run?");
        assert!(lines[1].ends_with("xx…") && lines[1].len() < 1100);
        assert_eq!(
            lines[2..4],
            [r#""note": "a\n\"path\": \u{202e}b""#, r#""path": "/etc""#]
        );
        assert!(lines[4].starts_with("This is not all"));
    }
}
