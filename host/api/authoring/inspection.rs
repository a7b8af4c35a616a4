//! What a component offers and what it may ask for, before it has a manifest.
//!
//! The component is loaded in a scratch host under a manifest that holds only a name, so the report
//! shows the very tools and problems that a real host would.

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::{Value, json};

use super::{AuthoringError, ScratchHost, read_component};
use crate::api::{Host, HostBuilder};
use crate::backend::{self, Interface, Kind};
use crate::base::digest::Digest;
use crate::base::error::Severity;
use crate::base::name::Name;
use crate::install::PluginFiles;

/// A component that is being loaded in order to report on it.
pub(crate) struct Inspection {
    scratch: ScratchHost,
    interface: Interface,
    plugin_name: Name,
    file_name: String,
    sha256: Digest,
}

/// All that inspecting a component found.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ComponentReport {
    /// What a drafted manifest calls the plugin.
    #[serde(skip)]
    plugin_name: Name,
    /// What a drafted manifest calls the component.
    #[serde(skip)]
    file_name: String,
    pub(crate) kind: ComponentKind,
    pub(crate) sha256: Digest,
    pub(crate) tools: Vec<ToolReport>,
    pub(crate) imports: Vec<String>,
    pub(crate) may_ask_for: Vec<&'static ManifestKey>,
    pub(crate) warnings: Vec<String>,
    /// Why this host cannot run the component.
    pub(crate) errors: Vec<String>,
}

/// How a component offers its tools.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ComponentKind {
    /// It describes its own tools through Toolbay's interface.
    Plugin,
    /// Each function that it exports is a tool.
    Plain,
    /// It is a WASI program.
    Command,
    /// Each function that it exports is a tool, with no schema.
    Extism,
    /// It is an Extism plugin that describes its own tools.
    #[serde(rename = "hyper-mcp")]
    HyperMcp,
}

/// One tool of an inspected component.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ToolReport {
    /// The tool's name under a manifest that holds only `name`.
    pub(crate) name: Name,
    /// The tool's name in the component. A command has none.
    pub(crate) export: Option<String>,
    pub(crate) description: String,
    pub(crate) input_schema: Value,
    pub(crate) output_schema: Option<Value>,
}

/// A manifest key that gives some imports something outside the sandbox to work with.
#[derive(Serialize)]
pub(crate) struct ManifestKey {
    /// The key's path, with a dot between its parts.
    pub(crate) key: &'static str,
    /// The key is of use to a component that has an import with one of these prefixes.
    #[serde(skip)]
    import_prefixes: &'static [&'static str],
    /// A value for the key, in YAML.
    pub(crate) example: &'static str,
}

const MANIFEST_KEYS: &[ManifestKey] = &[
    ManifestKey {
        key: "capabilities.folders",
        import_prefixes: &["wasi:filesystem/preopens", "wasi_snapshot_preview1#path_"],
        example: "{ workspace: read }",
    },
    ManifestKey {
        key: "capabilities.http",
        import_prefixes: &["wasi:http/outgoing-handler", "extism:host/env#http_request"],
        example: r#"["https://api.example.com"]"#,
    },
    ManifestKey {
        key: "capabilities.env",
        import_prefixes: &[
            "wasi:cli/environment",
            "wasi:config/",
            "wasi_snapshot_preview1#environ_get",
            "extism:host/env#config_get",
        ],
        example: "[TZ]",
    },
    ManifestKey {
        key: "capabilities.key_value",
        import_prefixes: &["wasi:keyvalue/"],
        example: "10MiB",
    },
    ManifestKey {
        key: "config",
        import_prefixes: &[
            "wasi:config/",
            "toolbay:tool/host",
            "extism:host/env#config_get",
        ],
        example: "{ key: value }",
    },
    ManifestKey {
        key: "dependencies",
        import_prefixes: &["toolbay:tool/host"],
        example: "[add]",
    },
];

impl ManifestKey {
    fn is_used_by(&self, import: &str) -> bool {
        self.import_prefixes
            .iter()
            .any(|prefix| import.starts_with(prefix))
    }
}

