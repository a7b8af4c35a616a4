//! Plain data: calls, results, tools, principals, limits, and what is asked and granted.
//!
//! Nothing here reads a file, writes SQL or runs a guest, so every later layer can share these types.

mod approval;
mod call;
mod call_json;
mod capabilities;
mod format;
#[cfg(test)]
mod fuzz_tests;
mod info;
mod limits;
mod log;
mod plugin;
mod principal;
mod result;
mod settings;
mod stats;
mod tool;

pub use self::approval::{Approval, ApprovalDecision};
pub use self::call::{Call, Event, LogLevel};
pub(crate) use self::call::{Listener, new_id};
pub(crate) use self::capabilities::{Capabilities, Dependency, FolderAccess, Placement, SecretUse};
pub use self::format::Format;
pub(crate) use self::info::{FolderInfo, PluginInfo};
pub use self::info::{Status, ToolFilter, ToolInfo};
pub(crate) use self::limits::{HostLimits, LimitChanges, Limits};
pub use self::log::{Action, LogEntry, LogFilter};
pub(crate) use self::log::{CallRecord, Detail, LogPolicy, OK};
pub(crate) use self::plugin::{ManifestPath, PluginMetadata, ToolDefinition};
pub use self::principal::{Permission, Principal};
pub use self::result::{CallError, CallResult, ErrorCode, Media, Output};
pub(crate) use self::result::{Diagnostics, LogLine, ResultObject};
pub(crate) use self::settings::{
    Change, FirstUse, NameKind, Owner, OwnerChanges, Owners, Settings,
};
pub(crate) use self::stats::{Bucket, Metrics, Tallies, Tally};
pub use self::stats::{Stats, ToolStats};
pub(crate) use self::tool::{Config, Runtime, Version};
pub use self::tool::{Example, Risk};
pub use crate::policy::GrantOptions;
pub(crate) use crate::policy::{
    BoundFolders, Grant, HeldSecret, Mount, Network, PluginRequest, Restrictions, Rights,
};
