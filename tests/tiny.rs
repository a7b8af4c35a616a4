//! Components that compile in a moment, for tests in which only the version matters.

use std::fs;

use serde_json::{Value, json};
use toolbay::{Host, Severity};

use crate::support::{Bay, call, eventually};

fn with_body(body: &str) -> Vec<u8> {
    let text = format!(
        r#"(component
             (core module $m (func (export "answer") (result i32) {body}))
             (core instance $i (instantiate $m))
             (func (export "answer") (result u32) (canon lift (core func $i "answer"))))"#
    );
    wat::parse_str(text).unwrap()
}

/// Its one function gives `answer`.
pub(crate) fn answering(answer: u32) -> Vec<u8> {
    with_body(&format!("i32.const {answer}"))
}

/// Its types are in order, and only the compiler finds the fault in its code.
pub(crate) fn uncompilable(variant: u32) -> Vec<u8> {
    with_body(&format!("i64.const {variant}"))
}

impl Bay {
    /// Puts `STEM.wasm` and then `STEM.yaml` at this path under the home folder.
    pub(crate) fn pair(&self, stem: &str, name: &str, answer: u32) -> &Self {
        self.write(&format!("{stem}.wasm"), answering(answer));
        self.write(&format!("{stem}.yaml"), format!("name: {name}\ndescription: Give {answer}."));
        self
    }

    pub(crate) fn remove(&self, relative: &str) {
        let path = self.path(relative);
        if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }.unwrap();
    }

    /// Points the symlink at `target` in one step, as a deployment does.
    #[cfg(unix)]
    pub(crate) fn link(&self, relative: &str, target: &str) {
        let draft = self.path(relative).with_file_name(".link");
        std::os::unix::fs::symlink(target, &draft).unwrap();
        fs::rename(draft, self.path(relative)).unwrap();
    }
}

pub(crate) async fn answer(host: &Host, tool: &str) -> Option<Value> {
    call(host, tool, json!({})).await.ok()
}

/// Waits until the tool gives `expected`, from files that are not stale.
pub(crate) async fn comes_to_answer(host: &Host, tool: &str, expected: u32) {
    eventually(&format!("`{tool}` answers {expected}"), async || {
        answer(host, tool).await == Some(json!(expected)) && host.tool(tool).is_ok_and(|tool| !tool.stale)
    })
    .await;
}

/// The problems that are errors, one on a line.
pub(crate) fn errors(host: &Host) -> String {
    let errors = host.problems().into_iter().filter(|problem| problem.severity == Severity::Error);
    errors.map(|problem| format!("{problem}\n")).collect()
}

pub(crate) async fn comes_to_report(host: &Host, words: &str) {
    eventually(&format!("a problem says `{words}`"), async || errors(host).contains(words)).await;
}
