//! Scripts: tools in one TypeScript or JavaScript file. `external/test_scripts.py` runs them with packages from npm.

mod api;
mod authoring;
mod imports;
mod loading;

use serde_json::{Value, json};
use toolbay::{CallError, Host, Severity};

use crate::support::{Bay, call};

/// The source of a script whose tool `name` runs `execute`. That starts on the line after those of `prelude`, plus one.
fn source(name: &str, prelude: &str, execute: &str) -> String {
    format!(
        "import * as toolbay from 'toolbay';\n{prelude}\n\
         toolbay.buildTool({{ name: '{name}', description: 'A test.', execute: {execute} }});\n"
    )
}

impl Bay {
    /// Adds `NAME.tool.ts`.
    fn script(&self, name: &str, prelude: &str, execute: &str) -> &Self {
        self.write(
            &format!("manifests/{name}.tool.ts"),
            source(name, prelude, execute),
        );
        self
    }
}

async fn run(host: &Host, tool: &str) -> Result<Value, CallError> {
    call(host, tool, json!({})).await
}

/// The messages of the errors in the file that is called `file_name`.
fn errors_in(host: &Host, file_name: &str) -> String {
    let problems = host.problems().into_iter();
    let errors = problems
        .filter(|problem| problem.severity == Severity::Error && problem.file.ends_with(file_name));
    errors.map(|problem| problem.message).collect()
}

#[track_caller]
fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "wanted `{part}` in: {text}");
}
