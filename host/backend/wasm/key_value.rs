//! `wasi:keyvalue`, in the two drafts that toolchains use.
//!
//! It is linked by hand, since most functions serve both drafts and `bindgen!` would make two sets of types.

use futures_util::FutureExt as _;
use futures_util::future::BoxFuture;
use wasmtime::component::{
    ComponentNamedList, ComponentType, Lift, Linker, LinkerInstance, Lower, Resource, ResourceType,
};
use wasmtime::{Result, StoreContextMut};

use super::Guest;
use crate::backend::capability::{Enforcers, KeyValueError, OpenBucket};
use crate::store::Writes;

const FIRST_DRAFT: &str = "0.2.0-draft";
const SECOND_DRAFT: &str = "0.2.0-draft2";

pub(super) fn is_provided(interface: &str, version: &str) -> bool {
    matches!(interface, "store" | "atomics" | "batch")
        && matches!(version, FIRST_DRAFT | SECOND_DRAFT)
}

struct Bucket {
    name: String,
}

/// A compare-and-swap that has read its key.
struct Cas {
    bucket: String,
    key: String,
    /// This counts as the guest's memory for as long as the guest holds the handle.
    seen: Option<Vec<u8>>,
}

#[derive(ComponentType, Lower)]
#[component(variant)]
enum Error {
    #[expect(dead_code, reason = "every name opens a bucket")]
    #[component(name = "no-such-store")]
    NoSuchStore,
    #[component(name = "access-denied")]
    AccessDenied,
    #[component(name = "other")]
    Other(String),
}

#[derive(ComponentType, Lower)]
#[component(variant)]
enum CasError {
    #[component(name = "store-error")]
    Store(Error),
    #[component(name = "cas-failed")]
    Conflict(Resource<Cas>),
}

/// The cursor is a number in the first draft, and text in the second.
#[derive(ComponentType, Lower)]
#[component(record)]
struct KeyResponse<Cursor> {
    keys: Vec<String>,
    cursor: Option<Cursor>,
}

/// Either an error that the guest is given, or a trap.
enum Failure<E = Error> {
    Guest(E),
    Trap(wasmtime::Error),
}

type Answer<T, E = Error> = std::result::Result<T, Failure<E>>;

impl From<KeyValueError> for Failure {
    fn from(error: KeyValueError) -> Self {
        Self::Guest(match error {
            KeyValueError::Denied => Error::AccessDenied,
            KeyValueError::Other(message) => Error::Other(message),
        })
    }
}

impl<E> Failure<E> {
    fn trap(error: impl Into<wasmtime::Error>) -> Self {
        Self::Trap(error.into())
    }
}

fn other(message: &str) -> Failure {
    Failure::Guest(Error::Other(message.to_owned()))
}

/// Defines a function of the interface as an `async fn` of the guest and a tuple of its parameters.
macro_rules! define {
    ($interface:expr, $name:literal, $function:expr) => {
        define($interface, $name, |guest, parameters| {
            $function(guest, parameters).boxed()
        })?
    };
}

fn define<P, T, E>(
    interface: &mut LinkerInstance<'_, Guest>,
    name: &str,
    function: fn(&mut Guest, P) -> BoxFuture<'_, Answer<T, E>>,
) -> Result<()>
where
    P: ComponentNamedList + Lift + 'static,
    T: Lower + 'static,
    E: Lower + 'static,
{
    interface.func_wrap_async(
        name,
        move |mut store: StoreContextMut<'_, Guest>, parameters| {
            Box::new(async move {
                match function(store.data_mut(), parameters).await {
                    Ok(value) => Ok((Ok(value),)),
                    Err(Failure::Guest(error)) => Ok((Err(error),)),
                    Err(Failure::Trap(error)) => Err(error),
                }
            })
        },
    )
}

