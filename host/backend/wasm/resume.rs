//! Putting an instance aside after a call, and resuming it for its owner's next.

use std::any::Any;
use std::sync::Arc;

use wasmtime::Store;

use super::linked::{Linked, Prepared};
use super::{Guest, Instance, WorkingFolder};
use crate::backend::capability::{Enforcers, FolderId};
use crate::backend::kept::Footprint;
use crate::backend::{GuestContext, Invocation, Permits};
use crate::model::CallError;

/// What one place of `host.kept_instances` allows. An instance that holds more takes several, so that idle
/// instances can use up neither the engine's pool nor the process's open files.
const MEMORIES_PER_PLACE: usize = 2;
const TABLES_PER_PLACE: usize = 4;
const HANDLES_PER_PLACE: usize = 16;

/// An instance between two calls. `H` is wasmtime's handle to what was instantiated in the store.
struct IdleInstance<H> {
    store: Store<Guest>,
    /// The code that it was made from, which the host may since have unloaded and loaded again.
    code: Arc<Prepared>,
    /// The folders that it has open.
    folders: Vec<Option<FolderId>>,
    handle: H,
}

/// A call whose guest has returned. Its turn lasts until this is dropped, after its output has been read.
pub(in crate::backend) struct Returned {
    pub(in crate::backend) invocation: Arc<Invocation>,
    _permits: Permits,
}

impl Instance {
    /// The component that serves this call: the owner's kept one, or else a new one with its folders open.
    pub(in crate::backend) async fn resume_or_instantiate(
        &mut self,
        working_folder: WorkingFolder,
    ) -> Result<wasmtime::component::Instance, CallError> {
        if let Some(component) = self.resume() {
            return Ok(component);
        }
        self.open_folders(working_folder)?;
        let instantiated = self.instantiate().await;
        instantiated.map_err(|error| self.explain(&error))
    }

    /// Replaces this call's empty store by the one that its owner's last call left, if there is one.
    ///
    /// From then on the instance ends with this call unless [`Self::finish`] is reached. So whatever can
    /// fail without harm to the guest, such as converting the arguments, should come first.
    pub(in crate::backend) fn resume<H: Any>(&mut self) -> Option<H> {
        let lease = self.lease.as_ref()?;
        self.folders = Enforcers::new(&self.invocation).folders.identify();
        let idle = lease.take::<IdleInstance<H>>()?;
        // A folder that was moved away and replaced is no longer the granted one.
        if idle.folders != self.folders {
            return None;
        }
        self.store = idle.store;
        self.code = idle.code;
        self.store.data_mut().serve(self.invocation.clone());
        self.set_store_limits();
        Some(idle.handle)
    }

    /// Ends the part of the call that needs the guest, which has returned. The instance is kept if the call
    /// has an owner, and is freed otherwise.
    pub(in crate::backend) fn finish<H: Any + Send>(mut self, handle: H) -> Returned {
        if let Some(lease) = self.lease {
            let guest = self.store.data_mut();
            let footprint = footprint(guest, &self.code);
            let principal = self.invocation.context.principal.clone();
            guest.serve(Arc::new(Invocation::new(GuestContext::idle(principal))));
            let idle = IdleInstance {
                store: self.store,
                code: self.code,
                folders: self.folders,
                handle,
            };
            lease.put_back(idle, footprint);
        } else {
            self.sandbox.free_and_renew(self.store, self.code);
        }
        Returned {
            invocation: self.invocation,
            _permits: self.permits,
        }
    }
}

fn footprint(guest: &mut Guest, code: &Prepared) -> Footprint {
    let mut places = guest.table.iter_mut().count().div_ceil(HANDLES_PER_PLACE);
    let required = match &code.linked {
        Linked::Component(component) => component.component().resources_required(),
        Linked::Module(module) => Some(module.module().resources_required()),
        Linked::Engine(_) => None,
    };
    if let Some(required) = required {
        places = places
            .max((required.num_memories as usize).div_ceil(MEMORIES_PER_PLACE))
            .max((required.num_tables as usize).div_ceil(TABLES_PER_PLACE));
    }
    Footprint {
        bytes: guest.memory.used(),
        places: places.max(1),
    }
}
