//! The operator file, in which whoever runs the host sets its limits, its callers and its grants.
//!
//! The doc comments on the keys are also their descriptions in the file's JSON Schema.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;

use super::{LocalServer, Oidc, SearchSettings, TrustRule, emptied_lists};
use crate::base::document::{Document, KeyError, KeyPath};
use crate::base::error::Problem;
use crate::base::name::Name;
use crate::base::paths::absolute_from;
use crate::base::secret::SecretSource;
use crate::base::units::{MIB, Size};
use crate::model::{
    Config, Grant, HostLimits, LimitChanges, Limits, LogPolicy, Permission, Principal,
    PrincipalLimits, Risk, SecretGrant,
};

/// The largest operator file. No setting can raise this, since the settings are in the file.
pub(crate) const MAX_FILE_SIZE: Size = Size(16 * MIB);

/// What the operator of a Toolbay host decides. Paths are relative to this file.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct OperatorFile {
    /// The manifests folder. Read at start.
    pub(crate) manifests: Option<PathBuf>,
    /// More folders in which manifests' components are looked for.
    pub(crate) components: Vec<PathBuf>,
    /// Default limits for every tool.
    pub(crate) limits: LimitChanges,
    /// The most that a manifest can raise its limits to.
    pub(crate) ceilings: LimitChanges,
    /// Limits on the host as a whole.
    pub(crate) host: HostLimits,
    /// What the call log keeps.
    pub(crate) log: LogPolicy,
    /// How slips in a call's arguments are repaired.
    pub(crate) repair: RepairPolicy,
    /// This file decides: at run time, tools can only be disabled and restored.
    pub(crate) locked: bool,
    /// Calls of this risk and above need approval, whatever manifests say.
    pub(crate) approve_from: Option<Risk>,
    /// With `false`, only the operator may approve their own call.
    pub(crate) self_approval: Option<bool>,
    /// Lets people sign in over HTTP through an OpenID Connect provider.
    pub(crate) oidc: Option<Oidc>,
    /// Named callers.
    pub(crate) principals: BTreeMap<Name, PrincipalEntry>,
    /// MCP servers that run as processes on this machine, by the names of their plugins. They are NOT sandboxed.
    pub(crate) servers: BTreeMap<Name, LocalServer>,
    /// Where plugins may be installed from. With any entry, a source that none matches is refused.
    pub(crate) trust: Vec<TrustRule>,
    /// How tools are found.
    pub(crate) search: SearchSettings,
    /// Settings for each plugin, by name.
    pub(crate) plugins: BTreeMap<Name, PluginOverrides>,
    /// What the file says that is probably not what was meant.
    #[serde(skip)]
    pub(crate) warnings: Vec<Problem>,
}

/// How slips in a call's arguments are repaired.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct RepairPolicy {
    /// Whether arguments that break their schema are repaired, where it leaves them exactly one reading.
    pub(crate) enabled: bool,
    /// More keys that clients add to arguments, to be dropped where a tool's schema forbids them.
    pub(crate) drop_keys: Vec<String>,
}

impl Default for RepairPolicy {
    fn default() -> Self {
        Self {
            enabled: true,
            drop_keys: Vec::new(),
        }
    }
}

/// A named caller.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct PrincipalEntry {
    /// Where its bearer token for HTTP is kept.
    pub(crate) token: Option<SecretSource>,
    /// It may call tools that have one of these roles.
    pub(crate) roles: Vec<String>,
    /// What it may do beyond calling tools.
    pub(crate) permissions: Vec<Permission>,
    /// It sees only the tools with these names, in which `*` stands for anything.
    pub(crate) tools: Option<Vec<String>>,
    /// Limits on its calls, besides its fair share of the host.
    pub(crate) limits: PrincipalLimits,
}

/// The operator's settings for one plugin.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(rename = "PluginPolicy")]
pub(crate) struct PluginOverrides {
    /// Settings that replace the manifest's, key by key.
    pub(crate) config: Config,
    /// What the plugin may reach. `toolbay grant PLUGIN --print` writes it.
    pub(crate) grant: Option<Grant>,
    /// Settings for single tools.
    pub(crate) tools: BTreeMap<Name, ToolOverrides>,
    #[serde(rename = "$rest")]
    #[schemars(flatten)]
    pub(crate) all_tools: ToolOverrides,
}

/// The operator's settings for a tool, which replace the manifest's.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(rename = "ToolPolicy")]
pub(crate) struct ToolOverrides {
    /// Whether it is switched on.
    pub(crate) enabled: Option<bool>,
    /// Only principals with one of these roles may call it.
    pub(crate) roles: Option<Vec<String>>,
    /// Whether each call needs someone's yes.
    pub(crate) requires_approval: Option<bool>,
    /// Its risk, which may be lower than its grants imply.
    pub(crate) risk_level: Option<Risk>,
    /// Whether a model finds it by searching, and not in the tool list.
    pub(crate) deferred: Option<bool>,
    /// Its limits, which no ceiling bounds.
    pub(crate) limits: LimitChanges,
}

impl ToolOverrides {
    /// Whether these settings keep some calls from running.
    pub(crate) fn restricts(&self) -> bool {
        let has_roles = self.roles.as_ref().is_some_and(|roles| !roles.is_empty());
        has_roles || self.enabled == Some(false) || self.requires_approval == Some(true)
    }
}

