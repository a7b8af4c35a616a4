//! Every limit that an operator can change, with its default.
//!
//! A limit on one call also has a ceiling, which is the most that a manifest may raise it to.

use std::num::NonZeroU16;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::units::{GIB, KIB, MIB, Rate, Size, Span};

/// Declares each limit once, for both [`Limits`] and [`LimitChanges`].
///
/// `rate` is handled by hand, because it has no default and rates have no plain order.
macro_rules! limits {
    ($($(#[$doc:meta])* $name:ident: $type:ty = $default:expr, at most $ceiling:expr;)*) => {
        /// The limits in force for one call.
        #[derive(Clone, Copy, Debug, PartialEq, Serialize)]
        pub(crate) struct Limits {
            $(pub(crate) $name: $type,)*
            pub(crate) rate: Option<Rate>,
        }

        /// Limits as a file sets them. What it leaves out stays as it was.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
        #[schemars(rename = "Limits")]
        pub(crate) struct LimitChanges {
            $($(#[$doc])* pub(crate) $name: Option<$type>,)*
            /// Calls that may start in a period.
            pub(crate) rate: Option<Rate>,
        }

        impl LimitChanges {
            /// These changes, with `fallback` for the keys left out.
            pub(crate) fn or(self, fallback: &Self) -> Self {
                Self { $($name: self.$name.or(fallback.$name),)* rate: self.rate.or(fallback.rate) }
            }

            /// These changes, less the keys that `other` sets.
            pub(crate) fn without(self, other: &Self) -> Self {
                Self {
                    $($name: self.$name.filter(|_| other.$name.is_none()),)*
                    rate: self.rate.filter(|_| other.rate.is_none()),
                }
            }
        }

        impl Limits {
            /// The limits where no file sets any.
            pub(crate) const DEFAULT: Self = Self { $($name: $default,)* rate: None };
            /// The most that a manifest may ask for, where the operator file sets no ceiling.
            pub(crate) const CEILINGS: Self = Self { $($name: $ceiling,)* rate: None };

            /// These limits, with each one that `changes` sets replaced.
            pub(crate) fn with(self, changes: &LimitChanges) -> Self {
                Self {
                    $($name: changes.$name.unwrap_or(self.$name),)*
                    rate: changes.rate.or(self.rate),
                }
            }

            /// Lowers each limit to its ceiling, and calls `lowered` with the key and the new value.
            pub(crate) fn clamped(mut self, ceilings: &Self, mut lowered: impl FnMut(&str, String)) -> Self {
                $(if self.$name > ceilings.$name {
                    self.$name = ceilings.$name;
                    lowered(stringify!($name), ceilings.$name.to_string());
                })*
                if let Some(ceiling) = ceilings.rate {
                    match self.rate {
                        Some(rate) if rate.per_second() > ceiling.per_second() => {
                            self.rate = Some(ceiling);
                            lowered("rate", ceiling.to_string());
                        }
                        Some(_) => {}
                        None => self.rate = Some(ceiling),
                    }
                }
                self
            }

            /// Raises each limit to the one in `other`, except for the rate, which stays.
            pub(crate) fn at_least(self, other: &Self) -> Self {
                Self { $($name: self.$name.max(other.$name),)* rate: self.rate }
            }
        }
    };
}

const fn count(count: u16) -> NonZeroU16 {
    NonZeroU16::new(count).expect("a default count is above zero")
}

limits! {
    /// Time for one call, waiting for its turn included.
    timeout: Span = Span::seconds(30), at most Span::seconds(300);
    /// All of a call's memories and tables together.
    memory: Size = Size(256 * MIB), at most Size(GIB);
    /// The arguments, as JSON.
    arguments: Size = Size(4 * MIB), at most Size(4 * MIB);
    /// The output with its messages and media.
    output: Size = Size(4 * MIB), at most Size(16 * MIB);
    /// Bytes written to granted folders. Each new file, folder or link counts as 4KiB.
    writes: Size = Size(64 * MIB), at most Size(GIB);
    /// HTTP bodies, sent and received together. Each request counts as 16KiB.
    transfer: Size = Size(32 * MIB), at most Size(256 * MIB);
    /// Log lines, progress and stderr together. The rest is dropped.
    logs: Size = Size(64 * KIB), at most Size(MIB);
    /// Files, streams and requests open at once.
    handles: NonZeroU16 = count(256), at most count(1024);
    /// Calls that may run at once.
    concurrency: NonZeroU16 = count(32), at most count(64);
}

/// Limits on the calls of one principal. The calls that tools make for it do not count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct PrincipalLimits {
    /// Calls that it may start in a period.
    pub(crate) rate: Option<Rate>,
    /// Calls that it may run at once. Any more wait for their turn.
    pub(crate) concurrency: Option<NonZeroU16>,
}

/// Limits on the host as a whole.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct HostLimits {
    /// Memory that all running calls and kept instances share. Read at start.
    pub(crate) memory: Size,
    /// The host's own memory for requests, outputs and unread replies, at their size once parsed. Read at start.
    pub(crate) buffers: Size,
    /// Calls that may run at once. Read at start.
    pub(crate) calls: NonZeroU16,
    /// Calls that may wait for their turn; one with large arguments counts once for each 256KiB. Read at start.
    pub(crate) queue: NonZeroU16,
    /// Instances that are kept between calls. A large one counts as several. Read at start.
    pub(crate) kept_instances: NonZeroU16,
    /// How long an instance is kept without a call. Read at start.
    pub(crate) kept_timeout: Span,
    /// One manifest file.
    pub(crate) manifest: Size,
    /// One component file.
    pub(crate) component: Size,
    /// One npm package, with its `node_modules`.
    pub(crate) package: Size,
    /// Time to compile one component. Read at start.
    pub(crate) compile_timeout: Span,
    /// Memory to compile one component. Read at start.
    pub(crate) compile_memory: Size,
    /// Compiled components kept in memory; the least recently used goes first. Read at start.
    pub(crate) loaded_components: NonZeroU16,
    /// Compiled code kept on disk; the oldest goes first. Read at start.
    pub(crate) cache: Size,
    /// How long a call waits for approval, and an approval for its call.
    pub(crate) approval_timeout: Span,
    /// How long calls go on under the last known settings while a PostgreSQL state cannot be reached.
    pub(crate) state_grace: Span,
}

impl HostLimits {
    /// How deep calls may nest.
    pub(crate) const NESTING: u16 = 8;

    /// How many nested calls may run at once, besides `calls`.
    ///
    /// One principal's fair share of them has room for a chain of the full depth.
    pub(crate) fn nested_calls(&self) -> u16 {
        self.calls.get().max(Self::NESTING * 4 / 3)
    }
}

impl Default for HostLimits {
    fn default() -> Self {
        Self {
            memory: Size(2 * GIB),
            buffers: Size(384 * MIB),
            calls: count(64),
            queue: count(1024),
            kept_instances: count(64),
            kept_timeout: Span::seconds(600),
            manifest: Size(MIB),
            component: Size(128 * MIB),
            package: Size(GIB),
            compile_timeout: Span::seconds(300),
            compile_memory: Size(4 * GIB),
            loaded_components: count(128),
            cache: Size(4 * GIB),
            approval_timeout: Span::seconds(900),
            state_grace: Span::seconds(60),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clamping_names_what_it_lowered() {
        let asked = LimitChanges {
            timeout: Some(Span::seconds(3600)),
            rate: "10/s".parse().ok(),
            ..LimitChanges::default()
        };
        let ceilings = Limits {
            rate: "1/s".parse().ok(),
            ..Limits::CEILINGS
        };
        let mut lowered = Vec::new();
        let limits = Limits::DEFAULT
            .with(&asked)
            .clamped(&ceilings, |key, to| lowered.push(format!("{key} {to}")));
        assert_eq!(lowered, ["timeout 5min", "rate 1/s"]);
        assert_eq!(
            (limits.timeout, limits.rate),
            (ceilings.timeout, ceilings.rate)
        );
    }
}
