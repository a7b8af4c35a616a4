//! The `toolbay grant` command that a message suggests.
//!
//! A new grant replaces the earlier one, and people paste what they are shown. So the command repeats
//! how the operator narrowed the earlier grant, and changes only what its purpose needs.

use std::fmt;

use super::capability::ALL;
use crate::base::address::PrivateException;
use crate::base::name::Name;
use crate::base::origin::{Origin, OriginPattern};
use crate::base::text::shell_word;
use crate::model::{Grant, PluginRequest};

/// A suggested command. It prints as the words after `toolbay`, and names no host path.
pub(crate) struct GrantCommand<'a> {
    pub(crate) plugin: &'a Name,
    pub(crate) request: &'a PluginRequest,
    /// The same manifest's grant that the command would replace.
    pub(crate) earlier: Option<&'a Grant>,
    pub(crate) purpose: Purpose,
}

/// What a suggested command does besides granting whatever is newly asked for.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Purpose {
    /// Nothing else.
    Renew,
    /// It asks for each path and secret that the earlier grant cannot pass on. Printing it reads the disk.
    SupplyMissing,
    /// It asks for every folder's path anew.
    ChooseOtherFolders,
    AllowOrigin(Origin),
    /// It lets the name of this granted origin lead to private addresses.
    AllowPrivate(Origin),
    AllowWrites,
}

/// The flags of a suggested command.
#[derive(Default)]
pub(super) struct GrantFlags {
    /// The folders whose paths the operator is to fill in.
    pub(super) folders: Vec<Name>,
    /// The secrets whose sources the operator is to fill in.
    pub(super) secrets: Vec<Name>,
    pub(super) origins: Vec<OriginPattern>,
    pub(super) allow_private: Vec<PrivateException>,
    pub(super) read_only: bool,
}

impl fmt::Display for GrantCommand<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut flags = GrantFlags::default();
        for rules in ALL {
            rules.suggest(self, &mut flags);
        }
        let GrantFlags {
            folders,
            secrets,
            origins,
            allow_private,
            read_only,
        } = flags;

        write!(f, "grant {}", self.plugin)?;
        for name in folders {
            write!(f, " --folder {name}=PATH")?;
        }
        for name in secrets {
            write!(f, " --secret {name}=env:VARIABLE")?;
        }
        for origin in origins {
            write!(f, " --http {}", shell_word(&origin.to_string()))?;
        }
        for exception in allow_private {
            write!(f, " --allow-private {}", shell_word(&exception.to_string()))?;
        }
        if read_only {
            f.write_str(" --read-only")?;
        }
        Ok(())
    }
}
