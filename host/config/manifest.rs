//! The manifest, as its author wrote it. The loader turns it into a plugin, and nothing later sees it.
//!
//! The doc comments on the keys are also their descriptions in the manifest's JSON Schema.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{McpKeys, PACKAGE_PATH, StdoutFormat, is_lone_script};
use crate::base::digest::Digest;
use crate::base::document::{Document, KeyError, KeyPath, from_value};
use crate::base::error::Problem;
use crate::base::name::Name;
use crate::model::{
    Capabilities, Config, Dependency, Example, GuestPath, InstanceMode, LimitChanges, Risk,
    Runtime, Version,
};

/// The only version of the format that this host reads.
const MANIFEST_VERSION: u16 = 1;

/// How many `mounts`, and how many folders of `assets`, a plugin may have. Each call opens them all.
const MAX_PLACES: usize = 16;

/// The folders that ship with a plugin, relative to its manifest, by the paths at which it sees them.
pub(crate) type Assets = IndexMap<GuestPath, String>;

/// The keys of a manifest, as plain data.
pub(crate) type ManifestKeys = serde_json::Map<String, Value>;

/// A Toolbay plugin: its code, its tools, and what it asks for.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
pub(crate) struct Manifest {
    /// About how many bytes of memory YAML aliases add to it.
    #[serde(skip)]
    pub(crate) alias_weight: usize,
    /// The version of this format: 1.
    pub(crate) manifest_version: Option<u16>,
    /// The plugin's name.
    pub(crate) name: Name,
    /// The plugin's name for people.
    pub(crate) display_name: Option<String>,
    /// What the plugin does.
    pub(crate) description: Option<String>,
    /// The plugin's version, which other plugins' dependency ranges are held against.
    pub(crate) version: Option<Version>,
    /// Who wrote it.
    pub(crate) author: Option<String>,
    /// Words to list and find its tools by.
    #[serde(default)]
    pub(crate) tags: Vec<String>,
    /// The one group that it belongs to.
    pub(crate) category: Option<String>,
    /// The language of its source, for listings and `toolbay build`.
    pub(crate) runtime: Option<Runtime>,
    /// The component, relative to this file. The default is this file's stem and `.wasm`.
    pub(crate) component: Option<String>,
    /// A TypeScript or JavaScript file, in place of a component. It is relative to this file.
    pub(crate) script: Option<String>,
    /// An MCP server, in place of a component.
    pub(crate) mcp: Option<McpKeys>,
    /// Text to put before the name of each of an MCP server's tools.
    pub(crate) prefix: Option<Name>,
    /// The plugin loads only if its code, together with any assets, has this digest.
    pub(crate) sha256: Option<Digest>,
    /// Subfolders of this file's folder that it may read with no grant, by the paths at which it sees them.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, String>")]
    pub(crate) assets: Assets,
    /// Whether each call gets a `fresh` instance, or each caller a `kept` one. Only `mcp` is kept by default.
    pub(crate) instance: Option<InstanceMode>,
    /// Whether its tools start switched on.
    pub(crate) enabled: Option<bool>,
    /// Plugins whose tools it may call, once granted.
    #[serde(default)]
    pub(crate) dependencies: Vec<Dependency>,
    /// Default settings, which the operator may override key by key.
    #[serde(default)]
    pub(crate) config: Config,
    /// A JSON Schema for the settings.
    pub(crate) config_schema: Option<Value>,
    /// What it asks the operator for.
    #[serde(default)]
    pub(crate) capabilities: Capabilities,
    /// The paths at which it sees its folders, in place of the usual ones, as in `{ /: workspace }`.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, Name>")]
    pub(crate) mounts: IndexMap<GuestPath, Name>,
    /// Limits for all its tools, within the operator's ceilings.
    #[serde(default)]
    pub(crate) limits: LimitChanges,
    /// Exactly the tools to offer. The default is all that the component has.
    #[serde(alias = "commands")]
    pub(crate) tools: Option<Vec<ToolEntry>>,
    // `$rest` takes the keys that no other field has.
    #[serde(rename = "$rest")]
    #[schemars(flatten)]
    pub(crate) defaults: ToolKeys,
}

/// One tool of a plugin.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
pub(crate) struct ToolEntry {
    /// The name that callers use.
    pub(crate) name: Name,
    /// The tool's name for people.
    pub(crate) display_name: Option<String>,
    /// What it does, written for a model.
    pub(crate) description: Option<String>,
    /// Words to list and find it by, beside the plugin's.
    #[serde(default)]
    pub(crate) tags: Vec<String>,
    /// Limits for this tool alone.
    #[serde(default)]
    pub(crate) limits: LimitChanges,
    #[serde(rename = "$rest")]
    #[schemars(flatten)]
    pub(crate) keys: ToolKeys,
}