impl PluginOverrides {
    /// The setting that `pick` chooses, from `tool`'s own entry or else from the plugin's.
    pub(crate) fn setting<'a, T>(
        &'a self,
        tool: &str,
        pick: impl Fn(&'a ToolOverrides) -> Option<T>,
    ) -> Option<T> {
        self.tools
            .get(tool)
            .and_then(&pick)
            .or_else(|| pick(&self.all_tools))
    }
}

impl OperatorFile {
    pub(crate) fn read(file: &Path) -> Result<Self, Problem> {
        Self::parse(&Document::read(file, MAX_FILE_SIZE, "")?)
    }

    /// Parses and checks the file, and makes its paths absolute.
    pub(crate) fn parse(document: &Document) -> Result<Self, Problem> {
        let parsed = document.parse_untyped()?;
        let mut operator: Self = parsed.deserialize()?;
        let warnings = emptied_lists::settle(&mut operator, &parsed.value);
        operator.warnings = warnings
            .iter()
            .map(|warning| document.warning(warning))
            .collect();
        operator.check().map_err(|error| document.error(&error))?;
        operator.make_paths_absolute(document.file.parent().unwrap_or(&document.file));
        Ok(operator)
    }

    fn check(&self) -> Result<(), KeyError> {
        for reserved in [Principal::OPERATOR, Principal::ANONYMOUS] {
            if self.principals.contains_key(reserved) {
                let message = "this name is reserved for the host: choose another";
                return Err(KeyPath::of("principals").key(reserved).error(message));
            }
        }
        for (name, server) in &self.servers {
            server.check(name)?;
        }
        if let Some(oidc) = &self.oidc {
            oidc.check()?;
        }
        for (index, rule) in self.trust.iter().enumerate() {
            rule.check(index)?;
        }
        for (plugin, overrides) in &self.plugins {
            let Some(grant) = &overrides.grant else {
                continue;
            };
            for (name, secret) in &grant.secrets {
                if let Err(error) = secret.check() {
                    let secrets = KeyPath::of("plugins")
                        .key(plugin)
                        .key("grant")
                        .key("secrets");
                    return Err(secrets.key(name).error(error));
                }
            }
        }
        Ok(())
    }

    /// Takes each relative path from `base`, the folder of this file.
    fn make_paths_absolute(&mut self, base: &Path) {
        for path in self.manifests.iter_mut().chain(&mut self.components) {
            *path = absolute_from(base, path);
        }
        if let Some(model) = &mut self.search.model {
            model.anchor(base);
        }
        for server in self.servers.values_mut() {
            server.make_paths_absolute(base);
        }
        for key in self.trust.iter_mut().filter_map(|rule| rule.key.as_mut()) {
            key.anchor(base);
        }
        for principal in self.principals.values_mut() {
            if let Some(token) = &mut principal.token {
                token.anchor(base);
            }
        }
        for overrides in self.plugins.values_mut() {
            let Some(grant) = &mut overrides.grant else {
                continue;
            };
            for folder in grant.folders.values_mut() {
                if let Some(path) = &mut folder.path {
                    *path = absolute_from(base, path);
                }
            }
            for source in grant
                .secrets
                .values_mut()
                .flat_map(SecretGrant::sources_mut)
            {
                source.anchor(base);
            }
        }
    }

    /// The caller that this file names `name`, with its rights.
    pub(crate) fn principal(&self, name: &str) -> Option<Principal> {
        let entry = self.principals.get(name)?;
        Some(
            Principal::new(name, &entry.roles)
                .with_rights(&entry.permissions, entry.tools.as_deref()),
        )
    }

    /// `principal` with the rights that this file gives it, which may have changed since it signed in.
    ///
    /// The error is for a principal that the file no longer names. One that never came from the file,
    /// such as the operator, stays as it is.
    pub(crate) fn refresh(&self, principal: &Principal) -> Result<Principal, String> {
        if !principal.is_from_file() {
            return Ok(principal.clone());
        }
        let name = principal.name();
        if let Some(issuer) = principal.issuer() {
            let oidc = self.oidc.as_ref().filter(|oidc| oidc.issuer == issuer);
            let oidc = oidc.ok_or_else(|| {
                format!("the provider that signed `{name}` in is no longer in the operator file")
            })?;
            return Ok(oidc.with_permissions(principal.clone()));
        }
        self.principal(name)
            .ok_or_else(|| format!("`{name}` is no longer a principal in the operator file"))
    }

    /// The operator could change this file, and so is never held to the rule.
    pub(crate) fn lets_approve_own_calls(&self, principal: &Principal) -> bool {
        self.self_approval != Some(false) || principal.is_operator()
    }

    /// The limits of a tool whose manifest sets none.
    pub(crate) fn default_limits(&self) -> Limits {
        Limits::DEFAULT
            .with(&self.limits)
            .clamped(&self.ceilings(), |_, _| ())
    }

    /// The most that a manifest may ask for.
    ///
    /// A default that the operator raised above the built-in ceiling raises that too, and a default rate
    /// is also the highest rate. What the operator wrote under `ceilings` overrides both.
    pub(crate) fn ceilings(&self) -> Limits {
        let defaults = Limits::DEFAULT.with(&self.limits);
        let implied = Limits {
            rate: defaults.rate,
            ..Limits::CEILINGS.at_least(&defaults)
        };
        implied.with(&self.ceilings)
    }
}
