//! What a guest can import.
//!
//! Every interface is linked for every guest, since toolchains import much that a program never uses.
//! What is not granted is denied when it is used.

use serde_json::Value;
use wasmtime::component::{ComponentType, HasSelf, Linker, Lower};
use wasmtime::{Engine, Result, StoreContextMut};

use super::bindings::host;
use super::{Guest, key_value, logging, preview1};
use crate::backend::capability::{Enforcers, guard_imports};
use crate::backend::{extism, hyper_mcp};

/// The version under which wasmtime defines WASI. Imports of earlier 0.2 versions resolve to it.
pub(in crate::backend) const WASI_VERSION: &str = "0.2.12";
/// The two versions of `wasi:config` that toolchains use. They have the same functions.
const CONFIG_STORES: [&str; 2] = [
    "wasi:config/store@0.2.0-draft",
    "wasi:config/store@0.2.0-rc.1",
];

/// Whether [`linker`] has the interface of this name. Inspection asks, since it runs before any linking.
pub(super) fn is_provided(import: &str) -> bool {
    let (name, version) = import.split_once('@').unwrap_or((import, ""));
    let (package, interface) = name.split_once('/').unwrap_or_default();
    let is_wasi_0_2 = version
        .strip_prefix("0.2.")
        .is_some_and(|patch| patch.parse::<u32>().is_ok());
    match package {
        "wasi:cli" | "wasi:clocks" | "wasi:filesystem" | "wasi:io" | "wasi:random"
        | "wasi:sockets" => is_wasi_0_2,
        "wasi:http" => is_wasi_0_2 && matches!(interface, "types" | "outgoing-handler"),
        "wasi:keyvalue" => key_value::is_provided(interface, version),
        "toolbay:tool" => interface == "host" && version.starts_with("1."),
        _ => CONFIG_STORES.contains(&import) || logging::INTERFACES.contains(&import),
    }
}

pub(super) fn linker(engine: &Engine) -> Result<Linker<Guest>> {
    let mut linker = Linker::new(engine);
    wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
    wasmtime_wasi_http::p2::add_only_http_to_linker_async(&mut linker)?;
    host::add_to_linker::<_, HasSelf<Guest>>(&mut linker, |guest| guest)?;
    add_config(&mut linker)?;
    key_value::add_to_linker(&mut linker)?;
    logging::add_to_linker(&mut linker)?;
    linker.allow_shadowing(true);
    guard_imports(&mut linker)?;
    Ok(linker)
}

/// Whether [`module_linker`] has the function `name` under `module`.
pub(super) fn is_provided_to_modules(module: &str, name: &str) -> bool {
    match module {
        preview1::MODULE => preview1::has_function(name),
        extism::imports::MODULE => extism::imports::is_provided(name),
        hyper_mcp::imports::MODULE => hyper_mcp::imports::is_provided(name),
        _ => false,
    }
}

/// The imports of core modules. Another interface for them gets a line here and an arm above, and
/// keeps its state in a field of [`Guest`].
pub(super) fn module_linker(engine: &Engine) -> Result<wasmtime::Linker<Guest>> {
    let mut linker = wasmtime::Linker::new(engine);
    preview1::add_to_linker(&mut linker)?;
    extism::imports::add_to_linker(&mut linker)?;
    hyper_mcp::imports::add_to_linker(&mut linker)?;
    Ok(linker)
}

/// The error type of `wasi:config/store`.
#[derive(ComponentType, Lower)]
#[component(variant)]
#[expect(
    dead_code,
    reason = "the interface has these cases, but reading config never fails"
)]
enum ConfigError {
    #[component(name = "upstream")]
    Upstream(String),
    #[component(name = "io")]
    Io(String),
}

/// Links `wasi:config` by hand, which serves both versions. `bindgen!` would make two sets of types.
fn add_config(linker: &mut Linker<Guest>) -> Result<()> {
    for name in CONFIG_STORES {
        let mut config = linker.instance(name)?;
        config.func_wrap(
            "get",
            |store: StoreContextMut<'_, Guest>, (wanted,): (String,)| {
                let entry = config_entries(store.data()).find(|(key, _)| *key == wanted);
                let value = entry.map(|(_, value)| value);
                Ok((Ok::<_, ConfigError>(value),))
            },
        )?;
        config.func_wrap("get-all", |store: StoreContextMut<'_, Guest>, (): ()| {
            let entries: Vec<_> = config_entries(store.data()).collect();
            Ok((Ok::<_, ConfigError>(entries),))
        })?;
    }
    Ok(())
}

/// The plugin's config as text, followed by the granted variables whose names it does not use.
pub(in crate::backend) fn config_entries(guest: &Guest) -> impl Iterator<Item = (String, String)> {
    let config = &guest.invocation.context.config;
    let as_text = |(key, value): (&String, &Value)| match value {
        Value::String(text) => (key.clone(), text.clone()),
        other => (key.clone(), other.to_string()),
    };
    let variables = Enforcers::new(&guest.invocation).env.iter();
    let variables = variables
        .filter(|(name, _)| !config.contains_key(name))
        .cloned();
    config.iter().map(as_text).chain(variables)
}
