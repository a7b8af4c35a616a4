//! The budget for the memory that the host spends on requests, outputs and replies.
//!
//! It has two parts. *Buffers* may be held for as long as a client or a tool likes, so nobody waits
//! for one: what does not fit is refused. A *turn* is the room to parse one large output and write it
//! out again. Whoever has a turn waits for no client and no tool, so turns are safe to wait for.
//!
//! Each principal gets a [fair share](fair_share) of the buffers, and principals alternate in their turns.

use std::collections::HashMap;
use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};

use crate::base::offload::LARGE;
use crate::base::overload;
use crate::base::share::fair_share;
use crate::base::units::{MIB, Size};

/// A buffer up to this size is not counted, so small calls go on while large ones are refused. The
/// limits on connections and calls bound such buffers.
pub(crate) const UNCOUNTED: usize = 32 << 10;
/// The bytes that one permit of [`MemoryBudget::turns`] stands for.
const BYTES_PER_PERMIT: usize = 64 << 10;
/// An owner that holds no more than this is never past its share, however little the others leave.
const GUARANTEED_SHARE: usize = 1 << 20;

/// The memory that all principals share.
pub(crate) struct MemoryBudget {
    buffer_limit: usize,
    turn_limit: usize,
    ledger: Mutex<Ledger>,
    turns: Arc<Semaphore>,
    /// Notified whenever a buffer is released.
    released: Notify,
}

/// Who holds how much of the buffers.
#[derive(Default)]
struct Ledger {
    total: usize,
    owners: HashMap<String, Usage>,
}

#[derive(Default)]
struct Usage {
    bytes: usize,
    /// Held while waiting for a turn. Each owner has one place in the line, so owners alternate.
    place_in_line: Arc<tokio::sync::Mutex<()>>,
}

/// What a buffer is for. Work that has begun gets more room, so that new requests cannot crowd it out.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Request,
    /// Starting a call, which reserves nothing yet, but will have an output.
    StartingCall,
    RunningCall,
}

/// Why memory was not granted.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Shortage {
    #[error(
        "it would take more than {0} of the host's memory: \
         use fewer arrays, objects and items, or have the operator raise `host.buffers`"
    )]
    TooLarge(Size),
    #[error(
        "large requests and unread replies fill this caller's share of `host.buffers`: \
         read the replies, and send fewer large calls at once"
    )]
    Busy,
}

impl Shortage {
    fn too_large(limit: usize) -> Self {
        Self::TooLarge(Size(limit as u64 / MIB * MIB))
    }
}

impl MemoryBudget {
    pub(crate) fn new(size: Size) -> Arc<Self> {
        let permits = (size.bytes() / 16 * 7 / BYTES_PER_PERMIT).min(u32::MAX as usize);
        let turn_limit = permits * BYTES_PER_PERMIT;
        Arc::new(Self {
            buffer_limit: size.bytes() - turn_limit,
            turn_limit,
            ledger: Mutex::default(),
            turns: Arc::new(Semaphore::new(permits)),
            released: Notify::new(),
        })
    }

    /// The budget as the principal named `owner` draws on it.
    pub(crate) fn account<'a>(self: &'a Arc<Self>, owner: &'a str) -> Account<'a> {
        Account {
            budget: self,
            owner,
        }
    }

    /// How much of the buffers can be filled for `purpose`.
    fn capacity_for(&self, purpose: Purpose) -> usize {
        let percent = match purpose {
            Purpose::Request => 82,
            Purpose::StartingCall => 91,
            Purpose::RunningCall => 100,
        };
        self.buffer_limit / 100 * percent
    }
}

impl Ledger {
    fn held_by(&self, owner: &str) -> usize {
        self.owners.get(owner).map_or(0, |usage| usage.bytes)
    }

    /// Whether `owner` would be within its share of `capacity` with `more` bytes.
    fn has_room(&self, owner: &str, more: usize, capacity: usize) -> bool {
        let held = self.held_by(owner);
        let left_by_others = capacity.saturating_sub(self.total - held);
        held + more <= fair_share(left_by_others)
    }

    fn add(&mut self, owner: &str, bytes: usize) {
        self.total += bytes;
        self.owners.entry(owner.to_owned()).or_default().bytes += bytes;
    }

    fn remove(&mut self, owner: &str, bytes: usize) {
        self.total -= bytes;
        if let Some(usage) = self.owners.get_mut(owner) {
            usage.bytes -= bytes;
            if usage.bytes == 0 {
                self.owners.remove(owner);
            }
        }
    }
}

/// One principal's way to reserve memory.
#[derive(Clone, Copy)]
pub(crate) struct Account<'a> {
    budget: &'a Arc<MemoryBudget>,
    owner: &'a str,
}

