//! What each layer may use, with a test that each rule finds what breaks it.

use super::paths::{Reference, Usage, references};

/// The folders of `host/`. Each may use only those before it.
const LAYERS: [&str; 13] = [
    "base", "schema", "model", "policy", "config", "store", "net", "backend", "catalog",
    "executor", "install", "api", "frontend",
];

/// The only files that lie directly in `host/`. They may use any layer.
const CRATE_ROOTS: [&str; 2] = ["lib.rs", "main.rs"];

/// All that `frontend` may use, so that it can do nothing that an embedder cannot.
const OPEN_TO_FRONTEND: [&str; 3] = ["api", "model", "base"];

/// The layers that `api` stands in front of. Re-exporting from them would let a front end around it.
const HIDDEN_BY_API: [&str; 5] = ["catalog", "backend", "config", "store", "executor"];

/// Libraries, each with the one layer that may use it and its companions, such as `wasmtime_wasi`.
const CONFINED_LIBRARIES: [(&str, &str); 6] = [
    ("wasmtime", "backend"),
    ("rusqlite", "store"),
    ("tokio_postgres", "store"),
    ("rmcp", "frontend"),
    ("axum", "frontend"),
    ("clap", "frontend"),
];

/// How the names start of the modules and types in `backend` that each run one kind of plugin.
const PLUGIN_KINDS: [&str; 10] = [
    "wasm",
    "script",
    "mcp",
    "javascript",
    "toolbay",
    "native",
    "component",
    "command",
    "extism",
    "hyper",
];

/// What is wrong with `file`, a path from `host/`, whose Rust source is `code`.
pub(super) fn check(file: &str, code: &str) -> Vec<String> {
    let layer = match file.split_once('/') {
        Some((folder, _)) if LAYERS.contains(&folder) => Some(folder),
        Some((folder, _)) => return vec![format!("the folder `{folder}` is no layer")],
        None if CRATE_ROOTS.contains(&file) => None,
        None => return vec!["the file lies loose: move it into a layer".to_owned()],
    };

    let mut violations = Vec::new();
    for reference in references(&module_of(file), code) {
        let mut reason = misplaced_library(layer, &reference);
        if let Some(layer) = layer {
            reason = reason
                .or_else(|| forbidden_import(layer, &reference))
                .or_else(|| named_plugin_kind(layer, &reference));
        }
        if let Some(reason) = reason {
            violations.push(format!("`{}`: {reason}", reference.segments.join("::")));
        }
    }
    violations.sort();
    violations.dedup();
    violations
}

/// The path of the module in `file`: `api/mod.rs` holds `crate::api`.
fn module_of(file: &str) -> Vec<String> {
    let mut module = vec!["crate".to_owned()];
    if !CRATE_ROOTS.contains(&file) {
        let path = file.trim_end_matches(".rs").trim_end_matches("/mod");
        module.extend(path.split('/').map(str::to_owned));
    }
    module
}

fn misplaced_library(layer: Option<&str>, reference: &Reference) -> Option<String> {
    let is_used = |library: &str| {
        let suffix = reference.segments[0].strip_prefix(library);
        suffix.is_some_and(|suffix| suffix.is_empty() || suffix.starts_with('_'))
    };
    let (library, owner) = CONFINED_LIBRARIES
        .into_iter()
        .find(|(library, _)| is_used(library))?;
    (layer != Some(owner)).then(|| format!("only `{owner}` may use {library}"))
}

fn forbidden_import(layer: &str, reference: &Reference) -> Option<String> {
    if reference.segments[0] != "crate" {
        return None;
    }
    let position = |name: &str| LAYERS.iter().position(|layer| *layer == name);
    let target = reference.segments.get(1).map_or("", String::as_str);

    if target == layer {
        None
    } else if position(target).is_none() {
        Some("this goes through the crate's root: name the layer that defines it".to_owned())
    } else if position(target) > position(layer) {
        Some(format!("`{target}` comes after `{layer}`"))
    } else if layer == "frontend" && !OPEN_TO_FRONTEND.contains(&target) {
        Some(format!("a front end must reach `{target}` through `api`"))
    } else if layer == "api"
        && reference.usage == Usage::InternalReexport
        && HIDDEN_BY_API.contains(&target)
    {
        Some(format!("`api` must not re-export from `{target}`"))
    } else {
        None
    }
}

/// A kind is named by its module, and also by a type or variant of `backend`, such as `NativeTool`.
fn named_plugin_kind(layer: &str, reference: &Reference) -> Option<String> {
    let inside_backend = match reference.segments.as_slice() {
        [root, target, rest @ ..] if root == "crate" && target == "backend" => rest,
        _ => return None,
    };
    let is_named = |kind: &&str| {
        inside_backend
            .iter()
            .any(|segment| segment.to_lowercase().starts_with(kind))
    };
    let kind = PLUGIN_KINDS.into_iter().find(is_named)?;
    (layer == "executor").then(|| format!("the executor must not know the plugin kind `{kind}`"))
}