/// The keys of a tool that may also stand at the top level, as defaults for all.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct ToolKeys {
    /// The function in the component. The default is the tool's name.
    pub(crate) export: Option<String>,
    /// A JSON Schema for the arguments.
    pub(crate) input_schema: Option<Value>,
    /// A JSON Schema that the output must meet.
    pub(crate) output_schema: Option<Value>,
    /// Calls to show a model, and for `toolbay test` to run.
    pub(crate) examples: Option<Vec<Example>>,
    /// An example in words.
    pub(crate) example: Option<String>,
    /// It changes nothing. The sandbox enforces this.
    pub(crate) read_only: Option<bool>,
    /// It can destroy something.
    pub(crate) destructive: Option<bool>,
    /// It may run beside the plugin's other calls.
    pub(crate) concurrency_safe: Option<bool>,
    /// Its risk, if that is above what its grants imply.
    pub(crate) risk_level: Option<Risk>,
    /// Each call needs someone's yes.
    pub(crate) requires_approval: Option<bool>,
    /// Only principals with one of these roles may call it.
    pub(crate) roles: Option<Vec<String>>,
    /// A model finds it by searching, and not in the tool list.
    pub(crate) deferred: Option<bool>,
    /// More words to find it by.
    pub(crate) search_hints: Option<Vec<String>>,
    /// A WASI command's arguments. `{key}` stands for that argument of the call, and `{key...}` for each of its items.
    pub(crate) args: Option<Vec<String>>,
    /// A call is refused if a value would make one of `args` start with `-`.
    pub(crate) refuse_flags: Option<bool>,
    /// The text of its input, with `{key}` as in `args`. The default is the arguments as JSON.
    pub(crate) stdin: Option<String>,
    /// What its output is. The default is JSON where that parses, and otherwise text.
    pub(crate) stdout: Option<StdoutFormat>,
    /// The exit statuses of a WASI command that count as success. The default is 0 alone.
    pub(crate) ok_exit_codes: Option<Vec<i32>>,
}

impl ToolKeys {
    /// These keys, with `fallback` for those left out.
    pub(crate) fn or(self, fallback: &Self) -> Self {
        macro_rules! merged {
            ($($key:ident)*) => { Self { $($key: self.$key.or_else(|| fallback.$key.clone())),* } };
        }
        merged!(
            export input_schema output_schema examples example read_only destructive concurrency_safe
            risk_level requires_approval roles deferred search_hints args refuse_flags stdin stdout
            ok_exit_codes
        )
    }
}

impl Manifest {
    /// A manifest that has only a name.
    pub(crate) fn named(name: Name) -> Self {
        from_value(&serde_json::json!({ "name": name })).expect("a name is the only required key")
    }

    /// Parses and checks all that can be known without the component.
    pub(crate) fn parse(document: &Document) -> Result<Self, Problem> {
        let parsed = document.parse_untyped()?;
        if parsed.value.is_null() {
            return Err(Problem::error(
                &document.file,
                "the file is empty: give it a `name`, or delete it",
            ));
        }
        let result = parsed.deserialize::<Self>();
        // A later format may fail on keys that we do not know, and then its version is the real cause.
        let version = match &result {
            Ok(manifest) => manifest.manifest_version.map(u64::from),
            Err(_) => parsed.value["manifest_version"].as_u64(),
        };
        if let Some(version) = version
            && version != u64::from(MANIFEST_VERSION)
        {
            let message = format!(
                "this Toolbay reads version {MANIFEST_VERSION}, not {version}: upgrade Toolbay"
            );
            return Err(document.error(&KeyPath::of("manifest_version").error(message)));
        }
        let mut manifest = result?;
        manifest.alias_weight = parsed.alias_weight;
        manifest.check().map_err(|error| document.error(&error))?;
        Ok(manifest)
    }

    /// The keys of the valid manifest in `document`, for writing it out again with some of them changed.
    pub(crate) fn keys_in(document: &Document) -> Result<ManifestKeys, Problem> {
        let mut manifest = Self::parse(document)?;
        let mut keys: ManifestKeys = document.parse()?;
        // Read as a plain number, the version `1.10` has lost its last digit.
        if let Some(version) = &manifest.version {
            keys.insert("version".to_owned(), version.as_str().into());
        }
        manifest.alias_weight = 0;
        if from_value::<Self>(&Value::Object(keys.clone())).ok() != Some(manifest) {
            let message = "some text in it looks like a number or a switch, as `1.10` does: put that in quotes";
            return Err(Problem::error(&document.file, message));
        }
        Ok(keys)
    }

