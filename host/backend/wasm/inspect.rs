//! Reading a file's imports and exports with a parser, so that listing plugins compiles nothing.
//!
//! Types are validated here. Function bodies are left to the compiler.

use serde_json::Value;
use wasmparser::component_types::{ComponentAnyTypeId, ComponentEntityType, ComponentFuncTypeId};
use wasmparser::types::{EntityType, Types, TypesRef};
use wasmparser::{BinaryReaderError, Parser, Payload, ValidPayload, Validator, WasmFeatures};

use super::footprint::Footprint;
use super::inspect_extism::{extism_interface, is_extism};
use super::interface::{Form, Function, Interface, Kind, bare_name};
use super::linker::{is_provided, is_provided_to_modules};
use super::preview1;
use super::wit::TypeReader;
use crate::base::json::parse_within;
use crate::base::text::{clip, excerpt};

/// How the names of these two interfaces start. The rest is the version, or the end of it.
const PLUGIN_INTERFACE: &str = "toolbay:tool/tools@";
const COMMAND_INTERFACE: &str = "wasi:cli/run@0.2.";
/// The interface that ACT's tools export. Earlier versions had it in another package.
const ACT_INTERFACES: [&str; 2] = ["act:tools/tool-provider", "act:core/tool-provider"];
const CUT_SHORT: &str = "the file is cut short: copy or download it again";

/// A small file can export one long-named interface of many functions many times over, so both are bounded.
pub(super) const MAX_FUNCTIONS: usize = 1000;
pub(super) const MAX_NAME_LEN: usize = 256;
/// A larger `package-docs` section is passed over.
const MAX_DOCS_LEN: usize = 1 << 20;
const MAX_DOCS_WEIGHT: usize = 32 << 20;
const MAX_DESCRIPTION_LEN: usize = 8 << 10;
/// How many worlds in that section are searched for a function's documentation.
const MAX_WORLDS: usize = 16;

/// What the parser found in the outermost component or module.
struct Outline<'a> {
    types: Types,
    /// The names of a component's imports. A module has its own in `types`.
    imports: Vec<&'a str>,
    /// The names of a component's exports.
    exports: Vec<&'a str>,
    /// The doc comments of its WIT, or null.
    docs: Value,
}

/// A function that a component exports.
struct ExportedFunction<'a> {
    /// The interface that it is in.
    within: Option<&'a str>,
    name: &'a str,
    ty: ComponentFuncTypeId,
}

/// Reads the interface of a file, or says what the file is instead and what to do about it.
pub(crate) fn inspect(bytes: &[u8]) -> Result<Interface, String> {
    if !bytes.starts_with(b"\0asm") {
        return Err(explain_other_format(bytes).to_owned());
    }
    let outline = parse(bytes).map_err(|error| explain_invalid(&error, bytes.len()))?;
    let outline = outline.ok_or(CUT_SHORT)?;
    let mut interface = if Parser::is_core_wasm(bytes) {
        module_interface(&outline)?
    } else {
        component_interface(&outline)?
    };
    interface.footprint =
        Footprint::of(bytes).map_err(|error| explain_invalid(&error, bytes.len()))?;
    Ok(interface)
}

fn explain_other_format(bytes: &[u8]) -> &'static str {
    let text = String::from_utf8_lossy(&bytes[..bytes.len().min(256)]).to_lowercase();
    let text = text.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
    match bytes {
        [] => "the file is empty: copy or build it again",
        _ if b"\0asm".starts_with(bytes) => CUT_SHORT,
        _ if text.starts_with("version https://git-lfs") => {
            "the file is a Git LFS pointer: run `git lfs pull`"
        }
        _ if text.starts_with('<') => {
            "the file is an HTML page, not WebAssembly: download the raw file"
        }
        _ if text.starts_with(['(', ';']) => {
            "the file is WebAssembly text: turn it into a binary with `wasm-tools parse`"
        }
        // gzip and zip.
        [0x1f, 0x8b, ..] | [b'P', b'K', ..] => "the file is an archive, not WebAssembly: unpack it",
        // Programs for Linux, Windows and macOS.
        [0x7f, b'E', b'L', b'F', ..] | [b'M', b'Z', ..] | [0xcf, 0xfa, ..] => {
            "the file is native code, which is never loaded: build it for `wasm32-wasip2`"
        }
        _ => "the file is not WebAssembly: build it for `wasm32-wasip2`",
    }
}

