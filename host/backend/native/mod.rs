//! Tools that are closures of the embedding program.

use std::fmt;
use std::sync::Arc;

use futures_util::FutureExt as _;
use futures_util::future::BoxFuture;
use serde_json::Value;

use crate::backend::{Body, Plugin};
use crate::base::name::Name;
use crate::model::{
    Config, LimitChanges, Output, PluginMetadata, PluginRequest, Risk, Runtime, ToolDefinition,
};
use crate::schema::{Budget, Schema};

type BoxError = Box<dyn std::error::Error + Send + Sync>;
pub(crate) type Handler =
    Arc<dyn Fn(Value) -> BoxFuture<'static, Result<Output, BoxError>> + Send + Sync>;

/// A tool that runs in this process, outside any sandbox.
///
/// It is validated, authorised, limited in time and counted like any other. A deadline or a
/// cancellation drops its future, so it must not block the thread.
#[must_use]
pub struct NativeTool {
    name: String,
    description: String,
    input_schema: Value,
    output_schema: Option<Value>,
    handler: Handler,
    tags: Vec<String>,
    roles: Vec<String>,
    risk: Risk,
    read_only: bool,
    concurrency_safe: bool,
    destructive: bool,
    requires_approval: bool,
    deferred: bool,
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
        Self {
            name: name.into(),
            description: description.into(),
            input_schema,
            output_schema: None,
            handler: Arc::new(move |arguments| {
                handler(arguments).map(|result| result.map(T::into)).boxed()
            }),
            tags: Vec::new(),
            roles: Vec::new(),
            risk: Risk::Low,
            read_only: false,
            concurrency_safe: false,
            destructive: false,
            requires_approval: false,
            deferred: false,
        }
    }

    /// A JSON Schema that the output must meet.
    pub fn output_schema(self, schema: Value) -> Self {
        Self {
            output_schema: Some(schema),
            ..self
        }
    }

    /// Adds a word to list and find it by.
    pub fn tag(mut self, tag: impl Into<String>) -> Self {
        self.tags.push(tag.into());
        self
    }

    /// Adds a role. A tool that has roles is only for principals with one of them.
    pub fn role(mut self, role: impl Into<String>) -> Self {
        self.roles.push(role.into());
        self
    }

    /// How much harm it could do.
    pub fn risk(self, risk: Risk) -> Self {
        Self { risk, ..self }
    }

    /// It changes nothing. With no sandbox, this is taken on trust.
    pub fn read_only(self) -> Self {
        Self {
            read_only: true,
            ..self
        }
    }

    /// Its calls may run side by side.
    pub fn concurrency_safe(self) -> Self {
        Self {
            concurrency_safe: true,
            ..self
        }
    }

    /// It can destroy something.
    pub fn destructive(self) -> Self {
        Self {
            destructive: true,
            ..self
        }
    }

    /// Each call needs someone's yes.
    pub fn requires_approval(self) -> Self {
        Self {
            requires_approval: true,
            ..self
        }
    }

    /// A model finds it by searching, and not in the tool list.
    pub fn deferred(self) -> Self {
        Self {
            deferred: true,
            ..self
        }
    }

    /// A plugin of this one tool, under the same name.
    pub(crate) fn into_plugin(self) -> Result<Plugin, String> {
        let name = self.name.parse::<Name>()?.unreserved()?;
        let input = Schema::compile_input(self.input_schema, &mut Budget::new())
            .map_err(|error| format!("the input schema: {error}"))?;
        let output = self.output_schema.map(Schema::compile).transpose();
        let definition = ToolDefinition {
            output: output
                .map_err(|error| format!("the output schema: {error}"))?
                .map(Arc::new),
            tags: self.tags,
            roles: self.roles,
            risk: self.risk,
            read_only: Some(self.read_only),
            concurrency_safe: Some(self.concurrency_safe),
            destructive: self.destructive,
            requires_approval: self.requires_approval,
            deferred: self.deferred,
            ..ToolDefinition::new(name.clone(), self.description, Arc::new(input))
        };
        Ok(Plugin {
            name,
            manifest: None,
            about: PluginMetadata {
                runtime: Some(Runtime::Native),
                ..PluginMetadata::default()
            },
            enabled: true,
            dependencies: Vec::new(),
            request: PluginRequest::default(),
            config: Config::new(),
            config_schema: None,
            limits: LimitChanges::default(),
            has_fallback: false,
            body: Body::Native(self.handler),
            tools: vec![Arc::new(definition)],
        })
    }
}

impl fmt::Debug for NativeTool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NativeTool")
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}
