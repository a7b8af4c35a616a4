//! Enforcing `key_value`: a guest reaches only its own plugin's keys, within the granted quota.

use std::sync::Arc;

use crate::backend::{Denial, Invocation};
use crate::base::error::Error;
use crate::base::text::excerpt;
use crate::base::units::{KIB, MIB, Size};
use crate::model::KeySpace;
use crate::store::{Bucket, ChangeOutcome, KeyPage, Store, ValueChange, Writes};

/// The bucket that the SDKs use. A guest may also open it by an empty name.
pub(in crate::backend) const DEFAULT_BUCKET: &str = "default";

/// This also bounds the name of a bucket.
const MAX_KEY_SIZE: Size = Size(KIB);
const MAX_VALUE_SIZE: Size = Size(4 * MIB);
/// One batch holds the state's only writer, and its values are all in the host's memory at once.
const MAX_BATCH_KEYS: usize = 1000;
const MAX_BATCH_SIZE: Size = Size(16 * MIB);

/// Why an operation failed, as the guest is told.
pub(in crate::backend) enum KeyValueError {
    Denied,
    Other(String),
}

type Result<T> = std::result::Result<T, KeyValueError>;

/// The keys that one call may reach.
pub(in crate::backend) struct Keys<'a> {
    pub(super) granted: Option<&'a KeySpace>,
    pub(super) invocation: &'a Invocation,
}

/// One bucket of those keys.
pub(in crate::backend) struct OpenBucket<'a> {
    bucket: Bucket,
    store: &'a Arc<dyn Store>,
    invocation: &'a Invocation,
}

impl<'a> Keys<'a> {
    /// A guest's handle holds only the name, so each use is checked against the call that is running.
    pub(in crate::backend) fn open(&self, name: &str) -> Result<OpenBucket<'a>> {
        let (Some(space), Some(store)) = (self.granted, &self.invocation.context.store) else {
            self.invocation.deny(Denial::KeyValue);
            return Err(KeyValueError::Denied);
        };
        check_size("the name of a bucket", name.len(), MAX_KEY_SIZE)?;
        let name = if name == DEFAULT_BUCKET { "" } else { name };
        Ok(OpenBucket {
            bucket: Bucket {
                space: space.clone(),
                name: name.to_owned(),
            },
            store,
            invocation: self.invocation,
        })
    }
}

impl OpenBucket<'_> {
    pub(in crate::backend) async fn get(&self, key: &str) -> Result<Option<Vec<u8>>> {
        check_size("a key", key.len(), MAX_KEY_SIZE)?;
        self.store.value(&self.bucket, key).await.map_err(unusable)
    }

    /// Each key with its value. They are read one by one, so they need not all be of one moment.
    pub(in crate::backend) async fn get_many(
        &self,
        keys: Vec<String>,
    ) -> Result<Vec<(String, Option<Vec<u8>>)>> {
        check_batch_keys(keys.len())?;
        let mut entries = Vec::new();
        let mut total_len = 0;
        for key in keys {
            let value = self.get(&key).await?;
            total_len += value.as_ref().map_or(0, Vec::len);
            check_size("a batch", total_len, MAX_BATCH_SIZE)?;
            entries.push((key, value));
        }
        Ok(entries)
    }

    pub(in crate::backend) async fn list(&self, cursor: Option<u64>) -> Result<KeyPage> {
        let page = self.store.keys(&self.bucket, cursor.unwrap_or(0)).await;
        page.map_err(unusable)
    }

    /// Sets each key to its value, or deletes it. Either all of that happens, or none.
    pub(in crate::backend) async fn write(&self, writes: Writes) -> Result<()> {
        check_batch_keys(writes.len())?;
        let mut total_len = 0;
        for (key, value) in &writes {
            total_len += self.admit(key, value.as_deref().unwrap_or_default())?;
        }
        check_size("a batch", total_len, MAX_BATCH_SIZE)?;
        self.change(ValueChange::Write(writes)).await.map(drop)
    }

    /// Sets `key` if it still has the value `expected`, and says whether it had.
    pub(in crate::backend) async fn swap(
        &self,
        key: String,
        expected: Option<Vec<u8>>,
        value: Vec<u8>,
    ) -> Result<bool> {
        self.admit(&key, &value)?;
        let swap = ValueChange::Swap {
            key,
            expected,
            value,
        };
        Ok(self.change(swap).await? == ChangeOutcome::Written)
    }

    pub(in crate::backend) async fn increment(&self, key: String, delta: i64) -> Result<i64> {
        self.admit(&key, &delta.to_le_bytes())?;
        let shown = excerpt(&key);
        match self.change(ValueChange::Increment { key, delta }).await? {
            ChangeOutcome::Counted(sum) => Ok(sum),
            _ => Err(KeyValueError::Other(format!(
                "the key `{shown}` cannot be incremented: it must hold a whole number, and the sum must fit in 64 bits"
            ))),
        }
    }

    /// Checks that the call may write this entry, and counts it against the `writes` limit. It gives the length.
    fn admit(&self, key: &str, value: &[u8]) -> Result<usize> {
        if self.invocation.context.read_only {
            let what = "a change to the key-value store".to_owned();
            self.invocation.deny(Denial::ReadOnlyCall(what));
            return Err(KeyValueError::Denied);
        }
        check_size("a key", key.len(), MAX_KEY_SIZE)?;
        check_size("a value", value.len(), MAX_VALUE_SIZE)?;
        let len = key.len() + value.len();
        let counted = self.invocation.count_writes(len as u64);
        counted.map_err(|_| {
            KeyValueError::Other("the call has reached its `writes` limit".to_owned())
        })?;
        Ok(len)
    }

    async fn change(&self, change: ValueChange) -> Result<ChangeOutcome> {
        let outcome = self.store.change_values(&self.bucket, change).await;
        match outcome.map_err(unusable)? {
            ChangeOutcome::OverQuota => Err(KeyValueError::Other(format!(
                "the plugin's key-value quota of {} is full: delete some keys, or raise `capabilities.key_value` and grant it again",
                self.bucket.space.quota
            ))),
            outcome => Ok(outcome),
        }
    }
}

fn check_size(what: &str, len: usize, limit: Size) -> Result<()> {
    if len > limit.bytes() {
        let message = format!("{what} may have at most {limit}: make it smaller");
        return Err(KeyValueError::Other(message));
    }
    Ok(())
}

fn check_batch_keys(count: usize) -> Result<()> {
    if count > MAX_BATCH_KEYS {
        let message = format!("a batch may have at most {MAX_BATCH_KEYS} keys: split it");
        return Err(KeyValueError::Other(message));
    }
    Ok(())
}

/// The store's own error may name a path of the host, so only the operator is shown that.
fn unusable(error: Error) -> KeyValueError {
    tracing::warn!("a plugin's keys cannot be reached: {error}");
    KeyValueError::Other("the host's state cannot be used just now: try again".to_owned())
}
