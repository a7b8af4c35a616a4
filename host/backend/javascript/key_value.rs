//! A script's keys and values. It uses the bucket that the SDKs of components use.

use serde::Deserialize;
use serde_json::{Value, json};

use super::bindings::Message;
use crate::backend::capability::{DEFAULT_BUCKET, KeyValueError, Keys};
use crate::store::Writes;

/// A question about keys. Any value is in the body.
#[derive(Deserialize)]
#[serde(
    tag = "operation",
    rename_all = "camelCase",
    rename_all_fields = "camelCase"
)]
pub(super) enum Operation {
    Get {
        key: String,
    },
    Set {
        key: String,
    },
    Delete {
        key: String,
    },
    List {
        cursor: Option<u64>,
    },
    Increment {
        key: String,
        delta: i64,
    },
    /// The body starts with the expected value, if that has a length.
    Swap {
        key: String,
        expected_len: Option<usize>,
    },
}

/// The answer's head has `result`, or else `isDenied` or `error`.
pub(super) async fn answer(keys: Keys<'_>, operation: Operation, body: Vec<u8>) -> Message {
    let (head, body) = match perform(keys, operation, body).await {
        Ok((result, body)) => (json!({ "result": result }), body),
        Err(KeyValueError::Denied) => (json!({ "isDenied": true }), Vec::new()),
        Err(KeyValueError::Other(message)) => (json!({ "error": message }), Vec::new()),
    };
    Message {
        head: head.to_string(),
        body,
    }
}

async fn perform(
    keys: Keys<'_>,
    operation: Operation,
    mut body: Vec<u8>,
) -> Result<(Value, Vec<u8>), KeyValueError> {
    let bucket = keys.open(DEFAULT_BUCKET)?;
    let result = match operation {
        Operation::Get { key } => {
            let value = bucket.get(&key).await?;
            return Ok((value.is_some().into(), value.unwrap_or_default()));
        }
        Operation::Set { key } => bucket
            .write(Writes::from([(key, Some(body))]))
            .await?
            .into(),
        Operation::Delete { key } => bucket.write(Writes::from([(key, None)])).await?.into(),
        Operation::List { cursor } => {
            let page = bucket.list(cursor).await?;
            json!({ "keys": page.keys, "cursor": page.cursor })
        }
        Operation::Increment { key, delta } => bucket.increment(key, delta).await?.into(),
        Operation::Swap { key, expected_len } => {
            let value = body.split_off(expected_len.unwrap_or(0).min(body.len()));
            let expected = expected_len.map(|_| body);
            bucket.swap(key, expected, value).await?.into()
        }
    };
    Ok((result, Vec::new()))
}
