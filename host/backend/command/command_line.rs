//! A command line, made from a manifest's `args` and a call's arguments.

use serde_json::Value;

use crate::backend::RefusedKey;
use crate::backend::stdio::{Allowance, Template, items};
use crate::base::text::{excerpt, quoted_list};
use crate::model::{CallError, ErrorCode};

/// About how much memory an argument takes besides its text.
const ARGUMENT_COST: usize = 32;
/// How many of an item's placeholders a refusal names.
const MAX_NAMED_KEYS: usize = 4;

/// The `args` of one tool.
pub(super) struct CommandLine {
    slots: Vec<Slot>,
}

/// One item of `args`.
struct Slot {
    template: Template,
    /// A value must not make this item start with `-`.
    refuses_flags: bool,
}

impl CommandLine {
    pub(super) fn new(args: &[String], refuse_flags: bool) -> Result<Self, RefusedKey> {
        let mut slots = Vec::new();
        let mut flags_have_ended = false;
        for text in args {
            let template = Template::parse(text);
            if template.spread_keys().count() > 1 {
                let reason = format!(
                    "`{}` spreads two lists: give each an item of its own",
                    excerpt(text)
                );
                return Err(RefusedKey::new("args", reason));
            }
            slots.push(Slot {
                template,
                refuses_flags: refuse_flags && !flags_have_ended && !text.starts_with('-'),
            });
            flags_have_ended |= text == "--";
        }
        Ok(Self { slots })
    }

    /// The program's arguments for one call.
    ///
    /// Each item of `args` stays one argument, whatever its values hold, unless it spreads a list. An item
    /// is left out if it names an argument that the call does not have.
    pub(super) fn fill(
        &self,
        arguments: &Value,
        allowance: &mut Allowance,
    ) -> Result<Vec<String>, CallError> {
        let mut filled = Vec::new();
        for slot in &self.slots {
            if slot.template.keys().any(|key| arguments[key].is_null()) {
                continue;
            }
            match slot.template.spread_keys().next() {
                Some(key) => {
                    for item in items(&arguments[key]) {
                        filled.push(slot.fill(arguments, Some(item), allowance)?);
                    }
                }
                None => filled.push(slot.fill(arguments, None, allowance)?),
            }
        }
        Ok(filled)
    }
}

impl Slot {
    fn fill(
        &self,
        arguments: &Value,
        item: Option<&Value>,
        allowance: &mut Allowance,
    ) -> Result<String, CallError> {
        allowance.spend(ARGUMENT_COST)?;
        let argument = self.template.fill(arguments, item, allowance)?;
        if argument.contains('\0') {
            let message = "a command's argument cannot hold a NUL character";
            return Err(ErrorCode::InvalidArguments.because(message));
        }
        if self.refuses_flags && argument.starts_with('-') {
            return Err(ErrorCode::InvalidArguments.because(format!(
                "{} must not start with `-`, since the program would take `{}` for a flag: \
                 if it is a path, put `./` before it",
                quoted_list(self.template.keys().take(MAX_NAMED_KEYS).map(excerpt)),
                excerpt(&argument)
            )));
        }
        Ok(argument)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn fill(args: &[&str], refuse_flags: bool, arguments: Value) -> Result<Vec<String>, String> {
        let args: Vec<String> = args.iter().map(|text| (*text).to_owned()).collect();
        let line = CommandLine::new(&args, refuse_flags).map_err(|_| "refused")?;
        line.fill(&arguments, &mut Allowance::new())
            .map_err(|error| error.message)
    }

    #[test]
    fn each_item_stays_one_argument() {
        let args = [
            "--in={path}",
            "{n}",
            "{absent}",
            "{print $1}",
            "{}",
            "{...}",
        ];
        let filled = fill(&args, false, json!({ "path": "a b {n}", "n": [1, 2] }));
        assert_eq!(
            filled.unwrap(),
            ["--in=a b {n}", "[1,2]", "{print $1}", "{}", "{...}"]
        );
    }

    #[test]
    fn a_list_is_spread_with_the_text_around_it() {
        let args = ["-D{names...}={n}", "{lone...}", "{empty...}", "{absent...}"];
        let arguments = json!({ "names": ["a b", 2], "n": 1, "lone": "x", "empty": [] });
        assert_eq!(
            fill(&args, false, arguments).unwrap(),
            ["-Da b=1", "-D2=1", "x"]
        );
        assert_eq!(
            fill(&["{a...}{b...}"], false, json!({})),
            Err("refused".into())
        );
    }

    #[test]
    fn a_value_becomes_a_flag_only_where_the_author_allows_it() {
        let arguments = || json!({ "flag": "-rf", "list": ["a", "--b"], "empty": "", "n": -1 });
        for item in ["{flag}", "{list...}", "{empty}{flag}", "{empty}-x", "{n}"] {
            let refusal = fill(&[item], true, arguments()).unwrap_err();
            assert!(refusal.contains("for a flag"), "{item}: {refusal}");
            assert!(fill(&[item], false, arguments()).is_ok(), "{item}");
        }
        let args = ["--mode={flag}", "./{flag}", "--", "{list...}"];
        assert_eq!(
            fill(&args, true, arguments()).unwrap(),
            ["--mode=-rf", "./-rf", "--", "a", "--b"]
        );
    }

    #[test]
    fn a_small_call_cannot_make_a_huge_command_line() {
        let arguments = json!({ "long": "x".repeat(1 << 20), "many": vec![0; 1000] });
        let refusal = fill(&["{long}{many...}"], false, arguments).unwrap_err();
        assert!(refusal.contains("more than 16MiB"), "{refusal}");
    }
}
