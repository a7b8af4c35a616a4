//! Tools that use the key-value store: through the SDK, and through the first draft of `wasi:keyvalue`.

use toolbay_sdk::{Result, Value, json, key_value, tool};
use wasi::keyvalue::{atomics, batch, store};

wit_bindgen::generate!({ path: "wit", world: "key-value", generate_all });

/// Give the value of a key.
#[tool]
fn get_key(key: &str) -> Result<Option<Value>> {
    Ok(key_value::get(key)?)
}

/// Set a key, or delete it if there is no value.
#[tool]
fn set_key(key: &str, value: Option<Value>) -> Result<()> {
    match value {
        Some(value) => Ok(key_value::set(key, &value)?),
        None => Ok(key_value::delete(key)?),
    }
}

/// Give all the keys.
#[tool]
fn list_keys() -> Result<Vec<String>> {
    Ok(key_value::keys()?)
}

/// Add one to a key again and again, by incrementing or else by compare-and-swap.
#[tool]
fn count_up(key: &str, times: u32, #[serde(default)] swap: bool) -> Result<()> {
    for _ in 0..times {
        if swap {
            key_value::update(key, |count: Option<i64>| count.unwrap_or(0) + 1)?;
        } else {
            key_value::increment(key, 1)?;
        }
    }
    Ok(())
}

/// Use each part of the first draft on a bucket, and say what it gave.
#[tool]
fn first_draft(bucket: &str) -> Result<Value> {
    let bucket = store::open(bucket)?;
    let names = ["a", "b"].map(String::from);
    batch::set_many(&bucket, &names.clone().map(|name| (name, b"1".to_vec())))?;
    batch::delete_many(&bucket, &names[1..])?;
    Ok(json!({
        "sum": atomics::increment(&bucket, "a", 4)?,
        "entries": batch::get_many(&bucket, &names)?,
        "exists": [bucket.exists("a")?, bucket.exists("b")?],
        "keys": bucket.list_keys(None)?.keys,
    }))
}
