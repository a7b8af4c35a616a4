//! The tools that a principal is offered, in the forms that models take.

mod markdown;
mod schemas;

use std::fmt;
use std::str::FromStr;

use serde_json::{Value, json};

use crate::error::{Error, ErrorKind};
use crate::host::{Host, finders};
use crate::plugin::Definition;
use crate::principal::Principal;
use crate::registry::Tool;
use crate::text::{excerpt, quoted_list};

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
    pub(crate) const ALL: [Self; 6] =
        [Self::Markdown, Self::OpenAi, Self::OpenAiResponses, Self::Anthropic, Self::Gemini, Self::Mcp];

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
        Self::ALL.into_iter().find(|format| format.as_str() == text).ok_or_else(|| {
            let (text, known) = (excerpt(text), quoted_list(Self::ALL));
            ErrorKind::Invalid.because(format_args!("`{text}` is not a format: choose one of {known}"))
        })
    }
}

impl Host {
    /// Describes the tools that `principal` can call now: as a string for Markdown, and else as an array.
    ///
    /// If any are deferred, `search_tools` and `call_tool` stand in for them, and [`Host::call`] takes both.
    /// The Anthropic form also keeps deferred tools, marked with `defer_loading`.
    pub fn describe(&self, principal: &Principal, format: Format) -> Value {
        let snapshot = self.snapshot();
        let mut offers: Vec<Offer<'_>> = snapshot.offered(principal).map(|tool| Offer::of(tool)).collect();
        if offers.iter().any(|offer| offer.deferred) {
            offers.retain(|offer| !offer.deferred || format == Format::Anthropic);
            offers.extend(finders().map(Offer::of_finder));
        }
        let define: fn(&Offer<'_>) -> Value = match format {
            Format::Markdown => return markdown::render(&offers).into(),
            Format::OpenAi => |offer| json!({ "type": "function", "function": offer.function("parameters") }),
            Format::OpenAiResponses => openai_responses,
            Format::Anthropic => anthropic,
            Format::Gemini => gemini,
            Format::Mcp => mcp,
        };
        offers.iter().map(define).collect()
    }
}

/// Whether MCP's structured content holds this output inside `{"result": …}`, as its listed schema says.
pub(crate) fn wraps_output(definition: &Definition, output: &Value) -> bool {
    definition.output.as_ref().map_or(!output.is_object(), |schema| !schemas::is_object(&schema.source))
}

/// A tool as `search_tools` shows it: all that a model needs to call it.
pub(crate) fn found(tool: &Tool) -> Value {
    let (definition, terms) = (&tool.definition, &tool.terms);
    let entry = json!({
        "name": definition.name,
        "description": definition.description,
        "inputSchema": definition.input.source,
        "examples": Some(&definition.examples).filter(|examples| !examples.is_empty()),
        "example": definition.example,
        "readOnly": terms.read_only,
        "destructive": definition.destructive.then_some(true),
        "requiresApproval": terms.requires_approval.then_some(true),
    });
    without_nulls(entry)
}

/// A tool of the registry, or one of the host's own.
struct Offer<'a> {
    definition: &'a Definition,
    read_only: bool,
    requires_approval: bool,
    open_world: bool,
    deferred: bool,
}

impl<'a> Offer<'a> {
    fn of(tool: &'a Tool) -> Self {
        let terms = &tool.terms;
        Self {
            definition: &tool.definition,
            read_only: terms.read_only,
            requires_approval: terms.requires_approval,
            open_world: tool.is_open_world(),
            deferred: terms.deferred,
        }
    }

    fn of_finder(definition: &'a Definition) -> Self {
        let read_only = definition.read_only == Some(true);
        Self { definition, read_only, requires_approval: false, open_world: !read_only, deferred: false }
    }

    /// What the providers' forms share. Each has its own key for the schema.
    fn function(&self, schema_key: &str) -> Value {
        let Definition { name, description, input, .. } = self.definition;
        json!({ "name": name, "description": description, schema_key: schemas::for_providers(&input.source) })
    }
}

fn openai_responses(offer: &Offer<'_>) -> Value {
    let mut function = offer.function("parameters");
    function["type"] = "function".into();
    // Left out, it is true, and every optional argument becomes a required one.
    function["strict"] = false.into();
    function
}

fn anthropic(offer: &Offer<'_>) -> Value {
    let mut function = offer.function("input_schema");
    if offer.deferred {
        function["defer_loading"] = true.into();
    }
    function
}

fn gemini(offer: &Offer<'_>) -> Value {
    offer.function("parametersJsonSchema")
}

fn mcp(offer: &Offer<'_>) -> Value {
    let definition = offer.definition;
    without_nulls(json!({
        "name": definition.name,
        "title": definition.display_name,
        "description": definition.description,
        "inputSchema": schemas::for_mcp(&definition.input.source),
        "outputSchema": definition.output.as_ref().map(|schema| schemas::for_mcp(&schema.source)),
        "annotations": {
            "readOnlyHint": offer.read_only,
            "destructiveHint": definition.destructive,
            "openWorldHint": offer.open_world,
        },
    }))
}

fn without_nulls(mut object: Value) -> Value {
    if let Value::Object(fields) = &mut object {
        fields.retain(|_, value| !value.is_null());
    }
    object
}
