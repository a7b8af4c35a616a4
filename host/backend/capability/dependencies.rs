//! Enforcing `dependencies`: a call from one tool to another gains nothing that the first call lacked.
//!
//! The guest's request goes to the executor like any other call, with a [`Caller`] that limits it.

use std::time::Instant;

use futures_util::future::BoxFuture;

use crate::backend::Invocation;
use crate::base::name::Name;
use crate::model::{CallError, CallResult, ErrorCode, HostLimits};

const MAX_DEPTH: usize = HostLimits::NESTING as usize;
/// A refused call needs no grant, and is logged. Without a bound, any guest could flood the log.
const MAX_REFUSED_CALLS: usize = 64;

/// The executor's way to run a nested call. It takes the plugins that the caller was granted, the
/// tool's name, and its arguments as JSON.
pub(crate) type NestedCalls =
    Box<dyn Fn(Vec<Name>, String, String) -> BoxFuture<'static, CallResult> + Send + Sync>;

/// The running call that makes a nested call, and what the nested call inherits from it.
pub(crate) struct Caller {
    pub(crate) call_id: String,
    pub(crate) deadline: Instant,
    pub(crate) read_only: bool,
    /// The plugins that wait for the nested call, from the outermost to the one that makes it.
    pub(crate) chain: Vec<Name>,
    /// The plugins that the last in the chain may call.
    pub(crate) dependencies: Vec<Name>,
}

/// The tool that a nested call is for.
pub(crate) struct Callee<'a> {
    pub(crate) tool: &'a Name,
    pub(crate) plugin: &'a Name,
    pub(crate) read_only: bool,
}

impl Caller {
    /// Refuses a nested call that this caller may not make.
    pub(crate) fn check(&self, callee: &Callee<'_>) -> Result<(), CallError> {
        let Callee {
            tool,
            plugin,
            read_only,
        } = *callee;
        let cause = if !self.dependencies.contains(plugin) {
            format!("it must list `{plugin}` under `dependencies`, and be granted that")
        } else if self.read_only && !read_only {
            "a read-only call may call only read-only tools".to_owned()
        } else if self.chain.contains(plugin) {
            format!("`{plugin}` is already waiting for this call")
        } else if self.chain.len() > MAX_DEPTH {
            format!("calls nest at most {MAX_DEPTH} deep")
        } else {
            return Ok(());
        };
        let caller = self.chain.last().map_or("", |name| name);
        Err(ErrorCode::PermissionDenied
            .because(format!("`{caller}` may not call `{tool}`: {cause}")))
    }
}

/// The plugins that one call may reach.
pub(in crate::backend) struct Dependencies<'a> {
    pub(super) granted: &'a [Name],
    pub(super) invocation: &'a Invocation,
}

impl Dependencies<'_> {
    /// Calls another tool for the guest, and gives the result as JSON. An error traps the guest.
    pub(in crate::backend) async fn call(
        &self,
        tool: String,
        arguments: String,
    ) -> wasmtime::Result<String> {
        let Some(nested_calls) = &self.invocation.context.nested_calls else {
            wasmtime::bail!("a plugin cannot call tools while it describes itself");
        };
        let result = nested_calls(self.granted.to_vec(), tool, arguments).await;
        if let Err(error) = &result.outcome
            && matches!(
                error.code,
                ErrorCode::PermissionDenied | ErrorCode::ToolNotFound
            )
        {
            self.count_refusal()?;
        }
        let (json, _reservation) = result.into_json().await;
        Ok(json)
    }

    fn count_refusal(&self) -> wasmtime::Result<()> {
        let mut journal = self.invocation.journal.lock();
        journal.refused_calls += 1;
        wasmtime::ensure!(
            journal.refused_calls < MAX_REFUSED_CALLS,
            "{MAX_REFUSED_CALLS} of its calls to other tools were refused"
        );
        Ok(())
    }
}