impl Inspection {
    /// Reads the component in `file`, and starts to load it.
    pub(crate) async fn start(builder: HostBuilder, file: &Path) -> Result<Self, AuthoringError> {
        let component = read_component(&builder, file)?;
        let interface = backend::inspect(&component)
            .map_err(|cause| AuthoringError::Component(format!("{}: {cause}", file.display())))?;
        let sha256 = Digest::of(&component);
        let plugin_name = plugin_name_for(file);
        let files = PluginFiles {
            source: file.to_owned(),
            manifest_name: PathBuf::from(format!("{plugin_name}.json")),
            manifest_text: json!({ "name": plugin_name }).to_string(),
            component_name: PathBuf::from(format!("{plugin_name}.wasm")),
            component: Some(component),
            assets: Vec::new(),
        };
        Ok(Self {
            scratch: ScratchHost::open(builder, &[files]).await?,
            interface,
            plugin_name,
            file_name: file
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned(),
            sha256,
        })
    }

    /// The host that loads the component, for showing its progress.
    pub(crate) fn host(&self) -> &Host {
        self.scratch.host()
    }

    /// Waits until the component has loaded or failed to, and reports on it.
    pub(crate) async fn report(&self) -> ComponentReport {
        self.host().loaded().await;

        let mut warnings = Vec::new();
        let mut errors = Vec::new();
        for problem in self.scratch.problems() {
            match problem.severity {
                Severity::Warning => warnings.push(problem.message),
                Severity::Error => errors.push(problem.message),
            }
        }
        let imports = &self.interface.imports;
        let is_of_use = |key: &&ManifestKey| imports.iter().any(|import| key.is_used_by(import));
        ComponentReport {
            plugin_name: self.plugin_name.clone(),
            file_name: self.file_name.clone(),
            kind: match self.interface.kind {
                Kind::Plugin => ComponentKind::Plugin,
                Kind::Plain => ComponentKind::Plain,
                Kind::Command => ComponentKind::Command,
                Kind::Extism => ComponentKind::Extism,
                Kind::HyperMcp(_) => ComponentKind::HyperMcp,
            },
            sha256: self.sha256,
            tools: self.tools(),
            imports: imports.clone(),
            may_ask_for: MANIFEST_KEYS.iter().filter(is_of_use).collect(),
            warnings,
            errors,
        }
    }

    fn tools(&self) -> Vec<ToolReport> {
        let snapshot = self.host().snapshot();
        snapshot
            .plugins
            .values()
            .map(|resolved| &resolved.plugin)
            .filter(|plugin| plugin.is_loaded())
            .flat_map(|plugin| &plugin.tools)
            .map(|tool| ToolReport {
                name: tool.name.clone(),
                export: tool.export.clone(),
                description: tool.description.clone(),
                input_schema: tool.input.source.clone(),
                output_schema: tool.output.as_ref().map(|schema| schema.source.clone()),
            })
            .collect()
    }
}

impl ComponentReport {
    /// A manifest to put beside the component. It loads as it stands, and asks for nothing.
    pub(crate) fn draft_manifest(&self) -> Value {
        let tools: Vec<Value> = self
            .tools
            .iter()
            .map(|tool| self.draft_tool(tool))
            .collect();
        json!({ "name": self.plugin_name, "component": self.file_name, "tools": tools })
    }

    fn draft_tool(&self, tool: &ToolReport) -> Value {
        let mut entry = json!({ "name": tool.name });
        if let Some(export) = &tool.export {
            entry["export"] = json!(export);
        }
        if !tool.description.is_empty() {
            entry["description"] = json!(tool.description);
        }
        // The other kinds carry their own schemas, and a copy would miss the component's updates.
        if self.kind == ComponentKind::Command {
            entry["input_schema"] = json!({ "type": "object", "properties": {} });
            entry["args"] = json!([]);
            entry["refuse_flags"] = json!(true);
        }
        if self.kind == ComponentKind::Extism {
            entry["input_schema"] = json!({ "type": "object", "properties": {} });
        }
        entry
    }
}

/// The valid plugin name that is nearest to the stem of `file`.
fn plugin_name_for(file: &Path) -> Name {
    /// Leaves room for a function's name after the plugin's.
    const MAX_LENGTH: usize = 32;

    let stem = file.file_stem().unwrap_or_default().to_string_lossy();
    let mut name = Name::nearest(&stem).map_or_else(String::new, |name| name.to_string());
    name.truncate(MAX_LENGTH);
    name.parse()
        .unwrap_or_else(|_| "tool".parse().expect("`tool` is a valid name"))
}
