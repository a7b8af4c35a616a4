//! The functions of `extism:host/env`.
//!
//! Those that take a block and give an answer, such as `config_get`, free the blocks that they are passed.

use wasmtime::{Caller, Linker, Result};

use super::state::{CallState, Span};
use super::variables::Variables;
use crate::backend::wasm::{Guest, config_entries};
use crate::model::LogLevel;

/// The module that every Extism plugin imports.
pub(in crate::backend) const MODULE: &str = "extism:host/env";

/// All that [`add_to_linker`] defines.
#[rustfmt::skip]
const FUNCTIONS: &[&str] = &[
    "alloc", "free", "length", "length_unsafe", "load_u8", "load_u64", "store_u8", "store_u64", "reset", "memory_bytes",
    "input_set", "input_offset", "input_length", "input_load_u8", "input_load_u64",
    "output_set", "output_offset", "output_length", "error_set", "error_get",
    "config_get", "var_get", "var_set", "http_request", "http_status_code", "http_headers",
    "log_trace", "log_debug", "log_info", "log_warn", "log_error", "get_log_level",
];

/// Extism's number for the level `debug`. PDKs do not even format a line of a lower level.
const LOWEST_LOG_LEVEL: i32 = 1;
/// How much of a log line is read beyond the `logs` limit, so that a secret at the cut is still recognised.
const LOG_SLACK: usize = 64 << 10;

type Host<'a> = Caller<'a, Guest>;

pub(in crate::backend) fn is_provided(name: &str) -> bool {
    FUNCTIONS.contains(&name)
}

pub(in crate::backend) fn add_to_linker(linker: &mut Linker<Guest>) -> Result<()> {
    add_blocks(linker)?;
    add_input_and_output(linker)?;
    add_config_and_variables(linker)?;
    add_http(linker)?;
    add_logging(linker)
}

fn call<'a>(host: &'a mut Host<'_>) -> &'a mut CallState {
    &mut host.data_mut().extism.call
}

fn add_blocks(linker: &mut Linker<Guest>) -> Result<()> {
    linker.func_wrap(MODULE, "alloc", |mut host: Host<'_>, len: u64| {
        host.data_mut().allocate_block(len)
    })?;
    linker.func_wrap(MODULE, "free", |mut host: Host<'_>, handle: u64| {
        call(&mut host).blocks.free(handle)
    })?;
    for name in ["length", "length_unsafe"] {
        linker.func_wrap(MODULE, name, |mut host: Host<'_>, handle: u64| {
            call(&mut host).blocks.len(handle)
        })?;
    }
    linker.func_wrap(MODULE, "load_u8", |mut host: Host<'_>, offset: u64| {
        let [byte] = call(&mut host).blocks.load(offset);
        u32::from(byte)
    })?;
    linker.func_wrap(MODULE, "load_u64", |mut host: Host<'_>, offset: u64| {
        u64::from_le_bytes(call(&mut host).blocks.load(offset))
    })?;
    linker.func_wrap(
        MODULE,
        "store_u8",
        |mut host: Host<'_>, offset: u64, byte: u32| {
            call(&mut host).blocks.write(offset, &[byte as u8])
        },
    )?;
    linker.func_wrap(
        MODULE,
        "store_u64",
        |mut host: Host<'_>, offset: u64, word: u64| {
            call(&mut host).blocks.write(offset, &word.to_le_bytes())
        },
    )?;
    linker.func_wrap(MODULE, "reset", |mut host: Host<'_>| {
        let call = call(&mut host);
        call.blocks.clear();
        call.input = Span::default();
        call.output = Span::default();
        call.error = Span::default();
    })?;
    linker.func_wrap(MODULE, "memory_bytes", |mut host: Host<'_>| {
        call(&mut host).blocks.granted() as u64
    })?;
    Ok(())
}

