//! The limits of each principal, plugin and tool: the rates that a call pays, and the pools that it needs.
//!
//! Gates outlast reloads, so that calls of an old and a new version still take turns, and so that an
//! edit refills no allowance. Each call brings its gates up to date with the limits in force.

use std::collections::HashMap;

use super::Refusal;
use super::rate::TokenBucket;
use super::scheduler::{Needs, PoolId, Scheduler};
use crate::base::name::Name;
use crate::base::units::Rate;
use crate::catalog::Tool;
use crate::model::{Limits, Pool, PrincipalLimits, Sharing};

/// The gates of all that has been called, and of the operator file's principals that have called.
pub(super) struct Gates {
    sharing: Sharing,
    gates: HashMap<Owner, Gate>,
}

/// Whose limits a gate applies.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Owner {
    Principal(Name),
    Plugin(Name),
    Tool(Name),
}

struct Gate {
    owner: Owner,
    /// One unit for each call that may run.
    running: PoolId,
    /// The one unit that a plugin's calls take turns with, if they are not concurrency-safe.
    serial: Option<PoolId>,
    bucket: Option<TokenBucket>,
}

impl Gates {
    pub(super) fn new(sharing: Sharing) -> Self {
        Self {
            sharing,
            gates: HashMap::new(),
        }
    }

    /// Pays a principal's rate, and gives the pool that holds it to its `concurrency`.
    pub(super) fn pass_principal(
        &mut self,
        scheduler: &mut Scheduler,
        name: &Name,
        limits: PrincipalLimits,
    ) -> Result<PoolId, Refusal> {
        // Calls are counted even without a limit, so that one which is set later finds those that are running.
        let concurrency = limits.concurrency.map_or(u16::MAX, u16::from);
        let gate = self.find(scheduler, Owner::Principal(name.clone()), concurrency);
        gate.pay(limits.rate)?;
        Ok(gate.running)
    }

    /// Pays the rates of `tool` and its plugin, and gives the pools that they limit a call with.
    pub(super) fn pass_tool(
        &mut self,
        scheduler: &mut Scheduler,
        tool: &Tool,
    ) -> Result<Needs, Refusal> {
        let own = &tool.policy.limits;
        let shared = &tool.policy.plugin_limits;
        let mut needs = Needs::default();

        if own.concurrency != shared.concurrency || own.rate != shared.rate {
            let owner = Owner::Tool(tool.name().clone());
            let gate = self.find(scheduler, owner, own.concurrency.get());
            gate.pay(own.rate)?;
            needs.tool = Some(gate.running);
        }

        // Where a tool's own limit is higher than its plugin's, the plugin's does not hold it.
        let owner = Owner::Plugin(tool.resolved.plugin.name.clone());
        let gate = self.find(scheduler, owner, shared.concurrency.get());
        gate.pay(shared.rate.filter(|rate| !allows_more(own, *rate)))?;
        if own.concurrency <= shared.concurrency {
            needs.plugin = Some(gate.running);
        }
        if !tool.policy.concurrency_safe {
            let new_pool = || scheduler.add_pool(Pool::new(1, Sharing::Nobody));
            needs.serial = Some(*gate.serial.get_or_insert_with(new_pool));
        }
        Ok(needs)
    }

    /// The gate of `owner`, made or resized for `concurrency`.
    fn find(&mut self, scheduler: &mut Scheduler, owner: Owner, concurrency: u16) -> &mut Gate {
        let sharing = match owner {
            Owner::Principal(_) => Sharing::Nobody,
            Owner::Plugin(_) | Owner::Tool(_) => self.sharing,
        };
        let gate = self.gates.entry(owner).or_insert_with_key(|owner| Gate {
            owner: owner.clone(),
            running: scheduler.add_pool(Pool::new(concurrency.into(), sharing)),
            serial: None,
            bucket: None,
        });
        scheduler.resize(gate.running, concurrency.into());
        gate
    }
}

impl Gate {
    fn pay(&mut self, rate: Option<Rate>) -> Result<(), Refusal> {
        let Some(rate) = rate else { return Ok(()) };
        let bucket = self.bucket.get_or_insert_with(|| TokenBucket::full(rate));
        bucket.take(rate).map_err(|error| {
            let limit = match &self.owner {
                Owner::Principal(name) => format!("its rate (`principals.{name}.limits.rate`)"),
                Owner::Plugin(name) | Owner::Tool(name) => {
                    format!("the rate of `{name}` (`limits.rate`)")
                }
            };
            Refusal { limit, error }
        })
    }
}

/// Whether `limits` has a rate, and a higher one than `rate`.
fn allows_more(limits: &Limits, rate: Rate) -> bool {
    limits
        .rate
        .is_some_and(|own| own.per_second() > rate.per_second())
}
