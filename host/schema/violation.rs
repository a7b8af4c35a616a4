//! Wording the validator's errors so that a model can correct its call in one turn.

use std::fmt;

use jsonschema::ValidationError;
use jsonschema::error::ValidationErrorKind;
use serde::Serialize;
use serde_json::{Map, Value};

use super::keywords::{escape, referent};
use crate::base::text::{clip, excerpt, near, quoted_list};

/// The most choices, values or keys that one message lists.
const MAX_LISTED: usize = 24;
/// The most unknown keys for which one message has a suggestion.
const MAX_SUGGESTIONS: usize = 3;
/// How far the description of a choice follows references and inner choices.
const MAX_CHOICE_DEPTH: usize = 4;
/// The keywords that say nothing of which values a choice takes.
const ANNOTATIONS: [&str; 4] = ["title", "description", "default", "$comment"];

/// One way in which a value breaks a schema.
#[derive(Debug, Serialize)]
pub(crate) struct Violation {
    /// A JSON pointer to the value.
    pub(crate) path: String,
    pub(crate) message: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.path.as_str() {
            "" => f.write_str(&self.message),
            path => write!(f, "{path}: {}", self.message),
        }
    }
}

impl Violation {
    /// Words `error`, and adds what `root`, the schema that gave it, would take instead.
    pub(super) fn explained(error: &ValidationError<'_>, root: &Value) -> Self {
        let mut violation = Self::with_remedy(error, root);
        let mut cause = None;
        while let Some(inner) = error_of_intended_choice(cause.unwrap_or(error)) {
            cause = Some(inner);
        }
        if let Some(cause) = cause {
            let cause = Self::with_remedy(cause, root);
            violation.message += &format!(". For the nearest, {cause}");
        }
        violation
    }

    fn with_remedy(error: &ValidationError<'_>, root: &Value) -> Self {
        let mut violation = Self::from_error(error);
        if let Some(remedy) = remedy(error, root) {
            violation.message += &format!(": {}", clip(&remedy, 1000));
        }
        violation
    }

    pub(super) fn from_error(error: &ValidationError<'_>) -> Self {
        let mut path = error.instance_path().to_string();
        // The validator points at the object that lacks a property, and the property is more useful.
        if let ValidationErrorKind::Required {
            property: Value::String(key),
        } = error.kind()
        {
            path = format!("{path}/{}", escape(key));
        }
        let (quoting, masked) = match error.kind() {
            // The message of our own `pattern` keyword lacks its subject.
            ValidationErrorKind::Custom { message, .. } => (
                format!("{} {message}", error.instance()),
                format!("value {message}"),
            ),
            _ => (error.to_string(), error.masked().to_string()),
        };
        // A short value is worth quoting; a long one would bury the reason.
        let message = if quoting.len() <= 200 {
            quoting
        } else {
            clip(&masked, 400).into_owned()
        };
        Self {
            path: excerpt(&path),
            message,
        }
    }

    /// One violation that concerns the whole value.
    pub(super) fn at_root(message: &str) -> Vec<Self> {
        vec![Self {
            path: String::new(),
            message: message.to_owned(),
        }]
    }
}

/// The violations on one line.
pub(crate) fn summary(violations: &[Violation]) -> String {
    let worded: Vec<String> = violations.iter().map(Violation::to_string).collect();
    worded.join("; ")
}

fn remedy(error: &ValidationError<'_>, root: &Value) -> Option<String> {
    let keyword_path = error.schema_path().as_str();
    match error.kind() {
        ValidationErrorKind::AnyOf { .. }
        | ValidationErrorKind::OneOfNotValid { .. }
        | ValidationErrorKind::OneOfMultipleValid { .. } => {
            let choices = root.pointer(keyword_path)?.as_array()?;
            let described = listed(choices, |choice| describe_choice(root, choice, 0));
            Some(format!("the choices are {described}"))
        }
        ValidationErrorKind::AdditionalProperties { unexpected }
        | ValidationErrorKind::UnevaluatedProperties { unexpected } => {
            let (schema_path, _) = keyword_path.rsplit_once('/')?;
            let known = root.pointer(schema_path)?["properties"].as_object()?;
            Some(suggest_keys(unexpected, known))
        }
        _ => None,
    }
}

fn suggest_keys(unknown: &[String], known: &Map<String, Value>) -> String {
    let names: Vec<&str> = known.keys().map(String::as_str).collect();
    let short_names = || names.iter().copied().filter(|name| name.len() <= 128);
    let mut suggestions = Vec::new();
    for key in unknown.iter().take(MAX_SUGGESTIONS) {
        if let Some(nearest) = near(key, short_names()).first() {
            suggestions.push(excerpt(nearest));
        }
    }
    if !suggestions.is_empty() {
        format!("did you mean {}?", quoted_list(suggestions))
    } else if names.is_empty() {
        "it takes no keys".to_owned()
    } else {
        format!(
            "the keys are {}",
            listed(&names, |name| format!("`{}`", excerpt(name)))
        )
    }
}

