//! A schema as a graph: which subschemas apply to a value and to its parts, and at what cost.
//!
//! Time is counted in steps, each about one simple operation of the validator. Memory is counted as
//! weight, in estimated bytes. Building the graph also refuses the schemas that no value could be checked
//! against in bounded time.

use std::collections::HashMap;
use std::ptr;
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::Value;

use super::budget::Budget;
use super::keywords::{Position, referent, subschemas};
use super::pattern::{Pattern, Patterns};
use crate::base::json::weight;
use crate::base::text::excerpt;

/// The most subschemas that one value is checked against, with each `$ref` counted wherever it is used.
const MAX_FAN_OUT: usize = 10_000;
/// The longest chain of `$ref`s and combinators that stays at one value.
const MAX_CHAIN: usize = 64;
/// The memory of a compiled keyword. The validator also keeps the path to each, which is counted apart.
const KEYWORD_WEIGHT: usize = 128;

/// A node's index in its graph.
pub(super) type NodeId = usize;

/// The node of the whole schema.
pub(super) const ROOT: NodeId = 0;

/// All the subschemas of one schema.
pub(super) struct Graph {
    pub(super) nodes: Vec<Node>,
    pub(super) patterns: Patterns,
}

/// One subschema. What the validator applies only sometimes, such as `then`, is taken to apply always.
#[derive(Default)]
pub(super) struct Node {
    /// The target of `$ref`.
    pub(super) reference: Option<NodeId>,
    pub(super) all_of: Vec<NodeId>,
    /// The other subschemas for the same value: choices, conditions and negations.
    pub(super) branches: Vec<NodeId>,
    pub(super) properties: IndexMap<String, NodeId>,
    /// The subschemas for the members that `properties` does not name.
    pub(super) other_members: Vec<NodeId>,
    /// `patternProperties`, each of which may match any member.
    pub(super) every_member: Vec<NodeId>,
    /// `propertyNames`.
    pub(super) member_names: Option<NodeId>,
    /// The subschemas of a tuple, each with its item's index.
    pub(super) leading_items: Vec<(usize, NodeId)>,
    pub(super) items: Option<NodeId>,
    /// `contains` and the like, which may apply to any item.
    pub(super) every_item: Vec<NodeId>,
    /// Its own default, or else that of the target of its `$ref`.
    pub(super) default: Option<Arc<Value>>,

    /// Steps for its own keywords.
    pub(super) steps: usize,
    pub(super) pattern: Option<Arc<Pattern>>,
    /// The patterns of `patternProperties`.
    pub(super) name_patterns: Vec<Arc<Pattern>>,
    /// `uniqueItems`, which compares whole items with one another.
    pub(super) is_unique: bool,
    /// How often the validator may go over its subschemas: more than once for `unevaluated…`.
    pub(super) passes: usize,
    /// How many errors its own keywords can give.
    pub(super) errors: usize,
    /// The memory of the parts of the schema that those errors quote.
    pub(super) quoted_weight: usize,
}

impl Node {
    /// The subschemas that apply to the same value as this one, and not to a part of it.
    pub(super) fn in_place_subschemas(&self) -> impl Iterator<Item = NodeId> {
        self.reference
            .iter()
            .chain(&self.all_of)
            .chain(&self.branches)
            .copied()
    }
}

impl Graph {
    /// Builds the graph of `root`. It refuses references that leave the schema, that loop without going
    /// deeper into the value, or that multiply the work.
    pub(super) fn new(root: &Value, budget: &mut Budget) -> Result<Self, String> {
        let mut builder = GraphBuilder {
            root,
            budget,
            ids: HashMap::new(),
            found: Vec::new(),
            patterns: Patterns::new(),
        };
        builder.intern(root, 0);
        let mut nodes = Vec::new();
        // Building a node finds more subschemas, so this goes on until it has caught up with them.
        while let Some(&Subschema { schema, path_len }) = builder.found.get(nodes.len()) {
            nodes.push(builder.node(schema, path_len)?);
        }
        nodes.shrink_to_fit();
        let patterns = builder.patterns;
        let mut graph = Self { nodes, patterns };
        graph.inherit_defaults();
        if graph.has_references() {
            check_single_resource(root)?;
        }

        let mut expansions = vec![None; graph.nodes.len()];
        for id in 0..graph.nodes.len() {
            let expansion = graph.expand(id, 0, &mut expansions)?;
            if graph.nodes[id].passes > 1 {
                graph.nodes[id].passes += expansion.chain;
                // For `unevaluated…`, the validator compiles the in-place subschemas a second time.
                budget.spend(expansion.weight.saturating_mul(expansion.chain + 1))?;
            }
        }
        Ok(graph)
    }