impl Account<'_> {
    /// The largest buffer that could be granted, if nothing else were held.
    pub(crate) fn largest(self, purpose: Purpose) -> usize {
        fair_share(self.budget.capacity_for(purpose))
    }

    /// Reserves a buffer, if there is room for it now.
    pub(crate) fn reserve(self, bytes: usize, purpose: Purpose) -> Result<Reservation, Shortage> {
        let mut reservation = Reservation::default();
        self.grow(&mut reservation, bytes, purpose)?;
        Ok(reservation)
    }

    /// Makes `reservation`, which is this account's, hold at least `bytes` in all.
    pub(crate) fn grow(
        self,
        reservation: &mut Reservation,
        bytes: usize,
        purpose: Purpose,
    ) -> Result<(), Shortage> {
        self.grow_quietly(reservation, bytes, purpose)
            .map_err(|shortage| self.log_refusal(shortage))
    }

    /// Reserves a request's buffer, and waits until there is room.
    ///
    /// It is for a lone reader of a file, whose earlier requests will end without its help.
    pub(crate) async fn reserve_when_free(self, bytes: usize) -> Result<Reservation, Shortage> {
        let mut reservation = Reservation::default();
        loop {
            let released = self.budget.released.notified();
            match self.grow_quietly(&mut reservation, bytes, Purpose::Request) {
                Err(Shortage::Busy) => released.await,
                other => return other.map(|()| reservation),
            }
        }
    }

    /// Counts a buffer that exists already and cannot be refused, even beyond the owner's share.
    pub(crate) fn count(self, bytes: usize) -> Reservation {
        self.budget.ledger.lock().add(self.owner, bytes);
        let mut reservation = Reservation::default();
        self.claim(&mut reservation).bytes = bytes;
        reservation
    }

    /// The same bytes, [counted](Self::count) until their last copy is dropped.
    pub(crate) fn count_bytes(self, bytes: Bytes) -> Bytes {
        Bytes::from_owner(CountedBytes {
            _reservation: self.count(bytes.len()),
            bytes,
        })
    }

    /// Fails if the owner holds more than its share for `purpose`. It should then start nothing that
    /// could make more buffers.
    pub(crate) fn check_share(self, purpose: Purpose) -> Result<(), Shortage> {
        let capacity = self.budget.capacity_for(purpose);
        let ledger = self.budget.ledger.lock();
        if ledger.held_by(self.owner) <= GUARANTEED_SHARE
            || ledger.has_room(self.owner, 0, capacity)
        {
            return Ok(());
        }
        drop(ledger);
        Err(self.log_refusal(Shortage::Busy))
    }

    /// Waits for a turn of `bytes`, and adds it to `reservation`.
    ///
    /// From then on, the holder must wait for no client, no tool and no other turn.
    pub(crate) async fn wait_for_turn(
        self,
        reservation: &mut Reservation,
        bytes: usize,
    ) -> Result<(), Shortage> {
        let budget = self.budget;
        if bytes > budget.turn_limit {
            return Err(self.log_refusal(Shortage::too_large(budget.turn_limit)));
        }
        let place_in_line = match budget.ledger.lock().owners.get(self.owner) {
            Some(usage) => usage.place_in_line.clone(),
            None => Arc::default(),
        };
        let _place = place_in_line.lock().await;
        let permits = bytes.div_ceil(BYTES_PER_PERMIT) as u32;
        let turn = budget.turns.clone().acquire_many_owned(permits).await;
        self.check_share(Purpose::RunningCall)?;
        self.claim(reservation).turn = turn.ok();
        Ok(())
    }

    fn grow_quietly(
        self,
        reservation: &mut Reservation,
        bytes: usize,
        purpose: Purpose,
    ) -> Result<(), Shortage> {
        if bytes <= UNCOUNTED.max(reservation.bytes()) {
            return Ok(());
        }
        if bytes > self.largest(purpose) {
            return Err(Shortage::too_large(self.largest(purpose)));
        }
        let more = bytes - reservation.bytes();
        let mut ledger = self.budget.ledger.lock();
        if !ledger.has_room(self.owner, more, self.budget.capacity_for(purpose)) {
            return Err(Shortage::Busy);
        }
        ledger.add(self.owner, more);
        self.claim(reservation).bytes = bytes;
        Ok(())
    }

    fn claim(self, reservation: &mut Reservation) -> &mut Claim {
        reservation.0.get_or_insert_with(|| {
            Box::new(Claim {
                budget: self.budget.clone(),
                owner: self.owner.to_owned(),
                bytes: 0,
                turn: None,
            })
        })
    }

    /// Tells the operator that load is being shed. The log may block, so hold no lock.
    fn log_refusal(self, shortage: Shortage) -> Shortage {
        overload::report(self.owner, "the host's memory (`host.buffers`)");
        shortage
    }
}

