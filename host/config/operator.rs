//! The operator file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;

use crate::base::document::{Document, KeyError, KeyPath};
use crate::base::error::Problem;
use crate::base::name::Name;
use crate::base::paths::absolute_from;
use crate::base::secret::SecretSource;
use crate::base::units::{MIB, Size};
use crate::model::{
    Config, Grant, HostLimits, LimitChanges, Limits, LogPolicy, Permission, Principal, Risk,
};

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
    /// This file decides: at run time, tools can only be disabled and restored.
    pub(crate) locked: bool,
    /// Calls of this risk and above need approval, whatever manifests say.
    pub(crate) approve_from: Option<Risk>,
    /// Named callers.
    pub(crate) principals: BTreeMap<Name, PrincipalEntry>,
    /// Settings for each plugin, by name.
    pub(crate) plugins: BTreeMap<Name, PluginOverrides>,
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

impl PluginOverrides {
    /// One setting of `tool`: its own, or else the plugin's.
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

    pub(crate) fn parse(document: &Document) -> Result<Self, Problem> {
        let mut operator: Self = document.parse()?;
        operator.check().map_err(|fault| document.error(&fault))?;
        operator.anchor_paths(document.file.parent().unwrap_or(&document.file));
        Ok(operator)
    }

    fn check(&self) -> Result<(), KeyError> {
        for reserved in [Principal::OPERATOR, Principal::ANONYMOUS] {
            if self.principals.contains_key(reserved) {
                let message = "this name is reserved for the host: choose another";
                return Err(KeyPath::of("principals").key(reserved).error(message));
            }
        }
        for (plugin, policy) in &self.plugins {
            for (name, secret) in policy.grant.iter().flat_map(|grant| &grant.secrets) {
                let at = KeyPath::of("plugins")
                    .key(plugin)
                    .key("grant")
                    .key("secrets")
                    .key(name);
                secret
                    .usage()
                    .placement()
                    .map_err(|error| at.error(error))?;
            }
        }
        Ok(())
    }

    fn anchor_paths(&mut self, base: &Path) {
        let anchor = |path: &mut PathBuf| *path = absolute_from(base, path);
        self.manifests
            .iter_mut()
            .chain(&mut self.components)
            .for_each(anchor);
        for token in self
            .principals
            .values_mut()
            .filter_map(|entry| entry.token.as_mut())
        {
            token.anchor(base);
        }
        for grant in self
            .plugins
            .values_mut()
            .filter_map(|policy| policy.grant.as_mut())
        {
            grant
                .folders
                .values_mut()
                .filter_map(|folder| folder.path.as_mut())
                .for_each(anchor);
            grant
                .secrets
                .values_mut()
                .for_each(|secret| secret.from.anchor(base));
        }
    }

    pub(crate) fn principal(&self, name: &str) -> Option<Principal> {
        let entry = self.principals.get(name)?;
        Some(
            Principal::new(name, &entry.roles)
                .with_rights(&entry.permissions, entry.tools.as_deref()),
        )
    }

    pub(crate) fn default_limits(&self) -> Limits {
        Limits::DEFAULT
            .with(&self.limits)
            .clamped(&self.ceilings(), |_, _| ())
    }

    /// A default that the operator raised is also a ceiling, unless they set that too.
    pub(crate) fn ceilings(&self) -> Limits {
        let defaults = Limits::DEFAULT.with(&self.limits);
        Limits {
            rate: defaults.rate,
            ..Limits::CEILINGS.at_least(&defaults)
        }
        .with(&self.ceilings)
    }
}
