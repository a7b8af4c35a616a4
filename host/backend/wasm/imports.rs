//! What a guest can import. Everything is linked, since toolchains import what they never use; denial comes at use.

use serde_json::Value;
use wasmtime::component::{ComponentType, Lift, Linker, Lower, Resource};
use wasmtime::{Engine, Result, StoreContextMut};
use wasmtime_wasi::p2::bindings::sockets::network::{ErrorCode, IpAddressFamily, Network};
use wasmtime_wasi::p2::bindings::sockets::{ip_name_lookup, tcp, udp};

use super::guest::Guest;
use super::{Denial, Session, files};
use crate::model::LogLevel;

/// The version under which wasmtime defines WASI. Earlier 0.2 imports resolve to it.
pub(super) const WASI: &str = "0.2.12";
const HOST: &str = "toolbay:tool/host@1.0.0";
const CONFIG_STORES: [&str; 2] = [
    "wasi:config/store@0.2.0-draft",
    "wasi:config/store@0.2.0-rc.1",
];

pub(super) type Caller<'a> = StoreContextMut<'a, Guest>;

pub(super) fn is_provided(import: &str) -> bool {
    let (name, version) = import.split_once('@').unwrap_or((import, ""));
    let is_wasi_0_2 = version
        .strip_prefix("0.2.")
        .is_some_and(|patch| patch.parse::<u32>().is_ok());
    match name.split_once('/') {
        Some((
            "wasi:cli" | "wasi:clocks" | "wasi:filesystem" | "wasi:io" | "wasi:random"
            | "wasi:sockets",
            _,
        )) => is_wasi_0_2,
        Some(("wasi:http", "types" | "outgoing-handler")) => is_wasi_0_2,
        Some(("toolbay:tool", "host")) => version.starts_with("1."),
        _ => CONFIG_STORES.contains(&import),
    }
}

pub(super) fn linker(engine: &Engine) -> Result<Linker<Guest>> {
    let mut linker = Linker::new(engine);
    wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
    wasmtime_wasi_http::p2::add_only_http_to_linker_async(&mut linker)?;
    add_host(&mut linker)?;
    add_config(&mut linker)?;
    linker.allow_shadowing(true);
    files::guard(&mut linker)?;
    deny_sockets(&mut linker)?;
    Ok(linker)
}

#[derive(Clone, Copy, ComponentType, Lift)]
#[component(enum)]
#[repr(u8)]
#[expect(dead_code, reason = "the guest makes the values")]
enum Level {
    #[component(name = "debug")]
    Debug,
    #[component(name = "info")]
    Info,
    #[component(name = "warn")]
    Warn,
    #[component(name = "error")]
    Error,
}

fn add_host(linker: &mut Linker<Guest>) -> Result<()> {
    let mut host = linker.instance(HOST)?;
    host.func_wrap(
        "log",
        |caller: Caller<'_>, (level, message): (Level, String)| {
            let level = [
                LogLevel::Debug,
                LogLevel::Info,
                LogLevel::Warn,
                LogLevel::Error,
            ][level as usize];
            caller.data().session.log(level, message);
            Ok(())
        },
    )?;
    host.func_wrap(
        "progress",
        |caller: Caller<'_>, (done, total, message): (f64, Option<f64>, Option<String>)| {
            caller.data().session.progress(done, total, message);
            Ok(())
        },
    )?;
    host.func_wrap("context", |caller: Caller<'_>, (): ()| {
        Ok((caller.data().session.context_json(),))
    })?;
    host.func_wrap_async(
        "call",
        |caller: Caller<'_>, (tool, arguments): (String, String)| {
            let session = caller.data().session.clone();
            Box::new(async move { Ok((session.call(tool, arguments).await?,)) })
        },
    )
}

#[derive(ComponentType, Lower)]
#[component(variant)]
#[expect(
    dead_code,
    reason = "the interface has them, and reading config never fails"
)]
enum ConfigError {
    #[component(name = "upstream")]
    Upstream(String),
    #[component(name = "io")]
    Io(String),
}

/// The config, then the granted variables that it does not have.
fn settings(session: &Session) -> impl Iterator<Item = (String, String)> {
    let (config, env) = (&session.context.config, &session.context.rights.env);
    let as_text = |value: &Value| {
        value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_owned)
    };
    let variables = env
        .iter()
        .filter(|(name, _)| !config.contains_key(name))
        .cloned();
    config
        .iter()
        .map(move |(key, value)| (key.clone(), as_text(value)))
        .chain(variables)
}

fn add_config(linker: &mut Linker<Guest>) -> Result<()> {
    for name in CONFIG_STORES {
        let mut store = linker.instance(name)?;
        store.func_wrap("get", |caller: Caller<'_>, (wanted,): (String,)| {
            let found = settings(&caller.data().session).find(|(key, _)| *key == wanted);
            Ok((Ok::<_, ConfigError>(found.map(|(_, value)| value)),))
        })?;
        store.func_wrap("get-all", |caller: Caller<'_>, (): ()| {
            Ok((Ok::<_, ConfigError>(
                settings(&caller.data().session).collect::<Vec<_>>(),
            ),))
        })?;
    }
    Ok(())
}

/// The context denies these too. Denying them here lets the call's error say so.
fn deny_sockets(linker: &mut Linker<Guest>) -> Result<()> {
    fn denied<T: 'static>(caller: &Caller<'_>) -> Result<(Result<Resource<T>, ErrorCode>,)> {
        caller.data().session.deny(Denial::Socket);
        Ok((Err(ErrorCode::AccessDenied),))
    }
    linker
        .instance(&format!("wasi:sockets/tcp-create-socket@{WASI}"))?
        .func_wrap(
            "create-tcp-socket",
            |caller: Caller<'_>, _: (IpAddressFamily,)| denied::<tcp::TcpSocket>(&caller),
        )?;
    linker
        .instance(&format!("wasi:sockets/udp-create-socket@{WASI}"))?
        .func_wrap(
            "create-udp-socket",
            |caller: Caller<'_>, _: (IpAddressFamily,)| denied::<udp::UdpSocket>(&caller),
        )?;
    linker
        .instance(&format!("wasi:sockets/ip-name-lookup@{WASI}"))?
        .func_wrap(
            "resolve-addresses",
            |caller: Caller<'_>, _: (Resource<Network>, String)| {
                denied::<ip_name_lookup::ResolveAddressStream>(&caller)
            },
        )
}
