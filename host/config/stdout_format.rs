//! The manifest's `stdout` key: what a program's output is.

use std::fmt;
use std::str::FromStr;

use crate::base::text::{excerpt, serde_as_text};

const MAX_MEDIA_TYPE_LEN: usize = 255;

/// How the bytes that a program prints become a call's output.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum StdoutFormat {
    /// A string, even if it looks like JSON.
    Text,
    /// JSON, or else the call fails.
    Json,
    /// An attachment of this media type.
    Media(String),
}

impl FromStr for StdoutFormat {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_token = |part: &str| {
            let is_allowed = |c: char| c.is_ascii_alphanumeric() || "+-._".contains(c);
            !part.is_empty() && part.chars().all(is_allowed)
        };
        let text = text.to_ascii_lowercase();
        let is_media_type = text.len() <= MAX_MEDIA_TYPE_LEN
            && text
                .split_once('/')
                .is_some_and(|(kind, subtype)| is_token(kind) && is_token(subtype));
        match text.as_str() {
            "text" => Ok(Self::Text),
            "json" => Ok(Self::Json),
            _ if is_media_type => Ok(Self::Media(text)),
            _ => Err(format!(
                "`{}` is no kind of output: give `text`, `json`, or a media type such as `image/png`",
                excerpt(&text)
            )),
        }
    }
}

impl fmt::Display for StdoutFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Text => "text",
            Self::Json => "json",
            Self::Media(media_type) => media_type,
        })
    }
}

serde_as_text!(
    StdoutFormat,
    "`text`, `json`, or a media type such as `image/png`."
);
