//! A schema as a graph: which subschemas apply to a value and to its parts, and at what cost.

use std::collections::HashMap;
use std::ptr;

use indexmap::IndexMap;
use serde_json::Value;

use super::budget::Budget;
use super::keywords::{Place, referent, subschemas};
use crate::base::json::weight;
use crate::base::text::excerpt;

/// Subschemas that one value can be checked against, with each `$ref` counted where it is used.
const MAX_FAN_OUT: usize = 10_000;
/// `$ref`s and combinators that may lead to one another at one value.
const MAX_CHAIN: usize = 64;
/// What a compiled keyword weighs, apart from the path to it, which it keeps.
const KEYWORD_WEIGHT: usize = 128;
/// The bytes of a compiled pattern that stand for one step on each byte of text.
const PATTERN_BYTES_A_STEP: usize = 256;

/// A node's place in its graph. The root is first.
pub(super) type Id = usize;

pub(super) struct Graph {
    pub(super) nodes: Vec<Node>,
}

/// One subschema. Where a keyword applies a subschema only sometimes, this takes it for always.
#[derive(Default)]
pub(super) struct Node {
    pub(super) reference: Option<Id>,
    pub(super) all_of: Vec<Id>,
    /// The other subschemas for the same value: choices, conditions and negations.
    pub(super) branches: Vec<Id>,
    pub(super) properties: IndexMap<String, Id>,
    /// For the members that `properties` does not name.
    pub(super) other_members: Vec<Id>,
    pub(super) every_member: Vec<Id>,
    pub(super) member_names: Option<Id>,
    /// Each with the index of its item.
    pub(super) leading_items: Vec<(usize, Id)>,
    pub(super) items: Option<Id>,
    /// `contains`, and the like.
    pub(super) every_item: Vec<Id>,
    pub(super) default: Option<Value>,

    /// Steps for its own keywords.
    pub(super) steps: usize,
    /// Steps for each byte of a string.
    pub(super) text_steps: usize,
    /// Steps for each byte of a member's name.
    pub(super) name_steps: usize,
    /// It compares whole items with one another.
    pub(super) is_unique: bool,
    /// How often the validator may go over its subschemas: more than once for `unevaluated…`.
    pub(super) passes: usize,
    /// How many errors its own keywords can give.
    pub(super) errors: usize,
    /// What those errors copy of the schema.
    pub(super) quoted_weight: usize,
}

impl Node {
    pub(super) fn same_value(&self) -> impl Iterator<Item = Id> {
        self.reference
            .iter()
            .chain(&self.all_of)
            .chain(&self.branches)
            .copied()
    }
}

impl Graph {
    /// Refuses references that leave the schema, loop without going deeper into the value, or multiply the work.
    pub(super) fn of(root: &Value, budget: &mut Budget) -> Result<Self, String> {
        let mut reader = Reader {
            root,
            budget,
            ids: HashMap::new(),
            found: Vec::new(),
        };
        reader.id(root, 0);
        let mut nodes = Vec::new();
        while let Some(&(schema, path_len)) = reader.found.get(nodes.len()) {
            nodes.push(reader.node(schema, path_len)?);
        }
        nodes.shrink_to_fit();
        let mut graph = Self { nodes };
        if graph.has_references() {
            check_single_resource(root)?;
        }

        let mut reaches = vec![None; graph.nodes.len()];
        for id in 0..graph.nodes.len() {
            let reach = graph.reach(id, 0, &mut reaches)?;
            if graph.nodes[id].passes > 1 {
                graph.nodes[id].passes += reach.chain;
                // All that applies to the same value is compiled again, to track what it evaluated.
                budget.spend(reach.weight.saturating_mul(reach.chain + 1))?;
            }
        }
        Ok(graph)
    }

    pub(super) fn has_references(&self) -> bool {
        self.nodes.iter().any(|node| node.reference.is_some())
    }

    fn reach(&self, id: Id, depth: usize, known: &mut [Option<Reach>]) -> Result<Reach, String> {
        if depth + known[id].map_or(0, |reach| reach.chain) > MAX_CHAIN {
            return Err(format!(
                "a `$ref` leads back to itself, or through more than {MAX_CHAIN} schemas for one value: \
                 break the cycle"
            ));
        }
        if let Some(reach) = known[id] {
            return Ok(reach);
        }
        let node = &self.nodes[id];
        let mut reach = Reach {
            fan_out: 1,
            chain: 0,
            weight: (1 + node.properties.len()) * KEYWORD_WEIGHT,
        };
        for part in node.same_value() {
            let part = self.reach(part, depth + 1, known)?;
            reach.fan_out += part.fan_out;
            reach.chain = reach.chain.max(part.chain + 1);
            reach.weight = reach.weight.saturating_add(part.weight);
            if reach.fan_out > MAX_FAN_OUT {
                return Err(format!(
                    "`$ref`s and combinators multiply into more than {MAX_FAN_OUT} checks of one value: \
                     simplify them"
                ));
            }
        }
        Ok(*known[id].insert(reach))
    }
}

/// All that applies to the same value as one subschema.
#[derive(Clone, Copy)]
struct Reach {
    fan_out: usize,
    chain: usize,
    weight: usize,
}

struct Reader<'a> {
    root: &'a Value,
    budget: &'a mut Budget,
    ids: HashMap<*const Value, Id>,
    /// Each subschema by its id, with the length of the path to it.
    found: Vec<(&'a Value, usize)>,
}

