//! Asking the client's user to approve a call.
//!
//! In a session the question is a request of ours, and the call waits for the answer. Outside one it is
//! the call's reply, and the answer comes with a retry. Either way the executor decides whose yes counts.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::sync::Arc;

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
use super::{Context, is_in_session};
use crate::base::text::clip;
use crate::model::{Approval, ApprovalDecision};

const SHOWN_ARGUMENTS: usize = 32;
const SHOWN_BYTES_EACH: usize = 1000;

/// Signs the state that a client must give back with its answer.
pub(super) struct Signer(RequestStateCodec);

impl Signer {
    pub(super) fn new() -> Self {
        let key = [Uuid::new_v4().into_bytes(), Uuid::new_v4().into_bytes()].concat();
        Self(RequestStateCodec::new_unchecked(key))
    }

    /// The answer that a retry carries, and the id of the approval that it is for.
    fn read_answer(
        &self,
        state: &str,
        responses: Option<InputResponses>,
    ) -> Result<Option<(String, ApprovalDecision)>, ErrorData> {
        let id = self
            .0
            .open(state)
            .ok()
            .and_then(|id| String::from_utf8(id).ok())
            .ok_or_else(|| {
                ErrorData::invalid_params(
                    "`requestState` is not this server's: call again without it",
                    None,
                )
            })?;
        let answer = responses.and_then(|mut responses| responses.remove(&question_key(&id)));
        let answer = answer.and_then(|answer| serde_json::from_value(answer).ok());
        Ok(answer.map(|answer| (id, verdict(&answer))))
    }
}

/// The asking for one call.
pub(super) struct Asker {
    endpoint: Arc<Endpoint>,
    context: Arc<Context>,
    answered: Option<(String, ApprovalDecision)>,
    to_return: Mutex<Option<Approval>>,
}

impl Asker {
    pub(super) fn new(
        endpoint: Arc<Endpoint>,
        context: Arc<Context>,
        state: Option<String>,
        responses: Option<InputResponses>,
    ) -> Result<Arc<Self>, ErrorData> {
        let answered = state.map_or(Ok(None), |state| {
            endpoint.signer.read_answer(&state, responses)
        })?;
        Ok(Arc::new(Self {
            endpoint,
            context,
            answered,
            to_return: Mutex::default(),
        }))
    }

    pub(super) async fn ask(self: Arc<Self>, approval: Approval) -> ApprovalDecision {
        match &self.answered {
            // The id stands for one principal, tool, set of arguments and component, and is gone once used.
            Some((id, verdict)) if *id == approval.id => *verdict,
            _ if !self.client_shows_forms() => ApprovalDecision::Unanswered,
            _ if is_in_session(&self.context) => {
                let patience = jiff::Timestamp::now().duration_until(approval.expires_at);
                let answer = tokio::time::timeout(
                    patience.try_into().unwrap_or_default(),
                    self.ask_now(&approval),
                );
                let answer = self.endpoint.closing.run_until_cancelled(answer).await;
                answer
                    .and_then(Result::ok)
                    .flatten()
                    .unwrap_or(ApprovalDecision::Unanswered)
            }
            _ => {
                *self.to_return.lock() = Some(approval);
                ApprovalDecision::AskAndRetry
            }
        }
    }

    /// The reply that asks, if the verdict was to ask and retry.
    pub(super) fn question_to_return(&self) -> Option<InputRequiredResult> {
        let approval = self.to_return.lock().take()?;
        let questions = [(
            question_key(&approval.id),
            InputRequest::Elicitation(question(&approval)),
        )];
        let state = self.endpoint.signer.0.seal(approval.id.as_bytes());
        Some(InputRequiredResult::new(
            Some(questions.into()),
            Some(state),
        ))
    }

    fn client_shows_forms(&self) -> bool {
        let elicitation = self
            .context
            .client_capabilities()
            .and_then(|capabilities| capabilities.elicitation);
        // Clients from before there were two modes name neither.
        elicitation.is_some_and(|modes| modes.form.is_some() || modes.url.is_none())
    }

    async fn ask_now(&self, approval: &Approval) -> Option<ApprovalDecision> {
        let (peer, mut request) = (&self.context.peer, question(approval));
        request
            .extensions
            .insert(OriginatingRequestId(self.context.id.clone()));
        let sent = peer
            .send_cancellable_request(request.into(), PeerRequestOptions::no_options())
            .await
            .ok()?;

        let mut withdrawal = Withdrawal {
            peer,
            question: Some(sent.id.clone()),
        };
        let answer = sent.await_response().await;
        withdrawal.question = None;
        match answer.ok()? {
            ClientResult::ElicitResult(answer) => Some(verdict(&answer)),
            _ => None,
        }
    }
}

/// Takes a question off the user's screen when its call no longer waits.
struct Withdrawal<'a> {
    peer: &'a Peer<RoleServer>,
    question: Option<RequestId>,
}

impl Drop for Withdrawal<'_> {
    fn drop(&mut self) {
        if let Some(question) = self.question.take() {
            let peer = self.peer.clone();
            let notice =
                CancelledNotificationParam::new(Some(question), Some("the call has ended".into()));
            tokio::spawn(async move { peer.notify_cancelled(notice).await });
        }
    }
}

/// Some clients attach an old answer to a new question of the same key, so the key names the approval.
fn question_key(approval_id: &str) -> String {
    format!("approve-{approval_id}")
}

/// A form with no fields: the client's own accept and decline are the answer.
fn question(approval: &Approval) -> ElicitRequest {
    ElicitRequest::new(ElicitRequestParams::FormElicitationParams {
        meta: None,
        message: wording(&approval.tool, &approval.arguments),
        requested_schema: ElicitationSchema::new(BTreeMap::new()),
    })
}

fn verdict(answer: &ElicitResult) -> ApprovalDecision {
    match answer.action {
        ElicitationAction::Accept => ApprovalDecision::Approve,
        ElicitationAction::Decline => ApprovalDecision::Refuse,
        _ => ApprovalDecision::Unanswered,
    }
}

/// One line for each argument, cut by itself, so that a long one cannot push another out of sight.
fn wording(tool: &str, arguments: &Value) -> String {
    let mut text = format!("Allow `{tool}` to run?");
    let mut arguments = arguments.as_object().into_iter().flatten();
    let mut is_cut = false;
    for (key, value) in arguments.by_ref().take(SHOWN_ARGUMENTS) {
        let line = format!("{}: {value}", Value::from(key.as_str()));
        is_cut |= line.len() > SHOWN_BYTES_EACH;
        text.push('\n');
        for character in clip(&line, SHOWN_BYTES_EACH).chars() {
            if disguises_text(character) {
                _ = write!(text, "{}", character.escape_unicode());
            } else {
                text.push(character);
            }
        }
    }
    if is_cut || arguments.next().is_some() {
        text.push_str(
            "\nThis is not all: `toolbay approvals --json` shows the whole of the arguments.",
        );
    }
    text
}

/// Controls, and the invisible characters that reorder or break a line.
fn disguises_text(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}')
        || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn no_argument_hides_or_forges_another() {
        let arguments = json!({ "content": "x".repeat(5000), "note": "a\n\"path\": \u{202e}b", "path": "/etc" });
        let text = wording("write_file", &arguments);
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
