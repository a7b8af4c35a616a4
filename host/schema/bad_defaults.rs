//! Finding the defaults that break their own schemas, which would otherwise fail every call that leaves them out.
//!
//! The validator judges only whole values. So each default is put at its place in an otherwise empty value,
//! and only the errors that come from its own subschema count.

use std::collections::VecDeque;

use jsonschema::Validator;
use serde_json::{Value, json};

use super::cost::{self, ErrorDetail};
use super::graph::{Graph, NodeId, ROOT};
use super::keywords::escape;
use super::meter::{Meter, TooCostly, check_nesting};
use super::violation::Violation;
use crate::base::json::weight;

/// One step from a subschema to another, along which defaults are filled.
#[derive(Clone, Copy)]
enum Edge<'a> {
    Reference,
    AllOf(usize),
    Items,
    Property(&'a str),
}

/// The subschemas whose defaults are invalid, each with the reason. Those that `meter` has no steps for pass.
pub(super) fn find(
    graph: &Graph,
    validator: &Validator,
    meter: &mut Meter<'_>,
) -> Vec<(NodeId, Violation)> {
    let mut finder = Finder {
        graph,
        validator,
        reached_by: vec![None; graph.nodes.len()],
    };
    let mut found = Vec::new();
    let mut queue = VecDeque::from([ROOT]);
    while let Some(id) = queue.pop_front() {
        for (edge, part) in edges(graph, id) {
            if let Edge::Property(name) = edge
                && let Some(default) = &graph.nodes[part].default
                && let Ok(Some(violation)) = finder.check(id, name, default, meter)
            {
                found.push((part, violation));
            }
            if part != ROOT && finder.reached_by[part].is_none() {
                finder.reached_by[part] = Some((id, edge));
                queue.push_back(part);
            }
        }
    }
    found
}

fn edges(graph: &Graph, id: NodeId) -> Vec<(Edge<'_>, NodeId)> {
    let node = &graph.nodes[id];
    let mut edges = Vec::new();
    if let Some(target) = node.reference {
        edges.push((Edge::Reference, target));
    }
    for (index, part) in node.all_of.iter().enumerate() {
        edges.push((Edge::AllOf(index), *part));
    }
    if let Some(items) = node.items {
        edges.push((Edge::Items, items));
    }
    for (name, part) in &node.properties {
        edges.push((Edge::Property(name), *part));
    }
    edges
}

struct Finder<'a> {
    graph: &'a Graph,
    validator: &'a Validator,
    /// For each subschema that has been reached, the last step of the shortest way to it.
    reached_by: Vec<Option<(NodeId, Edge<'a>)>>,
}

impl Finder<'_> {
    /// Checks `default` as the property `name` of the subschema `owner`.
    fn check(
        &self,
        owner: NodeId,
        name: &str,
        default: &Value,
        meter: &mut Meter<'_>,
    ) -> Result<Option<Violation>, TooCostly> {
        // Copying the default costs a step for every 16 bytes.
        meter.spend(weight(default) / 16)?;
        let mut value = default.clone();
        let mut keywords = Vec::new();
        let mut step = Some((owner, Edge::Property(name)));
        while let Some((from, edge)) = step {
            let keyword = match edge {
                Edge::Reference => "/$ref".to_owned(),
                Edge::AllOf(index) => format!("/allOf/{index}"),
                Edge::Items => {
                    value = Value::Array(vec![value]);
                    "/items".to_owned()
                }
                Edge::Property(name) => {
                    let mut object = json!({});
                    object[name] = value;
                    value = object;
                    format!("/properties/{}", escape(name))
                }
            };
            meter.spend(keyword.len())?;
            keywords.push(keyword);
            check_nesting(keywords.len())?;
            step = self.reached_by[from];
        }
        keywords.reverse();
        let own_path = keywords.concat();

        if cost::affordable_detail(self.graph, &value, meter)? != ErrorDetail::All {
            return Ok(None);
        }
        let own_error = self.validator.iter_errors(&value).find(|error| {
            let rest = error.evaluation_path().as_str().strip_prefix(&own_path);
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        });
        Ok(own_error.map(|error| Violation::from_error(&error)))
    }
}
