//! Every test that needs only Rust, in one binary so that the host is linked once.

mod architecture;
mod authoring;
mod bundled;
mod calls;
mod catalogue;
mod cli;
mod components;
mod mcp;
mod security;
mod support;
