//! Errors that several parts of the facade give, so that each is worded once.

use std::sync::Arc;

use crate::base::error::{Error, ErrorKind};
use crate::base::name::Name;
use crate::base::text::{excerpt, near, quoted_list};
use crate::catalog::{ResolvedPlugin, Snapshot};

/// Says that there is no `kind` of thing called `name`, and suggests the nearest of the `known` names.
pub(super) fn not_found<'a>(
    kind: &str,
    name: &str,
    known: impl Iterator<Item = &'a Name>,
) -> Error {
    let mut message = format!("there is no {kind} named `{}`", excerpt(name));
    let nearest = near(name, known.map(|name| &**name));
    if !nearest.is_empty() {
        message += &format!("; did you mean {}?", quoted_list(nearest));
    }
    ErrorKind::NotFound.because(message)
}

/// Refuses a run-time change, and tells the operator to do `remedy` in the operator file.
pub(super) fn locked(remedy: &str) -> Error {
    ErrorKind::Refused.because(format_args!(
        "the operator file is `locked`: {remedy} there"
    ))
}

/// The plugin called `name`. If a tool has that name, the error names the tool's plugin.
pub(super) fn find_plugin<'a>(
    snapshot: &'a Snapshot,
    name: &str,
) -> Result<&'a Arc<ResolvedPlugin>, Error> {
    if let Some(plugin) = snapshot.plugins.get(name) {
        return Ok(plugin);
    }
    Err(match snapshot.tool(name) {
        Some(tool) => ErrorKind::NotFound.because(format_args!(
            "`{name}` is a tool: name its plugin, `{}`",
            tool.resolved.plugin.name
        )),
        None => not_found("plugin", name, snapshot.plugins.keys()),
    })
}
