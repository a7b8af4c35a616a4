//! Reading the servers in the configuration of another MCP client, as people save it.
//!
//! Claude Desktop, Claude Code and Cursor list them under `mcpServers`, and VS Code under `servers`. Any variable
//! or header there may be a token, so no error here quotes the file.

mod command;
mod variables;

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use jsonc_parser::ParseOptions;
use serde_json::Value;

use self::command::Launch;
pub(crate) use self::variables::ImportedValue;
use self::variables::Variables;
use super::Source;
use crate::base::document::Document;
use crate::base::units::{MIB, Size};

/// Claude Code keeps its whole history in the same file.
const MAX_FILE_SIZE: Size = Size(64 * MIB);

/// The servers of one client.
pub(crate) struct ClientConfig {
    /// The key under which that client lists its servers.
    pub(crate) key: &'static str,
    /// Each server by the client's name for it, or why it is left out.
    pub(crate) servers: Vec<(String, Result<ImportedServer, String>)>,
}

pub(crate) struct ImportedServer {
    pub(crate) kind: ServerKind,
    /// A program's variables, or a remote server's headers.
    pub(crate) values: IndexMap<String, ImportedValue>,
}

pub(crate) enum ServerKind {
    /// A package that `npx` would run.
    Package {
        source: Source,
        bin: Option<String>,
        args: Vec<String>,
    },
    Remote(Source),
    /// Any other program, which cannot be sandboxed.
    Local {
        command: Vec<String>,
        cwd: Option<PathBuf>,
    },
}

impl ClientConfig {
    pub(crate) fn read(file: &Path) -> Result<Self, String> {
        let document =
            Document::read(file, MAX_FILE_SIZE, "").map_err(|problem| problem.to_string())?;
        let root: Value =
            jsonc_parser::parse_to_serde_value(&document.text, &ParseOptions::default()).map_err(
                |error| {
                    format!(
                        "{}:{}: this is not JSON: {}",
                        file.display(),
                        error.line_display(),
                        error.kind()
                    )
                },
            )?;

        let projects = root["projects"]
            .as_object()
            .into_iter()
            .flat_map(|projects| projects.values());
        let usual = [&root]
            .into_iter()
            .chain(projects)
            .map(|scope| ("mcpServers", &scope["mcpServers"]));
        let of_vs_code = [
            &root["servers"],
            &root["mcp"]["servers"],
            &root["mcp.servers"],
        ]
        .map(|list| ("servers", list));
        let lists = usual
            .chain(of_vs_code)
            .filter_map(|(key, list)| Some((key, list.as_object()?)));

        let variables = Variables::for_file(file);
        let mut config = Self {
            key: "mcpServers",
            servers: Vec::new(),
        };
        let mut seen: IndexMap<&String, &Value> = IndexMap::new();
        for (key, list) in lists {
            config.key = key;
            for (name, entry) in list {
                let server = match seen.get(name) {
                    Some(earlier) if *earlier == entry => continue,
                    Some(_) => Err("an earlier entry has the same name".to_owned()),
                    None => ImportedServer::read(entry, &variables),
                };
                seen.entry(name).or_insert(entry);
                config.servers.push((name.clone(), server));
            }
        }
        if config.servers.is_empty() {
            return Err(format!(
                "{} lists no server under `mcpServers` or `servers`",
                file.display()
            ));
        }
        Ok(config)
    }
}

impl ImportedServer {
    fn read(entry: &Value, variables: &Variables) -> Result<Self, String> {
        if entry["disabled"] == true {
            return Err("it is switched off".to_owned());
        }
        if let Some(url) = entry["url"].as_str().or(entry["serverUrl"].as_str()) {
            if entry["type"] == "sse" {
                return Err("it uses the older HTTP+SSE transport: install its Streamable HTTP address instead".to_owned());
            }
            return Ok(Self {
                kind: ServerKind::Remote(Source::Remote(variables.expand(url)?.parse()?)),
                values: values_in(&entry["headers"], variables),
            });
        }
        if !entry["envFile"].is_null() {
            return Err(
                "its variables are in an `envFile`: put them under `env`, or use `toolbay install`"
                    .to_owned(),
            );
        }

        let values = values_in(&entry["env"], variables);
        let kind = match Launch::of(command_in(entry)?)? {
            Launch::Package { source, bin, args } => ServerKind::Package {
                source,
                bin,
                args: variables.expand_all(&args)?,
            },
            Launch::Bridge { url, headers } => {
                let read =
                    |(name, text): (String, String)| (name, variables.value_among(&text, &values));
                return Ok(Self {
                    kind: ServerKind::Remote(Source::Remote(variables.expand(&url)?.parse()?)),
                    values: headers.into_iter().map(read).collect(),
                });
            }
            Launch::Other(command) => ServerKind::Local {
                command: variables.expand_all(&command)?,
                cwd: entry["cwd"]
                    .as_str()
                    .map(|cwd| variables.expand(cwd))
                    .transpose()?
                    .map(PathBuf::from),
            },
        };
        Ok(Self { kind, values })
    }

    /// The name of a variable or header whose value is also in the arguments or the address, which are not secret.
    pub(crate) fn value_in_plain_sight(&self, is_secret: impl Fn(&str) -> bool) -> Option<&str> {
        /// A shorter value, such as `1` or `true`, would turn up by chance.
        const MIN_LEN: usize = 8;

        let words = match &self.kind {
            ServerKind::Package { args, .. } => args.join(" "),
            ServerKind::Remote(source) => source.to_string(),
            ServerKind::Local { command, .. } => command.join(" "),
        };
        let is_shown = |value: &ImportedValue| match value {
            ImportedValue::Literal(text) => {
                let token = text.rsplit(' ').next().unwrap_or(text);
                token.len() >= MIN_LEN && words.contains(token)
            }
            _ => false,
        };
        let found = self
            .values
            .iter()
            .find(|(name, value)| is_secret(name) && is_shown(value));
        found.map(|(name, _)| name.as_str())
    }
}

/// The program and its arguments.
fn command_in(entry: &Value) -> Result<Vec<String>, String> {
    let program = entry["command"]
        .as_str()
        .ok_or("it has neither a `command` nor a `url`")?;
    let args: Vec<String> = entry["args"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(text_of)
        .collect();
    // Cursor also takes a whole command line in place of a program.
    if args.is_empty() && !Path::new(program).exists() {
        return Ok(program.split_whitespace().map(str::to_owned).collect());
    }
    Ok([program.to_owned()].into_iter().chain(args).collect())
}

fn values_in(map: &Value, variables: &Variables) -> IndexMap<String, ImportedValue> {
    let entries = map.as_object().into_iter().flatten();
    entries
        .filter_map(|(name, value)| Some((name.clone(), variables.value(&text_of(value)?))))
        .collect()
}

/// People write ports and switches without quotes.
fn text_of(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}
