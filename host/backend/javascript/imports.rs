//! What the engine asks of the host in the middle of a turn.

use std::mem;

use bytes::BytesMut;
use serde_json::json;
use wasmtime::component::{HasSelf, Linker};
use wasmtime_wasi::I32Exit;

use super::bindings::{Engine, EngineImports, Message};
use super::key_value;
use super::protocol::{Forbidden, Question, parse_head};
use crate::backend::Denial;
use crate::backend::capability::Enforcers;
use crate::backend::wasm::bindings::host::Host as _;
use crate::backend::wasm::{Guest, Memory, failed};
use crate::base::text::excerpt;
use crate::model::{CallError, ErrorCode, Media, Output};

/// What stdout may hold besides a result of the largest size: its envelope, progress and stray text.
const STDOUT_SLACK: usize = 256 << 10;

/// What the engine has handed over, until the host takes it.
#[derive(Default)]
pub(in crate::backend) struct EngineState {
    pub(super) stdout: BytesMut,
    pub(in crate::backend) report: Option<Report>,
    pub(super) saved: Option<Memory>,
    /// The remarks and media of the answer that is still to come.
    attachments: Output,
    /// What those have cost of the `output` limit.
    attached_len: usize,
    pub(super) answer: Option<Result<Answer, CallError>>,
}

/// What the rehearsal of a start has shown.
pub(in crate::backend) struct Report {
    /// The program has done only what it would do in any start, so a snapshot of it can stand for one.
    pub(in crate::backend) is_repeatable: bool,
    /// The files that it loaded, in a form that only the engine reads.
    pub(in crate::backend) trace: Vec<u8>,
}

/// The engine's answer to an event about a script.
pub(in crate::backend) struct Answer {
    pub(in crate::backend) json: Vec<u8>,
    /// It has the remarks and the media, and no data.
    pub(in crate::backend) attachments: Output,
}

pub(in crate::backend) fn add_to_linker(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    Engine::add_to_linker::<_, HasSelf<Guest>>(linker, |guest| guest)
}

impl EngineImports for Guest {
    async fn ask(&mut self, question: Message) -> wasmtime::Result<Message> {
        let head = parse_head(&question).map_err(|error| self.invocation.exceed(error))?;
        let len = question.head.len() + question.body.len();
        let body = question.body;
        match head {
            Question::Output => self.keep_output(&body)?,
            Question::Print => self.invocation.print(&body),
            Question::Exit { status } => return Err(I32Exit(status).into()),
            Question::Deny { what, subject } => return Ok(with_text(self.deny(what, &subject))),
            Question::Report { is_repeatable } => {
                let trace = body;
                self.javascript.report = Some(Report {
                    is_repeatable,
                    trace,
                });
            }

            Question::Log { level } => self.invocation.log(level, text(&body)),
            Question::Progress { done, total } => {
                let message = (!body.is_empty()).then(|| text(&body));
                self.invocation
                    .progress(done.unwrap_or(f64::NAN), total, message);
            }
            Question::Context => return Ok(with_text(self.context())),
            Question::Call { tool } => return Ok(with_text(self.call(tool, text(&body)).await?)),
            Question::KeyValue(operation) => {
                let keys = Enforcers::new(&self.invocation).key_value;
                return Ok(key_value::answer(keys, operation, body).await);
            }

            Question::Remark => self.attach(len)?.messages.push(text(&body)),
            Question::Media { mime_type, uri } => {
                let bytes = body;
                self.attach(len)?.media.push(Media {
                    mime_type,
                    bytes,
                    uri,
                });
            }
            Question::Answer => self.javascript.conclude(Ok(body)),
            Question::Fail { blames_arguments } => {
                let error = if blames_arguments {
                    ErrorCode::InvalidArguments.because(text(&body))
                } else {
                    failed(text(&body))
                };
                self.javascript.conclude(Err(error));
            }
        }
        Ok(with_text(String::new()))
    }

    fn save(&mut self, offset: u32, memory: Vec<u8>) {
        self.javascript.saved = Some(Memory {
            offset,
            bytes: memory,
        });
    }
}

impl EngineState {
    /// Only the first answer counts, since a timer may throw after the tool has returned.
    fn conclude(&mut self, json: Result<Vec<u8>, CallError>) {
        let attachments = mem::take(&mut self.attachments);
        self.attached_len = 0;
        self.answer
            .get_or_insert(json.map(|json| Answer { json, attachments }));
    }
}

impl Guest {
    fn keep_output(&mut self, bytes: &[u8]) -> wasmtime::Result<()> {
        let stdout = &mut self.javascript.stdout;
        let limit = self.invocation.context.limits.output;
        if stdout.len() + bytes.len() > limit.bytes().saturating_add(STDOUT_SLACK) {
            return Err(self
                .invocation
                .exceed(CallError::over_limit("output", limit)));
        }
        stdout.extend_from_slice(bytes);
        Ok(())
    }

    /// Gives the attachments, once the `output` limit is known to have room for `len` more bytes.
    fn attach(&mut self, len: usize) -> wasmtime::Result<&mut Output> {
        self.javascript.attached_len += len;
        let checked = self
            .invocation
            .check_output_size(self.javascript.attached_len);
        checked.map_err(|error| self.invocation.exceed(error))?;
        Ok(&mut self.javascript.attachments)
    }

    /// Notes the denial, and gives the message for the program's error.
    fn deny(&self, what: Forbidden, subject: &str) -> String {
        let denial = match what {
            Forbidden::Socket => Denial::Socket,
            Forbidden::Process => Denial::ChildProcess(excerpt(subject)),
            Forbidden::Addon => Denial::NativeAddon(excerpt(subject)),
        };
        let message = format!("the sandbox denied {denial}");
        self.invocation.deny(denial);
        message
    }
}

fn text(body: &[u8]) -> String {
    String::from_utf8_lossy(body).into_owned()
}

fn with_text(text: String) -> Message {
    Message {
        head: json!({}).to_string(),
        body: text.into_bytes(),
    }
}
