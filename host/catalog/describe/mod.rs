//! Describes the tools that a principal can call, in the forms that models' providers and MCP take.
//!
//! A deferred tool is left out of the list, and the host's `search_tools` and `call_tool` stand in for it.

mod deferred;
mod markdown;
mod output;
mod portable;
mod schemas;
mod upgrade;

use serde_json::{Value, json};

use self::deferred::finders;
pub(crate) use self::deferred::{CALL_TOOL, SEARCH_TOOLS};
pub(crate) use self::output::plain_text_field;
use self::portable::portable;
use crate::catalog::{Snapshot, Tool};
use crate::model::{Format, Principal, ToolDefinition};

impl Snapshot {
    /// Describes the tools that `principal` can call: as a string for Markdown, and otherwise as an array.
    pub(crate) fn describe(&self, principal: &Principal, format: Format) -> Value {
        let mut listing: Vec<ListedTool<'_>> = self
            .offered(principal)
            .map(|tool| ListedTool::new(tool))
            .collect();
        if listing.iter().any(|tool| tool.deferred) {
            // Anthropic's API hides a deferred tool itself, so it is sent them all.
            listing.retain(|tool| !tool.deferred || format == Format::Anthropic);
            listing.extend(finders().map(ListedTool::built_in));
        }
        let define: fn(&ListedTool<'_>) -> Value = match format {
            Format::Markdown => return markdown::render(&listing).into(),
            Format::OpenAi => openai_chat,
            Format::OpenAiResponses => openai_responses,
            Format::Anthropic => anthropic,
            Format::Gemini => gemini,
            Format::Mcp => mcp,
        };
        listing.iter().map(define).collect()
    }
}

/// Whether MCP's structured content holds this output inside `{"result": …}`, as its listed schema says.
pub(crate) fn wraps_output(definition: &ToolDefinition, output: &Value) -> bool {
    match &definition.output {
        Some(schema) => !schemas::is_object(&schema.source),
        None => !output.is_object(),
    }
}

/// A tool as `search_tools` shows it: all that a model needs to call it.
pub(crate) fn found(tool: &Tool) -> Value {
    let definition = &tool.definition;
    let policy = &tool.policy;
    let entry = json!({
        "name": definition.name,
        "description": definition.description,
        "inputSchema": definition.input.source,
        "examples": Some(&definition.examples).filter(|examples| !examples.is_empty()),
        "example": definition.example,
        "readOnly": policy.read_only,
        "destructive": definition.destructive.filter(|destructive| *destructive),
        "requiresApproval": policy.requires_approval.then_some(true),
        "sandboxed": tool.resolved.plugin.is_local_server().then_some(false),
    });
    without_nulls(entry)
}

/// What a listing says of one tool, which is from the catalogue or is one of the host's own.
struct ListedTool<'a> {
    definition: &'a ToolDefinition,
    read_only: bool,
    requires_approval: bool,
    /// MCP's `openWorldHint`: the tool may reach things outside the host.
    open_world: bool,
    /// It belongs to a process that the operator file starts, outside the sandbox.
    is_local_server: bool,
    deferred: bool,
}

impl<'a> ListedTool<'a> {
    fn new(tool: &'a Tool) -> Self {
        let policy = &tool.policy;
        Self {
            definition: &tool.definition,
            read_only: policy.read_only,
            requires_approval: policy.requires_approval,
            open_world: tool.is_open_world(),
            is_local_server: tool.resolved.plugin.is_local_server(),
            deferred: policy.deferred,
        }
    }

    /// `search_tools` or `call_tool`.
    fn built_in(definition: &'a ToolDefinition) -> Self {
        let read_only = definition.read_only == Some(true);
        Self {
            definition,
            read_only,
            requires_approval: false,
            open_world: !read_only,
            is_local_server: false,
            deferred: false,
        }
    }

    /// The name, description and schema, which every provider takes. Each has its own key for the schema.
    fn function(&self, schema_key: &str) -> Value {
        let ToolDefinition {
            name,
            description,
            input,
            ..
        } = self.definition;
        json!({ "name": name, "description": description, schema_key: schemas::for_providers(input) })
    }
}

fn openai_chat(tool: &ListedTool<'_>) -> Value {
    json!({ "type": "function", "function": tool.function("parameters") })
}

fn openai_responses(tool: &ListedTool<'_>) -> Value {
    let mut function = tool.function("parameters");
    function["type"] = "function".into();
    // `strict` is true by default, which would make every optional argument a required one.
    function["strict"] = false.into();
    function
}

fn anthropic(tool: &ListedTool<'_>) -> Value {
    let mut function = tool.function("input_schema");
    if tool.deferred {
        function["defer_loading"] = true.into();
    }
    function
}

fn gemini(tool: &ListedTool<'_>) -> Value {
    tool.function("parametersJsonSchema")
}

fn mcp(tool: &ListedTool<'_>) -> Value {
    let definition = tool.definition;
    // Clients take a writing tool for destructive unless it says otherwise, and only its author can say so.
    let read_only = tool.read_only || definition.hints.read_only_hint == Some(true);
    let destructive = definition.destructive.unwrap_or(!read_only);
    let mut output_schema = definition
        .output
        .as_ref()
        .map(|schema| portable(&schemas::for_mcp(&schema.source)));
    if !definition.is_servers {
        output_schema = output_schema.map(output::with_room_for_messages);
    }
    without_nulls(json!({
        "name": definition.name,
        "title": definition.display_name,
        "description": definition.description,
        "inputSchema": schemas::input_for_mcp(&definition.input),
        "outputSchema": output_schema,
        "annotations": without_nulls(json!({
            "readOnlyHint": read_only,
            "destructiveHint": destructive,
            "idempotentHint": definition.hints.idempotent_hint,
            "openWorldHint": tool.open_world,
        })),
        "_meta": tool.is_local_server.then(|| json!({ "toolbay/sandboxed": false })),
    }))
}

fn without_nulls(mut object: Value) -> Value {
    if let Value::Object(fields) = &mut object {
        fields.retain(|_, value| !value.is_null());
    }
    object
}