    pub(super) fn has_references(&self) -> bool {
        self.nodes.iter().any(|node| node.reference.is_some())
    }

    /// Gives each node with no default the one that is written beside the target of its `$ref`.
    fn inherit_defaults(&mut self) {
        let written: Vec<_> = self.nodes.iter().map(|node| node.default.clone()).collect();
        for node in &mut self.nodes {
            if let Some(target) = node.reference
                && node.default.is_none()
            {
                node.default = written[target].clone();
            }
        }
    }

    /// Measures the expansion of node `id`, which is `depth` links into a chain. `known` caches the results.
    fn expand(
        &self,
        id: NodeId,
        depth: usize,
        known: &mut [Option<Expansion>],
    ) -> Result<Expansion, String> {
        if depth + known[id].map_or(0, |expansion| expansion.chain) > MAX_CHAIN {
            return Err(format!(
                "a `$ref` leads back to itself, or through more than {MAX_CHAIN} schemas for one value: \
                 break the cycle"
            ));
        }
        if let Some(expansion) = known[id] {
            return Ok(expansion);
        }
        let node = &self.nodes[id];
        let mut expansion = Expansion {
            fan_out: 1,
            chain: 0,
            weight: (1 + node.properties.len()) * KEYWORD_WEIGHT,
        };
        for part in node.in_place_subschemas() {
            let part = self.expand(part, depth + 1, known)?;
            expansion.fan_out += part.fan_out;
            expansion.chain = expansion.chain.max(part.chain + 1);
            expansion.weight = expansion.weight.saturating_add(part.weight);
            if expansion.fan_out > MAX_FAN_OUT {
                return Err(format!(
                    "`$ref`s and combinators multiply into more than {MAX_FAN_OUT} checks of one value: \
                     simplify them"
                ));
            }
        }
        Ok(*known[id].insert(expansion))
    }
}

/// A subschema with all the subschemas that apply to the same value, directly or not.
#[derive(Clone, Copy)]
struct Expansion {
    /// How many they are, each counted as often as it is reached.
    fan_out: usize,
    /// The length of the longest chain among them.
    chain: usize,
    /// Their memory, once compiled.
    weight: usize,
}

/// Finds the subschemas of `root`, and pays for each from the budget.
struct GraphBuilder<'a> {
    root: &'a Value,
    budget: &'a mut Budget,
    /// The id of each subschema, by its address in `root`.
    ids: HashMap<*const Value, NodeId>,
    /// The subschemas found so far, by id.
    found: Vec<Subschema<'a>>,
    patterns: Patterns,
}

/// A subschema that has been given an id.
struct Subschema<'a> {
    schema: &'a Value,
    /// The length of the JSON pointer to it.
    path_len: usize,
}

