//! A host as one principal may use it.
//!
//! This file has the handle and its calls. Its other methods are grouped by subject in `tools`,
//! `switches`, `config`, `approvals` and `audit`.

use futures_util::{Stream, TryStreamExt as _};

use super::{Host, Reply};
use crate::base::budget::Account;
use crate::base::error::{Error, ErrorKind};
use crate::model::{Call, CallResult, Permission, Principal};

/// A [`Host`] as one principal may use it. Cheap to clone.
///
/// Every method applies the principal's rights. A tool that the principal may not call is left out
/// of listings, and a method that needs a [`Permission`] fails with [`ErrorKind::Refused`] without
/// it. So a front end only has to find out who is asking, and translate.
///
/// ```
/// # use toolbay::{Call, Host, ToolFilter};
/// # async fn serve(host: Host, token: &str) -> Result<(), Box<dyn std::error::Error>> {
/// let principal = host.authenticate(token).ok_or("unknown token")?;
/// let access = host.access(principal);
/// let found = access.search("add numbers", 1, &ToolFilter::all())?;
/// let tool = found.first().ok_or("no such tool")?;
/// let result = access.call(Call::new(&tool.name, serde_json::json!({ "a": 2, "b": 3 }))).await;
/// # Ok(()) }
/// ```
///
/// Each call has the rights that the operator file gives when the call starts. The other methods keep
/// the rights from when the handle was made, so take one for each request, or use [`Access::refresh`].
/// Methods that are not `async` may wait for the disk.
#[derive(Clone, Debug)]
pub struct Access {
    pub(super) host: Host,
    pub(super) principal: Principal,
}

impl Host {
    /// This host as `principal` may use it.
    pub fn access(&self, principal: Principal) -> Access {
        Access {
            host: self.clone(),
            principal,
        }
    }
}

impl Access {
    /// Whose rights apply.
    pub fn principal(&self) -> &Principal {
        &self.principal
    }

    /// The permissions that the principal has. The operator has them all.
    pub fn permissions(&self) -> Vec<Permission> {
        Permission::ALL
            .into_iter()
            .filter(|permission| self.principal.has(*permission))
            .collect()
    }

    /// The same principal, with the rights that the operator file gives it now.
    ///
    /// It is refused if the file no longer names the principal. A principal that is not from the file,
    /// such as the operator or one made by [`Principal::new`], stays as it is.
    pub fn refresh(&self) -> Result<Self, Error> {
        match self.host.snapshot().operator.refresh(&self.principal) {
            Ok(principal) => Ok(self.host.access(principal)),
            Err(reason) => Err(ErrorKind::Refused.because(reason)),
        }
    }

    /// Runs a tool as [`Host::call`] does, as this principal, whichever one `call` names.
    pub fn call(&self, call: Call) -> impl Future<Output = CallResult> + Send {
        self.host.call(call.principal(self.principal.clone()))
    }

    /// Runs the calls as [`Host::batch`] does, as this principal, whichever ones they name.
    pub async fn batch(&self, calls: Vec<Call>) -> Vec<CallResult> {
        let as_principal = |call: Call| call.principal(self.principal.clone());
        self.host
            .batch(calls.into_iter().map(as_principal).collect())
            .await
    }

    /// Like [`Self::call`], for a front end that writes the result out at once: see [`Host::call_reserved`].
    pub(crate) fn call_reserved(&self, call: Call) -> impl Future<Output = CallResult> + Send {
        self.host
            .call_reserved(call.principal(self.principal.clone()))
    }

    /// Like [`Self::batch`], but gives replies while calls are still arriving. An `Err` is the result
    /// of a call that could not be read, and keeps its place in the order.
    pub(crate) fn batch_stream<S>(&self, calls: S) -> impl Stream<Item = Reply> + Send + use<S>
    where
        S: Stream<Item = Result<Call, Box<CallResult>>> + Send,
    {
        let principal = self.principal.clone();
        let calls = calls.map_ok(move |call| call.principal(principal.clone()));
        let access = self.clone();
        self.host.run_batch(calls, move |result| {
            let access = access.clone();
            async move { access.reply(result).await }
        })
    }

    /// The principal's part of the host's memory budget.
    pub(crate) fn account(&self) -> Account<'_> {
        self.host.buffers().account(self.principal.name())
    }

    /// Fails unless the principal has `permission`.
    pub(crate) fn require(&self, permission: Permission) -> Result<(), Error> {
        self.principal.require(permission)
    }
}
