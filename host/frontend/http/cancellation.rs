//! The calls in flight that their callers can cancel by id, with `DELETE /v1/calls/{id}`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

/// The cancellation tokens of the calls in flight that came with an id.
#[derive(Default)]
pub(super) struct CancellableCalls {
    tokens: Mutex<BTreeMap<CallKey, CancellationToken>>,
    next_serial: AtomicU64,
}

/// The order of the fields keeps one principal's calls with one id next to each other in the map.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct CallKey {
    principal: Arc<str>,
    id: Arc<str>,
    /// Tells calls apart, since a caller may use one id for several.
    serial: u64,
}

/// Keeps a call cancellable until it is dropped.
pub(super) struct Registration {
    calls: Arc<CancellableCalls>,
    key: CallKey,
}

impl CancellableCalls {
    /// Lets `principal` cancel `token` by naming `id`.
    pub(super) fn register(
        self: &Arc<Self>,
        principal: &str,
        id: &str,
        token: CancellationToken,
    ) -> Registration {
        let key = CallKey {
            principal: principal.into(),
            id: id.into(),
            serial: self.next_serial.fetch_add(1, Relaxed),
        };
        self.tokens.lock().insert(key.clone(), token);
        Registration {
            calls: self.clone(),
            key,
        }
    }

    /// Cancels every call of `principal` that has this id, and says whether there was any.
    pub(super) fn cancel(&self, principal: &str, id: &str) -> bool {
        let key = |serial| CallKey {
            principal: principal.into(),
            id: id.into(),
            serial,
        };
        // The tokens are copied out, so that the lock is not held while their calls are woken.
        let tokens: Vec<_> = self
            .tokens
            .lock()
            .range(key(0)..=key(u64::MAX))
            .map(|(_, token)| token.clone())
            .collect();
        for token in &tokens {
            token.cancel();
        }
        !tokens.is_empty()
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.calls.tokens.lock().remove(&self.key);
    }
}
