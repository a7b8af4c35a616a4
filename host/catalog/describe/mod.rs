//! The tools that a principal is offered, in the forms that models take.

mod deferred;
mod markdown;
mod schemas;

use serde_json::{Value, json};

pub(crate) use self::deferred::{CALL_TOOL, SEARCH_TOOLS, finders};
use crate::catalog::{Snapshot, Tool};
use crate::model::{Format, Principal, ToolDefinition};

impl Snapshot {
    /// Describes the tools that `principal` can call: as a string for Markdown, and else as an array.
    pub(crate) fn describe(&self, principal: &Principal, format: Format) -> Value {
        let mut offers: Vec<Offer<'_>> = self
            .offered(principal)
            .map(|tool| Offer::of(tool))
            .collect();
        if offers.iter().any(|offer| offer.deferred) {
            offers.retain(|offer| !offer.deferred || format == Format::Anthropic);
            offers.extend(finders().map(Offer::of_finder));
        }
        let define: fn(&Offer<'_>) -> Value = match format {
            Format::Markdown => return markdown::render(&offers).into(),
            Format::OpenAi => {
                |offer| json!({ "type": "function", "function": offer.function("parameters") })
            }
            Format::OpenAiResponses => openai_responses,
            Format::Anthropic => anthropic,
            Format::Gemini => gemini,
            Format::Mcp => mcp,
        };
        offers.iter().map(define).collect()
    }
}

/// Whether MCP's structured content holds this output inside `{"result": …}`, as its listed schema says.
pub(crate) fn wraps_output(definition: &ToolDefinition, output: &Value) -> bool {
    definition
        .output
        .as_ref()
        .map_or(!output.is_object(), |schema| {
            !schemas::is_object(&schema.source)
        })
}

/// A tool as `search_tools` shows it: all that a model needs to call it.
pub(crate) fn found(tool: &Tool) -> Value {
    let (definition, policy) = (&tool.definition, &tool.policy);
    let entry = json!({
        "name": definition.name,
        "description": definition.description,
        "inputSchema": definition.input.source,
        "examples": Some(&definition.examples).filter(|examples| !examples.is_empty()),
        "example": definition.example,
        "readOnly": policy.read_only,
        "destructive": definition.destructive.then_some(true),
        "requiresApproval": policy.requires_approval.then_some(true),
    });
    without_nulls(entry)
}

/// A tool of the registry, or one of the host's own.
struct Offer<'a> {
    definition: &'a ToolDefinition,
    read_only: bool,
    requires_approval: bool,
    open_world: bool,
    deferred: bool,
}

impl<'a> Offer<'a> {
    fn of(tool: &'a Tool) -> Self {
        let policy = &tool.policy;
        Self {
            definition: &tool.definition,
            read_only: policy.read_only,
            requires_approval: policy.requires_approval,
            open_world: tool.is_open_world(),
            deferred: policy.deferred,
        }
    }

    fn of_finder(definition: &'a ToolDefinition) -> Self {
        let read_only = definition.read_only == Some(true);
        Self {
            definition,
            read_only,
            requires_approval: false,
            open_world: !read_only,
            deferred: false,
        }
    }

    /// What the providers' forms share. Each has its own key for the schema.
    fn function(&self, schema_key: &str) -> Value {
        let ToolDefinition {
            name,
            description,
            input,
            ..
        } = self.definition;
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
