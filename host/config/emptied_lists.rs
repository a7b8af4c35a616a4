//! Lists in the operator file whose items have all been commented out.
//!
//! YAML reads such a list as an empty value, and elsewhere an empty value means that the key is absent.
//! For a list that restricts, that would turn taking the last item away into lifting the restriction.

use serde_json::Value;

use super::OperatorFile;
use crate::base::document::{KeyError, KeyPath};

/// Each warning's line is found by reading the file again, so their number is bounded.
const MAX_WARNINGS: usize = 20;

/// Makes each emptied list of a principal's `tools` mean none, and warns of every emptied list that
/// restricts. `written` is the file as plain data.
pub(super) fn settle(operator: &mut OperatorFile, written: &Value) -> Vec<KeyError> {
    let mut warnings = Vec::new();
    for (name, principal) in &mut operator.principals {
        if is_emptied(&written["principals"][&**name], "tools") {
            principal.tools = Some(Vec::new());
            let path = KeyPath::of("principals").key(name).key("tools");
            warnings.push(path.error(format_args!(
                "the list is empty, so `{name}` may call no tool: name some, or remove the key to allow all"
            )));
        }
    }

    if is_emptied(written, "trust") {
        let message =
            "the list is empty, so any source may be installed: name a source, or remove the key";
        warnings.push(KeyPath::of("trust").error(message));
    }

    // No value of `roles` stands for nobody, so here a warning is all that can be done.
    let mut warn_of_roles = |settings: &Value, path: KeyPath| {
        if is_emptied(settings, "roles") {
            warnings.push(path.key("roles").error(
                "the list is empty, so it restricts nobody: name a role, or set `enabled: false`",
            ));
        }
    };
    for (name, overrides) in &operator.plugins {
        let settings = &written["plugins"][&**name];
        let path = KeyPath::of("plugins").key(name);
        for tool in overrides.tools.keys() {
            warn_of_roles(
                &settings["tools"][&**tool],
                path.clone().key("tools").key(tool),
            );
        }
        warn_of_roles(settings, path);
    }
    warnings.truncate(MAX_WARNINGS);
    warnings
}

fn is_emptied(map: &Value, key: &str) -> bool {
    map.get(key).is_some_and(Value::is_null)
}
