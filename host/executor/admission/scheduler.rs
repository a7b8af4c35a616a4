//! Handing out turns to run, fairly among principals.
//!
//! A call needs one unit from each of several pools, such as a slot of the host's and one of its
//! plugin's. It gets them all at once or none, so a waiting call holds nothing that another could use.
//! When a turn ends, the principals that wait are served in rotation, and each one's calls in order.
//!
//! Between two operations, no waiting call could start. A call that arrives and finds room therefore
//! passes nobody by.

use std::collections::BTreeMap;

use tokio::sync::oneshot;

use crate::model::{Pool, Principal};

/// Names one of a scheduler's pools.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct PoolId(usize);

/// The pools that a call needs a unit of. Each is a limit that applies to it.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Needs {
    pub(super) host: Option<PoolId>,
    pub(super) callers: Option<PoolId>,
    pub(super) principal: Option<PoolId>,
    pub(super) plugin: Option<PoolId>,
    pub(super) serial: Option<PoolId>,
    pub(super) tool: Option<PoolId>,
}

impl Needs {
    fn pools(self) -> impl Iterator<Item = usize> {
        let Self {
            host,
            callers,
            principal,
            plugin,
            serial,
            tool,
        } = self;
        let needed = [host, callers, principal, plugin, serial, tool];
        needed.into_iter().flatten().map(|PoolId(index)| index)
    }
}

/// A point in the order of a scheduler's events. Lower is earlier.
pub(super) type Ticket = u64;

/// The pools, and the calls that wait for them.
#[derive(Default)]
pub(super) struct Scheduler {
    pools: Vec<Pool>,
    /// None of these is empty.
    lines: Vec<Line>,
    last_ticket: Ticket,
}

/// The waiting calls of one principal that have the same needs. If the first cannot start, none can.
struct Line {
    principal: Principal,
    needs: Needs,
    /// The principal's place in the rotation, which is the same in all its lines.
    rotation: Ticket,
    calls: BTreeMap<Ticket, oneshot::Sender<()>>,
}

impl Scheduler {
    pub(super) fn add_pool(&mut self, pool: Pool) -> PoolId {
        self.pools.push(pool);
        PoolId(self.pools.len() - 1)
    }

    pub(super) fn pool(&self, id: PoolId) -> &Pool {
        &self.pools[id.0]
    }

    /// Changes a pool's capacity. The calls that are running count against the new one.
    pub(super) fn resize(&mut self, id: PoolId, capacity: usize) {
        if self.pool(id).capacity() != capacity {
            self.pools[id.0].resize(capacity);
            self.start_waiting_calls();
        }
    }

    /// Begins a turn if every pool has room, and says whether it did.
    pub(super) fn try_start(&mut self, principal: &Principal, needs: Needs) -> bool {
        let has_room = self.has_room(principal, needs);
        if has_room {
            self.take(principal, needs);
        }
        has_room
    }

    /// Puts a call in line. `started` is told when its turn has begun.
    pub(super) fn enqueue(
        &mut self,
        principal: &Principal,
        needs: Needs,
        started: oneshot::Sender<()>,
    ) -> Ticket {
        let ticket = self.next_ticket();
        if let Some(index) = self.find_line(principal, needs) {
            self.lines[index].calls.insert(ticket, started);
            return ticket;
        }
        let other_line = self.lines.iter().find(|line| line.belongs_to(principal));
        let rotation = other_line.map_or(ticket, |line| line.rotation);
        self.lines.push(Line {
            principal: principal.clone(),
            needs,
            rotation,
            calls: BTreeMap::from([(ticket, started)]),
        });
        ticket
    }

    /// Takes a call out of its line, and says whether it was still there. If not, its turn has begun.
    pub(super) fn dequeue(&mut self, principal: &Principal, needs: Needs, ticket: Ticket) -> bool {
        let Some(index) = self.find_line(principal, needs) else {
            return false;
        };
        let was_waiting = self.lines[index].calls.remove(&ticket).is_some();
        self.remove_if_empty(index);
        was_waiting
    }

    /// Ends a turn, and begins those that this makes room for.
    pub(super) fn finish(&mut self, principal: &Principal, needs: Needs) {
        for index in needs.pools() {
            self.pools[index].give_back(principal, 1);
        }
        // Where calls run one at a time, this lets a newcomer wait for only the call that was running.
        self.move_to_back(principal);
        self.start_waiting_calls();
    }

    fn start_waiting_calls(&mut self) {
        while let Some(index) = self.next_line() {
            let line = &mut self.lines[index];
            let principal = line.principal.clone();
            let needs = line.needs;
            if let Some((_, started)) = line.calls.pop_first() {
                // A call that has just stopped listening ends this turn when it finds its line without it.
                _ = started.send(());
                self.take(&principal, needs);
            }
            self.remove_if_empty(index);
            self.move_to_back(&principal);
        }
    }

    /// The line whose first call is the next to start, if any can.
    fn next_line(&self) -> Option<usize> {
        let lines = self.lines.iter().enumerate();
        let (index, _) = lines
            .filter(|(_, line)| self.has_room(&line.principal, line.needs))
            .min_by_key(|(_, line)| (line.rotation, line.calls.keys().next()))?;
        Some(index)
    }

    fn has_room(&self, principal: &Principal, needs: Needs) -> bool {
        needs
            .pools()
            .all(|index| self.pools[index].check(principal, 1).is_ok())
    }

    fn take(&mut self, principal: &Principal, needs: Needs) {
        for index in needs.pools() {
            self.pools[index].take(principal, 1);
        }
    }

    fn move_to_back(&mut self, principal: &Principal) {
        let back = self.next_ticket();
        for line in &mut self.lines {
            if line.belongs_to(principal) {
                line.rotation = back;
            }
        }
    }

    fn find_line(&self, principal: &Principal, needs: Needs) -> Option<usize> {
        self.lines
            .iter()
            .position(|line| line.needs == needs && line.belongs_to(principal))
    }

    fn remove_if_empty(&mut self, index: usize) {
        if self.lines[index].calls.is_empty() {
            self.lines.swap_remove(index);
        }
    }

    fn next_ticket(&mut self) -> Ticket {
        self.last_ticket += 1;
        self.last_ticket
    }
}

impl Line {
    fn belongs_to(&self, principal: &Principal) -> bool {
        self.principal.name() == principal.name()
    }
}
