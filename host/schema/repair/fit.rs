//! Whether a part of the arguments could fit a subschema.
//!
//! Each answer errs only towards "it could", so that what is ruled out here is certainly invalid.

use std::{mem, slice};

use serde_json::{Map, Value};

use super::Repairer;
use crate::schema::meter::TooCostly;

impl<'a> Repairer<'a> {
    /// Whether `value` could be valid as it is. The parts of a list or an object are not looked at.
    pub(super) fn admits(
        &mut self,
        schema: &'a Value,
        value: &Value,
        nesting: usize,
    ) -> Result<bool, TooCostly> {
        self.holds_in_place(schema, nesting, &mut |this, part, _| {
            this.own_keywords_admit(part, value)
        })
    }

    /// Whether a list or an object could be valid once its parts are repaired, to judge by its type and keys.
    pub(super) fn could_be_meant_for(
        &mut self,
        schema: &'a Value,
        value: &Value,
        nesting: usize,
    ) -> Result<bool, TooCostly> {
        self.holds_in_place(schema, nesting, &mut |this, part, nesting| {
            if !this.own_keywords_admit(part, value)? {
                return Ok(false);
            }
            match value {
                Value::Object(members) => this.members_could_fit(part, members, nesting),
                _ => Ok(true),
            }
        })
    }

    /// Whether `member` is `null` or `""`, and `name` is an optional property that cannot be that.
    pub(super) fn means_absent(
        &mut self,
        schema: &'a Value,
        name: &str,
        member: &Value,
        nesting: usize,
    ) -> Result<bool, TooCostly> {
        if !(member.is_null() || member == "") {
            return Ok(false);
        }
        let Some(property) = self.dialect.property(schema, name) else {
            return Ok(false);
        };
        let required = self.dialect.list(schema, "required");
        self.meter.spend(required.len())?;
        let is_required = required.iter().any(|required| required == name);
        Ok(!is_required && !self.admits(property, member, nesting)?)
    }

