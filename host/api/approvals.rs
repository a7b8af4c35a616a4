//! Answering the calls that wait for approval. The executor creates and spends the approvals.

use super::Access;
use crate::base::error::{Error, ErrorKind};
use crate::model::{Approval, Permission};
use crate::store::{Verdict, block_on};

impl Access {
    /// The calls that wait for approval, oldest first. Needs [`Permission::Approve`].
    pub fn approvals(&self) -> Result<Vec<Approval>, Error> {
        self.require(Permission::Approve)?;
        block_on(self.host.0.executor.store.waiting_approvals())
    }

    /// Lets one identical retry of a waiting call run. Needs [`Permission::Approve`].
    pub fn approve(&self, id: &str) -> Result<Approval, Error> {
        self.answer(id, Verdict::Approve)
    }

    /// Refuses the next identical retry of a waiting call. Needs [`Permission::Approve`].
    pub fn deny(&self, id: &str) -> Result<Approval, Error> {
        self.answer(id, Verdict::Deny)
    }

    fn answer(&self, id: &str, verdict: Verdict) -> Result<Approval, Error> {
        self.require(Permission::Approve)?;
        let store = &self.host.0.executor.store;
        let operator = self.host.snapshot().operator.clone();
        if verdict == Verdict::Approve && !operator.lets_approve_own_calls(&self.principal) {
            let is_own = |approval: &Approval| {
                approval.id == id && approval.principal == self.principal.name()
            };
            if block_on(store.waiting_approvals())?.iter().any(is_own) {
                return Err(ErrorKind::Refused
                    .because("nobody may approve their own call here: ask someone else to"));
            }
        }
        block_on(store.answer_approval(id, verdict, &self.principal, operator.log))
    }
}
