//! The messages between the host and the engine's JavaScript. Each is a JSON head, with bytes beside it.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::bindings::Message;
use super::key_value::Operation;
use crate::backend::Invocation;
use crate::backend::capability::{Enforcers, SCRATCH_PATH};
use crate::backend::wasm::failed;
use crate::model::{CallError, LogLevel};

/// No head but that of a request is long, and this bounds its address and headers.
const MAX_HEAD_LEN: usize = 128 << 10;

/// What the host tells the engine. `engine/js/main.js` has the handler of each.
#[derive(Serialize)]
#[serde(
    tag = "type",
    rename_all = "camelCase",
    rename_all_fields = "camelCase"
)]
pub(in crate::backend) enum Event<'a> {
    /// Compile the files in the body, which is the trace of a report, and run none.
    Preload,
    /// Run the program of the package in `folder`.
    Launch {
        folder: &'a str,
        bin: Option<&'a str>,
        args: &'a [String],
        #[serde(flatten)]
        surroundings: Surroundings,
        /// Given if this is only a rehearsal.
        withheld: Option<Withheld<'a>>,
    },
    /// Go on from a snapshot, in these surroundings.
    Resume(Surroundings),
    /// Send a report.
    Report,
    /// Answer with what the file in the body imports, and run none of it.
    Scan { path: &'a str },
    /// The body has modules, which the loader is to find as if they were on the disk.
    Define,
    /// Rehearse importing the modules that the body lists, and answer when that is done.
    LoadPackages { withheld: Withheld<'a> },
    /// Run a script, and answer with its tools.
    Describe { entry: &'a str },
    /// Run a script unless it has been run, and answer with what its tool gives for the arguments in the body.
    Call { entry: &'a str, tool: &'a str },
    /// The body has come on stdin.
    Input,
    Response {
        id: u32,
        status: u16,
        status_text: String,
        headers: Vec<(String, String)>,
    },
    /// The body is the next part of a response.
    Chunk { id: u32 },
    /// A response is complete.
    End { id: u32 },
    /// A request has failed. The code is the one that Node would give.
    Failure {
        id: u32,
        code: &'static str,
        message: String,
    },
}

/// What a program finds around it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(in crate::backend) struct Surroundings {
    /// Of two with one name, the later counts.
    variables: Vec<(String, String)>,
    working_folder: String,
}

impl Surroundings {
    /// Those of a program with the rights of `invocation`. A variable that the host lacks has its value in `defaults`.
    pub(in crate::backend) fn of(
        invocation: &Arc<Invocation>,
        defaults: impl IntoIterator<Item = (String, String)>,
    ) -> Self {
        let Enforcers { folders, env, .. } = Enforcers::new(invocation);
        let mut variables = vec![("HOME".to_owned(), SCRATCH_PATH.to_owned())];
        variables.extend(env.placeholders().cloned());
        variables.extend(defaults);
        variables.extend(env.granted().iter().cloned());
        Self {
            variables,
            working_folder: folders.working_path().unwrap_or(SCRATCH_PATH).to_owned(),
        }
    }
}

/// What a real start would have and a rehearsal has not. The engine notes whether the program looks for it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(in crate::backend) struct Withheld<'a> {
    pub(in crate::backend) has_folders: bool,
    pub(in crate::backend) variables: &'a [String],
}

impl Event<'_> {
    pub(super) fn with_body(&self, body: Vec<u8>) -> Message {
        Message {
            head: serde_json::to_string(self).expect("an event has only string keys"),
            body,
        }
    }
}

/// What the engine wants done once its turn is over.
#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub(super) enum Action {
    /// Send a request with the message's body.
    Request(RequestHead),
    Abort {
        id: u32,
    },
    /// Give it another turn after this long, if nothing happens sooner.
    Wake {
        milliseconds: u32,
    },
}

#[derive(Deserialize)]
pub(super) struct RequestHead {
    pub(super) id: u32,
    pub(super) method: String,
    pub(super) url: String,
    /// Each character of a value stands for one byte.
    pub(super) headers: Vec<(String, String)>,
}

/// What the engine cannot leave for the end of its turn.
#[derive(Deserialize)]
#[serde(
    tag = "type",
    rename_all = "camelCase",
    rename_all_fields = "camelCase"
)]
pub(super) enum Question {
    /// The body was written to stdout.
    Output,
    /// The body was written to stderr.
    Print,
    Exit {
        status: i32,
    },
    /// The program tried what the sandbox never allows. The answer's body is the message for its error.
    Deny {
        what: Forbidden,
        subject: String,
    },
    /// The body is the trace of a report.
    Report {
        is_repeatable: bool,
    },

    /// The body is a line for the call's log.
    Log {
        level: LogLevel,
    },
    /// The body is any message. A number that JSON cannot hold is left out.
    Progress {
        done: Option<f64>,
        total: Option<f64>,
    },
    /// The answer's body is the call's context.
    Context,
    /// Call a dependency with the arguments in the body. The answer's body is the result.
    Call {
        tool: String,
    },
    KeyValue(Operation),

    /// The body is a remark that goes with the coming answer.
    Remark,
    /// The body is a file that goes with the coming answer.
    Media {
        mime_type: String,
        uri: Option<String>,
    },
    /// The body is the JSON that answers the last event about a script.
    Answer,
    /// The body says why that event has no answer.
    Fail {
        blames_arguments: bool,
    },
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Forbidden {
    Socket,
    Process,
    Addon,
}

/// The program shares a realm with the engine's JavaScript, so a head is as untrusted as any output.
pub(super) fn parse_head<T: DeserializeOwned>(message: &Message) -> Result<T, CallError> {
    if message.head.len() > MAX_HEAD_LEN {
        return Err(failed(
            "the tool gave the host an address, headers or a key that is far too long",
        ));
    }
    serde_json::from_str(&message.head).map_err(|error| {
        failed(format!(
            "the tool has broken the JavaScript engine: {error}"
        ))
    })
}
