//! What a WebAssembly file offers and needs, known without compiling it.
//!
//! These types are stored in the cache as JSON. A change to them must raise the cache's `FORMAT`.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::HyperMcpVersion;
use super::footprint::Footprint;
use super::wit::{Fields, WitType};
use crate::backend::hyper_mcp;
use crate::base::text::{excerpt, quoted_list};

/// How many missing imports a message lists.
const MAX_LISTED: usize = 5;

/// The kind of plugin that a file is, judged by its exports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Kind {
    /// It exports `toolbay:tool/tools`.
    Plugin,
    /// Each of its functions is a tool.
    Plain,
    /// A `wasi:cli` component or a preview-1 module.
    Command,
    /// An Extism plugin, each of whose functions is a tool.
    Extism,
    /// An Extism plugin that describes its tools in MCP's terms.
    HyperMcp(HyperMcpVersion),
}

/// The binary forms of WebAssembly.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Form {
    Component,
    /// A core module, whose system interface is WASI preview 1.
    Module,
    /// The JavaScript engine: a component that imports its memory. No file of a plugin's has this form.
    Engine,
}

/// The imports and exports of one file.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Interface {
    pub(crate) kind: Kind,
    pub(super) form: Form,
    pub(super) footprint: Footprint,
    /// The interface that holds the `run` of a component that is a command.
    pub(super) main: Option<String>,
    /// A plain component's functions that can be tools.
    pub(crate) functions: Vec<Function>,
    /// Why each of its other functions cannot be a tool.
    pub(crate) skipped: Vec<String>,
    /// The names of an Extism plugin's functions.
    pub(in crate::backend) extism_functions: Vec<String>,
    /// The interfaces that it imports, or a module's functions as `MODULE#NAME`.
    pub(crate) imports: Vec<String>,
    /// The imports that this host does not provide.
    pub(crate) missing: Vec<String>,
}

/// An exported function of a plain component.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Function {
    /// The interface that it is in, such as `example:maps/route@1.0.0`.
    pub(crate) within: Option<String>,
    pub(crate) name: String,
    pub(crate) docs: Option<String>,
    pub(in crate::backend) parameters: Fields,
    pub(in crate::backend) result: Option<WitType>,
}

impl Interface {
    /// The interface of a component of this kind, with no import or export yet.
    pub(super) fn new(kind: Kind) -> Self {
        Self {
            kind,
            form: Form::Component,
            footprint: Footprint::default(),
            main: None,
            functions: Vec::new(),
            skipped: Vec::new(),
            extism_functions: Vec::new(),
            imports: Vec::new(),
            missing: Vec::new(),
        }
    }

    /// Refuses a file that could never be a tool here.
    pub(super) fn check(&self) -> Result<(), String> {
        let custom_prefix = format!("{}#", hyper_mcp::imports::MODULE);
        if let Some(function) = self
            .missing
            .iter()
            .find_map(|import| import.strip_prefix(&custom_prefix))
        {
            return Err(format!(
                "it needs `{}`, a function that another program adds to Extism: use a build of the plugin without it",
                excerpt(function)
            ));
        }
        if !self.missing.is_empty() {
            let missing = self.missing.iter().take(MAX_LISTED);
            return Err(format!(
                "it imports {}, which Toolbay does not provide, so it seems made for another host: \
                 build it against WASI 0.2 or preview 1 alone",
                quoted_list(missing.map(|import| excerpt(import)))
            ));
        }
        if self.kind == Kind::Plain && self.functions.is_empty() {
            let cause = self
                .skipped
                .first()
                .map(|skipped| format!(" ({skipped})"))
                .unwrap_or_default();
            return Err(format!(
                "it exports no function that can be a tool{cause}: it may be cut short, or made for another host"
            ));
        }
        self.footprint.check()
    }

    /// The functions to look up by name once a component is compiled, each after the interface that holds it.
    pub(super) fn entry_points(&self) -> Vec<(Option<&str>, &str)> {
        match self.kind {
            // The generated bindings look these up.
            Kind::Plugin => Vec::new(),
            // These are core modules.
            Kind::Extism | Kind::HyperMcp(_) => Vec::new(),
            Kind::Command => vec![(self.main.as_deref(), "run")],
            Kind::Plain => {
                let functions = self.functions.iter();
                functions
                    .map(|function| (function.within.as_deref(), function.name.as_str()))
                    .collect()
            }
        }
    }
}

impl Function {
    /// The full name, such as `example:maps/route@1.0.0#find`.
    pub(crate) fn path(&self) -> String {
        match &self.within {
            Some(interface) => format!("{interface}#{}", self.name),
            None => self.name.clone(),
        }
    }

    /// Whether [`Self::path`] is `path`.
    pub(crate) fn has_path(&self, path: &str) -> bool {
        match path.rsplit_once('#') {
            Some((interface, name)) => {
                self.name == name && self.within.as_deref() == Some(interface)
            }
            None => self.name == path && self.within.is_none(),
        }
    }

    /// The name without a package or a version, such as `route#find`.
    pub(crate) fn short_path(&self) -> String {
        match &self.within {
            Some(interface) => format!("{}#{}", bare_name(interface), self.name),
            None => self.name.clone(),
        }
    }

    pub(crate) fn input_schema(&self) -> Value {
        self.parameters.schema()
    }

    /// The schema of the output. For a function that returns a `result`, that is its `ok`.
    pub(crate) fn output_schema(&self) -> Option<Value> {
        match self.result.as_ref()? {
            WitType::Result(ok, _) => ok.as_deref().map(WitType::schema),
            other => Some(other.schema()),
        }
    }
}

/// An interface's name without its package and its version: `route` for `example:maps/route@1.0.0`.
pub(super) fn bare_name(interface: &str) -> &str {
    let unversioned = interface
        .split_once('@')
        .map_or(interface, |(name, _)| name);
    unversioned
        .rsplit_once('/')
        .map_or(unversioned, |(_, name)| name)
}
