//! Running a linked script: for a call, or to learn its tools.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::source::{Build, Script, ScriptSpec};
use crate::backend::description;
use crate::backend::javascript::{Event, Program, Surroundings};
use crate::backend::wasm::{Image, Instance, failed};
use crate::backend::{GuestContext, Invocation, Outcome, RunRequest, Sandbox};
use crate::base::json::Parsed;
use crate::base::units::{MIB, Size, Span};
use crate::model::{CallError, ErrorCode, Limits, Rights};

/// Outside a call there is no network to wait for, so code that sleeps for longer than this in all is given up.
pub(super) const PATIENCE: Duration = Duration::from_secs(2);

pub(super) async fn call(
    script: &Arc<Script>,
    build: Arc<Build>,
    tool: Arc<str>,
    request: RunRequest<'_>,
) -> Outcome {
    let image = script.image().await;
    let image = image.map_err(|cause| ErrorCode::ToolUnavailable.because(cause))?;
    let arguments = request.arguments;
    let job = move |instance| call_in(instance, build, tool, arguments);
    image.run(request.invocation, request.permits, job).await
}

async fn call_in(
    mut instance: Instance,
    build: Arc<Build>,
    tool: Arc<str>,
    arguments: Parsed,
) -> Outcome {
    let (json, reservation) = instance.invocation.encode_arguments(arguments).await?;
    let mut program = match instance.resume::<Program>() {
        Some(kept) => kept,
        None => {
            let surroundings = Surroundings::of(&instance.invocation, []);
            start(&mut instance, &build.modules, surroundings).await?
        }
    };
    let event = Event::Call {
        entry: &build.entry,
        tool: &tool,
    };
    program.tell(&event, json.into_bytes());
    let answer = program.answer(&mut instance, None).await;
    program.settle(&mut instance).await;

    if !program.is_alive() {
        instance.lease = None;
    }
    let returned = instance.finish(program);
    drop(reservation);
    let answer = answer?;
    let invocation = &returned.invocation;
    invocation.check_output_size(answer.json.len() + answer.attachments.attachments_len())?;
    invocation
        .parse_output(answer.json.into(), answer.attachments)
        .await
}

/// Runs the script's top level with its assets and placeholders alone, and gives the tools that it declares.
pub(super) async fn describe(
    sandbox: &Sandbox,
    image: &Image,
    spec: &ScriptSpec,
    entry: String,
    modules: String,
) -> Result<Value, String> {
    let placeholders = spec.placeholders.clone();
    let describing = async move |mut instance: Instance| {
        let surroundings = Surroundings::of(&instance.invocation, placeholders);
        let mut program = start(&mut instance, &modules, surroundings).await?;
        program.tell(&Event::Describe { entry: &entry }, Vec::new());
        let answer = program.answer(&mut instance, Some(PATIENCE)).await?;
        description::parse(&answer.json)
    };
    let rights = Rights {
        assets: spec.assets.clone(),
        ..Rights::default()
    };
    run_without_grant(
        sandbox,
        image,
        Arc::new(rights),
        description::TIMEOUT,
        describing,
    )
    .await
}

/// An instance that knows the script's own `modules`, and has run none of them.
async fn start(
    instance: &mut Instance,
    modules: &str,
    surroundings: Surroundings,
) -> Result<Program, CallError> {
    let mut program = Program::instantiate(instance).await?;
    program.tell(&Event::Resume(surroundings), Vec::new());
    program.tell(&Event::Define, modules.into());
    Ok(program)
}

/// Runs `job` outside any call, with `rights` that need no grant.
pub(super) async fn run_without_grant<T, F>(
    sandbox: &Sandbox,
    image: &Image,
    rights: Arc<Rights>,
    timeout: Duration,
    job: impl FnOnce(Instance) -> F,
) -> Result<T, String>
where
    T: Send + 'static,
    F: Future<Output = Result<T, CallError>> + Send + 'static,
{
    let _turn = sandbox.turn_outside_calls().await;
    let context = GuestContext {
        rights,
        // A large file comes back whole once its types are stripped.
        limits: Limits {
            output: Size(32 * MIB),
            ..Limits::DEFAULT
        },
        ..GuestContext::for_describing(timeout)
    };
    let invocation = Arc::new(Invocation::new(context));
    let running = image.run(invocation.clone(), Box::new(()), job);
    let finished = tokio::time::timeout(timeout, running).await;
    let too_slow = |_| {
        Err(failed(format!(
            "the script did not load within {}",
            Span(timeout)
        )))
    };
    let outcome = finished.unwrap_or_else(too_slow);
    outcome.map_err(|error| invocation.explain_outside_call(&error))
}
