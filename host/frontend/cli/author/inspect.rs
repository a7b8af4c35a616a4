//! `inspect`: what a component offers and what it may ask for, before it has a manifest.

use std::path::{Path, PathBuf};

use clap::{Args, ValueHint};
use serde::Serialize;
use serde_json::{Value, json};

use super::pair::{Pair, read_component};
use super::trial::Trial;
use crate::backend;
use crate::backend::{Entry, Interface, Kind};
use crate::base::digest::Digest;
use crate::base::error::Severity;
use crate::base::name::Name;
use crate::frontend::cli::setup::PlaceFlags;
use crate::frontend::cli::text::{BAD, BOLD, DIM, Text, WARN};
use crate::frontend::cli::{Failure, Outcome, output};

/// Show a component's tools and imports, or draft its manifest
#[derive(Args)]
#[command(after_help = "\
Examples:
  toolbay inspect weather.wasm
  toolbay inspect weather.wasm --manifest > weather.yaml")]
pub(in crate::frontend::cli) struct Inspect {
    /// A component, or a WASI preview 1 module
    #[arg(value_name = "FILE.wasm", value_hint = ValueHint::FilePath)]
    file: PathBuf,
    /// Print a manifest to put beside the file
    #[arg(long, conflicts_with = "json")]
    manifest: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// Something outside the sandbox that an import can reach, once a manifest asks for it.
#[derive(Serialize)]
struct Reach {
    /// The manifest's key.
    key: &'static str,
    /// The starts of the names of the imports that reach it.
    #[serde(skip)]
    imports: &'static [&'static str],
    /// A value for the key.
    example: &'static str,
}

const REACHES: &[Reach] = &[
    Reach {
        key: "capabilities.folders",
        imports: &["wasi:filesystem/preopens", "wasi_snapshot_preview1#path_"],
        example: "{ workspace: read }",
    },
    Reach {
        key: "capabilities.http",
        imports: &["wasi:http/outgoing-handler"],
        example: r#"["https://api.example.com"]"#,
    },
    Reach {
        key: "capabilities.env",
        imports: &[
            "wasi:cli/environment",
            "wasi:config/",
            "wasi_snapshot_preview1#environ_get",
        ],
        example: "[TZ]",
    },
    Reach {
        key: "config",
        imports: &["wasi:config/", "toolbay:tool/host"],
        example: "{ key: value }",
    },
    Reach {
        key: "dependencies",
        imports: &["toolbay:tool/host"],
        example: "[add]",
    },
];

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    /// What a manifest would call the plugin.
    #[serde(skip)]
    name: Name,
    kind: Kind,
    sha256: Digest,
    tools: Vec<Tool>,
    imports: Vec<String>,
    may_ask_for: Vec<&'static Reach>,
    warnings: Vec<String>,
    /// Why this host cannot run it.
    errors: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Tool {
    /// Its name under a manifest that holds only `name`.
    name: Name,
    /// Its name in the component. A command has none.
    export: Option<String>,
    description: String,
    input_schema: Value,
    output_schema: Option<Value>,
}

impl Inspect {
    pub(super) async fn run(self, places: &PlaceFlags) -> Outcome {
        let report = self.examine(places).await?;
        match (self.manifest, self.json) {
            (true, _) if report.errors.is_empty() => {
                output::print(&report.draft_manifest(&self.file)?)
            }
            (true, _) => Err(Failure::failed(report.errors.join("\n"))),
            (_, true) => output::json(&report),
            _ => output::print(&report.in_words()),
        }?;
        if report.errors.is_empty() {
            Ok(())
        } else {
            Err(Failure::Reported)
        }
    }

    async fn examine(&self, places: &PlaceFlags) -> Result<Report, Failure> {
        let bytes = read_component(places, &self.file)?;
        let interface = backend::inspect(&bytes)
            .map_err(|cause| Failure::failed(format_args!("{}: {cause}", self.file.display())))?;
        let (name, sha256) = (plugin_name(&self.file), Digest::of(&bytes));
        let manifest = Path::new(&*name).with_extension("json");
        let (component, text) = (
            manifest.with_extension("wasm"),
            json!({ "name": name }).to_string(),
        );
        let pair = Pair {
            origin: self.file.clone(),
            manifest,
            text,
            component,
            bytes,
        };
        let trial = Trial::open(places, &[&pair]).await?;

        let problems = trial.problems();
        let messages = |severity| {
            let problems = problems
                .iter()
                .filter(|problem| problem.severity == severity);
            problems.map(|problem| problem.message.clone()).collect()
        };
        let is_imported = |start: &&str| {
            interface
                .imports
                .iter()
                .any(|import| import.starts_with(start))
        };
        Ok(Report {
            name,
            kind: interface.kind,
            sha256,
            tools: tools(&trial, &interface),
            may_ask_for: REACHES
                .iter()
                .filter(|reach| reach.imports.iter().any(is_imported))
                .collect(),
            imports: interface.imports,
            warnings: messages(Severity::Warning),
            errors: messages(Severity::Error),
        })
    }
}

