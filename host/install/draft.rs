//! Drafting a manifest for a plugin that came with none. It asks only for what the operator names.

use std::str::FromStr;

use serde_json::{Value, json};

use crate::base::name::Name;
use crate::base::origin::{Origin, OriginPattern};
use crate::base::text::excerpt;
use crate::config::ManifestKeys;
use crate::model::{FolderAccess, SecretUse};

/// What the operator wants in a drafted manifest. It is added to what an earlier draft has.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct DraftChoices {
    pub(crate) http: Vec<OriginPattern>,
    pub(crate) folders: Vec<(Name, FolderAccess)>,
    /// Variables with fixed values.
    pub(crate) fixed_variables: Vec<(String, String)>,
    /// The host's variables that the plugin may read.
    pub(crate) passed_variables: Vec<String>,
    pub(crate) secrets: Vec<(Name, SecretUse)>,
    pub(crate) args: Vec<String>,
    pub(crate) bin: Option<String>,
    pub(crate) prefix: Option<Name>,
}

impl DraftChoices {
    /// Whether any of it makes sense only for an npm package.
    pub(crate) fn needs_package(&self) -> bool {
        !self.fixed_variables.is_empty() || !self.args.is_empty() || self.bin.is_some()
    }

    /// `draft` is a valid manifest's keys, so each key that it has is of the right type.
    pub(crate) fn add_to(&self, draft: &mut ManifestKeys) {
        if let Some(prefix) = &self.prefix {
            draft.insert("prefix".to_owned(), json!(prefix));
        }
        if let Some(bin) = &self.bin {
            *slot(draft, &["mcp", "bin"]) = json!(bin);
        }
        if !self.args.is_empty() {
            *slot(draft, &["mcp", "args"]) = json!(self.args);
        }
        for (name, value) in &self.fixed_variables {
            *slot(draft, &["mcp", "env", name]) = json!(value);
        }
        for (name, access) in &self.folders {
            *slot(draft, &["capabilities", "folders", name]) = json!(access);
        }
        for pattern in &self.http {
            add_once(slot(draft, &["capabilities", "http"]), json!(pattern));
        }
        for (name, usage) in &self.secrets {
            add_once(slot(draft, &["capabilities", "http"]), json!(usage.origin));
            *slot(draft, &["capabilities", "secrets", name]) = json!(usage);
        }
        for name in &self.passed_variables {
            add_once(slot(draft, &["capabilities", "env"]), json!(name));
        }
    }
}

/// The value at `path`, which is made if it is missing. Anything but a map on the way is replaced by one.
pub(super) fn slot<'a>(keys: &'a mut ManifestKeys, path: &[&str]) -> &'a mut Value {
    let mut value = keys.entry(path[0]).or_insert(Value::Null);
    for key in &path[1..] {
        if !value.is_object() {
            *value = json!({});
        }
        value = &mut value[*key];
    }
    value
}

fn add_once(list: &mut Value, item: Value) {
    match list {
        Value::Array(items) if items.contains(&item) => {}
        Value::Array(items) => items.push(item),
        Value::Null => *list = json!([item]),
        _ => *list = json!([list.take(), item]),
    }
}

/// Where a secret goes, written `ORIGIN`, `ORIGIN,HEADER`, `ORIGIN,HEADER,PREFIX` or `ORIGIN,?PARAMETER`.
#[derive(Clone)]
pub(crate) struct SecretTarget(SecretUse);

impl SecretTarget {
    /// The usual place for a token.
    pub(crate) fn bearer(origin: Origin) -> Self {
        Self::header(origin, "Authorization", Some("Bearer "))
    }

    pub(crate) fn header(origin: Origin, header: &str, prefix: Option<&str>) -> Self {
        Self(SecretUse {
            origin,
            header: Some(header.to_owned()),
            prefix: prefix.map(str::to_owned),
            query: None,
            config: None,
            env: None,
        })
    }

    /// The secret for a manifest. A plugin that runs here finds a placeholder in the variable `name`.
    pub(crate) fn named(self, name: &str, is_variable: bool) -> Result<(Name, SecretUse), String> {
        let secret = Name::nearest(name)
            .ok_or_else(|| format!("`{}` cannot name a secret", excerpt(name)))?;
        let usage = SecretUse {
            env: is_variable.then(|| name.to_owned()),
            ..self.0
        };
        usage.placement()?;
        Ok((secret, usage))
    }
}

impl FromStr for SecretTarget {
    type Err = String;

    /// The error does not quote the text, which may be the secret itself.
    fn from_str(text: &str) -> Result<Self, String> {
        let mut parts = text.splitn(3, ',');
        let origin = parts.next().unwrap_or_default().parse().map_err(|_| {
            "say where the secret goes, as in `https://api.example.com` or `https://api.example.com,X-Api-Key`"
        })?;
        let Some(place) = parts.next() else {
            return Ok(Self::bearer(origin));
        };
        let mut target = Self::header(origin, place, parts.next());
        if let Some(parameter) = place.strip_prefix('?') {
            target.0.header = None;
            target.0.query = Some(parameter.to_owned());
        }
        Ok(target)
    }
}
