//! What a component offers and needs, known without compiling it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::wit::{Fields, WitType};
use crate::base::text::{excerpt, quoted_list};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Kind {
    /// It exports `toolbay:tool/tools`.
    Plugin,
    /// Each of its functions is a tool.
    Plain,
    /// A `wasi:cli` component or a preview-1 module.
    Command,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Interface {
    pub(crate) kind: Kind,
    /// The exported interface of a plugin or a command. A preview-1 module has its adapter's.
    pub(super) main: Option<String>,
    /// A plain component's functions that can be tools.
    pub(crate) functions: Vec<Function>,
    /// Why each of its other functions cannot.
    pub(crate) skipped: Vec<String>,
    /// The interfaces that it imports, or a module's functions as `MODULE#NAME`.
    pub(crate) imports: Vec<String>,
    /// Those of them that this host does not have.
    pub(crate) missing: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Function {
    /// The interface that it is in, such as `example:maps/route@1.0.0`.
    pub(crate) within: Option<String>,
    pub(crate) name: String,
    pub(crate) docs: Option<String>,
    pub(super) parameters: Fields,
    pub(super) result: Option<WitType>,
}

/// Where in its component a tool starts.
#[derive(Clone, Debug)]
pub(crate) enum Entry {
    /// The name that a plugin knows the tool by.
    Tool(Arc<str>),
    /// One of [`Interface::functions`]. With `respell`, arguments may use WIT's spelling of names.
    Function { index: usize, respell: bool },
    /// A command, with the templates of its arguments.
    Command(Arc<[String]>),
}

impl Interface {
    /// Refuses a component that could never be a tool here.
    pub(super) fn check(&self) -> Result<(), String> {
        if !self.missing.is_empty() {
            return Err(format!(
                "it imports {}, which Toolbay does not provide, so it seems made for another host: \
                 build it against WASI 0.2 or preview 1 alone",
                quoted_list(self.missing.iter().take(5).map(|import| excerpt(import)))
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
        Ok(())
    }

    /// The functions to look up once it is compiled, each with its interface.
    pub(super) fn exports(&self) -> Vec<(Option<&str>, &str)> {
        let main = self.main.as_deref();
        match self.kind {
            Kind::Plugin => vec![(main, "call"), (main, "describe")],
            Kind::Command => vec![(main, "run")],
            Kind::Plain => self
                .functions
                .iter()
                .map(|function| (function.within.as_deref(), &*function.name))
                .collect(),
        }
    }

    /// Rewrites names in `arguments` to the spelling that the tool's schema has.
    pub(crate) fn respell(&self, entry: &Entry, arguments: &mut Value) {
        if let Entry::Function {
            index,
            respell: true,
        } = entry
        {
            self.functions[*index].parameters.respell(arguments);
        }
    }
}

impl Function {
    /// Such as `example:maps/route@1.0.0#find`.
    pub(crate) fn path(&self) -> String {
        self.within
            .iter()
            .chain([&self.name])
            .map(String::as_str)
            .collect::<Vec<_>>()
            .join("#")
    }

    /// Such as `route#find`.
    pub(crate) fn short_path(&self) -> String {
        let within = self
            .within
            .as_deref()
            .and_then(|within| within.split('@').next()?.rsplit('/').next());
        within
            .into_iter()
            .chain([&*self.name])
            .collect::<Vec<_>>()
            .join("#")
    }

    pub(crate) fn input_schema(&self) -> Value {
        self.parameters.schema()
    }

    /// The type of the output: of a returned `result`, its `ok`.
    pub(super) fn output(&self) -> Option<&WitType> {
        match &self.result {
            Some(WitType::Result(ok, _)) => ok.as_deref(),
            other => other.as_ref(),
        }
    }

    pub(crate) fn output_schema(&self) -> Option<Value> {
        self.output().map(WitType::schema)
    }
}