fn explain_invalid(error: &BinaryReaderError, file_len: usize) -> String {
    let message = error.message();
    let is_near_end = error.offset() + 8 >= file_len;
    if message.contains("end-of-file") || (message.contains("out of bounds") && is_near_end) {
        return CUT_SHORT.to_owned();
    }
    format!(
        "the file is not valid WebAssembly ({}): build or download it again",
        clip(message, 200)
    )
}

/// Gives `None` if the bytes end before the outermost component does.
fn parse(bytes: &[u8]) -> wasmparser::Result<Option<Outline<'_>>> {
    let mut validator = Validator::new_with_features(WasmFeatures::all());
    let mut imports = Vec::new();
    let mut exports = Vec::new();
    let mut docs = Value::Null;
    // Components nest, and each one or module starts with a version and has an end.
    let mut depth = 0;
    for payload in Parser::new(0).parse_all(bytes) {
        let payload = payload?;
        if let ValidPayload::End(types) = validator.payload(&payload)? {
            depth -= 1;
            if depth == 0 {
                return Ok(Some(Outline {
                    types,
                    imports,
                    exports,
                    docs,
                }));
            }
        }
        match payload {
            Payload::Version { .. } => depth += 1,
            Payload::ComponentImportSection(section) if depth == 1 => {
                for import in section {
                    imports.push(import?.name.name);
                }
            }
            Payload::ComponentExportSection(section) if depth == 1 => {
                for export in section {
                    exports.push(export?.name.name);
                }
            }
            Payload::CustomSection(section) if section.name() == "package-docs" => {
                if let [_version, json @ ..] = section.data()
                    && json.len() < MAX_DOCS_LEN
                    && let Ok(parsed) = parse_within(json, MAX_DOCS_WEIGHT)
                {
                    docs = parsed;
                }
            }
            _ => {}
        }
    }
    Ok(None)
}

fn module_interface(outline: &Outline<'_>) -> Result<Interface, String> {
    let types = outline.types.as_ref();
    let mut interface = if is_extism(types) {
        extism_interface(types)?
    } else {
        Interface::new(Kind::Command)
    };
    interface.form = Form::Module;
    for (module, name, _) in types.core_imports().into_iter().flatten() {
        let import = format!("{module}#{name}");
        if !is_provided_to_modules(module, name) {
            interface.missing.push(import.clone());
        }
        interface.imports.push(import);
    }

    // Missing imports are the better thing to report, since they name the other host.
    if interface.missing.is_empty() {
        check_module_exports(types, interface.kind)?;
    }
    Ok(interface)
}

