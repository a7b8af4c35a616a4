//! Interrupting a guest, so that it can be stopped at its deadline, cancelled or moved aside.
//!
//! Compiled code looks at the epoch in each loop and at the start of each of its own functions. A long run
//! of calls to the host has neither, so each such call looks at the clock.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use wasmtime::{CallHook, CallHookHandler, Result, Store, StoreContextMut, Trap, UpdateDeadline};

use super::Guest;

/// The first tick can come at once. Allowing two means that a short call is never preempted.
const FIRST_SLICE_TICKS: u64 = 2;
/// How long a slice may last if the epoch does not end it.
const LONGEST_SLICE: Duration = Duration::from_millis(20);

/// Makes the guest in `store` run in slices.
pub(super) fn install(store: &mut Store<Guest>) {
    store.epoch_deadline_callback(|mut store| {
        store.data_mut().end_slice()?;
        Ok(UpdateDeadline::YieldCustom(
            1,
            Box::pin(tokio::task::yield_now()),
        ))
    });
    store.call_hook_async(HostCalls);
}

/// Gives a call its first slice.
pub(super) fn start(store: &mut Store<Guest>) {
    store.set_epoch_deadline(FIRST_SLICE_TICKS);
    store.data_mut().slice_start = Instant::now();
}

/// Ends a slice that has lasted too long, before the guest's next call to the host.
struct HostCalls;

#[async_trait::async_trait]
impl CallHookHandler<Guest> for HostCalls {
    async fn handle_call_event(
        &self,
        mut store: StoreContextMut<'_, Guest>,
        event: CallHook,
    ) -> Result<()> {
        let guest = store.data_mut();
        if matches!(event, CallHook::CallingHost) && guest.slice_start.elapsed() > LONGEST_SLICE {
            guest.end_slice()?;
            tokio::task::yield_now().await;
        }
        Ok(())
    }
}

impl Guest {
    /// Traps a guest that is past its deadline. Any other must yield next.
    fn end_slice(&mut self) -> Result<()> {
        self.slice_start = Instant::now();
        if self.slice_start >= self.invocation.context.deadline {
            return Err(Trap::Interrupt.into());
        }
        self.invocation.preempted.store(true, Ordering::Relaxed);
        Ok(())
    }
}
