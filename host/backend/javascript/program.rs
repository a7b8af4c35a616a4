//! One running program: giving it turns, and waiting for what it waits for.

use std::mem;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::{Instant, sleep_until};
use wasmtime_wasi::I32Exit;

use super::bindings::{Engine, Message};
use super::imports::{Answer, Report};
use super::protocol::{Action, Event, parse_head};
use super::requests::Requests;
use crate::backend::wasm::{Instance, Memory, WorkingFolder, failed};
use crate::model::CallError;

/// How many turns a program gets after its answer, for work that it put off by no time at all.
const MAX_CLOSING_TURNS: usize = 16;

/// A program in an instance of the engine, with all that the host holds for it between turns.
pub(in crate::backend) struct Program {
    exports: Engine,
    /// What it is told at its next turn.
    events: Vec<Message>,
    requests: Requests,
    /// When its next timer is due.
    wake_at: Option<Instant>,
    /// How much of its stdout is known to have no line break.
    searched_len: usize,
    state: State,
}

enum State {
    BetweenTurns,
    /// A turn was begun and never finished, so nothing can call the instance again.
    InTurn,
    /// It has exited or crashed. What it wrote before is still there to read.
    Ended(CallError),
}

impl Program {
    /// Starts the engine from the image of `instance`, with the call's folders open.
    pub(in crate::backend) async fn instantiate(
        instance: &mut Instance,
    ) -> Result<Self, CallError> {
        instance.open_folders(WorkingFolder::FromContext)?;
        let component = instance.instantiate().await;
        let exports = component.and_then(|component| Engine::new(&mut instance.store, &component));
        Ok(Self {
            exports: exports.map_err(|error| instance.explain(&error))?,
            events: Vec::new(),
            requests: Requests::default(),
            wake_at: None,
            searched_len: 0,
            state: State::BetweenTurns,
        })
    }

    pub(super) async fn boot(
        &mut self,
        instance: &mut Instance,
        sources: &[(&str, &str)],
    ) -> Result<(), CallError> {
        let owned = |&(path, text): &(&str, &str)| (path.to_owned(), text.to_owned());
        let sources: Vec<_> = sources.iter().map(owned).collect();
        let booted = self.exports.call_boot(&mut instance.store, &sources).await;
        booted.map_err(|error| explain(instance, &error))
    }

    /// Queues `event` for the next turn.
    pub(in crate::backend) fn tell(&mut self, event: &Event<'_>, body: Vec<u8>) {
        self.events.push(event.with_body(body));
    }

    /// Whether it can have another turn.
    pub(in crate::backend) fn is_alive(&self) -> bool {
        matches!(self.state, State::BetweenTurns)
    }

    /// Ends it with `error`, which is given back.
    pub(in crate::backend) fn give_up(&mut self, error: CallError) -> CallError {
        self.state = State::Ended(error.clone());
        error
    }

    /// Gives up its requests. It hears that they failed at its next turn.
    pub(in crate::backend) fn abort_requests(&mut self) {
        self.events.extend(self.requests.abort_all());
    }

    /// Runs it until it has written a line to stdout, and gives that. There is none if it would sleep for
    /// ever, or for longer than `patience` in all.
    pub(in crate::backend) async fn next_line(
        &mut self,
        instance: &mut Instance,
        patience: Option<Duration>,
    ) -> Result<Option<Bytes>, CallError> {
        self.run_until(instance, patience, Self::take_line).await
    }

    /// Runs it until it has answered the last event about a script, sleeping for no longer than `patience`.
    pub(in crate::backend) async fn answer(
        &mut self,
        instance: &mut Instance,
        patience: Option<Duration>,
    ) -> Result<Answer, CallError> {
        // A kept script may have thrown since its last answer.
        instance.store.data_mut().javascript.answer = None;
        let take_answer = |_: &mut Self, instance: &mut Instance| {
            instance.store.data_mut().javascript.answer.take()
        };
        match self.run_until(instance, patience, take_answer).await? {
            Some(answer) => answer,
            None => Err(self.give_up(failed(
                "the script waits for a promise that nothing will settle",
            ))),
        }
    }

    /// Ends a rehearsal, and gives what that has shown. There is no report if the program crashed.
    pub(in crate::backend) async fn report(&mut self, instance: &mut Instance) -> Option<Report> {
        self.settle(instance).await;
        self.tell(&Event::Report, Vec::new());
        // A program that has exited made its report then.
        _ = self.take_turn(instance).await;
        let mut report = instance.store.data_mut().javascript.report.take()?;
        report.is_repeatable &= self.is_alive() && !self.requests.has_been_used();
        Some(report)
    }

