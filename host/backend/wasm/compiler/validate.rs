//! Finding out whether a file can run, at a small part of the cost of compiling it.

use wasmparser::{Parser, Payload, Validator, WasmFeatures};
use wasmtime::Engine;

use super::{does_not_compile, on_one_line};

/// The length of the magic number and the version with which every file starts.
const HEADER_LEN: usize = 8;

/// Validates all of a file, with the bodies of its functions, against the proposals that `engine` runs.
pub(super) fn validate(engine: &Engine, bytes: &[u8]) -> Result<(), String> {
    let validate_with = |features| Validator::new_with_features(features).validate_all(bytes);
    let supported = engine.get_wasm_features();
    let Err(error) = validate_with(supported) else {
        return Ok(());
    };
    if validate_with(WasmFeatures::all()).is_err() {
        return Err(does_not_compile(&error.to_string()));
    }

    let is_enough = |proposal| validate_with(supported | proposal).is_ok();
    Err(if is_enough(WasmFeatures::LEGACY_EXCEPTIONS) {
        "it uses the form of exceptions that came before the standard one: \
         convert it with `wasm-opt --translate-to-exnref`"
            .to_owned()
    } else if is_enough(WasmFeatures::THREADS) {
        "it uses shared memory or atomics, and a tool has one thread: build it without threads"
            .to_owned()
    } else {
        format!(
            "it uses a proposal for WebAssembly that is not stable yet ({}): build it without that",
            on_one_line(error.message())
        )
    })
}

/// The start of a valid file, up to its last import.
///
/// That is a valid file too, with the same imports and hardly any code. Linking it shows whether the host
/// has each import, with the right type.
pub(super) fn up_to_last_import(bytes: &[u8]) -> wasmparser::Result<&[u8]> {
    let mut end = HEADER_LEN;
    // The imports of nested modules and components are not the host's concern.
    let mut depth = 0;
    for payload in Parser::new(0).parse_all(bytes) {
        match payload? {
            Payload::Version { .. } => depth += 1,
            Payload::End(_) => depth -= 1,
            Payload::ImportSection(section) if depth == 1 => end = section.range().end,
            Payload::ComponentImportSection(section) if depth == 1 => end = section.range().end,
            _ => {}
        }
    }
    Ok(&bytes[..end])
}
