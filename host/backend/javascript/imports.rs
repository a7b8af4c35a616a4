//! What the engine asks of the host in the middle of a turn.

use bytes::BytesMut;
use serde_json::json;
use wasmtime::component::{HasSelf, Linker};
use wasmtime_wasi::I32Exit;

use super::bindings::{Engine, EngineImports, Message};
use super::protocol::{Forbidden, Question, parse_head};
use crate::backend::Denial;
use crate::backend::wasm::{Guest, Memory};
use crate::base::text::excerpt;
use crate::model::CallError;

/// What stdout may hold besides a result of the largest size: its envelope, progress and stray text.
const STDOUT_SLACK: usize = 256 << 10;

/// What the engine has handed over, until the host takes it.
#[derive(Default)]
pub(in crate::backend) struct EngineState {
    pub(super) stdout: BytesMut,
    pub(in crate::backend) report: Option<Report>,
    pub(super) saved: Option<Memory>,
}

/// What the rehearsal of a start has shown.
pub(in crate::backend) struct Report {
    /// The program has done only what it would do in any start, so a snapshot of it can stand for one.
    pub(in crate::backend) is_repeatable: bool,
    /// The files that it loaded, in a form that only the engine reads.
    pub(in crate::backend) trace: Vec<u8>,
}

pub(in crate::backend) fn add_to_linker(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    Engine::add_to_linker::<_, HasSelf<Guest>>(linker, |guest| guest)
}

impl EngineImports for Guest {
    async fn ask(&mut self, question: Message) -> wasmtime::Result<Message> {
        let head = parse_head(&question).map_err(|error| self.invocation.exceed(error))?;
        let mut answer = json!({});
        match head {
            Question::Output => self.keep_output(&question.body)?,
            Question::Print => self.invocation.print(&question.body),
            Question::Exit { status } => return Err(I32Exit(status).into()),
            Question::Deny { what, subject } => {
                let denial = match what {
                    Forbidden::Socket => Denial::Socket,
                    Forbidden::Process => Denial::ChildProcess(excerpt(&subject)),
                    Forbidden::Addon => Denial::NativeAddon(excerpt(&subject)),
                };
                answer["message"] = format!("the sandbox denied {denial}").into();
                self.invocation.deny(denial);
            }
            Question::Report { is_repeatable } => {
                self.javascript.report = Some(Report {
                    is_repeatable,
                    trace: question.body,
                });
            }
        }
        Ok(Message {
            head: answer.to_string(),
            body: Vec::new(),
        })
    }

    fn save(&mut self, offset: u32, memory: Vec<u8>) {
        self.javascript.saved = Some(Memory {
            offset,
            bytes: memory,
        });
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
}