fn tools(trial: &Trial, interface: &Interface) -> Vec<Tool> {
    let snapshot = trial.host.snapshot();
    let loaded = snapshot
        .plugins
        .values()
        .map(|installed| &installed.plugin)
        .filter(|plugin| plugin.is_loaded());
    let tools = loaded.flat_map(|plugin| &plugin.tools).map(|tool| Tool {
        name: tool.name.clone(),
        export: match &tool.entry {
            Some(Entry::Tool(name)) => Some(name.to_string()),
            Some(Entry::Function { index, .. }) => Some(interface.functions[*index].path()),
            Some(Entry::Command(_)) | None => None,
        },
        description: tool.description.clone(),
        input_schema: tool.input.source.clone(),
        output_schema: tool.output.as_ref().map(|schema| schema.source.clone()),
    });
    tools.collect()
}

/// The nearest thing to the file's stem that a plugin may be called.
fn plugin_name(file: &Path) -> Name {
    /// Leaves room for a function's name after it.
    const MAX_LENGTH: usize = 32;
    let stem = file.file_stem().unwrap_or_default().to_string_lossy();
    let stem = stem.trim_start_matches(|c: char| !c.is_ascii_alphabetic());
    let name = stem.chars().take(MAX_LENGTH).map(|c| {
        if c.is_ascii_alphanumeric() || c == '-' {
            c
        } else {
            '_'
        }
    });
    let name = name.collect::<String>().parse().and_then(Name::unreserved);
    name.unwrap_or_else(|_| "tool".parse().expect("it is a valid name"))
}

impl Report {
    fn in_words(&self) -> Text {
        let mut text = Text::new();
        let kind = match self.kind {
            Kind::Plugin => "A Toolbay plugin",
            Kind::Plain => "A plain component",
            Kind::Command => "A WASI command",
        };
        text.message(format_args!("{kind}, with SHA-256 {}", self.sha256));
        for tool in &self.tools {
            text.end_line().styled(BOLD, &tool.name);
            if let Some(export) = tool.export.as_ref().filter(|export| **export != *tool.name) {
                text.styled(DIM, format_args!(" (export: {export})"));
            }
            text.end_line().block(4, &tool.description);
            text.styled(DIM, "    input:  ").message(&tool.input_schema);
            if let Some(schema) = &tool.output_schema {
                text.styled(DIM, "    output: ").message(schema);
            }
        }

        text.end_line().styled(BOLD, "Imports").end_line();
        for import in &self.imports {
            let is_socket = import.starts_with("wasi:sockets/") || import.contains("#sock_");
            text.plain(format_args!("    {import}"));
            text.styled(DIM, if is_socket { " (always denied)" } else { "" })
                .end_line();
        }
        text.block(
            4,
            if self.imports.is_empty() {
                "nothing"
            } else {
                ""
            },
        );
        if !self.may_ask_for.is_empty() {
            text.end_line().styled(BOLD, "May ask for").end_line();
            self.may_ask_for
                .iter()
                .for_each(|reach| _ = text.block(4, reach.key));
            text.styled(DIM, "    Toolchains also import what a tool never uses.")
                .end_line();
        }
        for (style, label, messages) in [
            (WARN, "warning:", &self.warnings),
            (BAD, "error:", &self.errors),
        ] {
            for message in messages {
                text.end_line()
                    .styled(style.bold(), label)
                    .plain(" ")
                    .message(message);
            }
        }
        text
    }

    /// A manifest that loads as it stands, and asks for nothing until its author says so.
    fn draft_manifest(&self, file: &Path) -> Result<Text, Failure> {
        let tools = self.tools.iter().map(|tool| {
            let description = Some(&tool.description).filter(|text| !text.is_empty());
            let mut entry =
                json!({ "name": tool.name, "export": tool.export, "description": description });
            // The other kinds keep their own schemas, which then follow the component's updates.
            if self.kind == Kind::Command {
                entry["input_schema"] = json!({ "type": "object", "properties": {} });
                entry["args"] = json!([]);
            }
            entry
                .as_object_mut()
                .into_iter()
                .for_each(|keys| keys.retain(|_, value| !value.is_null()));
            entry
        });
        let component = file.file_name().unwrap_or_default().to_string_lossy();
        let manifest = json!({ "name": self.name, "component": component, "tools": tools.collect::<Vec<_>>() });

        let mut text = Text::new();
        text.block(
            0,
            serde_yaml::to_string(&manifest).map_err(Failure::failed)?,
        );
        if !self.may_ask_for.is_empty() {
            text.end_line()
                .message("# Its imports can use these. Keep those that it needs.");
        }
        let mut section = None;
        for Reach { key, example, .. } in &self.may_ask_for {
            let Some((outer, inner)) = key.split_once('.') else {
                text.message(format_args!("# {key}: {example}"));
                continue;
            };
            if section.replace(outer) != Some(outer) {
                text.message(format_args!("# {outer}:"));
            }
            text.message(format_args!("#   {inner}: {example}"));
        }
        Ok(text)
    }
}
