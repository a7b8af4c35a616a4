//! The forms in which tools are described to a model.

use std::fmt;
use std::str::FromStr;

use crate::base::error::{Error, ErrorKind};
use crate::base::text::{excerpt, quoted_list};

/// A form in which tools are described to a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Text for a prompt, with each tool's examples.
    Markdown,
    /// The `tools` of OpenAI's Chat Completions API.
    OpenAi,
    /// The `tools` of OpenAI's Responses API.
    OpenAiResponses,
    /// The `tools` of Anthropic's Messages API.
    Anthropic,
    /// The `functionDeclarations` of the Gemini API.
    Gemini,
    /// The `tools` of MCP's `tools/list`.
    Mcp,
}

impl Format {
    pub(crate) const ALL: [Self; 6] = [
        Self::Markdown,
        Self::OpenAi,
        Self::OpenAiResponses,
        Self::Anthropic,
        Self::Gemini,
        Self::Mcp,
    ];

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Markdown => "markdown",
            Self::OpenAi => "openai",
            Self::OpenAiResponses => "openai-responses",
            Self::Anthropic => "anthropic",
            Self::Gemini => "gemini",
            Self::Mcp => "mcp",
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::ALL
            .into_iter()
            .find(|format| format.as_str() == text)
            .ok_or_else(|| {
                let text = excerpt(text);
                let known = quoted_list(Self::ALL);
                ErrorKind::Invalid.because(format_args!(
                    "`{text}` is not a format: choose one of {known}"
                ))
            })
    }
}