/// Checks that a module exports what the host will look for when it runs.
fn check_module_exports(types: TypesRef<'_>, kind: Kind) -> Result<(), &'static str> {
    let export = |wanted: &str| {
        let mut exports = types.core_exports().into_iter().flatten();
        exports.find_map(|(name, export)| (name == wanted).then_some(export))
    };
    if kind == Kind::Command {
        let Some(EntityType::Func(start)) = export("_start") else {
            return Err(
                "it is a core module with no `_start`, so it may be cut short, or made for another host: \
                 build a component for `wasm32-wasip2`, or a WASI command",
            );
        };
        let start = types[start].unwrap_func();
        if !(start.params().is_empty() && start.results().is_empty()) {
            return Err("its `_start` takes or gives values: build it as a WASI command");
        }
    }
    let mut imports = types.core_imports().into_iter().flatten();
    let uses_wasi = imports.any(|(module, ..)| module == preview1::MODULE);
    if uses_wasi && !matches!(export("memory"), Some(EntityType::Memory(_))) {
        return Err("it uses WASI, but exports no `memory`: link it with `--export-memory`");
    }
    Ok(())
}

fn component_interface(outline: &Outline<'_>) -> Result<Interface, String> {
    let export_starting = |prefix: &str| {
        outline
            .exports
            .iter()
            .copied()
            .find(|name| name.starts_with(prefix))
    };
    if ACT_INTERFACES
        .into_iter()
        .any(|name| export_starting(name).is_some())
    {
        let message = "it is an ACT component, which needs the async calls of WASI 0.3. Toolbay leaves those out \
                       until wasmtime gives them security fixes: build the tool for WASI 0.2, or run it in ACT";
        return Err(message.to_owned());
    }
    let mut interface = if let Some(tools) = export_starting(PLUGIN_INTERFACE) {
        let version = &tools[PLUGIN_INTERFACE.len()..];
        if !version.starts_with("1.") {
            return Err(format!(
                "it exports `{}`, and this Toolbay knows version 1: upgrade Toolbay",
                excerpt(tools)
            ));
        }
        Interface::new(Kind::Plugin)
    } else if let Some(run) = export_starting(COMMAND_INTERFACE) {
        Interface {
            main: Some(run.to_owned()),
            ..Interface::new(Kind::Command)
        }
    } else {
        plain_interface(outline)?
    };

    for &import in outline
        .imports
        .iter()
        .filter(|import| needs_host(&outline.types, import))
    {
        interface.imports.push(import.to_owned());
        if !is_provided(import) {
            interface.missing.push(import.to_owned());
        }
    }
    Ok(interface)
}

/// Whether the host must provide an import. One that holds only types, and no resource, needs nothing.
fn needs_host(types: &Types, import: &str) -> bool {
    let is_value_type = |item: &ComponentEntityType| match item {
        ComponentEntityType::Type { created, .. } => {
            !matches!(created, ComponentAnyTypeId::Resource(_))
        }
        _ => false,
    };
    match types.component_item_for_import(import).map(|item| &item.ty) {
        Some(ComponentEntityType::Instance(id)) => !types[*id]
            .exports
            .values()
            .all(|item| is_value_type(&item.ty)),
        Some(ComponentEntityType::Type { .. }) | None => false,
        Some(_) => true,
    }
}

fn plain_interface(outline: &Outline<'_>) -> Result<Interface, String> {
    let mut interface = Interface::new(Kind::Plain);
    let mut reader = TypeReader::new(&outline.types);
    for ExportedFunction { within, name, ty } in exported_functions(outline)? {
        let signature = if name.len() + within.map_or(0, str::len) > MAX_NAME_LEN {
            Err("its name is too long")
        } else if name.starts_with('[') {
            Err("it belongs to a resource")
        } else {
            reader.function(&outline.types[ty])
        };
        match signature {
            Ok((parameters, result)) => interface.functions.push(Function {
                within: within.map(str::to_owned),
                name: name.to_owned(),
                docs: documentation(&outline.docs, within, name),
                parameters,
                result,
            }),
            Err(cause) => {
                let name = excerpt(name);
                interface
                    .skipped
                    .push(format!("the function `{name}` is skipped, since {cause}"));
            }
        }
    }
    Ok(interface)
}

/// The functions that a component exports, by themselves or in interfaces.
fn exported_functions<'a>(outline: &'a Outline<'_>) -> Result<Vec<ExportedFunction<'a>>, String> {
    let mut functions = Vec::new();
    // componentize-py exports an interface of its own under the name `exports`.
    for &export in outline.exports.iter().filter(|name| **name != "exports") {
        match outline
            .types
            .component_item_for_export(export)
            .map(|item| item.ty)
        {
            Some(ComponentEntityType::Func(ty)) => functions.push(ExportedFunction {
                within: None,
                name: export,
                ty,
            }),
            Some(ComponentEntityType::Instance(id)) => {
                for (name, item) in &outline.types[id].exports {
                    if let ComponentEntityType::Func(ty) = item.ty {
                        functions.push(ExportedFunction {
                            within: Some(export),
                            name,
                            ty,
                        });
                    }
                }
            }
            _ => {}
        }
        if functions.len() > MAX_FUNCTIONS {
            return Err(format!(
                "it exports more than {MAX_FUNCTIONS} functions: split it"
            ));
        }
    }
    Ok(functions)
}

/// A function's doc comment. Versions of the toolchain keep it under different keys, as text or as an object.
fn documentation(package: &Value, within: Option<&str>, name: &str) -> Option<String> {
    let worlds = package["worlds"]
        .as_object()
        .into_iter()
        .flat_map(|worlds| worlds.values());
    let mut places = Vec::new();
    if let Some(interface) = within.map(bare_name) {
        places.push(&package["interfaces"][interface]["funcs"]);
        for world in worlds.take(MAX_WORLDS) {
            places.push(&world["interface_exports"][interface]["funcs"]);
            places.push(&world["interfaces"][interface]["funcs"]);
        }
    } else {
        for world in worlds.take(MAX_WORLDS) {
            places.extend([&world["func_exports"], &world["funcs"]]);
        }
    }
    let entry = places
        .into_iter()
        .find_map(|functions| functions.get(name))?;
    let text = entry.as_str().or_else(|| entry["docs"].as_str())?;
    Some(clip(text.trim(), MAX_DESCRIPTION_LEN).into_owned())
}
