//! Making the calls that share kept state run one at a time, in the order in which they ask.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

use crate::backend::StateOwner;

type Turn = tokio::sync::Mutex<()>;

/// The owners that have a call running or waiting. Each such call has been admitted, so they are few.
#[derive(Default)]
pub(super) struct OwnerTurns(Mutex<Vec<(StateOwner, Weak<Turn>)>>);

impl OwnerTurns {
    /// Waits until the owner's earlier calls have ended. Later ones wait until the guard is dropped.
    pub(super) async fn wait(&self, owner: &StateOwner) -> OwnedMutexGuard<()> {
        self.turn_of(owner).lock_owned().await
    }

    fn turn_of(&self, owner: &StateOwner) -> Arc<Turn> {
        let mut turns = self.0.lock();
        turns.retain(|(_, turn)| turn.strong_count() > 0);
        let mut own_turns = turns.iter().filter(|(other, _)| other == owner);
        if let Some(turn) = own_turns.find_map(|(_, turn)| turn.upgrade()) {
            return turn;
        }
        let turn = Arc::default();
        turns.push((owner.clone(), Arc::downgrade(&turn)));
        turn
    }
}
