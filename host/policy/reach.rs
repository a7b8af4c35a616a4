//! What a plugin's rights let it do to the world, from which its tools' risk and hints follow.

use super::capability::ALL;
use crate::model::{PluginRequest, Rights, Risk};

/// What a plugin can do. The default is that it only computes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Reach {
    /// It may change something. If not, the sandbox proves its tools read-only and safe to run side by side.
    pub(crate) has_effects: bool,
    /// It may reach beyond this machine.
    pub(crate) is_open_world: bool,
    /// The risk of a tool that may use all the plugin's rights.
    pub(crate) risk: Risk,
    /// The risk of a tool that the sandbox holds to reading.
    pub(crate) read_only_risk: Risk,
}

impl Reach {
    /// What a process outside the sandbox can do.
    pub(crate) const UNBOUNDED: Self = Self {
        has_effects: true,
        is_open_world: true,
        risk: Risk::High,
        read_only_risk: Risk::High,
    };

    /// What a plugin can do with `rights`. Without rights, what it could do if it got all it asks for.
    pub(crate) fn of(request: &PluginRequest, rights: Option<&Rights>) -> Self {
        let each = ALL.iter().map(|rules| rules.reach(request, rights));
        each.fold(Self::default(), Self::union)
    }

    /// Adds the risk of a plugin that this one may call.
    pub(crate) fn calling(self, dependency: Self) -> Self {
        self.union(Self {
            risk: dependency.risk,
            // A read-only call reaches only the dependency's read-only tools.
            read_only_risk: dependency.risk.min(Risk::Medium),
            ..Self::default()
        })
    }

    /// What either of the two can do.
    pub(crate) fn union(self, other: Self) -> Self {
        Self {
            has_effects: self.has_effects || other.has_effects,
            is_open_world: self.is_open_world || other.is_open_world,
            risk: self.risk.max(other.risk),
            read_only_risk: self.read_only_risk.max(other.read_only_risk),
        }
    }
}
