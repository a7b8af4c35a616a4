//! Tools as Markdown, for a prompt. Their authors' text is untrusted, and is escaped so that it stays in its section.

use serde_json::{Value, json};

use super::ListedTool;
use crate::model::Example;

pub(super) fn render(listing: &[ListedTool<'_>]) -> String {
    let mut blocks = vec!["# Tools".to_owned()];
    if listing.is_empty() {
        blocks.push("No tools are available.".to_owned());
    }
    blocks.extend(listing.iter().flat_map(section));
    blocks.join("\n\n") + "\n"
}

/// The paragraphs about one tool.
fn section(tool: &ListedTool<'_>) -> Vec<String> {
    let definition = tool.definition;
    let mut blocks = vec![
        format!("## {}", definition.name),
        escape(&definition.description),
        cautions(tool),
        format!("Arguments:\n\n{}", code_block(&definition.input.source)),
    ];
    if let Some(schema) = &definition.output {
        blocks.push(format!("Output:\n\n{}", code_block(&schema.source)));
    }
    if let Some(text) = &definition.example {
        blocks.push(format!("Example: {}", escape(text)));
    }
    for example in &definition.examples {
        blocks.push(worked_example(&definition.name, example));
    }
    blocks.retain(|block| !block.is_empty());
    blocks
}

fn cautions(tool: &ListedTool<'_>) -> String {
    let mut sentences = Vec::new();
    if tool.is_local_server {
        sentences.push("It is not sandboxed.");
    }
    if tool.read_only {
        sentences.push("It changes nothing.");
    }
    if tool.definition.destructive == Some(true) {
        sentences.push("It can destroy data.");
    }
    if tool.requires_approval {
        sentences.push("Each call needs approval.");
    }
    sentences.join(" ")
}

fn worked_example(name: &str, example: &Example) -> String {
    let title = match &example.description {
        Some(description) => format!("Example: {}", escape(description)),
        None => "Example:".to_owned(),
    };
    let call = json!({ "name": name, "arguments": example.arguments });
    let mut blocks = vec![title, code_block(&call)];
    if let Some(output) = &example.output {
        blocks.push("gives".to_owned());
        blocks.push(code_block(output));
    }
    blocks.join("\n\n")
}

/// `value` in a fence. Compact JSON is one line and never starts with a backtick, so it cannot close the fence.
fn code_block(value: &Value) -> String {
    let mut json = String::new();
    for character in value.to_string().chars() {
        // JSON leaves DEL and the C1 controls as they are, and a terminal may obey them.
        if character.is_control() {
            json += &format!("\\u{:04x}", u32::from(character));
        } else {
            json.push(character);
        }
    }
    format!("```json\n{json}\n```")
}

/// Escapes an author's text, so that it cannot start another tool's section, swallow the next, or drive a terminal.
fn escape(text: &str) -> String {
    let lines: Vec<String> = text.trim().lines().map(escape_line).collect();
    lines.join("\n")
}

fn escape_line(line: &str) -> String {
    let line = line.replace(|c: char| c.is_control() && c != '\t', "\u{fffd}");
    let content = line.trim_start();
    // A line of `=` or `-` makes a heading of the line above it.
    let is_underline =
        !content.is_empty() && content.trim_end().chars().all(|c| c == '=' || c == '-');
    let opens_block = ["#", "```", "~~~", "<"]
        .iter()
        .any(|mark| content.starts_with(mark));
    if !is_underline && !opens_block {
        return line;
    }
    let indent = &line[..line.len() - content.len()];
    format!("{indent}\\{content}")
}
