//! The JavaScript engine that is built into this program. `engine/build` makes its files.
//!
//! They are unpacked only when the cache lacks what is made from them, which is once for each machine.

use std::io::Read as _;
use std::path::Path;
use std::sync::Arc;

use flate2::read::GzDecoder;

use super::cache::EntryKind;
use super::footprint::Footprint;
use super::interface::Form;
use super::{Interface, Kind, Memory, Sandbox, WasmSource};
use crate::base::digest::Digest;

/// Both are compressed with gzip.
struct Packed {
    code: &'static [u8],
    memory: &'static [u8],
}

#[cfg(feature = "javascript")]
const PACKED: Option<Packed> = Some(Packed {
    code: include_bytes!("../../../engine/built/code.wasm.gz"),
    memory: include_bytes!("../../../engine/built/memory.bin.gz"),
});
#[cfg(not(feature = "javascript"))]
const PACKED: Option<Packed> = None;

/// What `sha256sum` prints for the code and then the memory, both unpacked.
const CHECKSUMS: &str = include_str!("../../../engine/built/sha256");

/// The name under which the engine is shown while it compiles.
const FILE_NAME: &str = "the JavaScript engine";

fn code_digest() -> Digest {
    let first_word = CHECKSUMS.split(' ').next().unwrap_or_default();
    first_word.parse().expect("the build writes a digest first")
}

fn unpack(packed: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    let unpacked = GzDecoder::new(packed).read_to_end(&mut bytes);
    unpacked.expect("the build writes valid gzip");
    bytes
}

/// The engine's code, if `digest` is that of it.
pub(super) fn code_with_digest(digest: Digest) -> Option<Vec<u8>> {
    PACKED
        .filter(|_| digest == code_digest())
        .map(|packed| unpack(packed.code))
}

impl Memory {
    /// The engine's memory before any of its code has run.
    pub(in crate::backend) fn initial() -> Self {
        Self {
            offset: 0,
            bytes: PACKED.map_or_else(Vec::new, |packed| unpack(packed.memory)),
        }
    }
}

impl Sandbox {
    /// Changes with the engine's code and with its first memory.
    pub(in crate::backend) const ENGINE_VERSION: &str = CHECKSUMS;

    /// The engine's code. This may block for a moment.
    pub(in crate::backend) fn engine_code(self: &Arc<Self>) -> Result<Arc<WasmSource>, String> {
        let Some(packed) = PACKED else {
            return Err("this build of Toolbay has no JavaScript engine: \
                        build it with the `javascript` feature"
                .to_owned());
        };
        let digest = code_digest();
        let file = Path::new(FILE_NAME);
        if let Some(Ok(known)) = self.recall(digest, file) {
            return Ok(known);
        }
        let interface = Interface {
            form: Form::Engine,
            footprint: Footprint::of(&unpack(packed.code)).expect("the build validates the code"),
            ..Interface::new(Kind::Plain)
        };
        self.cache
            .write_json(EntryKind::Interface, digest, &interface);
        Ok(self.source(digest, file, self.remember(digest, interface, None)))
    }
}

#[cfg(all(test, feature = "javascript"))]
mod tests {
    use super::*;

    #[test]
    fn the_checksums_are_those_of_the_packed_files() {
        let code = Digest::of(code_with_digest(code_digest()).unwrap());
        let memory = Digest::of(Memory::initial().bytes);
        assert_eq!(
            CHECKSUMS,
            format!("{code}  code.wasm\n{memory}  memory.bin\n")
        );
    }
}
