//! Every test that needs only Rust, in one binary so that the host is linked once.

mod access;
mod architecture;
mod arguments;
mod authoring;
mod bundled;
mod call_log;
mod calls;
mod catalogue;
mod cli;
mod components;
mod excess;
mod extism;
mod faults;
mod file_tools;
mod forms;
mod http;
#[cfg(feature = "install")]
mod install;
mod mcp;
mod modules;
#[cfg(target_os = "linux")]
mod overload;
mod programs;
mod released;
mod reload;
mod scheduling;
#[cfg(unix)]
mod scripts;
mod security;
mod served;
mod servers;
#[cfg(target_os = "linux")]
mod soak;
mod support;
mod tiny;
