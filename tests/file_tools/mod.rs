//! The bundled `files` plugin: the committed component, in the real sandbox, on real files.

mod changes;
#[cfg(unix)]
mod links;
mod paths;
mod reading;
mod searching;
mod upgrade;

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};
use toolbay::{Call, Host, Output};

use crate::support::Bay;

/// A host whose `files` plugin may write the folder `work`.
struct Workspace {
    bay: Bay,
    host: Host,
}

impl Workspace {
    async fn with(files: &[(&str, &str)]) -> Self {
        Self::granted(Bay::new(), json!({ "path": "./work" }), files).await
    }

    /// `folder` is the grant of `workspace`, as the operator file has it.
    async fn granted(bay: Bay, mut folder: Value, files: &[(&str, &str)]) -> Self {
        fs::create_dir_all(bay.path("work")).unwrap();
        for (name, text) in files {
            bay.write(&format!("work/{name}"), text);
        }
        folder["access"] = "write".into();
        let files = json!({
            "grant": { "folders": { "workspace": folder } },
            // Far less than the large files of these tests, so that holding one whole would fail.
            "limits": { "memory": "32MiB", "timeout": "5min" },
        });
        let operator = json!({ "plugins": { "files": files } });
        bay.bundled("files").operator(&operator.to_string());
        let host = bay.host().await;
        Self { bay, host }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.bay.path("work").join(name)
    }

    fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// The sorted names in a folder.
    fn names(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).unwrap();
        let mut names: Vec<_> = entries
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .collect();
        names.sort();
        names
    }

    /// The output of a call that must succeed.
    async fn output(&self, tool: &str, arguments: Value) -> Output {
        let result = self.host.call(Call::new(tool, arguments.clone())).await;
        result
            .outcome
            .unwrap_or_else(|error| panic!("{tool} {arguments}: {error}"))
    }

    async fn value(&self, tool: &str, arguments: Value) -> Value {
        self.output(tool, arguments).await.data
    }

    async fn read(&self, path: &str) -> Value {
        self.value("read_file", json!({ "file_path": path })).await["content"].take()
    }

    /// Checks that a call fails with `cause` in its message, and gives that message.
    async fn refuses(&self, tool: &str, arguments: Value, cause: &str) -> String {
        let result = self.host.call(Call::new(tool, arguments.clone())).await;
        match result.outcome {
            Err(error) if error.message.contains(cause) => error.message,
            other => panic!("{tool} {arguments}: wanted `{cause}`, got {other:?}"),
        }
    }
}