/// Memory that counts against the budget until this is dropped. The default holds none.
#[derive(Default)]
pub(crate) struct Reservation(Option<Box<Claim>>);

struct Claim {
    budget: Arc<MemoryBudget>,
    owner: String,
    bytes: usize,
    turn: Option<OwnedSemaphorePermit>,
}

impl Reservation {
    /// The size of the buffer.
    pub(crate) fn bytes(&self) -> usize {
        self.0.as_ref().map_or(0, |claim| claim.bytes)
    }

    pub(crate) fn share(self) -> SharedReservation {
        SharedReservation(self.0.map(Arc::from))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.budget.ledger.lock().remove(&self.owner, self.bytes);
        self.budget.released.notify_waiters();
    }
}

/// A reservation that lasts until its last clone is dropped. It travels with the value that it is for.
#[derive(Clone, Default)]
pub(crate) struct SharedReservation(Option<Arc<Claim>>);

impl SharedReservation {
    /// The size of the buffer.
    pub(crate) fn bytes(&self) -> usize {
        self.0.as_ref().map_or(0, |claim| claim.bytes)
    }

    /// Whether the value is so large that work on it should be [offloaded](super::offload).
    pub(crate) fn is_large(&self) -> bool {
        let is_large = |claim: &Arc<Claim>| claim.turn.is_some() || claim.bytes > 16 * LARGE;
        self.0.as_ref().is_some_and(is_large)
    }
}

/// A reservation is no part of the value that carries it, so any two are equal.
impl PartialEq for SharedReservation {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl fmt::Debug for SharedReservation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes", self.bytes())
    }
}

// A shared reservation cannot be changed, so no panic can leave it half changed.
impl UnwindSafe for SharedReservation {}
impl RefUnwindSafe for SharedReservation {}

struct CountedBytes {
    bytes: Bytes,
    _reservation: Reservation,
}

impl AsRef<[u8]> for CountedBytes {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures_util::FutureExt as _;

    use super::*;

    const MEBIBYTE: usize = MIB as usize;

    /// It has 90MiB for buffers, and 70MiB for turns.
    fn budget() -> Arc<MemoryBudget> {
        MemoryBudget::new(Size(160 * MIB))
    }

    fn fill(account: Account<'_>, purpose: Purpose) -> Vec<Reservation> {
        std::iter::from_fn(|| account.reserve(MEBIBYTE, purpose).ok()).collect()
    }

    #[test]
    fn each_owner_leaves_room_for_the_next_and_for_its_own_outputs() {
        let budget = budget();
        let held = ["a", "b", "c"].map(|owner| fill(budget.account(owner), Purpose::Request));
        assert_eq!(held.each_ref().map(Vec::len), [55, 14, 3]);
        drop(held);

        let account = budget.account("a");
        let _requests = fill(account, Purpose::Request);
        assert_eq!(fill(account, Purpose::RunningCall).len(), 12);
        assert!(account.reserve(UNCOUNTED, Purpose::Request).is_ok());
        assert!(matches!(
            account.reserve(56 * MEBIBYTE, Purpose::Request),
            Err(Shortage::TooLarge(_))
        ));
    }

    #[test]
    fn only_the_owner_of_counted_bytes_is_past_its_share() {
        let budget = budget();
        let reply = budget.account("a").count(100 * MEBIBYTE);
        let modest_reply = budget.account("b").count(GUARANTEED_SHARE);
        assert!(
            budget
                .account("a")
                .check_share(Purpose::StartingCall)
                .is_err()
        );
        assert!(
            budget
                .account("b")
                .check_share(Purpose::StartingCall)
                .is_ok()
        );
        drop((reply, modest_reply));
        assert!(budget.ledger.lock().owners.is_empty());
    }

    #[tokio::test]
    async fn owners_alternate_in_their_turns() {
        let budget = budget();
        let take_turn = async |owner| {
            let account = budget.account(owner);
            let mut reservation = account.count(1);
            let turn = account.wait_for_turn(&mut reservation, 70 * MEBIBYTE);
            turn.await.unwrap();
            reservation
        };
        let first = take_turn("a").await;
        let mut second = pin!(take_turn("a"));
        let mut third = pin!(take_turn("a"));
        let mut other = pin!(take_turn("b"));
        assert!(second.as_mut().now_or_never().is_none());
        assert!(third.as_mut().now_or_never().is_none());
        assert!(other.as_mut().now_or_never().is_none());

        drop(first);
        drop(second.await);
        assert!(third.as_mut().now_or_never().is_none());
        assert!(other.now_or_never().is_some());
    }
}
