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

/// The least plugin that describes itself. Its one tool gives 7.
pub(crate) fn self_describing() -> Vec<u8> {
    self_describing_in(1)
}

/// The same plugin, with a memory of this many pages.
pub(crate) fn self_describing_in(pages: u32) -> Vec<u8> {
    let text = r#"(component
      (core module $m
        (memory (export "memory") PAGES)
        (data (i32.const 0) "\40\00\00\00\11\00\00\00")
        (data (i32.const 16) "\00\00\00\00\60\00\00\00\01")
        (data (i32.const 64) "[{\"name\":\"tool\"}]")
        (data (i32.const 96) "7")
        (func (export "realloc") (param i32 i32 i32 i32) (result i32) i32.const 1024)
        (func (export "describe") (result i32) i32.const 0)
        (func (export "call") (param i32 i32 i32 i32) (result i32) i32.const 16))
      (core instance $i (instantiate $m))
      (alias core export $i "memory" (core memory $memory))
      (alias core export $i "realloc" (core func $realloc))
      (type $media (record (field "mime-type" string) (field "bytes" (list u8)) (field "uri" (option string))))
      (type $output (record (field "data" string) (field "messages" (list string)) (field "media" (list $media))))
      (type $failure (variant (case "invalid-arguments" string) (case "failed" string)))
      (func $describe (result string) (canon lift (core func $i "describe") (memory $memory)))
      (func $call (param "tool" string) (param "arguments" string) (result (result $output (error $failure)))
        (canon lift (core func $i "call") (memory $memory) (realloc $realloc)))
      (instance $tools
        (export "media" (type $media)) (export "output" (type $output)) (export "failure" (type $failure))
        (export "describe" (func $describe)) (export "call" (func $call)))
      (export "toolbay:tool/tools@1.0.0" (instance $tools)))"#;
    wat::parse_str(text.replace("PAGES", &pages.to_string())).unwrap()
}

impl Bay {
    /// Puts `STEM.wasm` and then `STEM.yaml` at this path under the home folder.
    pub(crate) fn pair(&self, stem: &str, name: &str, answer: u32) -> &Self {
        self.write(&format!("{stem}.wasm"), answering(answer));
        self.write(
            &format!("{stem}.yaml"),
            format!("name: {name}\ndescription: Give {answer}."),
        );
        self
    }

    pub(crate) fn remove(&self, relative: &str) {
        let path = self.path(relative);
        if path.is_dir() {
            fs::remove_dir_all(path)
        } else {
            fs::remove_file(path)
        }
        .unwrap();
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
        answer(host, tool).await == Some(json!(expected))
            && host.tool(tool).is_ok_and(|tool| !tool.stale)
    })
    .await;
}

/// The problems that are errors, one on a line.
pub(crate) fn errors(host: &Host) -> String {
    let errors = host
        .problems()
        .into_iter()
        .filter(|problem| problem.severity == Severity::Error);
    errors.map(|problem| format!("{problem}\n")).collect()
}

pub(crate) async fn comes_to_report(host: &Host, words: &str) {
    eventually(&format!("a problem says `{words}`"), async || {
        errors(host).contains(words)
    })
    .await;
}
