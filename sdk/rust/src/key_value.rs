//! Data that outlasts a call. The manifest asks for it with `capabilities.key_value`.
//!
//! The keys are the plugin's own, and values are stored as JSON. In a native unit test, each thread has a
//! store in memory.
//!
//! ```
//! use toolbay_sdk::key_value;
//!
//! key_value::set("city", &"Oslo")?;
//! assert_eq!(key_value::get::<String>("city")?.as_deref(), Some("Oslo"));
//! assert_eq!(key_value::increment("visits", 2)?, 2);
//! assert_eq!(key_value::update("visits", |visits: Option<i64>| visits.unwrap_or(0) * 10)?, 20);
//! key_value::delete("city")?;
//! assert_eq!(key_value::keys()?, ["visits"]);
//! # Ok::<(), key_value::Error>(())
//! ```

#[cfg_attr(target_os = "wasi", path = "key_value/wasi.rs")]
#[cfg_attr(not(target_os = "wasi"), path = "key_value/native.rs")]
mod store;

use std::fmt;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// The store refused an operation, as it does when the quota is full, or a value has the wrong type.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Error(String);

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

/// The value of `key`, if it has one.
pub fn get<T: DeserializeOwned>(key: &str) -> Result<Option<T>, Error> {
    decode(key, store::get(key)?.as_deref())
}

/// Gives `key` this value.
pub fn set(key: &str, value: &impl Serialize) -> Result<(), Error> {
    store::set(key, &encode(key, value)?)
}

/// Removes `key`, if it is there.
pub fn delete(key: &str) -> Result<(), Error> {
    store::delete(key)
}

/// All the keys, sorted.
pub fn keys() -> Result<Vec<String>, Error> {
    let mut keys = store::keys()?;
    keys.sort();
    Ok(keys)
}

/// Adds to a whole number in one step, and gives the sum. A missing key counts as 0.
pub fn increment(key: &str, by: i64) -> Result<i64, Error> {
    store::increment(key, by)
}

/// Sets `key` to what `change` makes of its value, in one step, and gives that.
///
/// If another call gets in first, `change` runs again.
pub fn update<T: Serialize + DeserializeOwned>(
    key: &str,
    mut change: impl FnMut(Option<T>) -> T,
) -> Result<T, Error> {
    loop {
        let current = store::get(key)?;
        let value = change(decode(key, current.as_deref())?);
        if store::swap(key, current.as_deref(), &encode(key, &value)?)? {
            return Ok(value);
        }
    }
}

fn encode(key: &str, value: &impl Serialize) -> Result<Vec<u8>, Error> {
    serde_json::to_vec(value)
        .map_err(|error| Error(format!("the value for `{key}` has no JSON form: {error}")))
}

fn decode<T: DeserializeOwned>(key: &str, json: Option<&[u8]>) -> Result<Option<T>, Error> {
    let value = json.map(serde_json::from_slice).transpose();
    value.map_err(|error| {
        Error(format!(
            "the value of `{key}` is not what was expected: {error}"
        ))
    })
}