pub(super) fn add_to_linker(linker: &mut Linker<Guest>) -> Result<()> {
    for version in [FIRST_DRAFT, SECOND_DRAFT] {
        let is_first = version == FIRST_DRAFT;

        let store = &mut linker.instance(&format!("wasi:keyvalue/store@{version}"))?;
        store.resource(
            "bucket",
            ResourceType::host::<Bucket>(),
            |mut store, handle| {
                store
                    .data_mut()
                    .table
                    .delete(Resource::<Bucket>::new_own(handle))?;
                Ok(())
            },
        )?;
        define!(store, "open", open);
        define!(store, "[method]bucket.get", get);
        define!(store, "[method]bucket.set", set);
        define!(store, "[method]bucket.delete", delete);
        define!(store, "[method]bucket.exists", exists);
        if is_first {
            define!(store, "[method]bucket.list-keys", list_keys_by_number);
        } else {
            define!(store, "[method]bucket.list-keys", list_keys);
        }

        let batch = &mut linker.instance(&format!("wasi:keyvalue/batch@{version}"))?;
        define!(batch, "set-many", set_many);
        define!(batch, "delete-many", delete_many);
        if is_first {
            define!(batch, "get-many", get_many_found);
        } else {
            define!(batch, "get-many", get_many);
        }

        let atomics = &mut linker.instance(&format!("wasi:keyvalue/atomics@{version}"))?;
        if is_first {
            define!(atomics, "increment", increment_unsigned);
            continue;
        }
        atomics.resource("cas", ResourceType::host::<Cas>(), |mut store, handle| {
            store
                .data_mut()
                .take_cas(Resource::new_own(handle))
                .map(drop)
        })?;
        define!(atomics, "increment", increment);
        define!(atomics, "[static]cas.new", new_cas);
        define!(atomics, "[method]cas.current", current);
        define!(atomics, "swap", swap);
    }
    Ok(())
}

impl Guest {
    fn bucket(&mut self, handle: &Resource<Bucket>) -> Answer<OpenBucket<'_>> {
        let name = &self.table.get(handle).map_err(Failure::trap)?.name;
        Ok(Enforcers::new(&self.invocation).key_value.open(name)?)
    }

    async fn begin_cas(&mut self, bucket: String, key: String) -> Answer<Resource<Cas>> {
        let open = Enforcers::new(&self.invocation).key_value.open(&bucket)?;
        let seen = open.get(&key).await?;
        let len = seen.as_ref().map_or(0, Vec::len);
        self.memory.reserve(len).map_err(Failure::Trap)?;
        self.table
            .push(Cas { bucket, key, seen })
            .map_err(Failure::trap)
    }

    fn take_cas(&mut self, handle: Resource<Cas>) -> Result<Cas> {
        let cas = self.table.delete(handle)?;
        self.memory.release(cas.seen.as_ref().map_or(0, Vec::len));
        Ok(cas)
    }
}

async fn open(guest: &mut Guest, (name,): (String,)) -> Answer<Resource<Bucket>> {
    Enforcers::new(&guest.invocation).key_value.open(&name)?;
    guest.table.push(Bucket { name }).map_err(Failure::trap)
}

async fn get(
    guest: &mut Guest,
    (bucket, key): (Resource<Bucket>, String),
) -> Answer<Option<Vec<u8>>> {
    Ok(guest.bucket(&bucket)?.get(&key).await?)
}

async fn exists(guest: &mut Guest, parameters: (Resource<Bucket>, String)) -> Answer<bool> {
    Ok(get(guest, parameters).await?.is_some())
}

async fn set(
    guest: &mut Guest,
    (bucket, key, value): (Resource<Bucket>, String, Vec<u8>),
) -> Answer<()> {
    set_many(guest, (bucket, vec![(key, value)])).await
}

async fn delete(guest: &mut Guest, (bucket, key): (Resource<Bucket>, String)) -> Answer<()> {
    delete_many(guest, (bucket, vec![key])).await
}

async fn list_keys_by_number(
    guest: &mut Guest,
    (bucket, cursor): (Resource<Bucket>, Option<u64>),
) -> Answer<KeyResponse<u64>> {
    let page = guest.bucket(&bucket)?.list(cursor).await?;
    Ok(KeyResponse {
        keys: page.keys,
        cursor: page.cursor,
    })
}

