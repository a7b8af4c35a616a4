//! Other names for the properties whose own names model providers refuse, such as `$top`.
//!
//! A provider is shown the alias, so a call may use it, and the tool gets the property's own name.

use std::collections::{HashMap, HashSet};

use indexmap::IndexSet;
use serde_json::{Map, Value};

use super::dialect::Dialect;
use super::graph::Graph;
use super::meter::{Meter, TooCostly};

const MAX_NAME_LEN: usize = 64;
/// How much of a name its alias keeps, which leaves room for a number.
const MAX_STEM_LEN: usize = 56;
/// A name may be far longer than its alias. Paying for that keeps a value from growing many times over.
const STEPS_PER_ADDED_BYTE: usize = 16;

/// The aliases of one schema. No alias is the name of any property in that schema.
#[derive(Default)]
pub(crate) struct Aliases {
    by_name: HashMap<String, String>,
    names: HashMap<String, String>,
}

impl Aliases {
    pub(super) fn new(graph: &Graph) -> Self {
        let all_names = || graph.nodes.iter().flat_map(|node| node.properties.keys());
        let refused: IndexSet<&String> = all_names().filter(|name| !is_accepted(name)).collect();
        let mut aliases = Self::default();
        if refused.is_empty() {
            return aliases;
        }

        let mut taken: HashSet<String> = all_names().cloned().collect();
        let mut number = 1;
        for name in refused {
            let characters = name.chars().take(MAX_STEM_LEN);
            let stem: String = characters
                .map(|c| if is_accepted_char(c) { c } else { '_' })
                .collect();
            let mut alias = stem.clone();
            while !taken.insert(alias.clone()) {
                number += 1;
                alias = format!("{stem}_{number}");
            }
            aliases.by_name.insert(name.clone(), alias.clone());
            aliases.names.insert(alias, name.clone());
        }
        aliases
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.by_name.is_empty()
    }

    /// The alias of the property `name`, if it needs one.
    pub(crate) fn of(&self, name: &str) -> Option<&str> {
        self.by_name.get(name).map(String::as_str)
    }

    /// Gives each member of `value` that has an alias for its key the name that `schema` has for it.
    pub(super) fn restore<'a>(
        &self,
        dialect: Dialect<'a>,
        schema: &'a Value,
        value: &mut Value,
        nesting: usize,
        meter: &mut Meter<'_>,
    ) -> Result<(), TooCostly> {
        meter.spend(1)?;
        if self.is_empty() || !(value.is_object() || value.is_array()) {
            return Ok(());
        }
        meter.enter(schema, nesting)?;
        for part in dialect
            .conjuncts(schema)
            .chain(dialect.choices(schema).flatten())
        {
            self.restore(dialect, part, value, nesting + 1, meter)?;
        }
        for keyword in ["then", "else"] {
            if let Some(part) = dialect.get(schema, keyword) {
                self.restore(dialect, part, value, nesting + 1, meter)?;
            }
        }
        for keyword in ["dependentSchemas", "dependencies"] {
            for part in dialect.members(schema, keyword) {
                self.restore(dialect, part, value, nesting + 1, meter)?;
            }
        }

        if let Value::Array(items) = value {
            for (index, item) in items.iter_mut().enumerate() {
                let Some(part) = dialect.item(schema, index) else {
                    break;
                };
                self.restore(dialect, part, item, nesting + 1, meter)?;
            }
        } else if let Value::Object(members) = value {
            meter.spend(members.keys().map(|key| 1 + key.len() / 64).sum())?;
            let is_declared = |name: &str| dialect.property(schema, name).is_some();
            self.rename(members, is_declared, meter)?;
            let other = dialect.get(schema, "additionalProperties");
            for (name, member) in members {
                if let Some(part) = dialect.property(schema, name).or(other) {
                    self.restore(dialect, part, member, nesting + 1, meter)?;
                }
                // No pattern is run: an alias is no other property's name, so it can only mean one thing.
                for part in dialect.members(schema, "patternProperties") {
                    self.restore(dialect, part, member, nesting + 1, meter)?;
                }
            }
        }
        Ok(())
    }

    fn rename(
        &self,
        members: &mut Map<String, Value>,
        is_declared: impl Fn(&str) -> bool,
        meter: &mut Meter<'_>,
    ) -> Result<(), TooCostly> {
        let mut renamed = Vec::new();
        for key in members.keys() {
            if let Some((alias, name)) = self.names.get_key_value(key)
                && is_declared(name)
                && !members.contains_key(name)
            {
                renamed.push((alias, name));
            }
        }
        for (alias, name) in renamed {
            meter.spend(STEPS_PER_ADDED_BYTE * name.len().saturating_sub(alias.len()))?;
            let member = members.swap_remove(alias).unwrap_or_default();
            members.insert(name.clone(), member);
        }
        Ok(())
    }
}

fn is_accepted(name: &str) -> bool {
    (1..=MAX_NAME_LEN).contains(&name.len()) && name.chars().all(is_accepted_char)
}

fn is_accepted_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '.' | '-')
}
