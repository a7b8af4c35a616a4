//! Who holds each connection, and which one makes way when the server has too many.
//!
//! A request with a token claims its connection for its principal, until the next request or the close.
//! Each principal can claim only a fair share, and some connections cannot be claimed at all. At the
//! limit, a new connection displaces the oldest unclaimed one. So whatever other clients do, there is
//! room to show a token, to ask for `/healthz`, and to disable a tool.

use std::collections::HashMap;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::error::{ApiError, ApiErrorCode};
use crate::base::overload;
use crate::model::{Pool, Principal, Sharing};

/// Names an open connection. Each request has its connection's id among its extensions.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct ConnectionId(u64);

/// What a request wants its connection for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum RequestKind {
    /// A request that is refused if its principal has no share left.
    Ordinary,
    /// A stream of notifications, which stays open for ever. These get less than the whole share, so
    /// that clients with the same token can still make calls.
    Stream,
    /// Administration, or ending a call or a session. Without a share, it is served unclaimed.
    Urgent,
}

/// The open connections of one server.
pub(super) struct Occupancy(Mutex<Table>);

struct Table {
    open: HashMap<ConnectionId, Connection>,
    claims: Pool,
    /// The claims that are for streams.
    streams: Pool,
    /// Counts up with each connection and each request, to tell which is older.
    clock: u64,
}

struct Connection {
    claim: Option<Claim>,
    /// When it was opened, or its last request began.
    last_used: u64,
    displaced: CancellationToken,
}

struct Claim {
    principal: Principal,
    kind: RequestKind,
}

impl Occupancy {
    /// A table for at most `limit` connections. An eighth of them cannot be claimed.
    pub(super) fn new(limit: usize) -> Self {
        let claimable = limit - limit.div_ceil(8);
        Self(Mutex::new(Table {
            open: HashMap::new(),
            claims: Pool::new(claimable, Sharing::Everyone),
            streams: Pool::new(limit * 3 / 4, Sharing::Everyone),
            clock: 0,
        }))
    }

    /// Adds a connection, which must close at once if `displaced` is cancelled.
    pub(super) fn open(&self, displaced: CancellationToken) -> ConnectionId {
        let mut table = self.0.lock();
        let now = table.tick();
        let connection = Connection {
            claim: None,
            last_used: now,
            displaced,
        };
        table.open.insert(ConnectionId(now), connection);
        ConnectionId(now)
    }

    /// Ends any claim on a connection, because its next request has come or no more will.
    pub(super) fn release(&self, id: ConnectionId) {
        self.0.lock().release(id);
    }

    pub(super) fn close(&self, id: ConnectionId) {
        let mut table = self.0.lock();
        table.release(id);
        table.open.remove(&id);
    }

    /// Claims a released connection for `principal`, or says that its request must be refused.
    pub(super) fn claim(
        &self,
        id: ConnectionId,
        principal: &Principal,
        kind: RequestKind,
    ) -> Result<(), ApiError> {
        let claimed = self.0.lock().claim(id, principal, kind);
        match claimed {
            Err(limit) if kind != RequestKind::Urgent => {
                overload::report(principal.name(), limit);
                Err(ApiErrorCode::Busy.because(format_args!(
                    "this caller has too many {limit}: close some, or try again shortly"
                )))
            }
            _ => Ok(()),
        }
    }

    /// Tells the unclaimed connection that was used longest ago to close.
    ///
    /// At the limit there is always one, unless a connection is closing already.
    pub(super) fn displace_one(&self) {
        let Some(oldest) = self.0.lock().remove_oldest_unclaimed() else {
            return;
        };
        oldest.displaced.cancel();
        overload::report(Principal::ANONYMOUS, "connections without a token");
    }
}

impl Table {
    /// The error is the name of the limit that is in the way.
    fn claim(
        &mut self,
        id: ConnectionId,
        principal: &Principal,
        kind: RequestKind,
    ) -> Result<(), &'static str> {
        // A connection that is not listed has just been displaced.
        let connection = self.open.get_mut(&id).ok_or("connections")?;
        self.claims.check(principal, 1).or(Err("connections"))?;
        if kind == RequestKind::Stream {
            self.streams.try_take(principal, 1).or(Err("MCP streams"))?;
        }
        self.claims.take(principal, 1);
        connection.claim = Some(Claim {
            principal: principal.clone(),
            kind,
        });
        Ok(())
    }

    fn release(&mut self, id: ConnectionId) {
        let now = self.tick();
        let Some(connection) = self.open.get_mut(&id) else {
            return;
        };
        connection.last_used = now;
        let Some(claim) = connection.claim.take() else {
            return;
        };
        self.claims.give_back(&claim.principal, 1);
        if claim.kind == RequestKind::Stream {
            self.streams.give_back(&claim.principal, 1);
        }
    }

    fn remove_oldest_unclaimed(&mut self) -> Option<Connection> {
        let connections = self.open.iter();
        let (&id, _) = connections
            .filter(|(_, connection)| connection.claim.is_none())
            .min_by_key(|(_, connection)| connection.last_used)?;
        self.open.remove(&id)
    }

    fn tick(&mut self) -> u64 {
        self.clock += 1;
        self.clock
    }
}
