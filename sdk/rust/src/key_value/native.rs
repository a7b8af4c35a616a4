//! Stands in for the host's store outside WebAssembly, so that tools run in ordinary unit tests.

use std::cell::RefCell;
use std::collections::BTreeMap;

use super::Error;

thread_local! {
    static VALUES: RefCell<BTreeMap<String, Vec<u8>>> = RefCell::default();
}

pub(super) fn get(key: &str) -> Result<Option<Vec<u8>>, Error> {
    Ok(VALUES.with_borrow(|values| values.get(key).cloned()))
}

pub(super) fn set(key: &str, value: &[u8]) -> Result<(), Error> {
    VALUES.with_borrow_mut(|values| values.insert(key.to_owned(), value.to_owned()));
    Ok(())
}

pub(super) fn delete(key: &str) -> Result<(), Error> {
    VALUES.with_borrow_mut(|values| values.remove(key));
    Ok(())
}

pub(super) fn keys() -> Result<Vec<String>, Error> {
    Ok(VALUES.with_borrow(|values| values.keys().cloned().collect()))
}

pub(super) fn increment(key: &str, by: i64) -> Result<i64, Error> {
    super::update(key, |count: Option<i64>| count.unwrap_or(0) + by)
}

pub(super) fn swap(key: &str, expected: Option<&[u8]>, value: &[u8]) -> Result<bool, Error> {
    let is_unchanged = get(key)?.as_deref() == expected;
    if is_unchanged {
        set(key, value)?;
    }
    Ok(is_unchanged)
}
