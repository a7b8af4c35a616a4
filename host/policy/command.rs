//! The `toolbay grant` command that a message suggests.

use std::fmt;
use std::path::Path;

use super::Grant;
use crate::base::name::Name;
use crate::base::origin::OriginPattern;
use crate::base::text::shell_word;
use crate::model::{Capabilities, FolderAccess};

/// It prints as the words after `toolbay`, and names no host path.
///
/// A new grant replaces the last, so the command repeats how the operator narrowed that one.
pub(crate) struct GrantCommand<'a> {
    plugin: &'a Name,
    asked: &'a Capabilities,
    last: Option<&'a Grant>,
    origins: Vec<OriginPattern>,
    read_only: bool,
    /// The folders and secrets that the operator is to fill in.
    folders: Vec<&'a Name>,
    secrets: Vec<&'a Name>,
}

impl<'a> GrantCommand<'a> {
    /// Grants what is newly `asked`, and of the rest what `last` gave.
    pub(crate) fn new(plugin: &'a Name, asked: &'a Capabilities, last: Option<&'a Grant>) -> Self {
        let narrowing = last.map(|last| {
            let seen = last.asked.as_ref().map_or(asked, |then| &then.capabilities);
            let mut origins = overlap(&asked.http, &last.http);
            let is_new =
                |origin: &&OriginPattern| !seen.http.iter().any(|seen| seen.includes(origin));
            origins.extend(asked.http.iter().filter(is_new).cloned());
            let read_only = seen
                .folders
                .values()
                .any(|access| *access == FolderAccess::Write)
                && last
                    .folders
                    .values()
                    .all(|folder| folder.access == FolderAccess::Read);
            (origins, read_only)
        });
        let (origins, read_only) = narrowing.unwrap_or_default();
        Self {
            plugin,
            asked,
            last,
            origins,
            read_only,
            folders: Vec::new(),
            secrets: Vec::new(),
        }
    }

    /// Asks for each folder and secret that the last grant cannot pass on. It looks at the disk.
    pub(crate) fn with_what_is_missing(self) -> Self {
        let path = |name: &Name| self.last?.folders.get(name)?.path.as_deref();
        let folders = self
            .asked
            .folders
            .keys()
            .filter(|name| !path(name).is_some_and(Path::is_dir));
        let value = |name, usage| self.last?.source_for(name, usage)?.read().ok();
        let secrets = self
            .asked
            .secrets
            .iter()
            .filter(|(name, usage)| value(*name, *usage).is_none());
        Self {
            folders: folders.collect(),
            secrets: secrets.map(|(name, _)| name).collect(),
            ..self
        }
    }

    pub(crate) fn with_origin(mut self, origin: OriginPattern) -> Self {
        self.origins.push(origin);
        self
    }

    pub(crate) fn with_writes(self) -> Self {
        Self {
            read_only: false,
            ..self
        }
    }

    pub(crate) fn with_other_folders(self) -> Self {
        Self {
            folders: self.asked.folders.keys().collect(),
            ..self
        }
    }
}

/// The origins that are both asked for and granted.
fn overlap(asked: &[OriginPattern], granted: &[OriginPattern]) -> Vec<OriginPattern> {
    let whole = asked
        .iter()
        .filter(|asked| granted.iter().any(|granted| granted.grants(asked)));
    let parts = granted.iter().filter(|granted| {
        !asked.contains(granted) && asked.iter().any(|asked| asked.includes(granted))
    });
    whole.chain(parts).cloned().collect()
}

impl fmt::Display for GrantCommand<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "grant {}", self.plugin)?;
        self.folders
            .iter()
            .try_for_each(|name| write!(f, " --folder {name}=PATH"))?;
        self.secrets
            .iter()
            .try_for_each(|name| write!(f, " --secret {name}=env:VARIABLE"))?;
        let within = |some: &[OriginPattern], all: &[OriginPattern]| {
            some.iter().all(|one| all.contains(one))
        };
        if !(within(&self.origins, &self.asked.http) && within(&self.asked.http, &self.origins)) {
            self.origins
                .iter()
                .try_for_each(|origin| write!(f, " --http {}", shell_word(&origin.to_string())))?;
        }
        f.write_str(if self.read_only { " --read-only" } else { "" })
    }
}