    /// Whether `schema`, or any subschema for the same value, lists `name` among its properties.
    pub(super) fn declares(
        &mut self,
        schema: &'a Value,
        name: &str,
        nesting: usize,
    ) -> Result<bool, TooCostly> {
        self.meter.enter(schema, nesting)?;
        let dialect = self.dialect;
        if dialect.property(schema, name).is_some() {
            return Ok(true);
        }
        let conditional = ["if", "then", "else"].map(|keyword| dialect.get(schema, keyword));
        let dependent = dialect
            .get(schema, "dependentSchemas")
            .and_then(Value::as_object);
        let parts = dialect
            .conjuncts(schema)
            .chain(dialect.choices(schema).flatten())
            .chain(conditional.into_iter().flatten())
            .chain(dependent.into_iter().flat_map(Map::values));
        for part in parts {
            if self.declares(part, name, nesting + 1)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether no valid object has this member, whose name `schema` does not declare.
    pub(super) fn forbids(
        &mut self,
        schema: &'a Value,
        name: &str,
        member: &Value,
        nesting: usize,
    ) -> Result<bool, TooCostly> {
        let mut is_closed = false;
        let mut is_evaluated = false;
        let is_allowed = self.holds_in_place(schema, nesting, &mut |this, part, nesting| {
            is_closed |=
                this.dialect.get(part, "unevaluatedProperties") == Some(&Value::Bool(false));
            if let Some(names) = this.dialect.get(part, "propertyNames")
                && !this.admits(names, &name.into(), nesting)?
            {
                return Ok(false);
            }
            for member_schema in this.member_schemas(part, name)? {
                if !this.admits(member_schema, member, nesting)? {
                    return Ok(false);
                }
                is_evaluated = true;
            }
            Ok(true)
        })?;
        Ok(!is_allowed || (is_closed && !is_evaluated))
    }

    /// The subschemas of `schema` itself that its member `name` must meet.
    pub(super) fn member_schemas(
        &mut self,
        schema: &'a Value,
        name: &str,
    ) -> Result<Vec<&'a Value>, TooCostly> {
        self.meter.spend(8 + name.len() / 16)?;
        let mut found = Vec::from_iter(self.dialect.property(schema, name));
        if let Some(Value::Object(by_pattern)) = self.dialect.get(schema, "patternProperties") {
            for (pattern, part) in by_pattern {
                if self.is_match(pattern, name)? {
                    found.push(part);
                }
            }
        }
        if found.is_empty() {
            found.extend(self.dialect.get(schema, "additionalProperties"));
        }
        Ok(found)
    }

    /// Whether `test` holds for `schema`, for all that must hold with it, and for one of each list of choices.
    fn holds_in_place(
        &mut self,
        schema: &'a Value,
        nesting: usize,
        test: &mut impl FnMut(&mut Self, &'a Value, usize) -> Result<bool, TooCostly>,
    ) -> Result<bool, TooCostly> {
        self.meter.enter(schema, nesting)?;
        let nesting = nesting + 1;
        if !test(self, schema, nesting)? {
            return Ok(false);
        }
        for part in self.dialect.conjuncts(schema) {
            if !self.holds_in_place(part, nesting, test)? {
                return Ok(false);
            }
        }
        for choices in self.dialect.choices(schema) {
            let mut holds = false;
            for choice in choices {
                holds |= self.holds_in_place(choice, nesting, test)?;
            }
            if !holds {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn members_could_fit(
        &mut self,
        schema: &'a Value,
        members: &Map<String, Value>,
        nesting: usize,
    ) -> Result<bool, TooCostly> {
        let required = self.dialect.list(schema, "required");
        self.meter.spend(4 * required.len())?;
        let mut required = required.iter().filter_map(Value::as_str);
        if !required.all(|name| members.contains_key(name)) {
            return Ok(false);
        }
        for (name, member) in members {
            if self.means_absent(schema, name, member, nesting)? {
                continue;
            }
            for part in self.member_schemas(schema, name)? {
                if self.admits(part, member, nesting)? {
                    continue;
                }
                match self.decode(member)? {
                    Some(decoded) if self.admits(part, &decoded, nesting)? => {}
                    _ => return Ok(false),
                }
            }
        }
        Ok(true)
    }

    fn own_keywords_admit(&mut self, schema: &'a Value, value: &Value) -> Result<bool, TooCostly> {
        let dialect = self.dialect;
        let get = |keyword| dialect.get(schema, keyword);
        // zod writes an optional as a choice of which one is `{"not": {}}`.
        let negated = get("not").and_then(Value::as_object);
        if schema == false || negated.is_some_and(Map::is_empty) {
            return Ok(false);
        }
        if let Some(types) = get("type") {
            let types = types
                .as_array()
                .map_or(slice::from_ref(types), Vec::as_slice);
            if !types.iter().any(|name| has_type(value, name)) {
                return Ok(false);
            }
        }
        let text_steps = value.as_str().map_or(0, |text| text.len() / 64);
        if get("const").is_some_and(|only| !could_equal(value, only)) {
            return Ok(false);
        }
        if let Some(Value::Array(allowed)) = get("enum") {
            self.meter
                .spend(allowed.len().saturating_mul(1 + text_steps))?;
            if !allowed.iter().any(|one| could_equal(value, one)) {
                return Ok(false);
            }
        }

        let Value::String(text) = value else {
            return Ok(true);
        };
        self.meter.spend(text_steps)?;
        let min_len = get("minLength").and_then(Value::as_u64).unwrap_or(0);
        let max_len = get("maxLength").and_then(Value::as_u64).unwrap_or(u64::MAX);
        if !(min_len..=max_len).contains(&(text.chars().count() as u64)) {
            return Ok(false);
        }
        match get("pattern").and_then(Value::as_str) {
            Some(pattern) => self.is_match(pattern, text),
            None => Ok(true),
        }
    }

    fn is_match(&mut self, pattern: &str, text: &str) -> Result<bool, TooCostly> {
        self.meter.spend(pattern.len() / 16)?;
        match self.schema.graph.patterns.get(pattern) {
            Some(pattern) => pattern.is_match(text, &mut self.meter),
            None => Ok(true),
        }
    }
}

fn has_type(value: &Value, name: &Value) -> bool {
    match value {
        Value::Null => name == "null",
        Value::Bool(_) => name == "boolean",
        Value::Number(number) => {
            let is_whole = number.as_f64().is_some_and(|number| number.fract() == 0.0);
            name == "number" || (name == "integer" && is_whole)
        }
        Value::String(_) => name == "string",
        Value::Array(_) => name == "array",
        Value::Object(_) => name == "object",
    }
}

/// Whether JSON Schema could take the two for equal. It takes `1` for `1.0`, also inside a list or an object.
fn could_equal(value: &Value, other: &Value) -> bool {
    match value {
        Value::Number(number) => number.as_f64() == other.as_f64(),
        Value::Array(_) | Value::Object(_) => mem::discriminant(value) == mem::discriminant(other),
        _ => value == other,
    }
}
