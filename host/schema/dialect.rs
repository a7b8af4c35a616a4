//! Reading a schema's source as the validator does, which depends on the draft that it names.

use jsonschema::Draft;
use serde_json::Value;

use super::keywords::referent;

/// A whole schema, with the rules of its draft.
#[derive(Clone, Copy)]
pub(crate) struct Dialect<'a> {
    root: &'a Value,
    draft: Draft,
}

impl<'a> Dialect<'a> {
    pub(crate) fn of(root: &'a Value) -> Self {
        let draft = Draft::default().detect(root);
        Self { root, draft }
    }

    /// Whether `keyword` has a meaning in this draft.
    pub(crate) fn knows(&self, keyword: &str) -> bool {
        self.draft.is_known_keyword(keyword)
    }

    /// Whether the keywords beside a `$ref` are ignored.
    pub(crate) fn reference_hides_siblings(&self) -> bool {
        self.draft <= Draft::Draft7
    }

    /// The value of `keyword` in `schema`, unless the validator ignores it there.
    pub(super) fn get(&self, schema: &'a Value, keyword: &str) -> Option<&'a Value> {
        let value = schema.get(keyword)?;
        let is_hidden = self.reference_hides_siblings() && schema.get("$ref").is_some();
        (self.knows(keyword) && !is_hidden).then_some(value)
    }

    /// The items of a keyword that holds a list.
    pub(super) fn list(&self, schema: &'a Value, keyword: &str) -> &'a [Value] {
        let items = self.get(schema, keyword).and_then(Value::as_array);
        items.map_or(&[], Vec::as_slice)
    }

    /// The values of a keyword that holds an object.
    pub(super) fn members(
        &self,
        schema: &'a Value,
        keyword: &str,
    ) -> impl Iterator<Item = &'a Value> + use<'a> {
        let members = self.get(schema, keyword).and_then(Value::as_object);
        members.into_iter().flat_map(|members| members.values())
    }

    /// The subschemas that a value must meet along with `schema`.
    pub(super) fn conjuncts(&self, schema: &'a Value) -> impl Iterator<Item = &'a Value> + use<'a> {
        let target = referent(self.root, schema);
        target.into_iter().chain(self.list(schema, "allOf"))
    }

    /// The lists of subschemas of which a value must meet one each.
    pub(super) fn choices(&self, schema: &'a Value) -> impl Iterator<Item = &'a [Value]> + use<'a> {
        let lists = [self.list(schema, "anyOf"), self.list(schema, "oneOf")];
        lists.into_iter().filter(|choices| !choices.is_empty())
    }

    /// The subschema that `properties` has for `name`.
    pub(super) fn property(&self, schema: &'a Value, name: &str) -> Option<&'a Value> {
        self.get(schema, "properties")?.get(name)
    }

    /// The subschema for the item at `index`.
    pub(super) fn item(&self, schema: &'a Value, index: usize) -> Option<&'a Value> {
        if let Some(leading) = self.list(schema, "prefixItems").get(index) {
            return Some(leading);
        }
        match self.get(schema, "items")? {
            Value::Array(tuple) => tuple.get(index).or(self.get(schema, "additionalItems")),
            every => Some(every),
        }
    }
}
