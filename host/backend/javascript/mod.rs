//! Running JavaScript programs, on the engine in `engine/`.
//!
//! The engine never waits. The host gives it one turn after another, and between them waits for its timers and
//! sends its requests. So a program can be put aside, or snapshotted, whenever it has nothing to do.

mod boot;
mod imports;
mod key_value;
mod program;
mod protocol;
mod requests;

pub(super) use self::boot::{booted_engine, image_key};
pub(super) use self::imports::{EngineState, add_to_linker};
pub(super) use self::program::Program;
pub(super) use self::protocol::{Event, Surroundings, Withheld};

#[allow(unreachable_pub, reason = "the macro makes every item public")]
mod bindings {
    wasmtime::component::bindgen!({
        path: "engine/engine.wit",
        world: "engine",
        imports: { "ask": async | trappable },
        exports: { default: async },
    });
}
