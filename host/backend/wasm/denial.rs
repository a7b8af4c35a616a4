//! What the sandbox refused, and what would allow it.

use std::fmt;

use crate::base::origin::{Origin, OriginPattern};
use crate::policy::GrantCommand;

/// It prints to follow "denied". Paths are the guest's own words, already made inert.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Denial {
    /// The manifest asks for the origin, and the grant does not give it.
    UngrantedOrigin(Origin),
    UnaskedOrigin(Origin),
    /// A granted name led only to addresses that are not public.
    PrivateAddress(Origin),
    /// A request that no grant allows, and why.
    Request(String),
    /// A change in a folder that is granted only for reading.
    ReadOnlyFolder(String),
    /// A change, or a request that could make one, in a read-only call.
    ReadOnlyCall(String),
    OutsideFolders(String),
    /// Making a symlink that could lead out of its folder.
    OutwardLink(String),
    SpecialFile(String),
    Socket,
}

impl Denial {
    /// The command that allows it, if one does, made from one that changes nothing.
    pub(crate) fn remedy<'a>(&self, renewal: GrantCommand<'a>) -> Option<GrantCommand<'a>> {
        match self {
            Self::UngrantedOrigin(origin) => {
                Some(renewal.with_origin(OriginPattern::Exact(origin.clone())))
            }
            Self::ReadOnlyFolder(_) => Some(renewal.with_writes()),
            _ => None,
        }
    }
}

impl fmt::Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UngrantedOrigin(origin) => write!(f, "a request to {origin}, which is not granted"),
            Self::UnaskedOrigin(origin) => write!(
                f,
                "a request to {origin}: the manifest must list it under `capabilities.http`, and the operator grant it"
            ),
            Self::PrivateAddress(origin) => write!(
                f,
                "a request to {origin}, which leads to a private or loopback address: the grant must name that address too"
            ),
            Self::Request(cause) => write!(f, "a request {cause}"),
            Self::ReadOnlyFolder(path) => write!(
                f,
                "a change to `{path}` in a read-only folder: the manifest must ask for `write`, and the operator grant it"
            ),
            Self::ReadOnlyCall(what) => write!(f, "{what}, since the call is read-only"),
            Self::OutsideFolders(path) => {
                write!(
                    f,
                    "the path `{path}`, which leads outside the granted folders: only a wider grant could reach it"
                )
            }
            Self::OutwardLink(link) => {
                write!(f, "the symlink `{link}`: a target must be relative, with no `..`")
            }
            Self::SpecialFile(path) => write!(f, "opening `{path}`, which is neither a file nor a folder"),
            Self::Socket => f.write_str(
                "a raw socket or name lookup: tools reach the network only through `capabilities.http`",
            ),
        }
    }
}
