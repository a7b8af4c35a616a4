//! Reading a binary's types. Function bodies are left to the compiler.

use serde_json::Value;
use wasmparser::component_types::{ComponentAnyTypeId, ComponentEntityType, ComponentFuncTypeId};
use wasmparser::types::{EntityType, Types};
use wasmparser::{Parser, Payload, ValidPayload, Validator, WasmFeatures};

use super::imports::is_provided;
use super::interface::{Function, Interface, Kind};
use super::wit::TypeReader;
use crate::base::text::{clip, excerpt};

const PLUGIN_INTERFACE: &str = "toolbay:tool/tools@";
const COMMAND_INTERFACE: &str = "wasi:cli/run@0.2.";
const PREVIEW_1: &str = "wasi_snapshot_preview1";
const CUT_SHORT: &str = "the file is cut short: copy or download it again";

/// A small binary can export one long-named interface of many functions many times over.
const MAX_FUNCTIONS: usize = 1000;
const MAX_NAME_LEN: usize = 256;
/// A larger `package-docs` section is passed over.
const MAX_DOCS_LEN: usize = 1 << 20;
const MAX_DESCRIPTION_LEN: usize = 8 << 10;

/// The outermost component or module.
struct Outline<'a> {
    types: Types,
    imports: Vec<&'a str>,
    exports: Vec<&'a str>,
    docs: Value,
}

pub(crate) fn inspect(bytes: &[u8]) -> Result<Interface, String> {
    if !bytes.starts_with(b"\0asm") {
        return Err(not_wasm(bytes).to_owned());
    }
    let outline = outline(bytes).map_err(|error| {
        if error.message().contains("end-of-file")
            || error.message().contains("out of bounds") && error.offset() + 8 >= bytes.len()
        {
            return CUT_SHORT.to_owned();
        }
        format!(
            "the file is not valid WebAssembly ({}): build or download it again",
            clip(error.message(), 200)
        )
    })?;
    let outline = outline.ok_or(CUT_SHORT)?;
    if Parser::is_core_wasm(bytes) {
        module(&outline)
    } else {
        component(&outline)
    }
}

fn not_wasm(bytes: &[u8]) -> &'static str {
    let start = String::from_utf8_lossy(&bytes[..bytes.len().min(256)]).to_lowercase();
    let start = start.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
    match bytes {
        [] => "the file is empty: copy or build it again",
        _ if b"\0asm".starts_with(bytes) => CUT_SHORT,
        _ if start.starts_with("version https://git-lfs") => {
            "the file is a Git LFS pointer: run `git lfs pull`"
        }
        _ if start.starts_with('<') => {
            "the file is an HTML page, not WebAssembly: download the raw file"
        }
        _ if start.starts_with(['(', ';']) => {
            "the file is WebAssembly text: turn it into a binary with `wasm-tools parse`"
        }
        [0x1f, 0x8b, ..] | [b'P', b'K', ..] => "the file is an archive, not WebAssembly: unpack it",
        [0x7f, b'E', b'L', b'F', ..] | [b'M', b'Z', ..] | [0xcf, 0xfa, ..] => {
            "the file is native code, which is never loaded: build it for `wasm32-wasip2`"
        }
        _ => "the file is not WebAssembly: build it for `wasm32-wasip2`",
    }
}

fn outline(bytes: &[u8]) -> wasmparser::Result<Option<Outline<'_>>> {
    let mut validator = Validator::new_with_features(WasmFeatures::all());
    let (mut imports, mut exports, mut docs, mut depth) = (Vec::new(), Vec::new(), Value::Null, 0);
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
                section
                    .into_iter()
                    .try_for_each(|import| import.map(|import| imports.push(import.name.name)))?;
            }
            Payload::ComponentExportSection(section) if depth == 1 => {
                section
                    .into_iter()
                    .try_for_each(|export| export.map(|export| exports.push(export.name.name)))?;
            }
            // A version byte, then JSON.
            Payload::CustomSection(section)
                if section.name() == "package-docs" && section.data().len() <= MAX_DOCS_LEN =>
            {
                docs = section
                    .data()
                    .get(1..)
                    .and_then(|json| serde_json::from_slice(json).ok())
                    .unwrap_or(docs);
            }
            _ => {}
        }
    }
    Ok(None)
}

fn empty(kind: Kind) -> Interface {
    Interface {
        kind,
        main: None,
        functions: Vec::new(),
        skipped: Vec::new(),
        imports: Vec::new(),
        missing: Vec::new(),
    }
}

fn module(outline: &Outline<'_>) -> Result<Interface, String> {
    let types = outline.types.as_ref();
    let mut interface = Interface {
        main: Some(format!("{COMMAND_INTERFACE}0")),
        ..empty(Kind::Command)
    };
    for (module, name, _) in types.core_imports().into_iter().flatten() {
        interface.imports.push(format!("{module}#{name}"));
        interface
            .missing
            .extend((module != PREVIEW_1).then(|| format!("{module}#{name}")));
    }
    let starts = types
        .core_exports()
        .into_iter()
        .flatten()
        .any(|export| matches!(export, ("_start", EntityType::Func(_))));
    if !starts && interface.missing.is_empty() {
        let message = "it is a core module with no `_start`, so it may be cut short, or made for another host: \
                       build a component for `wasm32-wasip2`, or a WASI command";
        return Err(message.to_owned());
    }
    Ok(interface)
}

