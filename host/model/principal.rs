//! Who is calling, and what they may do.

use std::sync::{Arc, LazyLock};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::error::{Error, ErrorKind};
use crate::base::places::Places;

/// A named caller, with roles and permissions. Cheap to clone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Principal(Arc<Rights>);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Rights {
    name: String,
    is_operator: bool,
    roles: Vec<String>,
    permissions: Vec<Permission>,
    /// Patterns that narrow what it sees.
    tools: Option<Vec<String>>,
}

/// A right beyond calling the tools that are open to all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum Permission {
    /// Call any tool, whatever its roles.
    #[serde(rename = "tool:execute")]
    Execute,
    /// Switch tools on.
    #[serde(rename = "tool:enable")]
    Enable,
    /// Switch tools off.
    #[serde(rename = "tool:disable")]
    Disable,
    /// Read and change plugins' config.
    #[serde(rename = "tool:configure")]
    Configure,
    /// List, approve and deny the calls that wait for approval.
    #[serde(rename = "tool:approve")]
    Approve,
    /// Read statistics, the call log, problems and metrics.
    #[serde(rename = "tool:audit")]
    Audit,
}

impl Permission {
    pub(crate) const ALL: [Self; 6] = [
        Self::Execute,
        Self::Enable,
        Self::Disable,
        Self::Configure,
        Self::Approve,
        Self::Audit,
    ];
}

impl Principal {
    pub(crate) const OPERATOR: &str = "operator";
    pub(crate) const ANONYMOUS: &str = "anonymous";

    /// Whoever runs the host, and may do anything.
    pub fn operator() -> Self {
        static OPERATOR: LazyLock<Principal> = LazyLock::new(|| {
            let name = Principal::OPERATOR.to_owned();
            Principal(Arc::new(Rights {
                name,
                is_operator: true,
                ..Rights::default()
            }))
        });
        OPERATOR.clone()
    }

    /// A caller who may use the tools that have no `roles`, and those that have one of these.
    pub fn new(
        name: impl Into<String>,
        roles: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        let roles = roles.into_iter().map(Into::into).collect();
        Self(Arc::new(Rights {
            name: name.into(),
            roles,
            ..Rights::default()
        }))
    }

    /// A caller who may use only the tools that have no `roles`.
    pub(crate) fn anonymous() -> Self {
        Self::new(Self::ANONYMOUS, [""; 0])
    }

    pub(crate) fn with_rights(
        mut self,
        permissions: &[Permission],
        tools: Option<&[String]>,
    ) -> Self {
        let rights = Arc::make_mut(&mut self.0);
        rights.permissions = permissions.to_vec();
        rights.tools = tools.map(<[String]>::to_vec);
        self
    }

    /// The name that the call log and a tool's context show.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The command `toolbay WORDS` as this principal is told it. Only the operator sees host paths.
    pub(crate) fn suggested_command(&self, places: &Places, words: &str) -> String {
        if self.is_operator() {
            places.command(words)
        } else {
            format!("toolbay {words}")
        }
    }

    pub(crate) fn is_operator(&self) -> bool {
        self.0.is_operator
    }

    pub(crate) fn has(&self, permission: Permission) -> bool {
        self.0.is_operator || self.0.permissions.contains(&permission)
    }

    pub(crate) fn require(&self, permission: Permission) -> Result<(), Error> {
        if self.has(permission) {
            return Ok(());
        }
        Err(ErrorKind::Refused.because(format_args!(
            "`{}` lacks the permission {}: the operator can add it under `principals` in the operator file",
            self.name(),
            serde_json::json!(permission),
        )))
    }

    /// The one rule behind both what a principal is shown and what it can call.
    pub(crate) fn may_call(&self, tool: &str, roles: &[String]) -> bool {
        let in_view =
            |patterns: &Vec<String>| patterns.iter().any(|pattern| matches(pattern, tool));
        self.0.tools.as_ref().is_none_or(in_view)
            && (roles.is_empty()
                || self.has(Permission::Execute)
                || roles.iter().any(|role| self.0.roles.contains(role)))
    }
}

/// Whether `name` fits `pattern`, in which `*` stands for any run of characters.
fn matches(pattern: &str, name: &str) -> bool {
    let Some((head, rest)) = pattern.split_once('*') else {
        return pattern == name;
    };
    let (middle, tail) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = name
        .strip_prefix(head)
        .and_then(|name| name.strip_suffix(tail));
    between.is_some_and(|between| {
        let mut parts = middle.split('*');
        parts
            .try_fold(between, |left, part| Some(left.split_once(part)?.1))
            .is_some()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stars_stand_for_any_run() {
        for (pattern, name, fits) in [
            ("add", "add", true),
            ("add", "adder", false),
            ("close_*", "close_issue", true),
            ("*_file", "read_files", false),
            ("*", "x", true),
            ("a*a", "a", false),
            ("a*b*c*d", "a_b_c_d", true),
            ("a*c*b*d", "a_b_c_d", false),
        ] {
            assert_eq!(matches(pattern, name), fits, "{pattern} {name}");
        }
    }
}
