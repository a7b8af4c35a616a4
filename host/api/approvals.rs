//! Answering the calls that wait for approval. The executor creates and spends the approvals.

use super::Access;
use crate::base::error::Error;
use crate::model::{Approval, Permission};

impl Access {
    /// The calls that wait for approval, oldest first. Needs [`Permission::Approve`].
    pub fn approvals(&self) -> Result<Vec<Approval>, Error> {
        self.require(Permission::Approve)?;
        self.host.0.executor.state.waiting_approvals()
    }

    /// Lets one identical retry of a waiting call run. Needs [`Permission::Approve`].
    pub fn approve(&self, id: &str) -> Result<Approval, Error> {
        self.require(Permission::Approve)?;
        self.host
            .0
            .executor
            .state
            .decide_approval(&self.principal, id, true)
    }

    /// Refuses the next identical retry of a waiting call. Needs [`Permission::Approve`].
    pub fn deny(&self, id: &str) -> Result<Approval, Error> {
        self.require(Permission::Approve)?;
        self.host
            .0
            .executor
            .state
            .decide_approval(&self.principal, id, false)
    }
}
