//! One call in one fresh instance.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio::sync::OwnedSemaphorePermit;
use wasmtime::component::{ComponentType, Instance, Lift, Val};
use wasmtime::{Store, UpdateDeadline};
use wasmtime_wasi::I32Exit;
use wasmtime_wasi::p2::pipe::MemoryInputPipe;

use super::cache::Shelf;
use super::failure::{crashed, exited, failed};
use super::guest::Guest;
use super::output::Capture;
use super::wit::WitType;
use super::{Entry, GuestContext, Kind, Prepared, Sandbox, Session, Source, command, schedule};
use crate::base::json::json_len;
use crate::base::units::MIB;
use crate::model::{CallError, ErrorCode, Limits, Media, Output, Principal};

/// The first slice is at least one whole tick, so that a short call is never moved.
const FIRST_SLICE_TICKS: u64 = 2;
/// What one host call may copy besides the output.
const TRANSFER_SLACK: usize = 16 * MIB as usize;
const DESCRIBE_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_DESCRIPTION_LEN: usize = 4 * MIB as usize;

type Outcome = Result<Output, CallError>;

#[derive(ComponentType, Lift)]
#[component(record)]
struct GuestMedia {
    #[component(name = "mime-type")]
    mime_type: String,
    bytes: Vec<u8>,
    uri: Option<String>,
}

#[derive(ComponentType, Lift)]
#[component(record)]
struct GuestOutput {
    data: String,
    messages: Vec<String>,
    media: Vec<GuestMedia>,
}

#[derive(ComponentType, Lift)]
#[component(variant)]
enum GuestFailure {
    #[component(name = "invalid-arguments")]
    InvalidArguments(String),
    #[component(name = "failed")]
    Failed(String),
}

/// An instance-to-be. Its fields drop in order, so the permits outlast the store.
struct Run {
    store: Store<Guest>,
    prepared: Arc<Prepared>,
    session: Arc<Session>,
    _ticking: super::engine::Ticking,
    _permits: Vec<OwnedSemaphorePermit>,
}

impl Sandbox {
    /// Runs a tool. Dropping the future stops the guest, and `permits` are held until it has stopped.
    pub(crate) async fn run(
        &self,
        prepared: Arc<Prepared>,
        entry: Entry,
        arguments: Value,
        session: Arc<Session>,
        permits: Vec<OwnedSemaphorePermit>,
    ) -> Outcome {
        let mut run = self.start(prepared, session.clone(), permits);
        let guest = Box::pin(async move {
            match entry {
                Entry::Tool(name) => run.tool(&name, arguments).await,
                Entry::Function { index, .. } => run.function(index, arguments).await,
                Entry::Command(templates) => run.command(&templates, arguments).await,
            }
        });
        let outcome = schedule::run(guest, &session.preempted)
            .await
            .unwrap_or_else(|| Err(failed("the tool crashed")));
        // A guest that is refused memory fails in words of its own, and the limit is the better thing to say.
        outcome.map_err(|error| session.journal.lock().exceeded.take().unwrap_or(error))
    }

    /// Has a plugin describe its tools, with no grants. [`Source::description`] then has the answer.
    pub(crate) async fn describe(self: &Arc<Self>, source: &Arc<Source>) {
        let prepared = match self.prepare(source).await {
            Err(cause) if source.failure().is_none() => return source.postpone_describing(cause),
            prepared => prepared,
        };
        let described = async {
            let prepared = prepared?;
            let _turn = self.describers.acquire().await;
            let session = Arc::new(Session::new(GuestContext::for_describing()));
            let mut run = self.start(prepared, session.clone(), Vec::new());
            let guest = schedule::run(
                Box::pin(async move { run.describe().await }),
                &session.preempted,
            );
            let answer = tokio::time::timeout(DESCRIBE_TIMEOUT, guest)
                .await
                .ok()
                .flatten();
            let answer = answer.unwrap_or_else(|| Err(failed("it takes too long")));
            answer.map_err(|error| {
                format!(
                    "the component fails to describe its tools: {}",
                    error.message
                )
            })
        };
        let description = described.await.inspect(|tools| {
            self.cache
                .write_json(Shelf::Description, source.digest, tools)
        });
        _ = source.code.description.set(description);
    }