fn component(outline: &Outline<'_>) -> Result<Interface, String> {
    let types = &outline.types;
    let exported = |prefix: &str| {
        outline
            .exports
            .iter()
            .find(|name| name.starts_with(prefix))
            .map(|name| (*name).to_owned())
    };
    let mut interface = match (exported(PLUGIN_INTERFACE), exported(COMMAND_INTERFACE)) {
        (Some(main), _) if !main[PLUGIN_INTERFACE.len()..].starts_with("1.") => {
            return Err(format!(
                "it exports `{}`, and this Toolbay knows version 1: upgrade Toolbay",
                excerpt(&main)
            ));
        }
        (main @ Some(_), _) => Interface {
            main,
            ..empty(Kind::Plugin)
        },
        (None, main @ Some(_)) => Interface {
            main,
            ..empty(Kind::Command)
        },
        (None, None) => plain(outline)?,
    };

    // An import of types alone needs nothing from the host.
    let is_type = |item: &ComponentEntityType| matches!(item, ComponentEntityType::Type { created, .. } if !matches!(created, ComponentAnyTypeId::Resource(_)));
    for name in &outline.imports {
        let needs_host = match types.component_item_for_import(name).map(|item| &item.ty) {
            Some(ComponentEntityType::Instance(id)) => {
                !types[*id].exports.values().all(|item| is_type(&item.ty))
            }
            Some(ComponentEntityType::Type { .. }) | None => false,
            Some(_) => true,
        };
        interface
            .imports
            .extend(needs_host.then(|| (*name).to_owned()));
        interface
            .missing
            .extend((needs_host && !is_provided(name)).then(|| (*name).to_owned()));
    }
    Ok(interface)
}

fn plain(outline: &Outline<'_>) -> Result<Interface, String> {
    let (types, mut interface) = (&outline.types, empty(Kind::Plain));
    let mut reader = TypeReader::new(types);
    for (count, (within, name, id)) in exported_functions(outline).enumerate() {
        if count == MAX_FUNCTIONS {
            return Err(format!(
                "it exports more than {MAX_FUNCTIONS} functions: split it"
            ));
        }
        let read = match name {
            _ if name.len() + within.map_or(0, str::len) > MAX_NAME_LEN => {
                Err("its name is too long")
            }
            _ if name.starts_with('[') => Err("it belongs to a resource"),
            _ => reader.function(&types[id]),
        };
        match read {
            Ok((parameters, result)) => {
                let docs = docs_of(&outline.docs, within, name);
                let (within, name) = (within.map(str::to_owned), name.to_owned());
                interface.functions.push(Function {
                    within,
                    name,
                    docs,
                    parameters,
                    result,
                });
            }
            Err(cause) => {
                interface.skipped.push(format!(
                    "the function `{}` is skipped, since {cause}",
                    excerpt(name)
                ));
            }
        }
    }
    Ok(interface)
}

/// Each function, with the interface that it is in.
fn exported_functions<'a>(
    outline: &'a Outline<'_>,
) -> impl Iterator<Item = (Option<&'a str>, &'a str, ComponentFuncTypeId)> {
    let types = &outline.types;
    // componentize-py exports an interface of its own under this name.
    let names = outline
        .exports
        .iter()
        .copied()
        .filter(|name| *name != "exports");
    let exports = names.filter_map(|name| Some((name, types.component_item_for_export(name)?.ty)));
    let items = exports.flat_map(move |(name, ty)| {
        let inner = if let ComponentEntityType::Instance(id) = ty {
            Some(&types[id].exports)
        } else {
            None
        };
        let inner = inner
            .into_iter()
            .flatten()
            .map(move |(inner, item)| (Some(name), inner.as_str(), item.ty));
        std::iter::once((None, name, ty)).chain(inner)
    });
    items.filter_map(|(within, name, ty)| match ty {
        ComponentEntityType::Func(id) => Some((within, name, id)),
        _ => None,
    })
}

fn docs_of(package: &Value, within: Option<&str>, name: &str) -> Option<String> {
    let mut worlds = package["worlds"]
        .as_object()
        .into_iter()
        .flat_map(|worlds| worlds.values().take(16));
    let found = match within.and_then(|within| within.split('@').next()?.rsplit('/').next()) {
        Some(interface) => package["interfaces"][interface]["funcs"]
            .get(name)
            .or_else(|| {
                worlds.find_map(|world| {
                    ["interface_exports", "interfaces"]
                        .iter()
                        .find_map(|key| world[key][interface]["funcs"].get(name))
                })
            }),
        None => worlds.find_map(|world| {
            ["func_exports", "funcs"]
                .iter()
                .find_map(|key| world[key].get(name))
        }),
    }?;
    found
        .as_str()
        .or_else(|| found["docs"].as_str())
        .map(|docs| clip(docs.trim(), MAX_DESCRIPTION_LEN).into_owned())
}
