//! Both sides of the `toolbay:tool` world: the host's functions, and the plugin's exports.

use std::panic::{self, PanicHookInfo};

use exports::toolbay::tool::tools::{Failure, Guest, Media, Output};
pub(crate) use toolbay::tool::host::{Level, call, context, log, progress};

use crate::{Error, registry};

wit_bindgen::generate!({ path: "tool.wit", world: "plugin" });

struct Plugin;

export!(Plugin);

impl Guest for Plugin {
    fn describe() -> String {
        panic::set_hook(Box::new(report_panic));
        registry::describe().to_string()
    }

    fn call(tool: String, arguments: String) -> Result<Output, Failure> {
        panic::set_hook(Box::new(report_panic));
        #[cfg(feature = "cwd")]
        if let Some(cwd) = crate::context().cwd {
            std::env::set_current_dir(&cwd).map_err(|error| {
                Failure::Failed(format!("cannot enter {}: {error}", cwd.display()))
            })?;
        }
        let output = registry::call(&tool, &arguments).map_err(|error| match error {
            Error::InvalidArguments(message) => Failure::InvalidArguments(message),
            Error::Failed(message) => Failure::Failed(message),
        })?;
        let media = output.media.into_iter().map(|media| Media {
            mime_type: media.mime_type,
            bytes: media.bytes,
            uri: media.uri,
        });
        Ok(Output {
            data: output.data,
            messages: output.messages,
            media: media.collect(),
        })
    }
}

/// WebAssembly cannot unwind, so a panic ends in a trap. The host makes the last error logged
/// before a trap the caller's message, and keeps stderr for the operator.
fn report_panic(panic: &PanicHookInfo<'_>) {
    log(
        Level::Error,
        panic.payload_as_str().unwrap_or("the tool panicked"),
    );
    eprintln!("{panic}");
}