/// The first error of the one choice whose type and tag the value has, if `error` is that of a failed choice.
fn error_of_intended_choice<'e>(
    error: &'e ValidationError<'_>,
) -> Option<&'e ValidationError<'static>> {
    let (ValidationErrorKind::AnyOf { context } | ValidationErrorKind::OneOfNotValid { context }) =
        error.kind()
    else {
        return None;
    };
    let depth_of =
        |error: &ValidationError<'_>| error.instance_path().as_str().matches('/').count();
    let depth = depth_of(error);
    let rules_out = |inner: &ValidationError<'_>| match inner.kind() {
        ValidationErrorKind::Type { .. } | ValidationErrorKind::Not { .. } => {
            depth_of(inner) == depth
        }
        ValidationErrorKind::Constant { .. } => depth_of(inner) <= depth + 1,
        ValidationErrorKind::Enum { options } => {
            let is_tag = options.get(1).is_none();
            depth_of(inner) <= depth + usize::from(is_tag)
        }
        _ => false,
    };
    let mut intended = context
        .iter()
        .filter(|errors| !errors.iter().any(rules_out));
    let only = intended.next()?;
    if intended.next().is_some() {
        return None;
    }
    only.first()
}

/// A few words that tell `choice` from the others.
fn describe_choice(root: &Value, choice: &Value, depth: usize) -> String {
    if depth < MAX_CHOICE_DEPTH {
        if let Some(target) = referent(root, choice) {
            return describe_choice(root, target, depth + 1);
        }
        // Only one inner list is unfolded, since each multiplies the length.
        if let Some(inner) = choice["anyOf"].as_array().or(choice["oneOf"].as_array()) {
            return listed(inner, |inner| {
                describe_choice(root, inner, MAX_CHOICE_DEPTH)
            });
        }
    }
    if let Some(values) = allowed_values(choice) {
        return listed(values, quote);
    }
    let properties = choice["properties"].as_object().into_iter().flatten();
    for (name, property) in properties.take(MAX_LISTED) {
        if let Some([tag]) = allowed_values(property) {
            return format!("{{\"{}\": {}}}", excerpt(name), quote(tag));
        }
    }
    if let Some(required) = choice["required"]
        .as_array()
        .filter(|names| !names.is_empty())
    {
        return format!("an object with [{}]", listed(required, quote));
    }
    if let Some(properties) = choice["properties"].as_object() {
        let names: Vec<&String> = properties.keys().collect();
        let names = listed(&names, |name| quote(&name.as_str().into()));
        return format!("an object that may have [{names}]");
    }
    if let Some(item_type) = choice["items"]["type"].as_str() {
        return format!("an array of {item_type}s");
    }

    let mut limits = Vec::new();
    for (keyword, value) in choice.as_object().into_iter().flatten().take(MAX_LISTED) {
        let is_scalar = !value.is_object() && !value.is_array();
        if is_scalar && keyword != "type" && !ANNOTATIONS.contains(&keyword.as_str()) {
            limits.push(format!("{} {}", excerpt(keyword), quote(value)));
        }
    }
    let kind = match &choice["type"] {
        Value::String(kind) => kind.clone(),
        Value::Array(kinds) => listed(kinds, |kind| kind.as_str().unwrap_or_default().to_owned()),
        _ => "a value".to_owned(),
    };
    if limits.is_empty() {
        kind
    } else {
        format!("{kind} ({})", limits.join(", "))
    }
}

/// The values of `schema`'s `const` or `enum`.
fn allowed_values(schema: &Value) -> Option<&[Value]> {
    match schema.get("const") {
        Some(only) => Some(std::slice::from_ref(only)),
        None => schema["enum"].as_array().map(Vec::as_slice),
    }
}

/// A value of the schema as short JSON.
fn quote(value: &Value) -> String {
    match value {
        Value::String(text) => Value::from(clip(text, 60)).to_string(),
        Value::Array(_) => "[…]".to_owned(),
        Value::Object(_) => "{…}".to_owned(),
        other => other.to_string(),
    }
}

/// The first of `items` in words, with commas between.
fn listed<T>(items: &[T], word: impl Fn(&T) -> String) -> String {
    let mut words: Vec<String> = items.iter().take(MAX_LISTED).map(word).collect();
    if items.len() > MAX_LISTED {
        words.push(format!("and {} more", items.len() - MAX_LISTED));
    }
    words.join(", ")
}
