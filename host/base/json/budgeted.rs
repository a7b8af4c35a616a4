//! Parsing requests and outputs within the [memory budget](crate::base::budget).

use bytes::Bytes;
use serde_json::Value;

use super::untrusted::{SHORT_TEXT, Weighed, parse_unweighed};
use crate::base::budget::{Account, Purpose, Reservation, SharedReservation, Shortage};
use crate::base::offload::{LARGE, offload_if};

/// An output that takes no more than this is parsed without waiting for a turn.
const LIGHT_OUTPUT: usize = 2 << 20;
/// How many copies of an output's text a reply may need. MCP sends it twice, and keeps one more meanwhile.
const REPLY_COPIES: usize = 3;

/// A value, and the memory that it takes.
#[derive(Default)]
pub(crate) struct Parsed {
    pub(crate) value: Value,
    pub(crate) reservation: SharedReservation,
}

/// Why a request or an output was not parsed.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Rejection {
    #[error(transparent)]
    Malformed(#[from] serde_json::Error),
    #[error(transparent)]
    NoRoom(#[from] Shortage),
}

/// Parses a request if there is room for it now. `reservation` holds what is reserved for its text so far.
pub(crate) async fn parse_request(
    account: Account<'_>,
    text: Bytes,
    mut reservation: Reservation,
) -> Result<Parsed, Rejection> {
    let len = text.len();
    if len <= SHORT_TEXT {
        return parse_short(&text);
    }
    account.grow(&mut reservation, len, Purpose::Request)?;
    let weighed = offload_if(len > LARGE, move || Weighed::new(text)).await?;
    account.grow(&mut reservation, len + weighed.weight(), Purpose::Request)?;
    offload_if(len > LARGE, move || parse(weighed, reservation)).await
}

/// Parses a request once there is room for it. It does so on the calling thread, which must be its own.
pub(crate) async fn parse_request_when_free(
    account: Account<'_>,
    text: &[u8],
) -> Result<Parsed, Rejection> {
    if text.len() <= SHORT_TEXT {
        return parse_short(text);
    }
    let weighed = Weighed::new(text)?;
    let reservation = account.reserve_when_free(weighed.weight()).await?;
    parse(weighed, reservation)
}

/// Parses a tool's output, which comes with `attachments_len` bytes of messages and media.
///
/// A heavy output waits for its turn as text. The reservation then holds that turn, so the value must
/// be written out or handed over without waiting for any client.
pub(crate) async fn parse_output(
    account: Account<'_>,
    text: Bytes,
    attachments_len: usize,
) -> Result<Parsed, Rejection> {
    let len = text.len() + attachments_len;
    if len <= SHORT_TEXT {
        return parse_short(&text);
    }
    let mut reservation = account.reserve(len, Purpose::RunningCall)?;
    let weigh = || {
        let text = text.clone();
        offload_if(len > LARGE, move || Weighed::new(text))
    };
    let mut weighed = weigh().await?;
    let needed = weighed.weight() + REPLY_COPIES * len;
    if needed <= LIGHT_OUTPUT {
        account.grow(&mut reservation, needed, Purpose::RunningCall)?;
    } else {
        // What weighing has noted can be larger than the text, so it is not kept during the wait.
        drop(weighed);
        account.wait_for_turn(&mut reservation, needed).await?;
        weighed = weigh().await?;
    }
    offload_if(len > LARGE, move || parse(weighed, reservation)).await
}

fn parse_short(text: &[u8]) -> Result<Parsed, Rejection> {
    Ok(Parsed {
        value: parse_unweighed(text)?,
        reservation: SharedReservation::default(),
    })
}

fn parse(
    weighed: Weighed<impl AsRef<[u8]>>,
    reservation: Reservation,
) -> Result<Parsed, Rejection> {
    Ok(Parsed {
        value: weighed.parse()?,
        reservation: reservation.share(),
    })
}
