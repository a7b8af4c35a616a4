//! Rewriting a schema of any draft as one of 2020-12, which is what providers and MCP clients expect.

use percent_encoding::percent_decode_str;
use serde_json::{Map, Value};

use super::schemas::for_each_schema;
use crate::schema::{Dialect, escape, holds_named_schemas};

/// Writes tuples with `prefixItems`, and exclusive bounds as numbers.
pub(super) fn upgrade(source: &Value) -> Value {
    let has_prefix_items = Dialect::of(source).knows("prefixItems");
    let mut schema = source.clone();
    for_each_schema(&mut schema, &mut |part| {
        if !has_prefix_items {
            part.shift_remove("prefixItems");
        }
        upgrade_tuple(part);
        upgrade_bound(part, "minimum", "exclusiveMinimum");
        upgrade_bound(part, "maximum", "exclusiveMaximum");
        move_reference(part, source, |segment| match segment {
            Segment::Keyword("items", Value::Array(_)) => Some("prefixItems"),
            Segment::Keyword("additionalItems", _) => Some("items"),
            _ => None,
        });
    });
    schema
}

fn upgrade_tuple(schema: &mut Map<String, Value>) {
    let rest = schema.shift_remove("additionalItems");
    if schema.get("items").is_some_and(Value::is_array)
        && let Some(tuple) = schema.shift_remove("items")
    {
        schema.insert("prefixItems".to_owned(), tuple);
        if let Some(rest) = rest {
            schema.insert("items".to_owned(), rest);
        }
    }
    // A reader that does not know `prefixItems` takes `items: false` to forbid every item.
    if let Some(len) = schema
        .get("prefixItems")
        .and_then(Value::as_array)
        .map(Vec::len)
        && schema.get("items") == Some(&Value::Bool(false))
    {
        schema.shift_remove("items");
        let limit = schema
            .get("maxItems")
            .and_then(Value::as_u64)
            .unwrap_or(u64::MAX);
        schema.insert("maxItems".to_owned(), limit.min(len as u64).into());
    }
}

/// Draft 4 writes an exclusive bound as an inclusive one with a switch beside it.
fn upgrade_bound(schema: &mut Map<String, Value>, inclusive: &str, exclusive: &str) {
    let Some(&Value::Bool(is_exclusive)) = schema.get(exclusive) else {
        return;
    };
    schema.shift_remove(exclusive);
    if is_exclusive && let Some(bound) = schema.shift_remove(inclusive) {
        schema.insert(exclusive.to_owned(), bound);
    }
}

/// One step of the path in a `$ref`.
pub(super) enum Segment<'a> {
    /// A keyword, with its value.
    Keyword(&'a str, &'a Value),
    /// A key of `properties`.
    Property(&'a str),
}

/// Makes `schema`'s `$ref` into `source` follow the keys that `renamed` gives another name.
pub(super) fn move_reference<'n>(
    schema: &mut Map<String, Value>,
    source: &Value,
    renamed: impl Fn(Segment<'_>) -> Option<&'n str>,
) {
    let Some(Value::String(reference)) = schema.get_mut("$ref") else {
        return;
    };
    let Some(path) = reference.strip_prefix("#/") else {
        return;
    };
    let mut moved = String::from("#");
    let mut parent = source;
    // The keyword whose value `parent` is, if that is a map from names to schemas.
    let mut map_keyword: Option<String> = None;
    for written in path.split('/') {
        let escaped = percent_decode_str(written).decode_utf8_lossy();
        let Some(child) = parent.pointer(&format!("/{escaped}")) else {
            return;
        };
        let key = escaped.replace("~1", "/").replace("~0", "~");
        let new_key = match map_keyword.take().as_deref() {
            Some("properties") => renamed(Segment::Property(&key)),
            Some(_) => None,
            None => {
                map_keyword = holds_named_schemas(&key).then(|| key.clone());
                renamed(Segment::Keyword(&key, child))
            }
        };
        moved.push('/');
        moved += &new_key.map_or_else(|| written.to_owned(), escape);
        parent = child;
    }
    *reference = moved;
}
