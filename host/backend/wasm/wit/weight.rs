//! Weighing arguments as WIT values before they are built.
//!
//! They can be far larger than their JSON: each byte of a `list<u8>` is a whole [`Val`], and so is each
//! optional field that was left out.

use serde_json::Value;
use wasmtime::component::Val;

use super::{Fields, WitType, key_of};

/// A total that stops counting at a limit, since counting on could take as long as building.
struct Scale {
    bytes: usize,
    limit: usize,
}

impl Fields {
    /// About how many bytes [`Self::to_wit`] allocates for `value`, or any number past `limit` if it is more.
    pub(in crate::backend) fn weight(&self, value: &Value, limit: usize) -> usize {
        let mut scale = Scale { bytes: 0, limit };
        scale.add_fields(self, value);
        scale.bytes
    }
}

impl Scale {
    fn add_fields(&mut self, fields: &Fields, value: &Value) {
        for (name, ty) in &fields.0 {
            self.bytes += size_of::<String>() + name.len();
            let field = value.get(name).or_else(|| value.get(key_of(name)));
            self.add(ty, field.unwrap_or(&Value::Null));
        }
    }

    fn add(&mut self, ty: &WitType, value: &Value) {
        if self.bytes > self.limit {
            return;
        }
        self.bytes += size_of::<Val>();
        match (ty, value) {
            (_, Value::Null) => {}
            (WitType::Option(inner), _) if inner.is_option() => self.add(inner, &value["some"]),
            (WitType::Option(inner), _) => self.add(inner, value),
            (WitType::Bytes, Value::String(base64)) => {
                self.bytes += base64.len() / 4 * 3 * size_of::<Val>();
            }
            (_, Value::String(text)) => self.bytes += text.len(),
            (WitType::List(ty), Value::Array(items)) => {
                for item in items {
                    self.add(ty, item);
                }
            }
            (WitType::Tuple(types), Value::Array(items)) => {
                for (ty, item) in types.iter().zip(items) {
                    self.add(ty, item);
                }
            }
            (WitType::Flags(_), Value::Array(names)) => {
                self.bytes += names.len() * size_of::<Val>();
            }
            (WitType::Record(fields), _) => self.add_fields(fields, value),
            (WitType::Variant(_) | WitType::Result(..), _) => {
                if let Some(ty) = value["tag"].as_str().and_then(|tag| ty.payload_type(tag)) {
                    self.add(ty, &value["value"]);
                }
            }
            _ => {}
        }
    }
}