    fn check(&self) -> Result<(), KeyError> {
        self.name
            .clone()
            .unreserved()
            .map_err(|error| KeyPath::of("name").error(error))?;
        if self.tools.as_ref().is_some_and(Vec::is_empty) {
            return Err(
                KeyPath::of("tools").error("the list is empty: name a tool, or leave the key out")
            );
        }
        self.check_code()?;
        self.check_places()?;
        self.capabilities.check()?;
        self.check_server()
    }

    fn check_code(&self) -> Result<(), KeyError> {
        let mut keys = self.code_keys();
        if let (Some(first), Some(second)) = (keys.next(), keys.next()) {
            let message = format!("a plugin has either `{first}` or `{second}`: remove one");
            return Err(KeyPath::of(first).error(message));
        }
        Ok(())
    }

    fn code_keys(&self) -> impl Iterator<Item = &'static str> {
        let keys = [
            ("component", self.component.is_some()),
            ("script", self.script.is_some()),
            ("mcp", self.mcp.is_some()),
        ];
        keys.into_iter()
            .filter_map(|(key, is_written)| is_written.then_some(key))
    }

    fn check_server(&self) -> Result<(), KeyError> {
        let refuse = |key: &str, message: &str| Err(KeyPath::of(key).error(message));
        let Some(mcp) = &self.mcp else {
            return match self.prefix {
                Some(_) => refuse(
                    "prefix",
                    "only a plugin with `mcp` takes this key: name the tools under `tools`",
                ),
                None => Ok(()),
            };
        };
        mcp.check(&self.capabilities)?;
        if self.defaults.args.is_some() {
            return refuse(
                "args",
                "a server's arguments go under `mcp`: indent the key",
            );
        }
        if mcp.url.is_none() {
            return Ok(());
        }
        if self.sha256.is_some() {
            return refuse(
                "sha256",
                "a remote server has no files to pin: remove the key",
            );
        }
        let mut all_keys = self
            .tools
            .iter()
            .flatten()
            .map(|tool| &tool.keys)
            .chain([&self.defaults]);
        if all_keys.any(|keys| keys.read_only == Some(true)) {
            return refuse(
                "read_only",
                "nothing can hold a remote server to reading: remove the key, and lower `risk_level` in the operator file if you trust the tool",
            );
        }
        Ok(())
    }

    /// The folders that ship with the plugin: its assets, and its package if it has one.
    pub(crate) fn own_folders(&self) -> Assets {
        let mut folders = self.assets.clone();
        if let Some(package) = self.mcp.as_ref().and_then(|mcp| mcp.package.clone()) {
            let path = PACKAGE_PATH
                .parse()
                .expect("the constant is a guest's path");
            folders.insert(path, package);
        }
        folders
    }

    fn check_places(&self) -> Result<(), KeyError> {
        for (key, count) in [("mounts", self.mounts.len()), ("assets", self.assets.len())] {
            if count > MAX_PLACES {
                let message = format!("a plugin may have at most {MAX_PLACES}: list fewer");
                return Err(KeyPath::of(key).error(message));
            }
        }
        for (path, folder) in &self.mounts {
            if !self.capabilities.folders.contains_key(folder) {
                let message = format!(
                    "the plugin asks for no folder `{folder}`: add it under `capabilities.folders`"
                );
                return Err(KeyPath::of("mounts").key(path.as_str()).error(message));
            }
        }
        for path in self.assets.keys() {
            if path.as_str() == "/" || self.mounts.contains_key(path) {
                let message = format!("`{path}` is kept for a granted folder: choose another path");
                return Err(KeyPath::of("assets").key(path.as_str()).error(message));
            }
        }
        Ok(())
    }

    /// The key that names the code, at which a problem with the code is reported.
    pub(crate) fn code_key(&self) -> KeyPath {
        self.code_keys().next().map(KeyPath::of).unwrap_or_default()
    }

    /// The script's path, relative to the manifest `file`, if the plugin is a script. A lone script is that file.
    pub(crate) fn script_name(&self, file: &Path) -> Option<PathBuf> {
        let own_name = file.file_name().filter(|_| is_lone_script(file));
        self.script
            .as_ref()
            .map(PathBuf::from)
            .or(own_name.map(PathBuf::from))
    }

    /// The component's path, relative to the manifest `file`.
    pub(crate) fn component_name(&self, file: &Path) -> PathBuf {
        if let Some(component) = &self.component {
            return component.into();
        }
        let beside = file.with_extension("wasm");
        beside.file_name().unwrap_or_default().into()
    }
}
