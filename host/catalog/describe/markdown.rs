//! Tools as text for a prompt.

use serde_json::json;

use super::Offer;
use crate::model::Example;

pub(super) fn render(offers: &[Offer<'_>]) -> String {
    let mut blocks = vec!["# Tools".to_owned()];
    if offers.is_empty() {
        blocks.push("No tools are available.".to_owned());
    }
    blocks.extend(offers.iter().flat_map(section));
    blocks.join("\n\n") + "\n"
}

fn section(offer: &Offer<'_>) -> Vec<String> {
    let tool = offer.definition;
    let cautions = [
        (offer.read_only, "It changes nothing."),
        (tool.destructive, "It can destroy data."),
        (offer.requires_approval, "Each call needs approval."),
    ];
    let cautions: Vec<&str> = cautions
        .into_iter()
        .filter_map(|(holds, text)| holds.then_some(text))
        .collect();

    let mut blocks = vec![
        format!("## {}", tool.name),
        prose(&tool.description),
        cautions.join(" "),
    ];
    blocks.push(format!(
        "Arguments:\n\n{}",
        code(&tool.input.source.to_string())
    ));
    blocks.extend(
        tool.output
            .iter()
            .map(|schema| format!("Output:\n\n{}", code(&schema.source.to_string()))),
    );
    blocks.extend(
        tool.example
            .iter()
            .map(|text| format!("Example: {}", prose(text))),
    );
    blocks.extend(
        tool.examples
            .iter()
            .map(|example| worked_example(&tool.name, example)),
    );
    blocks.retain(|block| !block.is_empty());
    blocks
}

fn worked_example(name: &str, example: &Example) -> String {
    let title = example
        .description
        .as_deref()
        .map(|text| format!(" {}", prose(text)))
        .unwrap_or_default();
    let call = code(&json!({ "name": name, "arguments": example.arguments }).to_string());
    let output = example
        .output
        .as_ref()
        .map(|output| format!("\n\ngives\n\n{}", code(&output.to_string())));
    format!("Example:{title}\n\n{call}{}", output.unwrap_or_default())
}

/// Compact JSON is one line and never starts with a backtick, so it cannot close its fence.
fn code(json: &str) -> String {
    let inert = json.chars().map(|character| match character {
        _ if character.is_control() => format!("\\u{:04x}", u32::from(character)),
        _ => character.to_string(),
    });
    format!("```json\n{}\n```", inert.collect::<String>())
}

/// An author's text, which must not start another tool's section, swallow the next, or drive a terminal.
fn prose(text: &str) -> String {
    let lines = text.trim().lines().map(|line| {
        let line = line.replace(
            |character: char| character.is_control() && character != '\t',
            "\u{fffd}",
        );
        let (indent, rest) = line.split_at(line.len() - line.trim_start().len());
        let is_underline = !rest.is_empty()
            && rest
                .trim_end()
                .chars()
                .all(|mark| mark == '=' || mark == '-');
        let opens_block = ["#", "```", "~~~", "<"]
            .iter()
            .any(|mark| rest.starts_with(mark));
        if is_underline || opens_block {
            format!("{indent}\\{rest}")
        } else {
            line
        }
    });
    lines.collect::<Vec<_>>().join("\n")
}
