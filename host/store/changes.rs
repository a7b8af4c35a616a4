//! What every store must agree on about the log of changes and of answers to approvals.
//!
//! Only age removes these entries. If size did too, a principal that may make changes could push out
//! the record of earlier ones by making many. Its entries are bounded by refusing further changes instead.

use crate::base::error::{Error, ErrorKind};
use crate::model::{LogPolicy, Principal};

/// Refuses another change by `principal` if its entries, which take `logged_bytes`, fill its room.
///
/// The operator is never refused, and so can always withdraw a right.
pub(super) fn check_room(
    principal: &str,
    logged_bytes: u64,
    policy: &LogPolicy,
) -> Result<(), Error> {
    if principal == Principal::OPERATOR || logged_bytes < policy.changes_max_size.0 {
        return Ok(());
    }
    Err(ErrorKind::Refused.because(format_args!(
        "the changes and answers of `{principal}` fill its {} of the log, so no more can be recorded: \
         the operator can raise `log.changes_max_size`",
        policy.changes_max_size
    )))
}

/// About how many bytes an entry of the log takes, with these texts in it. This goes for calls too.
pub(super) fn row_size(texts: &[&str]) -> u64 {
    const OVERHEAD: usize = 96;

    let text_len: usize = texts.iter().map(|text| text.len()).sum();
    (OVERHEAD + text_len) as u64
}
