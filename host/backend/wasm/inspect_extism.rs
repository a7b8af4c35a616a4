//! Telling an Extism plugin from other modules, and finding its functions.

use serde::{Deserialize, Serialize};
use wasmparser::ValType;
use wasmparser::types::{EntityType, TypesRef};

use super::inspect::{MAX_FUNCTIONS, MAX_NAME_LEN};
use super::{Interface, Kind};
use crate::backend::extism;

/// How the names start that toolchains export for their own use, such as `_initialize`.
const TOOLCHAIN_PREFIXES: [&str; 7] = [
    "_",
    "asyncify_",
    "emscripten_",
    "go_scheduler",
    "hs_",
    "stackSave",
    "wizer.",
];

/// The two versions of hyper-mcp's interface.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum HyperMcpVersion {
    V1,
    V2,
}

impl HyperMcpVersion {
    /// The function that lists a plugin's tools.
    pub(in crate::backend) fn list_function(self) -> &'static str {
        match self {
            Self::V1 => "describe",
            Self::V2 => "list_tools",
        }
    }

    /// The function that calls any one of them.
    pub(in crate::backend) fn call_function(self) -> &'static str {
        match self {
            Self::V1 => "call",
            Self::V2 => "call_tool",
        }
    }
}

/// Whether a module is an Extism plugin, which cannot take input or give output without this import.
pub(super) fn is_extism(types: TypesRef<'_>) -> bool {
    let mut imports = types.core_imports().into_iter().flatten();
    imports.any(|(module, ..)| module == extism::imports::MODULE)
}

/// The kind and the functions of an Extism plugin.
pub(super) fn extism_interface(types: TypesRef<'_>) -> Result<Interface, String> {
    let callable = || {
        let exports = types.core_exports().into_iter().flatten();
        exports.filter_map(|(name, export)| is_callable(types, &export).then_some(name))
    };
    let mut functions: Vec<String> = callable()
        .filter(|name| could_be_a_tool(name))
        .map(str::to_owned)
        .take(MAX_FUNCTIONS + 1)
        .collect();
    // Some toolchains can export nothing but a program's `main`.
    if functions.is_empty() {
        functions.extend(callable().find(|name| *name == "_start").map(str::to_owned));
    }
    if functions.len() > MAX_FUNCTIONS {
        return Err(format!(
            "it exports more than {MAX_FUNCTIONS} functions: split it"
        ));
    }
    if functions.is_empty() {
        let message = "it is an Extism plugin with no function that can be a tool: \
                       export one that has no parameters";
        return Err(message.to_owned());
    }

    let has = |wanted: &str| functions.iter().any(|name| name == wanted);
    let hyper_mcp = [HyperMcpVersion::V1, HyperMcpVersion::V2]
        .into_iter()
        .find(|version| has(version.list_function()) && has(version.call_function()));
    Ok(Interface {
        extism_functions: functions,
        ..Interface::new(hyper_mcp.map_or(Kind::Extism, Kind::HyperMcp))
    })
}

/// Whether an export is a function that takes nothing, and gives a code or nothing.
fn is_callable(types: TypesRef<'_>, export: &EntityType) -> bool {
    let EntityType::Func(id) = export else {
        return false;
    };
    let function = types[*id].unwrap_func();
    function.params().is_empty() && matches!(function.results(), [] | [ValType::I32])
}

fn could_be_a_tool(name: &str) -> bool {
    name.len() <= MAX_NAME_LEN
        && !TOOLCHAIN_PREFIXES
            .iter()
            .any(|prefix| name.starts_with(prefix))
}