    async fn run_until<T>(
        &mut self,
        instance: &mut Instance,
        mut patience: Option<Duration>,
        take: impl Fn(&mut Self, &mut Instance) -> Option<T>,
    ) -> Result<Option<T>, CallError> {
        loop {
            if let Some(taken) = take(self, instance) {
                return Ok(Some(taken));
            }
            if let State::Ended(error) = &self.state {
                return Err(error.clone());
            }
            if self.events.is_empty() && !self.wait(&mut patience).await {
                return Ok(None);
            }
            // The failure is given once all that came before it has been.
            _ = self.take_turn(instance).await;
        }
    }

    /// Lets it finish what is due already, such as a write that it began just after it answered.
    pub(in crate::backend) async fn settle(&mut self, instance: &mut Instance) {
        for _ in 0..MAX_CLOSING_TURNS {
            let is_due = self.wake_at.is_some_and(|time| time <= Instant::now());
            if !is_due || self.take_turn(instance).await.is_err() {
                return;
            }
        }
    }

    /// Gives it the queued events, runs it until it must wait, and starts what it asks for.
    pub(in crate::backend) async fn take_turn(
        &mut self,
        instance: &mut Instance,
    ) -> Result<(), CallError> {
        if let State::Ended(error) = &self.state {
            return Err(error.clone());
        }
        self.state = State::InTurn;
        let events = mem::take(&mut self.events);
        let outcome = match self.exports.call_turn(&mut instance.store, &events).await {
            Ok(actions) => self.act(instance, actions),
            Err(error) => Err(explain(instance, &error)),
        };
        self.state = match &outcome {
            Ok(()) => State::BetweenTurns,
            Err(error) => State::Ended(error.clone()),
        };
        outcome
    }

    /// Its whole state. The instance is of no further use.
    pub(in crate::backend) async fn freeze(
        self,
        instance: &mut Instance,
    ) -> Result<Memory, CallError> {
        // What is copied out is the memory itself, which has its own limit.
        instance.store.set_hostcall_fuel(usize::MAX);
        let frozen = self.exports.call_freeze(&mut instance.store).await;
        frozen.map_err(|error| explain(instance, &error))?;
        let saved = instance.store.data_mut().javascript.saved.take();
        saved.ok_or_else(|| failed("the JavaScript engine gave no snapshot"))
    }

    fn act(&mut self, instance: &mut Instance, actions: Vec<Message>) -> Result<(), CallError> {
        self.wake_at = None;
        for message in actions {
            match parse_head(&message)? {
                Action::Request(head) => {
                    let guest = instance.store.data();
                    self.requests.start(guest, head, message.body)?;
                }
                Action::Abort { id } => self.requests.abort(id),
                Action::Wake { milliseconds } => {
                    self.wake_at =
                        Some(Instant::now() + Duration::from_millis(milliseconds.into()));
                }
            }
        }
        Ok(())
    }

    fn take_line(&mut self, instance: &mut Instance) -> Option<Bytes> {
        let stdout = &mut instance.store.data_mut().javascript.stdout;
        let Some(position) = memchr::memchr(b'\n', &stdout[self.searched_len..]) else {
            self.searched_len = stdout.len();
            return None;
        };
        let len = mem::take(&mut self.searched_len) + position + 1;
        let line = stdout.split_to(len).freeze();
        if stdout.is_empty() {
            // Otherwise the buffer of one large answer would stay with a kept instance.
            *stdout = Default::default();
        }
        Some(line)
    }

    /// Waits for a timer or for news of a request. It gives `false` if neither will come in time.
    async fn wait(&mut self, patience: &mut Option<Duration>) -> bool {
        let start = Instant::now();
        let is_in_time = |time: &Instant| patience.is_none_or(|left| *time < start + left);
        let wake_at = self.wake_at.filter(is_in_time);
        let timer = async {
            let time = wake_at?;
            if time > Instant::now() {
                sleep_until(time).await;
            } else {
                // Tokio's timers take a millisecond at least, and a program may put off many steps in a row.
                tokio::task::yield_now().await;
            }
            Some(())
        };
        tokio::select! {
            biased;
            Some(event) = self.requests.next_event() => self.events.push(event),
            Some(()) = timer => {}
            else => return false,
        }
        if let Some(left) = patience {
            *left = left.saturating_sub(start.elapsed());
        }
        true
    }
}

/// The error for a turn that did not return.
fn explain(instance: &mut Instance, error: &wasmtime::Error) -> CallError {
    let Some(I32Exit(status)) = error.downcast_ref() else {
        return instance.explain(error);
    };
    // Some programs say why they fail on stdout.
    let stdout = &instance.store.data().javascript.stdout;
    instance.invocation.print(stdout);
    let exited = failed(format!("the program exited with status {status}"));
    instance.invocation.with_last_words(exited)
}