    fn start(
        &self,
        prepared: Arc<Prepared>,
        session: Arc<Session>,
        permits: Vec<OwnedSemaphorePermit>,
    ) -> Run {
        let guest = Guest::new(session.clone(), self.memory.clone(), self.clients.clone());
        let mut store = Store::new(&self.machine.engine, guest);
        store.limiter(|guest| &mut guest.memory);
        // A plain function's result is lifted to one `Val` for each item, even for each byte.
        let unit = if prepared.interface.kind == Kind::Plain {
            size_of::<Val>()
        } else {
            1
        };
        store.set_hostcall_fuel(
            session
                .context
                .limits
                .output
                .bytes()
                .saturating_mul(unit)
                .saturating_add(TRANSFER_SLACK),
        );
        store.set_epoch_deadline(FIRST_SLICE_TICKS);
        store.epoch_deadline_callback(|store| {
            let session = &store.data().session;
            if Instant::now() >= session.context.deadline {
                return Ok(UpdateDeadline::Interrupt);
            }
            session.preempted.store(true, Ordering::Relaxed);
            Ok(UpdateDeadline::YieldCustom(
                1,
                Box::pin(tokio::task::yield_now()),
            ))
        });
        Run {
            store,
            prepared,
            session,
            _ticking: self.machine.keep_ticking(),
            _permits: permits,
        }
    }
}

impl GuestContext {
    fn for_describing() -> Self {
        Self {
            id: "describe".to_owned(),
            tool: None,
            principal: Principal::anonymous(),
            rights: Arc::default(),
            config: Arc::default(),
            read_only: true,
            limits: Limits::DEFAULT,
            deadline: Instant::now() + DESCRIBE_TIMEOUT,
            traceparent: None,
            listener: None,
            redactor: None,
            nested_calls: None,
        }
    }
}

impl Run {
    async fn instantiate(&mut self) -> wasmtime::Result<Instance> {
        self.prepared
            .instance
            .instantiate_async(&mut self.store)
            .await
    }

    fn open_folders(&mut self, with_dot: bool) -> Result<(), CallError> {
        if self.session.context.rights.folders.is_empty() {
            Ok(())
        } else {
            self.store.data_mut().furnish(with_dot, |_| ())
        }
    }

    fn check_size(&self, len: usize) -> Result<(), CallError> {
        let limit = self.session.context.limits.output;
        if len > limit.bytes() {
            Err(CallError::over_limit("output", limit))
        } else {
            Ok(())
        }
    }

    async fn describe(&mut self) -> Result<Value, CallError> {
        let called = async {
            let instance = self.instantiate().await?;
            let describe = instance
                .get_typed_func::<(), (String,)>(&mut self.store, self.prepared.exports[1])?;
            describe.call_async(&mut self.store, ()).await
        };
        let (json,) = called
            .await
            .map_err(|error| crashed(&self.session, &error))?;
        if json.len() > MAX_DESCRIPTION_LEN {
            return Err(failed("its answer is too large"));
        }
        serde_json::from_str(&json)
            .map_err(|error| failed(format!("its answer is not JSON ({error})")))
    }

