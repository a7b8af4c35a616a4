//! Compiling a file to machine code, in this process or in a child whose time and memory are bounded.
//!
//! Every file is compiled with the same settings. Turning optimisation off takes more memory for long
//! functions, not less, and wasmtime gives no security support for its faster register allocator.

mod fuse;
mod process;
mod progress;
mod refusal;
mod validate;

use wasmparser::Parser;
use wasmtime::{Engine, OutOfMemory};

pub(super) use self::process::{ChildCompiler, FLAG, child_main};
pub(super) use self::refusal::Refusal;
use self::validate::{up_to_last_import, validate};
use super::footprint::Footprint;
use crate::base::text::clip;

/// What the compiler is asked for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Job {
    /// The code of the whole file.
    Whole,
    /// The code of a file that has only the same imports, provided that the whole file is valid.
    Imports,
}

impl Job {
    /// The word by which a child process is told its job.
    fn as_str(self) -> &'static str {
        match self {
            Self::Whole => "whole",
            Self::Imports => "imports",
        }
    }

    fn parse(word: &str) -> Option<Self> {
        [Self::Whole, Self::Imports]
            .into_iter()
            .find(|job| job.as_str() == word)
    }
}

/// Why a file was not turned into code.
#[derive(Debug)]
pub(super) enum CompileError {
    /// The compiler would say the same to any process, so the cache keeps this.
    Refused(Refusal),
    /// This process will not try these bytes again.
    Permanent(String),
    /// Another try may work.
    Transient(String),
}

impl CompileError {
    pub(super) fn into_cause(self) -> String {
        match self {
            Self::Refused(refusal) => refusal.cause,
            Self::Permanent(cause) | Self::Transient(cause) => cause,
        }
    }
}

/// Does `job` in this process. `on_start` is told how many functions there are to compile.
pub(super) fn compile_here(
    engine: &Engine,
    job: Job,
    bytes: Vec<u8>,
    on_start: impl FnOnce(u32),
) -> Result<Vec<u8>, CompileError> {
    let refuse = |cause| CompileError::Refused(Refusal::invalid(cause));
    let malformed =
        |error: wasmparser::BinaryReaderError| refuse(does_not_compile(error.message()));
    // Validating takes a hundredth of the time, and so a fault near the end of a large file is found at once.
    validate(engine, &bytes).map_err(refuse)?;
    if job == Job::Imports {
        return precompile(engine, up_to_last_import(&bytes).map_err(malformed)?);
    }

    let functions_in = |bytes: &[u8]| Footprint::of(bytes).map(|footprint| footprint.functions);
    let mut bytes = bytes;
    if Parser::is_core_wasm(&bytes)
        && functions_in(&bytes).map_err(malformed)? >= fuse::MIN_FUNCTIONS
        && let Some(fused) = fuse::fuse(&bytes)
    {
        bytes = fused;
    }
    on_start(functions_in(&bytes).map_err(malformed)?);
    precompile(engine, &bytes)
}

fn precompile(engine: &Engine, bytes: &[u8]) -> Result<Vec<u8>, CompileError> {
    let compiled = if Parser::is_core_wasm(bytes) {
        engine.precompile_module(bytes)
    } else {
        engine.precompile_component(bytes)
    };
    compiled.map_err(|error| {
        if error.is::<OutOfMemory>() {
            return CompileError::Transient("the compiler ran out of memory".to_owned());
        }
        CompileError::Refused(Refusal::invalid(does_not_compile(&format!("{error:#}"))))
    })
}

fn does_not_compile(cause: &str) -> String {
    format!(
        "the component does not compile ({}): build it again",
        on_one_line(cause)
    )
}

/// The start of a message of wasmtime's, which can be long and can quote names from the file.
pub(super) fn on_one_line(message: &str) -> String {
    let words: Vec<&str> = message.split_whitespace().collect();
    clip(&words.join(" "), 400).into_owned()
}
