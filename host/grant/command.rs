//! The `toolbay grant` command that a message suggests.

use std::fmt;
use std::path::Path;

use super::Grant;
use super::rights::overlap;
use crate::manifest::{Access, Capabilities};
use crate::name::Name;
use crate::origin::OriginPattern;
use crate::text::shell_word;

/// It prints as the words after `toolbay`, and names no host path.
///
/// A new grant replaces the last, so the command repeats how the operator narrowed that one.
pub(crate) struct GrantCommand<'a> {
    plugin: &'a Name,
    asked: &'a Capabilities,
    origins: Vec<OriginPattern>,
    read_only: bool,
    /// The folders and secrets for which the last grant has nothing usable to pass on.
    folders: Vec<&'a Name>,
    secrets: Vec<&'a Name>,
}

impl<'a> GrantCommand<'a> {
    /// Grants what is newly `asked`, and of the rest what `last` gave.
    pub(crate) fn new(plugin: &'a Name, asked: &'a Capabilities, last: Option<&Grant>) -> Self {
        let Some(last) = last else {
            let (folders, secrets) = (asked.folders.keys().collect(), asked.secrets.keys().collect());
            return Self { plugin, asked, origins: Vec::new(), read_only: false, folders, secrets };
        };
        let seen = last.asked.as_ref().map_or(asked, |then| &then.capabilities);
        let mut origins = overlap(&asked.http, &last.http);
        let unseen = asked.http.iter().filter(|origin| !seen.http.iter().any(|seen| seen.includes(origin)));
        origins.extend(unseen.cloned());

        let read_only = seen.folders.values().any(|access| *access == Access::Write)
            && last.folders.values().all(|folder| folder.access == Access::Read);
        let path = |name: &Name| last.folders.get(name)?.path.as_deref();
        let folders = asked.folders.keys().filter(|name| !path(name).is_some_and(Path::is_dir)).collect();
        let secrets = asked.secrets.iter().filter(|(name, usage)| {
            !last
                .secrets
                .get(*name)
                .is_some_and(|last| last.origin == usage.origin && last.from.read().is_ok())
        });
        Self { plugin, asked, origins, read_only, folders, secrets: secrets.map(|(name, _)| name).collect() }
    }

    pub(crate) fn with_origin(mut self, origin: OriginPattern) -> Self {
        self.origins.push(origin);
        self
    }

    pub(crate) fn with_writes(self) -> Self {
        Self { read_only: false, ..self }
    }

    pub(crate) fn with_other_folders(self) -> Self {
        Self { folders: self.asked.folders.keys().collect(), ..self }
    }

    /// For a plugin that runs: a folder of its that has no path is bound by each process.
    pub(crate) fn with_same_folders(self) -> Self {
        Self { folders: Vec::new(), ..self }
    }
}

impl fmt::Display for GrantCommand<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "grant {}", self.plugin)?;
        self.folders.iter().try_for_each(|name| write!(f, " --folder {name}=PATH"))?;
        self.secrets.iter().try_for_each(|name| write!(f, " --secret {name}=env:VARIABLE"))?;
        let within = |some: &[OriginPattern], all: &[OriginPattern]| some.iter().all(|one| all.contains(one));
        if !(within(&self.origins, &self.asked.http) && within(&self.asked.http, &self.origins)) {
            self.origins
                .iter()
                .try_for_each(|origin| write!(f, " --http {}", shell_word(&origin.to_string())))?;
        }
        f.write_str(if self.read_only { " --read-only" } else { "" })
    }
}
