//! The definitions of `search_tools` and `call_tool`, which stand in for deferred tools.

use std::sync::{Arc, LazyLock};

use serde_json::{Value, json};

use crate::base::name::Name;
use crate::model::ToolDefinition;
use crate::schema::Schema;

/// The tool with which a model finds deferred tools.
pub(crate) static SEARCH_TOOLS: LazyLock<ToolDefinition> = LazyLock::new(|| {
    let description = "Find tools by keywords. More tools exist than are listed, so search before deciding that \
        something cannot be done. Gives the best matches with their schemas; run one with call_tool.";
    let properties = json!({
        "query": { "type": "string", "description": "What the tool should do, or its name." },
        "limit": { "type": "integer", "minimum": 1, "description": "The most matches to give." },
    });
    ToolDefinition {
        read_only: Some(true),
        ..define(Name::SEARCH_TOOLS, description, properties, "query")
    }
});

/// The tool with which a model runs a tool that it found.
pub(crate) static CALL_TOOL: LazyLock<ToolDefinition> = LazyLock::new(|| {
    let properties = json!({
        "name": { "type": "string", "description": "The tool's name." },
        "arguments": { "type": "object", "description": "Arguments that meet the tool's inputSchema." },
    });
    // `call_tool` counts as destructive, because the tool that it runs may be.
    ToolDefinition {
        destructive: Some(true),
        ..define(
            Name::CALL_TOOL,
            "Run a tool that search_tools found.",
            properties,
            "name",
        )
    }
});

/// A tool whose arguments are `properties`, of which only the one named `required` must be given.
fn define(name: &str, description: &str, properties: Value, required: &str) -> ToolDefinition {
    let schema = json!({ "type": "object", "properties": properties, "required": [required], "additionalProperties": false });
    let schema = Schema::compile(schema).expect("the host's own schemas are valid");
    ToolDefinition::new(
        name.parse().expect("the host's own names are valid"),
        description.to_owned(),
        Arc::new(schema),
    )
}

/// `search_tools` and `call_tool`.
pub(crate) fn finders<'a>() -> [&'a ToolDefinition; 2] {
    [&SEARCH_TOOLS, &CALL_TOOL]
}