async fn list_keys(
    guest: &mut Guest,
    (bucket, cursor): (Resource<Bucket>, Option<String>),
) -> Answer<KeyResponse<String>> {
    let cursor = cursor.map(|text| text.parse()).transpose();
    let cursor = cursor.map_err(|_| other("the cursor is not one that `list-keys` gave"))?;
    let page = list_keys_by_number(guest, (bucket, cursor)).await?;
    Ok(KeyResponse {
        keys: page.keys,
        cursor: page.cursor.map(|number| number.to_string()),
    })
}

type Entry = (String, Vec<u8>);

async fn get_many(
    guest: &mut Guest,
    (bucket, keys): (Resource<Bucket>, Vec<String>),
) -> Answer<Vec<(String, Option<Vec<u8>>)>> {
    Ok(guest.bucket(&bucket)?.get_many(keys).await?)
}

/// In the first draft, a key that has no value is not given back.
async fn get_many_found(
    guest: &mut Guest,
    parameters: (Resource<Bucket>, Vec<String>),
) -> Answer<Vec<Option<Entry>>> {
    let entries = get_many(guest, parameters).await?.into_iter();
    Ok(entries.map(|(key, value)| Some((key, value?))).collect())
}

async fn set_many(
    guest: &mut Guest,
    (bucket, entries): (Resource<Bucket>, Vec<Entry>),
) -> Answer<()> {
    let writes: Writes = entries
        .into_iter()
        .map(|(key, value)| (key, Some(value)))
        .collect();
    Ok(guest.bucket(&bucket)?.write(writes).await?)
}

async fn delete_many(
    guest: &mut Guest,
    (bucket, keys): (Resource<Bucket>, Vec<String>),
) -> Answer<()> {
    let writes: Writes = keys.into_iter().map(|key| (key, None)).collect();
    Ok(guest.bucket(&bucket)?.write(writes).await?)
}

async fn increment(
    guest: &mut Guest,
    (bucket, key, delta): (Resource<Bucket>, String, i64),
) -> Answer<i64> {
    Ok(guest.bucket(&bucket)?.increment(key, delta).await?)
}

/// Counters are signed in the store. In the first draft they wrap round, so a guest there sees the same bits.
async fn increment_unsigned(
    guest: &mut Guest,
    (bucket, key, delta): (Resource<Bucket>, String, u64),
) -> Answer<u64> {
    let sum = increment(guest, (bucket, key, delta.cast_signed())).await?;
    Ok(sum.cast_unsigned())
}

async fn new_cas(
    guest: &mut Guest,
    (bucket, key): (Resource<Bucket>, String),
) -> Answer<Resource<Cas>> {
    let bucket = guest
        .table
        .get(&bucket)
        .map_err(Failure::trap)?
        .name
        .clone();
    guest.begin_cas(bucket, key).await
}

async fn current(guest: &mut Guest, (cas,): (Resource<Cas>,)) -> Answer<Option<Vec<u8>>> {
    Ok(guest.table.get(&cas).map_err(Failure::trap)?.seen.clone())
}

async fn swap(guest: &mut Guest, (cas, value): (Resource<Cas>, Vec<u8>)) -> Answer<(), CasError> {
    match try_swap(guest, cas, value).await {
        Ok(None) => Ok(()),
        Ok(Some(retry)) => Err(Failure::Guest(CasError::Conflict(retry))),
        Err(Failure::Guest(error)) => Err(Failure::Guest(CasError::Store(error))),
        Err(Failure::Trap(error)) => Err(Failure::Trap(error)),
    }
}

/// If another writer got in first, this gives a handle with which to try again.
async fn try_swap(
    guest: &mut Guest,
    handle: Resource<Cas>,
    value: Vec<u8>,
) -> Answer<Option<Resource<Cas>>> {
    let Cas { bucket, key, seen } = guest.take_cas(handle).map_err(Failure::Trap)?;
    let open = Enforcers::new(&guest.invocation).key_value.open(&bucket)?;
    if open.swap(key.clone(), seen, value).await? {
        return Ok(None);
    }
    guest.begin_cas(bucket, key).await.map(Some)
}