impl<'a> Reader<'a> {
    fn id(&mut self, schema: &'a Value, path_len: usize) -> Id {
        *self.ids.entry(ptr::from_ref(schema)).or_insert_with(|| {
            self.found.push((schema, path_len));
            self.found.len() - 1
        })
    }

    fn node(&mut self, schema: &'a Value, path_len: usize) -> Result<Node, String> {
        let text_len = |keyword: &str| schema[keyword].as_str().map_or(0, str::len);
        let path_len = path_len + text_len("$id") + text_len("id");
        let keywords = schema.as_object().map_or(0, |map| map.len());
        self.budget
            .spend((keywords + 1).saturating_mul(KEYWORD_WEIGHT + path_len))?;

        let mut node = self.own_costs(schema, keywords)?;
        node.quoted_weight += node.errors.saturating_mul(path_len);
        node.reference = self.reference(schema)?;
        // Generators write `default: null` for a field that is merely optional.
        node.default = schema
            .get("default")
            .filter(|default| !default.is_null())
            .cloned();
        for (keyword, place, part) in subschemas(schema) {
            let name_len = if let Place::Named(name) = place {
                name.len()
            } else {
                0
            };
            let id = self.id(part, path_len + keyword.len() + name_len);
            match (keyword, place) {
                ("$defs" | "definitions" | "contentSchema", _) => {}
                ("allOf", _) => node.all_of.push(id),
                ("properties", Place::Named(name)) => {
                    _ = node.properties.insert(name.to_owned(), id)
                }
                ("patternProperties", Place::Named(pattern)) => {
                    node.name_steps += self.pattern_steps(pattern)?;
                    node.every_member.push(id);
                }
                ("additionalProperties" | "unevaluatedProperties", _) => {
                    node.other_members.push(id)
                }
                ("propertyNames", _) => node.member_names = Some(id),
                ("prefixItems" | "items", Place::Listed(index)) => {
                    node.leading_items.push((index, id))
                }
                ("items", _) => node.items = Some(id),
                ("additionalItems" | "unevaluatedItems" | "contains", _) => {
                    node.every_item.push(id)
                }
                _ => node.branches.push(id),
            }
        }
        Ok(node)
    }

    fn own_costs(&mut self, schema: &Value, keywords: usize) -> Result<Node, String> {
        let weigh = |keywords: &[&str]| {
            keywords
                .iter()
                .filter_map(|key| schema.get(key))
                .map(weight)
                .sum()
        };
        let compared: usize = weigh(&["enum", "const"]);
        let names = weigh(&["required", "dependentRequired", "dependencies"]) / size_of::<Value>();
        let is_set = |keyword: &str| schema.get(keyword).is_some_and(|value| value != true);
        Ok(Node {
            // A `multipleOf` may need arithmetic on large fractions.
            steps: keywords + names + compared / 256 + if is_set("multipleOf") { 64 } else { 0 },
            text_steps: schema["pattern"]
                .as_str()
                .map_or(Ok(0), |pattern| self.pattern_steps(pattern))?,
            is_unique: schema["uniqueItems"] == true,
            passes: 1 + usize::from(is_set("unevaluatedProperties") || is_set("unevaluatedItems")),
            errors: (keywords + names).max(1),
            quoted_weight: compared + weigh(&["not", "pattern", "required"]),
            ..Node::default()
        })
    }

    fn pattern_steps(&mut self, pattern: &str) -> Result<usize, String> {
        Ok(self.budget.admit_pattern(pattern)? / PATTERN_BYTES_A_STEP)
    }

    fn reference(&mut self, schema: &Value) -> Result<Option<Id>, String> {
        let refuse = |keyword: &str, target: &str| {
            format!(
                "`{keyword}: {}` does not point into this schema, and nothing is fetched: \
                 copy the definition into `$defs` and write `$ref: \"#/$defs/NAME\"`",
                excerpt(target)
            )
        };
        for keyword in ["$dynamicRef", "$recursiveRef"] {
            schema[keyword]
                .as_str()
                .map_or(Ok(()), |target| Err(refuse(keyword, target)))?;
        }
        let Some(target) = schema["$ref"].as_str() else {
            return Ok(None);
        };
        let found = referent(self.root, schema).ok_or_else(|| refuse("$ref", target))?;
        Ok(Some(self.id(found, target.len())))
    }
}

/// Below an `$id`, a `$ref` starts from there, so the validator would follow other edges than this graph.
fn check_single_resource(root: &Value) -> Result<(), String> {
    fn declares(value: &Value, keyword: &str) -> bool {
        value[keyword].is_string() || any_part(value, |part| declares(part, keyword))
    }
    fn any_part(value: &Value, holds: impl Fn(&Value) -> bool) -> bool {
        match value {
            Value::Object(map) => map.values().any(holds),
            Value::Array(items) => items.iter().any(holds),
            _ => false,
        }
    }
    let is_draft_4 = root["$schema"]
        .as_str()
        .is_some_and(|draft| draft.contains("draft-04"));
    let keywords = [if is_draft_4 { "id" } else { "$id" }, "$schema"];
    match keywords
        .into_iter()
        .find(|keyword| any_part(root, |part| declares(part, keyword)))
    {
        Some(keyword) => Err(format!(
            "an inner `{keyword}` changes what `$ref`s point at: remove it"
        )),
        None => Ok(()),
    }
}