#[track_caller]
fn assert_found(file: &str, code: &str, expected: &str) {
    let violations = check(file, code);
    assert!(
        violations.iter().any(|found| found.contains(expected)),
        "{file} with `{code}` gave {violations:?}"
    );
}

#[test]
fn a_file_outside_the_layers_is_found() {
    assert_found("util.rs", "", "lies loose");
    assert_found("store.rs", "", "lies loose");
    assert_found("notes.txt", "", "lies loose");
    assert_found("helpers/mod.rs", "", "`helpers` is no layer");
}

#[test]
fn an_import_against_the_order_is_found_in_any_spelling() {
    for code in [
        "use crate::store;",
        "use crate::store::*;",
        "pub use crate::store::State as Other;",
        "use crate::{base::Name, store::{self, State}};",
        "use {std::fs, crate::{base, store}};",
        "use crate :: r#store :: State;",
        "use super::super::store::State;",
        "use self::super::{super::store::State};",
        "fn f(state:crate::store::State) {}",
        "fn f() { <crate::store::State as Default>::default(); }",
        "fn f() { crate::store::open::<u8>(); }",
        "fn f() { println!(\"{}\", crate::store::NAME); }",
        "macro_rules! m { () => { $crate::store::open() } }",
        "macro_rules! m { () => { use $crate::{store::State}; } }",
        "#[derive(crate::store::Row)] struct S;",
        "struct S(#[serde(with = \"crate::store::json\")] u8);",
        "struct S(#[cfg_attr(test, serde(with = \"crate::store::json\"))] u8);",
        "#[cfg(test)] mod tests { use crate::store::State; }",
        "#[cfg(test)] mod tests { use super::super::super::store::State; }",
    ] {
        assert_found("model/call.rs", code, "`store` comes after `model`");
    }
    assert_found("model/mod.rs", "use super::store::State;", "comes after");
}

#[test]
fn a_way_through_the_crates_root_is_found() {
    for code in [
        "use crate::Host;",
        "use crate::*;",
        "use crate as root;",
        "use crate::{self as root};",
        "use super::super::*;",
        "fn f() -> crate::Host {}",
    ] {
        assert_found("model/call.rs", code, "the crate's root");
    }
}

#[test]
fn a_front_end_that_goes_around_the_api_is_found() {
    for layer in ["schema", "policy", "store", "catalog", "install"] {
        let code = format!("use crate::{layer}::Thing;");
        assert_found("frontend/cli/mod.rs", &code, "through `api`");
    }
    for code in [
        "pub(crate) use crate::catalog::Snapshot;",
        "pub(in crate) use crate::{model::Call, store::State};",
        "use crate::catalog::describe; pub(crate) use describe::finders;",
    ] {
        assert_found("api/mod.rs", code, "must not re-export");
    }
}

#[test]
fn a_library_outside_its_layer_is_found() {
    for (file, code) in [
        ("executor/run.rs", "use wasmtime::Engine;"),
        ("net/mod.rs", "fn f(_: ::wasmtime_wasi_http::Body) {}"),
        ("api/mod.rs", "extern crate rusqlite as sql;"),
        ("api/mod.rs", "use tokio_postgres::Row;"),
        ("api/mod.rs", "use rmcp as protocol;"),
        ("lib.rs", "pub use axum::Router;"),
        ("model/tool.rs", "#[derive(clap::ValueEnum)] enum Risk {}"),
    ] {
        assert_found(file, code, "may use");
    }
}

#[test]
fn an_executor_that_names_a_kind_of_plugin_is_found() {
    for code in [
        "use crate::backend::wasm::Sandbox;",
        "use crate::backend::{Plugin, component};",
        "use crate::backend::NativeTool;",
        "use crate::backend as kinds; fn f() { kinds::command::run() }",
        "use crate::backend::Body; fn f(b: Body) { let Body::Native(_) = b; }",
    ] {
        assert_found("executor/run.rs", code, "plugin kind");
    }
}

#[test]
fn what_the_rules_allow_passes() {
    for (file, code) in [
        ("lib.rs", "pub use crate::api::Host;"),
        ("store/schema-1.sql", ""),
        (
            "store/mod.rs",
            "use rusqlite::Row; use crate::{base, model::Call};",
        ),
        (
            "model/call.rs",
            "use super::Tool; pub(crate) struct S(pub(super) u8);",
        ),
        ("model/mod.rs", "mod tests { use super::*; }"),
        (
            "model/call.rs",
            "/// See [`crate::Host`].\nconst S: &str = \"crate::api\"; // rmcp::X",
        ),
        (
            "model/call.rs",
            "fn f(&self) -> impl Ord + use<> { self.clap }",
        ),
        (
            "executor/run.rs",
            "use crate::backend::Plugin; fn f() { places.command() }",
        ),
        (
            "api/mod.rs",
            "use crate::store::State; pub use crate::backend::NativeTool;",
        ),
        (
            "frontend/mcp/mod.rs",
            "use super::http; use crate::api::Host; use rmcp::Peer;",
        ),
    ] {
        assert_eq!(check(file, code), [""; 0], "{file} with `{code}`");
    }
}
