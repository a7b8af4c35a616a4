//! What the sandbox refused, and what would allow it.

use std::fmt;

use crate::base::origin::Origin;
use crate::model::Placement;
use crate::policy::Purpose;

/// Something that a guest tried and was refused. It prints in words that follow "denied".
///
/// The texts in it are the guest's own, already shortened and stripped of control characters.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Denial {
    /// The manifest asks for the origin, and the grant does not give it.
    UngrantedOrigin(Origin),
    /// The manifest does not ask for the origin.
    UnaskedOrigin(Origin),
    /// A granted name led only to private or loopback addresses.
    PrivateAddress(Origin),
    /// A granted name led only to addresses that are neither public nor on an intranet.
    ReservedAddress(Origin),
    /// The proxy could have reached the origin only by its name, which only a pattern grants.
    NameForProxy(Origin),
    /// The guest gave a value of its own to the header or parameter that a secret goes in.
    ReplacedBySecret(Origin, Placement),
    /// The guest put a secret's placeholder where no secret goes.
    MisplacedSecret(Origin, Placement),
    /// A request that no grant allows, and why.
    Request(String),
    /// A change in a folder that is granted only for reading.
    ReadOnlyFolder(String),
    /// A change among the plugin's assets.
    Asset(String),
    /// A change, or a request that could make one, in a read-only call.
    ReadOnlyCall(String),
    /// A path that leads out of its folder.
    OutsideFolders(String),
    /// Making a symlink that could lead out of its folder.
    OutwardLink(String),
    /// Opening a FIFO, a socket or a device.
    SpecialFile(String),
    /// Using the key-value store without that right.
    KeyValue,
    /// A raw socket, or looking up a name.
    Socket,
    /// Starting this program.
    ChildProcess(String),
    /// Loading this file of machine code into the JavaScript engine.
    NativeAddon(String),
}

impl Denial {
    /// What a new grant would have to allow, if a grant can help at all.
    pub(crate) fn remedy(&self) -> Option<Purpose> {
        match self {
            Self::UngrantedOrigin(origin) | Self::NameForProxy(origin) => {
                Some(Purpose::AllowOrigin(origin.clone()))
            }
            Self::PrivateAddress(origin) => Some(Purpose::AllowPrivate(origin.clone())),
            Self::ReadOnlyFolder(_) => Some(Purpose::AllowWrites),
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
                "a request to {origin}, which leads to a private or loopback address: the grant must allow that"
            ),
            Self::ReservedAddress(origin) => write!(
                f,
                "a request to {origin}, which leads to a link-local or reserved address: the grant must name that address too"
            ),
            Self::NameForProxy(origin) => write!(
                f,
                "asking the proxy for {origin} by name: that needs a grant of exactly this origin"
            ),
            Self::ReplacedBySecret(origin, placement) => write!(
                f,
                "the tool's own value for {placement}: the request went to {origin} with the granted secret in its place"
            ),
            Self::MisplacedSecret(origin, placement) => write!(
                f,
                "a secret in {placement} of a request to {origin}: the placeholder was sent, since `capabilities.secrets` names no such place"
            ),
            Self::Request(cause) => write!(f, "a request {cause}"),
            Self::ReadOnlyFolder(path) => write!(
                f,
                "a change to `{path}` in a read-only folder: the manifest must ask for `write`, and the grant must not be `--read-only`"
            ),
            Self::Asset(path) => write!(f, "a change to `{path}`, since assets are always read-only"),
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
            Self::KeyValue => f.write_str(
                "the key-value store: the manifest must ask for `capabilities.key_value`, and the operator grant it",
            ),
            Self::Socket => f.write_str(
                "a raw socket or name lookup: tools reach the network only through `capabilities.http`",
            ),
            Self::ChildProcess(program) => write!(
                f,
                "starting the program `{program}`: only a server under `servers` in the operator file can, and it is not sandboxed"
            ),
            Self::NativeAddon(file) => write!(
                f,
                "loading the native addon `{file}`: only a server under `servers` in the operator file can, and it is not sandboxed"
            ),
        }
    }
}