    async fn tool(&mut self, name: &str, arguments: Value) -> Outcome {
        self.open_folders(false)?;
        let called = async {
            let arguments = serde_json::to_string(&{ arguments })?;
            let instance = self.instantiate().await?;
            let call = instance
                .get_typed_func::<(&str, &str), _>(&mut self.store, self.prepared.exports[0])?;
            call.call_async(&mut self.store, (name, &arguments)).await
        };
        let (answer,): (Result<GuestOutput, _>,) = called
            .await
            .map_err(|error| crashed(&self.session, &error))?;
        let GuestOutput {
            data,
            messages,
            media,
        } = answer.map_err(|failure| match failure {
            GuestFailure::InvalidArguments(message) => ErrorCode::InvalidArguments.because(message),
            GuestFailure::Failed(message) => failed(message),
        })?;

        let media = media.into_iter().map(
            |GuestMedia {
                 mime_type,
                 bytes,
                 uri,
             }| Media {
                mime_type,
                bytes,
                uri,
            },
        );
        let output = Output {
            data: Value::Null,
            messages,
            media: media.collect(),
        };
        self.check_size(data.len() + output.attachments_len())?;
        let data = serde_json::from_str(&data).map_err(|error| {
            ErrorCode::InvalidOutput.because(format!("the tool's output is not JSON: {error}"))
        })?;
        Ok(Output { data, ..output })
    }

    async fn function(&mut self, index: usize, arguments: Value) -> Outcome {
        self.open_folders(true)?;
        let interface = self.prepared.interface.clone();
        let function = &interface.functions[index];
        let parameters = function
            .parameters
            .to_wit(&{ arguments })
            .map_err(|violation| {
                let error =
                    ErrorCode::InvalidArguments.because(format!("invalid arguments: {violation}"));
                error.with_details(json!({ "violations": [violation] }))
            })?;
        let mut results = Vec::from_iter(function.result.as_ref().map(|_| Val::Bool(false)));
        let called = async {
            let instance = self.instantiate().await?;
            let export = instance.get_func(&mut self.store, self.prepared.exports[index]);
            let export = export
                .ok_or_else(|| wasmtime::format_err!("`{}` is not a function", function.name))?;
            export
                .call_async(&mut self.store, &parameters, &mut results)
                .await
        };
        called
            .await
            .map_err(|error| crashed(&self.session, &error))?;

        let to_json = |ty: Option<&WitType>, value: Option<Val>| match ty.zip(value) {
            Some((ty, value)) => ty.to_json(value).ok_or_else(|| {
                ErrorCode::InvalidOutput
                    .because("the output holds NaN or an infinity, which JSON cannot carry")
            }),
            None => Ok(Value::Null),
        };
        let data = match (&function.result, results.pop()) {
            (Some(WitType::Result(_, ty)), Some(Val::Result(Err(error)))) => {
                return Err(match to_json(ty.as_deref(), error.map(|error| *error))? {
                    Value::Null => failed("the tool failed, and did not say why"),
                    Value::String(message) => failed(message),
                    other => failed(other.to_string()),
                });
            }
            (_, Some(Val::Result(Ok(value)))) => {
                to_json(function.output(), value.map(|value| *value))?
            }
            (ty, value) => to_json(ty.as_ref(), value)?,
        };
        self.check_size(json_len(&data))?;
        Ok(data.into())
    }

    async fn command(&mut self, templates: &[String], arguments: Value) -> Outcome {
        let (stdout, argv) = (
            Capture::output(&self.session),
            command::argv(templates, &arguments),
        );
        if argv.iter().any(|argument| argument.contains('\0')) {
            return Err(ErrorCode::InvalidArguments
                .because("a command's argument cannot hold a NUL character"));
        }
        let program = self.session.context.tool.as_deref().unwrap_or_default();
        self.store.data_mut().furnish(true, |wasi| {
            wasi.arg(program)
                .args(&argv)
                .stdin(MemoryInputPipe::new(arguments.to_string()))
                .stdout(stdout.clone());
        })?;
        let called = async {
            let instance = self.instantiate().await?;
            let run = instance.get_typed_func::<(), (Result<(), ()>,)>(
                &mut self.store,
                self.prepared.exports[0],
            )?;
            run.call_async(&mut self.store, ()).await
        };
        match called.await {
            Ok((Ok(()),)) => {}
            Ok((Err(()),)) => return Err(exited(&self.session, 1)),
            Err(error) if matches!(error.downcast_ref(), Some(I32Exit(0))) => {}
            Err(error) => return Err(crashed(&self.session, &error)),
        }
        Ok(command::output(&stdout.take()).into())
    }
}
