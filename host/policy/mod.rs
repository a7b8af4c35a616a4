//! The rules of capabilities, grants and secrets.
//!
//! A manifest asks, the operator grants, and a plugin holds what is both asked for and granted. This
//! layer decides what that comes to. It does not know how a right is enforced, which is `backend`'s job.

mod capability;
mod command;
mod exposure;
mod grant;
mod personal;
mod reach;
mod redact;
mod restrictions;

pub(crate) use self::capability::Process;
pub(crate) use self::command::{GrantCommand, Purpose};
pub(crate) use self::exposure::Protected;
pub(crate) use self::reach::Reach;
pub(crate) use self::redact::Redactor;
