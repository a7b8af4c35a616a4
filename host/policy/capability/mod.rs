//! The things that a plugin can ask for, each with its rules in one file.
//!
//! The rest of `policy` goes through [`ALL`], and names no capability. To add one, give
//! `Capabilities`, `Grant` and `Rights` a field each. The code then does not compile until the field
//! is registered at the end of this file, and enforced in `backend::capability`.

mod dependencies;
mod env;
mod folders;
mod http;
mod key_value;
mod secrets;

use super::Reach;
use super::command::{GrantCommand, GrantFlags};
use super::exposure::HostResource;
use crate::base::document::{KeyError, KeyPath};
use crate::base::name::Name;
use crate::base::text::{excerpt, quoted_list};
use crate::model::{BoundFolders, Capabilities, Grant, GrantOptions, PluginRequest, Rights};

/// How many items of one capability a plugin may ask for. The operator must be able to read them all.
const MAX_ITEMS: usize = 100;

/// The rules of one capability.
///
/// No method has a default, so that a new capability cannot leave a question unanswered. Messages
/// that callers may see name no host path.
pub(super) trait Capability {
    /// Checks this capability's part of a manifest.
    fn validate(&self, asked: &Capabilities) -> Result<(), KeyError>;

    /// Each item that is asked for, in words that follow "asks to".
    fn describe_request(&self, request: &PluginRequest) -> Vec<String>;

    /// Each item that is granted, in words for the operator.
    fn describe_grant(&self, grant: &Grant) -> Vec<String>;

    /// The items of `request` that need a new grant, in words that follow "asks to".
    ///
    /// The operator may give less than a plugin asks for, but only of what they were shown, which
    /// is in `grant.asked`.
    fn unanswered(&self, request: &PluginRequest, grant: &Grant) -> Vec<String>;

    /// Fills in this capability's part of a new `grant`.
    fn propose(&self, proposal: &Proposal<'_>, grant: &mut Grant) -> Result<(), String>;

    /// Fills in the flags that this capability needs in a suggested `toolbay grant` command.
    fn suggest(&self, command: &GrantCommand<'_>, flags: &mut GrantFlags);

    /// Fills in this capability's part of `rights`, or says what is missing for that.
    fn resolve(
        &self,
        request: &PluginRequest,
        grant: &Grant,
        process: &Process<'_>,
        rights: &mut Rights,
    ) -> Result<(), String>;

    /// What a plugin can do with `rights`. Without rights, what it could do if it got all it asks for.
    fn reach(&self, request: &PluginRequest, rights: Option<&Rights>) -> Reach;

    /// The host's files and variables that a grant names.
    fn granted_resources(&self, grant: &Grant) -> Vec<HostResource>;

    /// The host's files and variables that a plugin with `rights` reaches in this process.
    fn held_resources(&self, rights: &Rights) -> Vec<HostResource>;
}

/// What a new grant is made from.
pub(super) struct Proposal<'a> {
    pub(super) request: &'a PluginRequest,
    pub(super) options: &'a GrantOptions,
    /// The same manifest's grant that the new one would replace.
    pub(super) earlier: Option<&'a Grant>,
}

/// What this process adds to one plugin's grant.
pub(crate) struct Process<'a> {
    pub(crate) plugin: &'a Name,
    /// The path of its manifest within the manifests folder.
    pub(crate) manifest: &'a str,
    pub(crate) folders: &'a BoundFolders,
}

/// The place of a capability's key in the manifest.
fn manifest_key(key: &str) -> KeyPath {
    KeyPath::of("capabilities").key(key)
}

fn check_count(key: &str, count: usize) -> Result<(), KeyError> {
    if count > MAX_ITEMS {
        let message = format!("a plugin may ask for at most {MAX_ITEMS}: ask for fewer");
        return Err(manifest_key(key).error(message));
    }
    Ok(())
}

/// Refuses an option that names a folder or a secret which the plugin does not ask for.
fn check_chosen_names<'a>(
    noun: &str,
    chosen: impl IntoIterator<Item = &'a String>,
    asked: impl IntoIterator<Item = &'a Name>,
) -> Result<(), String> {
    let asked: Vec<&str> = asked.into_iter().map(|name| &**name).collect();
    let unknown = chosen
        .into_iter()
        .find(|name| !asked.contains(&name.as_str()));
    match unknown {
        None => Ok(()),
        Some(_) if asked.is_empty() => Err(format!("it asks for no {noun}")),
        Some(name) => Err(format!(
            "it asks for no {noun} `{}`, only {}",
            excerpt(name),
            quoted_list(asked)
        )),
    }
}

/// Makes [`ALL`] from the capabilities' field names and rules.
///
/// The same names make up patterns without `..`, so a field that has no rules is a compile error.
macro_rules! register {
    (
        under_capabilities { $($key:ident: $rules:expr,)* }
        beside_capabilities { $($other_key:ident: $other_rules:expr,)* }
    ) => {
        /// Every capability, in the order in which the operator is shown them.
        pub(super) const ALL: &[&dyn Capability] = &[$(&$rules,)* $(&$other_rules,)*];

        const _: fn(&PluginRequest, &Grant, &Rights) = |request, grant, rights| {
            let PluginRequest { capabilities, $($other_key: _,)* tools: _ } = request;
            let Capabilities { $($key: _,)* } = capabilities;
            // `allow_private` is part of `http`.
            let Grant { $($key: _,)* $($other_key: _,)* allow_private: _, sha256: _, manifest: _, asked: _ } = grant;
            let Rights { assets: _, $($key: _,)* $($other_key: _,)* } = rights;
        };
    };
}

register! {
    under_capabilities {
        folders: folders::Folders,
        http: http::Http,
        secrets: secrets::Secrets,
        env: env::Variables,
        key_value: key_value::KeyValue,
    }
    beside_capabilities {
        dependencies: dependencies::Dependencies,
    }
}