fn add_input_and_output(linker: &mut Linker<Guest>) -> Result<()> {
    linker.func_wrap(
        MODULE,
        "input_set",
        |mut host: Host<'_>, offset: u64, len: u64| call(&mut host).input = Span { offset, len },
    )?;
    linker.func_wrap(MODULE, "input_offset", |mut host: Host<'_>| {
        call(&mut host).input.offset
    })?;
    linker.func_wrap(MODULE, "input_length", |mut host: Host<'_>| {
        call(&mut host).input.len
    })?;
    linker.func_wrap(MODULE, "input_load_u8", |mut host: Host<'_>, index: u64| {
        let [byte] = call(&mut host).load_input(index);
        u32::from(byte)
    })?;
    linker.func_wrap(
        MODULE,
        "input_load_u64",
        |mut host: Host<'_>, index: u64| u64::from_le_bytes(call(&mut host).load_input(index)),
    )?;

    linker.func_wrap(
        MODULE,
        "output_set",
        |mut host: Host<'_>, offset: u64, len: u64| call(&mut host).output = Span { offset, len },
    )?;
    linker.func_wrap(MODULE, "output_offset", |mut host: Host<'_>| {
        call(&mut host).output.offset
    })?;
    linker.func_wrap(MODULE, "output_length", |mut host: Host<'_>| {
        call(&mut host).output.len
    })?;

    linker.func_wrap(MODULE, "error_set", |mut host: Host<'_>, offset: u64| {
        let call = call(&mut host);
        let len = call.blocks.len(offset);
        call.error = Span { offset, len };
    })?;
    linker.func_wrap(MODULE, "error_get", |mut host: Host<'_>| {
        call(&mut host).error.offset
    })?;
    Ok(())
}

fn add_config_and_variables(linker: &mut Linker<Guest>) -> Result<()> {
    linker.func_wrap(MODULE, "config_get", |mut host: Host<'_>, key: u64| {
        config_get(host.data_mut(), key)
    })?;
    linker.func_wrap(MODULE, "var_get", |mut host: Host<'_>, name: u64| {
        var_get(host.data_mut(), name)
    })?;
    linker.func_wrap(
        MODULE,
        "var_set",
        |mut host: Host<'_>, name: u64, value: u64| var_set(host.data_mut(), name, value),
    )?;
    Ok(())
}

fn add_http(linker: &mut Linker<Guest>) -> Result<()> {
    linker.func_wrap_async(
        MODULE,
        "http_request",
        |mut host: Host<'_>, (request, body): (u64, u64)| {
            Box::new(async move { super::http::request(host.data_mut(), request, body).await })
        },
    )?;
    linker.func_wrap(MODULE, "http_status_code", |mut host: Host<'_>| {
        u32::from(call(&mut host).http_status)
    })?;
    linker.func_wrap(MODULE, "http_headers", |mut host: Host<'_>| {
        let headers = call(&mut host).http_headers.clone();
        host.data_mut().new_block(headers.as_bytes())
    })?;
    Ok(())
}

fn add_logging(linker: &mut Linker<Guest>) -> Result<()> {
    for (name, level) in [
        ("log_trace", LogLevel::Debug),
        ("log_debug", LogLevel::Debug),
        ("log_info", LogLevel::Info),
        ("log_warn", LogLevel::Warn),
        ("log_error", LogLevel::Error),
    ] {
        linker.func_wrap(MODULE, name, move |mut host: Host<'_>, line: u64| {
            log(host.data_mut(), level, line)
        })?;
    }
    linker.func_wrap(MODULE, "get_log_level", || LOWEST_LOG_LEVEL)?;
    Ok(())
}

fn config_get(guest: &mut Guest, key: u64) -> Result<u64> {
    let wanted = guest.block(key)?;
    let entry = config_entries(guest).find(|(key, _)| key.as_bytes() == wanted);
    let (_, value) = entry.unwrap_or_default();
    guest.extism.call.blocks.free(key);
    guest.new_block(value.as_bytes())
}

fn var_get(guest: &mut Guest, name: u64) -> Result<u64> {
    let wanted = guest.block(name)?;
    let variables = guest.extism.variables.as_ref();
    let value = variables.and_then(|variables| variables.get(wanted));
    let value = value.unwrap_or_default().to_vec();
    guest.extism.call.blocks.free(name);
    guest.new_block(&value)
}

fn var_set(guest: &mut Guest, name: u64, value: u64) -> Result<()> {
    let call = &mut guest.extism.call;
    let no_variables = || Box::new(Variables::new(guest.memory.separate_claim()));
    let variables = guest.extism.variables.get_or_insert_with(no_variables);
    variables.set(call.argument(name)?, call.argument(value)?)?;
    call.blocks.free(name);
    call.blocks.free(value);
    Ok(())
}

fn log(guest: &mut Guest, level: LogLevel, line: u64) -> Result<()> {
    let text = guest.block(line)?;
    let max_len = guest.invocation.context.limits.logs.bytes() + LOG_SLACK;
    let text = String::from_utf8_lossy(&text[..text.len().min(max_len)]);
    guest.invocation.log(level, text.into_owned());
    guest.extism.call.blocks.free(line);
    Ok(())
}
