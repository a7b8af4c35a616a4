//! Who is calling, and what they may do.

use std::sync::{Arc, LazyLock};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::error::{Error, ErrorKind};
use crate::base::places::Places;
use crate::base::text::matches_pattern;

/// A named caller, with roles and permissions. Cheap to clone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Principal(Arc<PrincipalData>);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct PrincipalData {
    name: String,
    is_operator: bool,
    /// Whether its rights come from the operator file, and so change with that file.
    is_from_file: bool,
    /// The provider that signed it in, if one did.
    issuer: Option<String>,
    /// Who that provider says it is, in words.
    person: Option<String>,
    roles: Vec<String>,
    permissions: Vec<Permission>,
    /// If given, the principal may call only the tools whose names match one of these patterns.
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
            Principal(Arc::new(PrincipalData {
                name,
                is_operator: true,
                ..PrincipalData::default()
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
        Self(Arc::new(PrincipalData {
            name: name.into(),
            roles,
            ..PrincipalData::default()
        }))
    }

    /// A caller who may use only the tools that have no `roles`.
    pub(crate) fn anonymous() -> Self {
        Self::new(Self::ANONYMOUS, [""; 0])
    }

    /// Someone whom `issuer` has signed in. No name in the operator file has a colon, so none can be taken over.
    pub(crate) fn signed_in(
        issuer: &str,
        subject: &str,
        person: Option<&str>,
        mut roles: Vec<String>,
    ) -> Self {
        roles.sort();
        Self(Arc::new(PrincipalData {
            name: format!("oidc:{subject}"),
            issuer: Some(issuer.to_owned()),
            person: person.map(str::to_owned),
            roles,
            ..PrincipalData::default()
        }))
    }

    /// This principal, with the permissions and the tool patterns that the operator file gives it.
    pub(crate) fn with_rights(
        mut self,
        permissions: &[Permission],
        tools: Option<&[String]>,
    ) -> Self {
        let data = Arc::make_mut(&mut self.0);
        data.is_from_file = true;
        data.permissions = permissions.to_vec();
        data.tools = tools.map(<[String]>::to_vec);
        self
    }

    /// The name that the call log and a tool's context show.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The command `toolbay WORDS`, to suggest to this principal. Only an auditor may know the host's
    /// paths. Anyone else gets placeholders, since the bare command would change another installation.
    pub(crate) fn suggested_command(&self, places: &Places, words: &str) -> String {
        if self.has(Permission::Audit) {
            places.command(words)
        } else {
            places.command_with_placeholders(words)
        }
    }

    pub(crate) fn issuer(&self) -> Option<&str> {
        self.0.issuer.as_deref()
    }

    pub(crate) fn person(&self) -> Option<&str> {
        self.0.person.as_deref()
    }

    pub(crate) fn roles(&self) -> &[String] {
        &self.0.roles
    }

    /// Whether a session that `owner` began may go on as this principal.
    ///
    /// A session keeps the roles of the token that began it, so a token with others must begin another.
    pub(crate) fn may_continue_for(&self, owner: &Self) -> bool {
        self.name() == owner.name() && (self.issuer().is_none() || self.roles() == owner.roles())
    }

    pub(crate) fn is_anonymous(&self) -> bool {
        self.name() == Self::ANONYMOUS
    }

    pub(crate) fn is_operator(&self) -> bool {
        self.0.is_operator
    }

    pub(crate) fn is_from_file(&self) -> bool {
        self.0.is_from_file
    }

    pub(crate) fn has(&self, permission: Permission) -> bool {
        self.0.is_operator || self.0.permissions.contains(&permission)
    }

    pub(crate) fn require(&self, permission: Permission) -> Result<(), Error> {
        if self.has(permission) {
            return Ok(());
        }
        Err(ErrorKind::Refused.because(format_args!(
            "`{}` lacks the permission {}: the operator can add it under `{}` in the operator file",
            self.name(),
            serde_json::json!(permission),
            if self.issuer().is_some() {
                "oidc.permissions"
            } else {
                "principals"
            },
        )))
    }

    /// Whether this principal may call a tool that is open to `roles`. Listings use the same rule.
    pub(crate) fn may_call(&self, tool: &str, roles: &[String]) -> bool {
        if let Some(patterns) = &self.0.tools
            && !patterns
                .iter()
                .any(|pattern| matches_pattern(pattern, tool))
        {
            return false;
        }
        roles.is_empty()
            || self.has(Permission::Execute)
            || roles.iter().any(|role| self.0.roles.contains(role))
    }
}
