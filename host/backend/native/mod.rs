//! Tools that are closures of the embedding program.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt as _;
use futures_util::future::BoxFuture;
use serde_json::Value;

use super::load::load_in_memory;
use super::payload::output_dropped;
use super::{Backend, Export, Exports, Outcome, Plugin, RefusedKey, RunRequest, WasmSource};
use crate::base::budget::Purpose;
use crate::base::json::json_len;
use crate::base::name::Name;
use crate::config::{Manifest, ToolKeys};
use crate::model::{ErrorCode, Output, PluginKind, Risk, Runtime};

type BoxError = Box<dyn std::error::Error + Send + Sync>;
type Handler = Arc<dyn Fn(Value) -> BoxFuture<'static, Result<Output, BoxError>> + Send + Sync>;

/// A tool that runs in this process, outside any sandbox.
///
/// It is validated, authorised, limited in time and counted like any other. A deadline or a
/// cancellation drops its future, so it must not block the thread.
#[must_use]
pub struct NativeTool {
    name: String,
    description: String,
    handler: Handler,
    tags: Vec<String>,
    keys: ToolKeys,
}

impl NativeTool {
    /// A tool whose `handler` gets arguments that meet `input_schema`. Its safety flags start false.
    pub fn new<F, T>(
        name: impl Into<String>,
        description: impl Into<String>,
        input_schema: Value,
        handler: impl Fn(Value) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<T, BoxError>> + Send + 'static,
        T: Into<Output>,
    {
        let handler = move |arguments| handler(arguments).map(|result| result.map(T::into)).boxed();
        Self {
            name: name.into(),
            description: description.into(),
            handler: Arc::new(handler),
            tags: Vec::new(),
            keys: ToolKeys {
                input_schema: Some(input_schema),
                // Left out, these would follow from its rights, but no sandbox holds it to those.
                read_only: Some(false),
                concurrency_safe: Some(false),
                ..ToolKeys::default()
            },
        }
    }

    /// A JSON Schema that the output must meet.
    pub fn output_schema(mut self, schema: Value) -> Self {
        self.keys.output_schema = Some(schema);
        self
    }

    /// Adds a word to list and find it by.
    pub fn tag(mut self, tag: impl Into<String>) -> Self {
        self.tags.push(tag.into());
        self
    }

    /// Adds a role. A tool that has roles is only for principals with one of them.
    pub fn role(mut self, role: impl Into<String>) -> Self {
        self.keys.roles.get_or_insert_default().push(role.into());
        self
    }

    /// How much harm it could do.
    pub fn risk(mut self, risk: Risk) -> Self {
        self.keys.risk_level = Some(risk);
        self
    }

    /// It changes nothing. With no sandbox, this is taken on trust.
    pub fn read_only(mut self) -> Self {
        self.keys.read_only = Some(true);
        self
    }

    /// Its calls may run side by side.
    pub fn concurrency_safe(mut self) -> Self {
        self.keys.concurrency_safe = Some(true);
        self
    }

    /// It can destroy something.
    pub fn destructive(mut self) -> Self {
        self.keys.destructive = Some(true);
        self
    }

    /// Each call needs someone's yes.
    pub fn requires_approval(mut self) -> Self {
        self.keys.requires_approval = Some(true);
        self
    }

    /// A model finds it by searching, and not in the tool list.
    pub fn deferred(mut self) -> Self {
        self.keys.deferred = Some(true);
        self
    }

    /// A plugin of this one tool, under the same name.
    pub(crate) fn into_plugin(self) -> Result<Plugin, String> {
        let name = self.name.parse::<Name>()?.unreserved()?;
        let manifest = Manifest {
            description: Some(self.description),
            tags: self.tags,
            runtime: Some(Runtime::Native),
            defaults: self.keys,
            ..Manifest::named(name)
        };
        let backend = Box::new(Closure(self.handler));
        load_in_memory(manifest, backend).map_err(|error| error.to_string())
    }
}

impl fmt::Debug for NativeTool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NativeTool")
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}

/// The backend of one native tool.
struct Closure(Handler);

impl Backend for Closure {
    fn kind(&self) -> PluginKind {
        PluginKind::Native
    }

    fn exports(&self, _: &Manifest) -> Result<Option<Exports>, String> {
        Ok(Some(Exports::single_entry_point()))
    }

    fn bind(
        &mut self,
        _: &Name,
        _: &Export,
        written: &ToolKeys,
    ) -> Result<Option<String>, RefusedKey> {
        RefusedKey::check_not_a_command(written)?;
        Ok(None)
    }

    fn run<'a>(&'a self, request: RunRequest<'a>) -> BoxFuture<'a, Outcome> {
        let failed = |message: String| ErrorCode::ToolExecutionFailed.because(message);
        Box::pin(async move {
            let RunRequest {
                arguments,
                invocation,
                permits: _permits,
                ..
            } = request;
            let _reservation = arguments.reservation;
            // The closure is called inside the future, so that a panic in either is caught.
            let running = AssertUnwindSafe(async { (self.0)(arguments.value).await });
            let mut output = match running.catch_unwind().await {
                Ok(Ok(output)) => output,
                Ok(Err(error)) => return Err(failed(error.to_string())),
                Err(_) => return Err(failed("the tool panicked".to_owned())),
            };
            let len = json_len(&output.data) + output.attachments_len();
            invocation.check_output_size(len)?;
            // The value is the embedder's own, but the reply that is made of it is the host's.
            let reserved = invocation.account().reserve(len, Purpose::RunningCall);
            output.reservation = reserved
                .map_err(|shortage| output_dropped(&shortage))?
                .share();
            Ok(output)
        })
    }

    fn source(&self) -> Option<&Arc<WasmSource>> {
        None
    }
}
