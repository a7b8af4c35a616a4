//! What a process has besides files: its arguments and variables, clocks, and waiting.

use std::time::Duration;

use wasmtime_wasi::clocks::WasiClocksView as _;
use wasmtime_wasi::p1::types::{
    self, Clockid, Errno, Event, EventFdReadwrite, Eventrwflags, Eventtype, Size, Subclockflags,
    Subscription, SubscriptionClock, SubscriptionU, Timestamp,
};
use wasmtime_wasi::p2::bindings::clocks::{monotonic_clock, wall_clock};
use wiggle::{GuestMemory, GuestPtr};

use super::Result;
use crate::backend::capability::Enforcers;
use crate::backend::wasm::Guest;

/// How many things a guest may wait for at once.
const MAX_SUBSCRIPTIONS: Size = 4096;

/// How many `strings` there are, and how many bytes they take with a NUL after each.
pub(super) fn measure_strings(strings: &[String]) -> Result<(Size, Size)> {
    let bytes: usize = strings.iter().map(|string| string.len() + 1).sum();
    Ok((strings.len().try_into()?, bytes.try_into()?))
}

/// Writes `strings` one after the other at `text`, and the address of each at `addresses`.
pub(super) fn write_strings(
    memory: &mut GuestMemory<'_>,
    strings: &[String],
    mut addresses: GuestPtr<GuestPtr<u8>>,
    mut text: GuestPtr<u8>,
) -> Result<()> {
    for string in strings {
        let len = Size::try_from(string.len())?;
        memory.write(addresses, text)?;
        memory.copy_from_slice(string.as_bytes(), text.as_array(len))?;
        let end = text.add(len)?;
        memory.write(end, 0)?;
        addresses = addresses.add(1)?;
        text = end.add(1)?;
    }
    Ok(())
}

impl Guest {
    /// The granted variables, as `NAME=VALUE`.
    pub(super) fn environment(&self) -> Vec<String> {
        let variables = Enforcers::new(&self.invocation).env.iter();
        variables
            .map(|(name, value)| format!("{name}={value}"))
            .collect()
    }

    /// A guest has one thread and starts with its clock, so the monotonic clock stands in for processor time.
    pub(super) fn now(&mut self, clock: Clockid) -> Result<Timestamp> {
        let clocks = &mut self.clocks();
        if clock == Clockid::Realtime {
            let now = wall_clock::Host::now(clocks).map_err(types::Error::trap)?;
            return Ok(now.try_into()?);
        }
        monotonic_clock::Host::now(clocks).map_err(types::Error::trap)
    }

    /// Waits until at least one subscription is due, and reports each one that is.
    pub(super) async fn poll(
        &mut self,
        memory: &mut GuestMemory<'_>,
        subscriptions: GuestPtr<[Subscription]>,
        events: GuestPtr<Event>,
    ) -> Result<Size> {
        if !(1..=MAX_SUBSCRIPTIONS).contains(&subscriptions.len()) {
            return Err(Errno::Inval.into());
        }
        let mut pending = Vec::new();
        for subscription in subscriptions.iter() {
            pending.push(self.next_event(&memory.read(subscription?)?)?);
        }
        let shortest = pending.iter().map(|(wait, _)| *wait).min();
        let shortest = shortest.unwrap_or_default();
        if !shortest.is_zero() {
            tokio::time::sleep(shortest).await;
        }

        let mut count = 0;
        for (_, event) in pending.into_iter().filter(|(wait, _)| *wait == shortest) {
            memory.write(events.add(count)?, event)?;
            count += 1;
        }
        Ok(count)
    }

    /// The event for `subscription`, and how long it is until then. Files and streams are always ready.
    fn next_event(&mut self, subscription: &Subscription) -> Result<(Duration, Event)> {
        let mut wait = Duration::ZERO;
        let (type_, fd) = match &subscription.u {
            SubscriptionU::Clock(alarm) => {
                wait = self.time_until(alarm)?;
                (Eventtype::Clock, None)
            }
            SubscriptionU::FdRead(file) => (Eventtype::FdRead, Some(file.file_descriptor)),
            SubscriptionU::FdWrite(file) => (Eventtype::FdWrite, Some(file.file_descriptor)),
        };
        let is_closed = fd.is_some_and(|fd| self.descriptor(fd).is_err());
        let event = Event {
            userdata: subscription.userdata,
            error: if is_closed {
                Errno::Badf
            } else {
                Errno::Success
            },
            type_,
            fd_readwrite: EventFdReadwrite {
                nbytes: fd.is_some().into(),
                flags: Eventrwflags::empty(),
            },
        };
        Ok((wait, event))
    }

    fn time_until(&mut self, alarm: &SubscriptionClock) -> Result<Duration> {
        let is_absolute = alarm
            .flags
            .contains(Subclockflags::SUBSCRIPTION_CLOCK_ABSTIME);
        let start = if is_absolute { self.now(alarm.id)? } else { 0 };
        Ok(Duration::from_nanos(alarm.timeout.saturating_sub(start)))
    }
}
