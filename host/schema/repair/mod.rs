//! Repairing the slips that models and their clients make in arguments.
//!
//! A part of the arguments is changed only if the schema certainly refuses it as it is, and leaves it
//! exactly one other reading. `fit` tells that without the validator, which can only judge a whole value.
//! The caller checks the result like any other arguments.

mod fit;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

use serde_json::{Map, Value};

use super::Schema;
use super::dialect::Dialect;
use super::meter::{Meter, TooCostly};
use crate::base::json::{ParseError, parse_within, weight};

/// The key by which we know that a workflow tool has added keys of its own.
const WORKFLOW_MARK: &str = "toolCallId";
const WORKFLOW_KEYS: [&str; 4] = [WORKFLOW_MARK, "sessionId", "action", "chatInput"];
/// The memory for the copies that one repair works on, and for the JSON that it finds in strings.
const MAX_MEMORY: usize = 64 << 20;
/// How many bytes of a value are copied in one step.
const COPIED_BYTES_PER_STEP: usize = 64;

/// Arguments that differ from those that were sent.
pub(crate) struct Repaired {
    pub(crate) arguments: Value,
    /// The keys that a client had added, and that were taken out.
    pub(crate) dropped_keys: Vec<String>,
    /// About how many bytes of memory the arguments take.
    pub(crate) weight: usize,
}

/// Repairs a copy of `arguments`. `None` if there is nothing to repair.
pub(super) fn repair(
    schema: &Schema,
    arguments: &Value,
    droppable_keys: &[String],
    meter: Meter<'_>,
) -> Result<Option<Repaired>, TooCostly> {
    let mut repairer = Repairer {
        schema,
        dialect: Dialect::of(&schema.source),
        meter,
        memory_left: MAX_MEMORY,
    };
    let mut copy = repairer.copy(arguments)?;
    let Value::Object(members) = &mut copy else {
        return Ok(None);
    };
    let dropped_keys = repairer.drop_foreign_keys(members, droppable_keys)?;
    repairer.repair_parts(&schema.source, &mut copy, 0)?;
    Ok((copy != *arguments).then_some(Repaired {
        arguments: copy,
        dropped_keys,
        weight: MAX_MEMORY - repairer.memory_left,
    }))
}

/// Walks arguments beside their schema.
struct Repairer<'a> {
    schema: &'a Schema,
    dialect: Dialect<'a>,
    meter: Meter<'a>,
    memory_left: usize,
}

impl<'a> Repairer<'a> {
    /// Takes out the keys of a workflow tool and those in `droppable`, where the schema forbids them.
    fn drop_foreign_keys(
        &mut self,
        members: &mut Map<String, Value>,
        droppable: &[String],
    ) -> Result<Vec<String>, TooCostly> {
        let mut keys: Vec<&str> = droppable.iter().map(String::as_str).collect();
        if self.is_foreign(members, WORKFLOW_MARK)? {
            keys.extend(WORKFLOW_KEYS);
        }
        let mut dropped = Vec::new();
        for key in keys {
            if self.is_foreign(members, key)? {
                members.shift_remove(key);
                dropped.push(key.to_owned());
            }
        }
        Ok(dropped)
    }

    /// Whether the arguments have `key`, which their schema forbids and does not know.
    fn is_foreign(&mut self, members: &Map<String, Value>, key: &str) -> Result<bool, TooCostly> {
        let Some(member) = members.get(key) else {
            return Ok(false);
        };
        let root = &self.schema.source;
        Ok(!self.declares(root, key, 0)? && self.forbids(root, key, member, 0)?)
    }

    /// Reads a string as the JSON that it holds, if `schema` takes only that, and then repairs the parts.
    fn repair_value(
        &mut self,
        schema: &'a Value,
        value: &mut Value,
        nesting: usize,
    ) -> Result<(), TooCostly> {
        self.meter.spend(1)?;
        if value.is_string()
            && !self.admits(schema, value, nesting)?
            && let Some(mut decoded) = self.decode(value)?
            && self.admits(schema, &decoded, nesting)?
        {
            self.reserve(memory_of(&decoded))?;
            let aliases = &self.schema.aliases;
            aliases.restore(self.dialect, schema, &mut decoded, nesting, &mut self.meter)?;
            *value = decoded;
        }
        if value.is_object() || value.is_array() {
            self.repair_parts(schema, value, nesting)?;
        }
        Ok(())
    }

