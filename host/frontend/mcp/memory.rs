//! Holding MCP's messages to the host's memory budget.
//!
//! rmcp parses and writes the messages, so their memory is reserved before it gets them, and the
//! reservations travel in the request's extensions.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use http::request::Parts;

use super::Context;
use crate::base::budget::{Account, Purpose, Reservation, SharedReservation};
use crate::base::json::{Rejection, SHORT_TEXT, weight_with_spare_room};

/// rmcp buffers a message while it tries each shape, so it needs about twice what the value takes.
const PARSER_COPIES: usize = 2;
/// rmcp may explain what is wrong with a malformed message up to this length. It parses it to do so.
const MAX_MALFORMED_LEN: usize = 16 << 10;
/// A reservation must end by itself, since rmcp loses track of a request whose id is used twice at once.
pub(super) const RESERVATION_TIMEOUT: Duration = Duration::from_secs(10);

/// The memory of one request and of its reply.
#[derive(Default)]
pub(crate) struct MessageMemory {
    request: SharedReservation,
    reply: OnceLock<SharedReservation>,
}

impl MessageMemory {
    /// Reserves what rmcp needs to parse `text`. `reservation` holds what is reserved for it so far.
    pub(crate) fn reserve(
        account: Account<'_>,
        text: &[u8],
        mut reservation: Reservation,
    ) -> Result<Arc<Self>, Rejection> {
        if text.len() > SHORT_TEXT {
            let weight = match weight_with_spare_room(text) {
                Ok(weight) => weight,
                Err(error) if !error.is_data() && text.len() <= MAX_MALFORMED_LEN => 0,
                Err(error) => return Err(error.into()),
            };
            let needed = PARSER_COPIES * (text.len() + weight);
            account.grow(&mut reservation, needed, Purpose::Request)?;
        }
        Ok(Arc::new(Self {
            request: reservation.share(),
            reply: OnceLock::new(),
        }))
    }
}

#[cfg(feature = "http")]
impl MessageMemory {
    /// The memory of one message of this batch.
    ///
    /// Each reply's reservation must end as soon as that reply is written, since the next may wait for it.
    pub(super) fn for_one_message(&self) -> Arc<Self> {
        Arc::new(Self {
            request: self.request.clone(),
            reply: OnceLock::new(),
        })
    }

    pub(super) fn of_request(&self) -> SharedReservation {
        self.request.clone()
    }

    /// Keeps the reservation of a call's output for as long as the request lasts.
    pub(super) fn hold_reply(&self, reservation: SharedReservation) {
        _ = self.reply.set(reservation);
    }

    /// Runs `work`, in which rmcp parses the request or writes the reply. While either is large, the
    /// thread's other tasks move to another thread.
    pub(crate) async fn poll_blocking_if_large<T>(&self, work: impl Future<Output = T>) -> T {
        use tokio::runtime::{Handle, RuntimeFlavor};

        let mut work = std::pin::pin!(work);
        std::future::poll_fn(|context| {
            if self.is_large() && Handle::current().runtime_flavor() == RuntimeFlavor::MultiThread {
                return tokio::task::block_in_place(|| work.as_mut().poll(context));
            }
            work.as_mut().poll(context)
        })
        .await
    }

    /// Whether parsing the request or writing the reply takes long enough to hold up other work.
    fn is_large(&self) -> bool {
        self.request.is_large() || self.reply.get().is_some_and(SharedReservation::is_large)
    }
}

/// The reservation that the transport made for this request.
pub(super) fn of_request(context: &Context) -> SharedReservation {
    let memory = on_http(context).or_else(|| context.extensions.get());
    memory.map_or_else(SharedReservation::default, |memory| memory.request.clone())
}

/// Keeps the reservation of a call's output until the reply has been written.
pub(super) fn hold_for_reply(context: &Context, reservation: SharedReservation) {
    if reservation.bytes() == 0 {
        return;
    }
    if let Some(memory) = on_http(context) {
        _ = memory.reply.set(reservation);
        return;
    }
    // On stdio, rmcp cancels this token as it takes the reply to write it.
    let request_done = context.ct.clone();
    tokio::spawn(async move {
        _ = tokio::time::timeout(RESERVATION_TIMEOUT, request_done.cancelled()).await;
        drop(reservation);
    });
}

fn on_http(context: &Context) -> Option<&Arc<MessageMemory>> {
    context.extensions.get::<Parts>()?.extensions.get()
}
