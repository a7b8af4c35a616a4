//! The manifest's `stdin` and `stdout` keys, for code that takes bytes and gives bytes.

mod template;

use std::sync::Arc;

use bytes::Bytes;
use serde_json::Value;

pub(super) use self::template::{Allowance, Template, items};
use super::{Invocation, Outcome};
use crate::base::budget::{Reservation, UNCOUNTED};
use crate::base::json::Parsed;
use crate::base::offload::offload_if;
use crate::config::StdoutFormat;
use crate::model::{CallError, ErrorCode, Media, Output};

/// How a tool's input is made from a call's arguments.
#[derive(Clone, Debug)]
pub(super) struct Stdin {
    /// Without one, the input is the arguments as JSON.
    template: Option<Arc<Template>>,
}

impl Stdin {
    /// `written` is the manifest's `stdin`.
    pub(super) fn new(written: Option<&str>) -> Self {
        Self {
            template: written.map(Template::parse).map(Arc::new),
        }
    }

    /// The input for one call, and its part of the host's memory. The parsed arguments are freed.
    pub(super) async fn encode(
        &self,
        arguments: Parsed,
        invocation: &Invocation,
    ) -> Result<(Bytes, Reservation), CallError> {
        let Some(template) = self.template.clone() else {
            let (json, reservation) = invocation.encode_arguments(arguments).await?;
            return Ok((json.into(), reservation));
        };
        let is_large = arguments.reservation.is_large();
        let fill = move || {
            let arguments = arguments;
            template.fill(&arguments.value, None, &mut Allowance::new())
        };
        let text = offload_if(is_large, fill).await?;
        let reservation = count_filled(text.len(), invocation);
        Ok((text.into(), reservation))
    }
}

/// Counts the text that templates have made in the host's memory budget, unless it is small.
pub(super) fn count_filled(bytes: usize, invocation: &Invocation) -> Reservation {
    if bytes > UNCOUNTED {
        invocation.account().count(bytes)
    } else {
        Reservation::default()
    }
}

/// Makes a call's output of the bytes that a tool gave.
///
/// Without a `format`, they are JSON where they parse, and otherwise text. The guest's own memory should
/// be freed first, since a large output waits for its turn.
pub(super) async fn read_output(
    format: Option<&StdoutFormat>,
    bytes: Bytes,
    invocation: &Invocation,
) -> Outcome {
    match format {
        Some(StdoutFormat::Text) => read_text(bytes, invocation).await,
        Some(StdoutFormat::Json) => invocation.parse_output(bytes, Output::default()).await,
        Some(StdoutFormat::Media(mime_type)) => read_media(mime_type, bytes, invocation).await,
        None => match invocation
            .parse_output(bytes.clone(), Output::default())
            .await
        {
            Err(error) if error.code == ErrorCode::InvalidOutput => {
                read_text(bytes, invocation).await
            }
            outcome => outcome,
        },
    }
}

async fn read_text(bytes: Bytes, invocation: &Invocation) -> Outcome {
    // Escapes can make the reply six times as long as the text, so it is budgeted as JSON.
    let json = Value::from(String::from_utf8_lossy(&bytes)).to_string();
    drop(bytes);
    invocation
        .parse_output(json.into(), Output::default())
        .await
}

async fn read_media(mime_type: &str, bytes: Bytes, invocation: &Invocation) -> Outcome {
    if bytes.is_empty() {
        let message = format!("the tool gave no output, where its manifest promises {mime_type}");
        return Err(ErrorCode::InvalidOutput.because(message));
    }
    let output = Output {
        media: vec![Media {
            mime_type: mime_type.to_owned(),
            bytes: bytes.into(),
            uri: None,
        }],
        ..Output::default()
    };
    invocation
        .parse_output(Bytes::from_static(b"null"), output)
        .await
}
