//! Plain data: calls, results, tools, principals, limits, and what is asked and granted.
//!
//! Nothing here reads a file, writes SQL or runs a guest, so every later layer can share these types.

mod approval;
mod call;
mod call_json;
mod capabilities;
mod format;
mod limits;
mod log;
mod plugin;
mod principal;
mod result;
mod settings;
mod stats;
mod tool;

pub use self::approval::Approval;
pub(crate) use self::approval::ApprovalDecision;
pub use self::call::{Call, Event, LogLevel};
pub(crate) use self::call::{Listener, new_id};
pub(crate) use self::call_json::parse_call;
pub(crate) use self::capabilities::{Capabilities, Dependency, FolderAccess, Placement, SecretUse};
pub use self::format::Format;
pub(crate) use self::limits::{HostLimits, LimitChanges, Limits};
pub(crate) use self::log::{Action, CallRecord, Detail, LogEntry, LogFilter, LogPolicy, OK};
pub(crate) use self::plugin::{ManifestPath, PluginMetadata, ToolDefinition};
pub(crate) use self::principal::Permission;
pub use self::principal::Principal;
pub use self::result::{CallError, CallResult, ErrorCode, Media, Output};
pub(crate) use self::result::{Diagnostics, LogLine, ResultObject};
pub(crate) use self::settings::{
    Change, FirstUse, NameKind, Owner, OwnerChanges, Owners, Settings,
};
pub(crate) use self::stats::{Bucket, Tallies, Tally};
pub use self::stats::{Stats, ToolStats};
pub(crate) use self::tool::{Config, Runtime, Version};
pub use self::tool::{Example, Risk};
pub(crate) use crate::catalog::PluginInfo;
pub use crate::catalog::{Status, ToolFilter, ToolInfo};
pub use crate::policy::GrantOptions;
pub(crate) use crate::policy::{
    BoundFolders, Grant, HeldSecret, Mount, Network, PluginRequest, Restrictions, Rights,
};
