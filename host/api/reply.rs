//! A result as the text that goes to a client.
//!
//! A client may take long to read. Text is far smaller than the parsed value, so a result is written
//! out as soon as it is made, and only the text waits.

use bytes::Bytes;

use super::Access;
use crate::model::CallResult;

/// A batch holds many replies at once, so even modest ones count.
const MAX_UNCOUNTED_LEN: usize = 1 << 10;

/// A [`CallResult`] as JSON, which counts against its principal's memory for as long as it is held.
pub(crate) struct Reply {
    pub(crate) json: Bytes,
    pub(crate) is_ok: bool,
}

impl Access {
    pub(crate) async fn reply(&self, result: CallResult) -> Reply {
        let is_ok = result.outcome.is_ok();
        let (json, _reservation) = result.into_json().await;
        let mut json = Bytes::from(json);
        if json.len() > MAX_UNCOUNTED_LEN {
            json = self.account().count_bytes(json);
        }
        Reply { json, is_ok }
    }
}
