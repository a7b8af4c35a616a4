//! The host's store, over `wasi:keyvalue`.

use wasi::keyvalue::atomics::{self, Cas, CasError};
use wasi::keyvalue::store::{self, Bucket};

use super::Error;

wit_bindgen::generate!({
    path: "keyvalue.wit",
    inline: "package toolbay:rust; world key-value { import wasi:keyvalue/atomics@0.2.0-draft2; }",
    generate_all,
});

impl From<store::Error> for Error {
    fn from(error: store::Error) -> Self {
        Self(match error {
            store::Error::Other(message) => message,
            store::Error::AccessDenied | store::Error::NoSuchStore => {
                "the key-value store refused this: the manifest must ask for \
                 `capabilities.key_value`, and a read-only call may not write"
                    .to_owned()
            }
        })
    }
}

fn bucket() -> Result<Bucket, Error> {
    Ok(store::open("default")?)
}

pub(super) fn get(key: &str) -> Result<Option<Vec<u8>>, Error> {
    Ok(bucket()?.get(key)?)
}

pub(super) fn set(key: &str, value: &[u8]) -> Result<(), Error> {
    Ok(bucket()?.set(key, value)?)
}

pub(super) fn delete(key: &str) -> Result<(), Error> {
    Ok(bucket()?.delete(key)?)
}

pub(super) fn keys() -> Result<Vec<String>, Error> {
    let bucket = bucket()?;
    let mut keys = Vec::new();
    let mut cursor = None;
    loop {
        let page = bucket.list_keys(cursor.as_deref())?;
        keys.extend(page.keys);
        cursor = page.cursor;
        if cursor.is_none() {
            return Ok(keys);
        }
    }
}

pub(super) fn increment(key: &str, by: i64) -> Result<i64, Error> {
    Ok(atomics::increment(&bucket()?, key, by)?)
}

pub(super) fn swap(key: &str, expected: Option<&[u8]>, value: &[u8]) -> Result<bool, Error> {
    let cas = Cas::new(&bucket()?, key)?;
    if cas.current()?.as_deref() != expected {
        return Ok(false);
    }
    match atomics::swap(cas, value) {
        Ok(()) => Ok(true),
        Err(CasError::CasFailed(_)) => Ok(false),
        Err(CasError::StoreError(error)) => Err(error.into()),
    }
}
