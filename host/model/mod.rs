//! Plain data: calls, results, tools, principals, limits, and what is asked and granted.
//!
//! Nothing here reads a file, writes SQL or runs a guest, so every later layer can share these types.

mod activity;
mod approval;
mod call;
mod call_json;
mod format;
#[cfg(test)]
mod fuzz_tests;
mod grant;
mod info;
mod layout;
mod lifetime;
mod limits;
mod log;
mod overview;
mod plugin;
mod pool;
mod principal;
mod request;
mod result;
mod rights;
mod server_tools;
mod settings;
mod stats;
mod tool;
mod trace;

pub(crate) use self::activity::{Activity, ActivityQuery, ToolStep};
pub use self::approval::{Approval, ApprovalDecision};
pub use self::call::{Call, Event, LogLevel};
pub(crate) use self::call::{Listener, new_id};
pub use self::format::Format;
pub use self::grant::GrantOptions;
pub(crate) use self::grant::{FolderGrant, Grant, SecretGrant};
pub(crate) use self::info::{FolderInfo, PluginInfo};
pub use self::info::{Status, ToolFilter, ToolInfo};
pub(crate) use self::layout::{AssetFolder, FileLayout, GuestPath};
pub(crate) use self::lifetime::Lifetime;
pub(crate) use self::limits::{HostLimits, LimitChanges, Limits, PrincipalLimits};
pub use self::log::{Action, LogEntry, LogFilter};
pub(crate) use self::log::{CallRecord, Detail, LogPolicy, OK};
pub(crate) use self::overview::{
    DeniedCall, HeldBackChange, PluginKind, PluginOverview, PluginSummary, ToolDifference,
};
pub(crate) use self::plugin::{
    Config, InstanceMode, ManifestPath, PluginMetadata, Runtime, Version,
};
pub(crate) use self::pool::{Pool, PoolShortage, Sharing};
pub use self::principal::{Permission, Principal};
pub(crate) use self::request::{
    Capabilities, Dependency, FolderAccess, PluginRequest, Restrictions, SecretUse,
};
pub use self::result::{CallError, CallResult, ErrorCode, Media, Output};
pub(crate) use self::result::{Diagnostics, LogLine, OriginalContent, ResultObject, Ungranted};
pub(crate) use self::rights::{
    BoundFolders, HeldSecret, Holder, HttpRights, KeySpace, Mount, Placement, Rights,
};
pub(crate) use self::server_tools::{
    Annotations, ListEvent, ServerTool, ServerTools, ToolChange, ToolRecord,
};
pub(crate) use self::settings::{
    Change, FirstUse, NameKind, Owner, OwnerChanges, Owners, Settings,
};
pub(crate) use self::stats::{Bucket, Metrics, Tallies, Tally};
pub use self::stats::{Stats, ToolStats};
pub(crate) use self::tool::ToolDefinition;
pub use self::tool::{Example, Risk};
pub(crate) use self::trace::{AttributeValue, OpenSpan, Sampler, SpanKind, SpanRecord, Tracer};