impl<'a> GraphBuilder<'a> {
    /// The id of `schema`. One that is seen for the first time is queued to be built.
    fn intern(&mut self, schema: &'a Value, path_len: usize) -> NodeId {
        *self.ids.entry(ptr::from_ref(schema)).or_insert_with(|| {
            self.found.push(Subschema { schema, path_len });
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
            .map(|default| Arc::new(default.clone()));
        for (keyword, position, part) in subschemas(schema) {
            let name_len = match position {
                Position::Name(name) => name.len(),
                Position::Only | Position::Index(_) => 0,
            };
            let id = self.intern(part, path_len + keyword.len() + name_len);
            match (keyword, position) {
                ("$defs" | "definitions" | "contentSchema", _) => {}
                ("allOf", _) => node.all_of.push(id),
                ("properties", Position::Name(name)) => {
                    node.properties.insert(name.to_owned(), id);
                }
                ("patternProperties", Position::Name(pattern)) => {
                    node.name_patterns.push(self.name_pattern(pattern)?);
                    node.every_member.push(id);
                }
                ("additionalProperties" | "unevaluatedProperties", _) => {
                    node.other_members.push(id)
                }
                ("propertyNames", _) => node.member_names = Some(id),
                ("prefixItems" | "items", Position::Index(index)) => {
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

    /// A node with the costs of `schema`'s own keywords, and no edges yet.
    fn own_costs(&mut self, schema: &Value, keywords: usize) -> Result<Node, String> {
        let weigh = |keywords: &[&str]| {
            keywords
                .iter()
                .filter_map(|key| schema.get(key))
                .map(weight)
                .sum()
        };
        let compared: usize = weigh(&["enum", "const"]);
        // About how many property names the keywords list.
        let names = weigh(&["required", "dependentRequired", "dependencies"]) / size_of::<Value>();
        let is_set = |keyword: &str| schema.get(keyword).is_some_and(|value| value != true);
        // A `multipleOf` may need arithmetic on large fractions.
        let arithmetic = if is_set("multipleOf") { 64 } else { 0 };
        let pattern = match schema["pattern"].as_str() {
            Some(text) => Some(self.pattern(text)?),
            None => None,
        };
        Ok(Node {
            steps: keywords + names + compared / 256 + arithmetic,
            pattern,
            is_unique: schema["uniqueItems"] == true,
            passes: 1 + usize::from(is_set("unevaluatedProperties") || is_set("unevaluatedItems")),
            errors: (keywords + names).max(1),
            quoted_weight: compared + weigh(&["not", "pattern", "required"]),
            ..Node::default()
        })
    }

    fn pattern(&mut self, text: &str) -> Result<Arc<Pattern>, String> {
        let pattern = self.budget.admit_pattern(text)?;
        self.patterns.insert(text.to_owned(), pattern.clone());
        Ok(pattern)
    }

    /// A pattern of `patternProperties`. The validator matches these with an engine that cannot look around.
    fn name_pattern(&mut self, text: &str) -> Result<Arc<Pattern>, String> {
        let pattern = self.pattern(text)?;
        if pattern.looks_around() {
            return Err(format!(
                "`{}` looks around, which a key of `patternProperties` cannot: \
                 write it as a `pattern` under `propertyNames`",
                excerpt(text)
            ));
        }
        Ok(pattern)
    }

    /// The node that `schema`'s `$ref` points at, if it has one.
    fn reference(&mut self, schema: &Value) -> Result<Option<NodeId>, String> {
        let refuse = |keyword: &str, target: &str| {
            format!(
                "`{keyword}: {}` does not point into this schema, and nothing is fetched: \
                 copy the definition into `$defs` and write `$ref: \"#/$defs/NAME\"`",
                excerpt(target)
            )
        };
        for keyword in ["$dynamicRef", "$recursiveRef"] {
            if let Some(target) = schema[keyword].as_str() {
                return Err(refuse(keyword, target));
            }
        }
        let Some(target) = schema["$ref"].as_str() else {
            return Ok(None);
        };
        let found = referent(self.root, schema).ok_or_else(|| refuse("$ref", target))?;
        Ok(Some(self.intern(found, target.len())))
    }
}

/// Refuses an inner `$id` or `$schema`. Below one, the validator resolves a `$ref` from there, and so
/// would follow other edges than this graph has.
fn check_single_resource(root: &Value) -> Result<(), String> {
    let is_draft_4 = root["$schema"]
        .as_str()
        .is_some_and(|draft| draft.contains("draft-04"));
    let id_keyword = if is_draft_4 { "id" } else { "$id" };
    for keyword in [id_keyword, "$schema"] {
        if is_declared_inside(root, keyword) {
            return Err(format!(
                "an inner `{keyword}` changes what `$ref`s point at: remove it"
            ));
        }
    }
    Ok(())
}

/// Whether any object inside `value`, at any depth, has text under `keyword`.
fn is_declared_inside(value: &Value, keyword: &str) -> bool {
    let declares = |part: &Value| part[keyword].is_string() || is_declared_inside(part, keyword);
    match value {
        Value::Object(map) => map.values().any(declares),
        Value::Array(items) => items.iter().any(declares),
        _ => false,
    }
}