    /// Repairs the members of an object, or the items of a list.
    fn repair_parts(
        &mut self,
        schema: &'a Value,
        value: &mut Value,
        nesting: usize,
    ) -> Result<(), TooCostly> {
        self.meter.enter(schema, nesting)?;
        let nesting = nesting + 1;
        if let Value::Object(members) = value {
            self.repair_members(schema, members, nesting)?;
        } else if let Value::Array(items) = value {
            for (index, item) in items.iter_mut().enumerate() {
                let Some(part) = self.dialect.item(schema, index) else {
                    break;
                };
                self.repair_value(part, item, nesting)?;
            }
        }
        for part in self.dialect.conjuncts(schema) {
            self.repair_parts(part, value, nesting)?;
        }
        for choices in self.dialect.choices(schema) {
            self.repair_choice(choices, value, nesting)?;
        }
        Ok(())
    }

    fn repair_members(
        &mut self,
        schema: &'a Value,
        members: &mut Map<String, Value>,
        nesting: usize,
    ) -> Result<(), TooCostly> {
        let mut absent = HashSet::new();
        for (name, member) in members.iter_mut() {
            if self.means_absent(schema, name, member, nesting)? {
                absent.insert(name.clone());
                continue;
            }
            for part in self.member_schemas(schema, name)? {
                self.repair_value(part, member, nesting)?;
            }
        }
        if !absent.is_empty() {
            members.retain(|name, _| !absent.contains(name));
        }
        Ok(())
    }

    /// Repairs `value` by the choices that it could be meant for, if they all repair it alike.
    fn repair_choice(
        &mut self,
        choices: &'a [Value],
        value: &mut Value,
        nesting: usize,
    ) -> Result<(), TooCostly> {
        let mut candidates = Vec::new();
        for choice in choices {
            if self.could_be_meant_for(choice, value, nesting)? {
                candidates.push(choice);
            }
        }
        if let [only] = candidates[..] {
            return self.repair_parts(only, value, nesting);
        }

        let mut agreed = None;
        for choice in candidates {
            let mut reading = self.copy(value)?;
            self.repair_parts(choice, &mut reading, nesting)?;
            // The copy is about to be dropped, or to take the place of the value.
            self.memory_left += memory_of(value);
            if reading == *value || agreed.is_some_and(|agreed| agreed != reading) {
                return Ok(());
            }
            agreed = Some(reading);
        }
        if let Some(agreed) = agreed {
            *value = agreed;
        }
        Ok(())
    }

    /// The JSON in a string, unless that is another string, or a whole number that would lose digits.
    fn decode(&mut self, value: &Value) -> Result<Option<Value>, TooCostly> {
        let Value::String(text) = value else {
            return Ok(None);
        };
        self.meter.spend(2 * text.len())?;
        let decoded = match parse_within(text.as_bytes(), self.memory_left) {
            Ok(decoded) => decoded,
            Err(ParseError::Malformed(_)) => return Ok(None),
            Err(ParseError::TooHeavy(_)) => return Err(TooCostly::Work),
        };
        let is_rounded = decoded.is_f64() && !text.contains(['.', 'e', 'E']);
        Ok((!decoded.is_string() && !is_rounded).then_some(decoded))
    }

    fn copy(&mut self, value: &Value) -> Result<Value, TooCostly> {
        let bytes = memory_of(value);
        self.meter.spend(bytes / COPIED_BYTES_PER_STEP)?;
        self.reserve(bytes)?;
        Ok(value.clone())
    }

    fn reserve(&mut self, bytes: usize) -> Result<(), TooCostly> {
        self.memory_left = self.memory_left.checked_sub(bytes).ok_or(TooCostly::Work)?;
        Ok(())
    }
}

/// The tables of objects and the allocator's rounding take about as much again as the values themselves.
fn memory_of(value: &Value) -> usize {
    2 * weight(value)
}
