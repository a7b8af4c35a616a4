//! The bindings of `wit/tool.wit`, and the host's side of its `host` interface.

use std::time::Instant;

use serde_json::json;

pub(in crate::backend) use self::generated::exports::toolbay::tool::tools;
pub(in crate::backend) use self::generated::toolbay::tool::host;
pub(in crate::backend) use self::generated::{Plugin, PluginIndices};
use super::Guest;
use crate::backend::capability::Enforcers;
use crate::model::LogLevel;

#[allow(unreachable_pub, reason = "the macro makes every item public")]
mod generated {
    wasmtime::component::bindgen!({
        path: "wit",
        world: "plugin",
        imports: { "toolbay:tool/host.call": async | trappable },
        exports: { default: async },
    });
}

impl host::Host for Guest {
    fn log(&mut self, level: host::Level, message: String) {
        let level = match level {
            host::Level::Debug => LogLevel::Debug,
            host::Level::Info => LogLevel::Info,
            host::Level::Warn => LogLevel::Warn,
            host::Level::Error => LogLevel::Error,
        };
        self.invocation.log(level, message);
    }

    fn progress(&mut self, done: f64, total: Option<f64>, message: Option<String>) {
        self.invocation.progress(done, total, message);
    }

    fn context(&mut self) -> String {
        let context = &self.invocation.context;
        let folders = Enforcers::new(&self.invocation).folders;
        let remaining = context.deadline.saturating_duration_since(Instant::now());
        let mut object = json!({
            "callId": context.call_id,
            "principal": context.principal.name(),
            "config": context.config,
            "folders": folders.to_json(),
            "cwd": folders.working_path(),
            "remainingMs": remaining.as_millis() as u64,
        });
        if let Some(home) = folders.home() {
            object["home"] = home.into();
        }
        if context.rights.http.grants_any_origin() {
            object["transferLimit"] = context.limits.transfer.bytes().into();
        }
        object.to_string()
    }

    async fn call(&mut self, tool: String, arguments: String) -> wasmtime::Result<String> {
        let dependencies = Enforcers::new(&self.invocation).dependencies;
        dependencies.call(tool, arguments).await
    }
}
