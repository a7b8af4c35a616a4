//! The `${…}` that clients fill in when they start a server.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use crate::base::text::excerpt;

/// The value of a variable or a header. It has no `Debug`, since it may be a token.
#[derive(Clone)]
pub(crate) enum ImportedValue {
    Literal(String),
    /// It is taken from a variable of the client's own environment, and follows `prefix`.
    Variable {
        prefix: String,
        name: String,
    },
    /// The client asks for it, so only the text before it is known.
    Unknown {
        prefix: String,
    },
}

/// The folders that a client's file can refer to.
pub(super) struct Variables {
    workspace: PathBuf,
    home: Option<PathBuf>,
}

impl Variables {
    pub(super) fn for_file(file: &Path) -> Self {
        let folder = file.parent().unwrap_or(file);
        let is_settings_folder = folder.ends_with(".vscode") || folder.ends_with(".cursor");
        let workspace = folder
            .parent()
            .filter(|_| is_settings_folder)
            .unwrap_or(folder);
        Self {
            workspace: workspace.to_owned(),
            home: std::env::home_dir(),
        }
    }

    /// Fills in the folders. Anything else could be a secret, which belongs in no argument or address.
    pub(super) fn expand(&self, text: &str) -> Result<String, String> {
        let expanded = self.with_folders(text);
        match split_reference(&expanded) {
            Some((_, reference, _)) => Err(format!(
                "its command or address has `${{{}}}`, which Toolbay does not fill in: use `toolbay install` with the value",
                excerpt(reference.split(":-").next().unwrap_or_default())
            )),
            None => Ok(expanded),
        }
    }

    pub(super) fn expand_all(&self, words: &[String]) -> Result<Vec<String>, String> {
        words.iter().map(|word| self.expand(word)).collect()
    }

    pub(super) fn value(&self, text: &str) -> ImportedValue {
        let text = self.with_folders(text);
        let Some((prefix, reference, rest)) = split_reference(&text) else {
            return ImportedValue::Literal(text);
        };
        // A prefix is written to the manifest, so it may only be a word such as `Bearer`.
        let is_scheme = prefix
            .strip_suffix(' ')
            .is_some_and(|word| word.chars().all(char::is_alphabetic));
        let name = reference.strip_prefix("env:").unwrap_or(reference);
        let name = name.split(":-").next().unwrap_or_default();
        let is_variable = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        match (prefix.is_empty() || is_scheme) && rest.is_empty() {
            true if is_variable => ImportedValue::Variable {
                prefix: prefix.to_owned(),
                name: name.to_owned(),
            },
            true => ImportedValue::Unknown {
                prefix: prefix.to_owned(),
            },
            false => ImportedValue::Unknown {
                prefix: String::new(),
            },
        }
    }

    /// As [`Self::value`], where a variable may be one of the server's own `values`.
    pub(super) fn value_among(
        &self,
        text: &str,
        values: &IndexMap<String, ImportedValue>,
    ) -> ImportedValue {
        let value = self.value(text);
        let ImportedValue::Variable { prefix, name } = &value else {
            return value;
        };
        match values.get(name) {
            Some(ImportedValue::Literal(own)) => ImportedValue::Literal(format!("{prefix}{own}")),
            Some(other) if prefix.is_empty() => other.clone(),
            _ => value,
        }
    }

    fn with_folders(&self, text: &str) -> String {
        let mut text = text.replace("${workspaceFolder}", &self.workspace.to_string_lossy());
        if let Some(home) = &self.home {
            for spelling in ["${userHome}", "${HOME}", "${env:HOME}"] {
                text = text.replace(spelling, &home.to_string_lossy());
            }
        }
        text
    }
}

/// The text before the first `${…}`, within it, and after it.
fn split_reference(text: &str) -> Option<(&str, &str, &str)> {
    let (before, rest) = text.split_once("${")?;
    let (reference, after) = rest.split_once('}')?;
    Some((before, reference, after))
}
