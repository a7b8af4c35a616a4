//! The rules of `http`: the origins that a plugin may send requests to.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use super::{Capability, Process, Proposal, check_count};
use crate::base::address::{AllowedAddresses, PrivateException};
use crate::base::document::KeyError;
use crate::base::origin::{Origin, OriginPattern};
use crate::model::{Capabilities, Grant, HttpRights, PluginRequest, Rights, Risk};
use crate::policy::command::GrantFlags;
use crate::policy::exposure::HostResource;
use crate::policy::{GrantCommand, Purpose, Reach};

pub(super) struct Http;

impl Capability for Http {
    fn validate(&self, asked: &Capabilities) -> Result<(), KeyError> {
        check_count("http", asked.http.len())
    }

    fn describe_request(&self, request: &PluginRequest) -> Vec<String> {
        request.capabilities.http.iter().map(describe).collect()
    }

    fn describe_grant(&self, grant: &Grant) -> Vec<String> {
        let describe = |pattern| format!("HTTP to {}", destination(pattern));
        let exceptions = grant.allow_private.iter().map(describe_exception);
        grant.http.iter().map(describe).chain(exceptions).collect()
    }

    fn unanswered(&self, request: &PluginRequest, grant: &Grant) -> Vec<String> {
        let asked = request.capabilities.http.iter();
        asked
            .filter(|pattern| !is_answered(pattern, grant))
            .map(describe)
            .collect()
    }

    fn propose(&self, proposal: &Proposal<'_>, grant: &mut Grant) -> Result<(), String> {
        let asked = &proposal.request.capabilities.http;
        if proposal.options.http.is_empty() {
            grant.http.clone_from(asked);
        }
        for chosen in &proposal.options.http {
            let pattern = chosen.parse()?;
            if !any_includes(asked, &pattern) {
                return Err(format!(
                    "its manifest does not ask for {pattern} under `capabilities.http`"
                ));
            }
            grant.http.push(pattern);
        }
        for chosen in &proposal.options.allow_private {
            let exception = chosen.parse()?;
            if !applies_to(&exception, &grant.http) {
                return Err(format!(
                    "`--allow-private {exception}` applies to none of the origins that it would be granted"
                ));
            }
            grant.allow_private.push(exception);
        }
        Ok(())
    }

    fn suggest(&self, command: &GrantCommand<'_>, flags: &mut GrantFlags) {
        let asked = &command.request.capabilities.http;
        let mut origins = Vec::new();
        if let Some(earlier) = command.earlier {
            origins = intersection(asked, &earlier.http);
            let shown = earlier.asked.as_ref().unwrap_or(command.request);
            let is_new =
                |pattern: &&OriginPattern| !any_includes(&shown.capabilities.http, pattern);
            origins.extend(asked.iter().filter(is_new).cloned());
        }
        if let Purpose::AllowOrigin(origin) = &command.purpose {
            origins.push(OriginPattern::Exact(origin.clone()));
        }

        if let Some(earlier) = command.earlier {
            let still_applies = |exception: &&PrivateException| applies_to(exception, &origins);
            let kept = earlier.allow_private.iter().filter(still_applies);
            flags.allow_private = kept.cloned().collect();
        }
        if let Purpose::AllowPrivate(origin) = &command.purpose {
            let name = OriginPattern::Exact(origin.clone());
            flags.allow_private.push(PrivateException::Names(name));
        }

        // A command with no `--http` grants exactly what is asked for.
        let is_what_is_asked = origins.iter().all(|pattern| asked.contains(pattern))
            && asked.iter().all(|pattern| origins.contains(pattern));
        if !is_what_is_asked {
            flags.origins = origins;
        }
    }

    fn resolve(
        &self,
        request: &PluginRequest,
        grant: &Grant,
        _: &Process<'_>,
        rights: &mut Rights,
    ) -> Result<(), String> {
        rights.http = HttpRights {
            asked: request.capabilities.http.clone(),
            granted: grant.http.clone(),
            allow_private: grant.allow_private.clone(),
        };
        Ok(())
    }

    fn reach(&self, request: &PluginRequest, rights: Option<&Rights>) -> Reach {
        let is_withheld = rights.is_some_and(|rights| rights.http.granted.is_empty());
        if request.capabilities.http.is_empty() || is_withheld {
            return Reach::default();
        }
        Reach {
            has_effects: true,
            is_open_world: true,
            risk: Risk::High,
            read_only_risk: Risk::Medium,
        }
    }

    fn granted_resources(&self, _: &Grant) -> Vec<HostResource> {
        Vec::new()
    }

    fn held_resources(&self, _: &Rights) -> Vec<HostResource> {
        Vec::new()
    }
}

impl HttpRights {
    pub(crate) fn grants_any_origin(&self) -> bool {
        !self.granted.is_empty()
    }

    pub(crate) fn asks_for(&self, origin: &Origin) -> bool {
        self.asked.iter().any(|pattern| pattern.matches(origin))
    }

    pub(crate) fn is_granted(&self, origin: &Origin) -> bool {
        any_grants(&self.granted, &OriginPattern::Exact(origin.clone()))
    }

    /// Whether the operator granted this very origin, and not only a pattern that matches it.
    pub(crate) fn is_granted_exactly(&self, origin: &Origin) -> bool {
        self.granted.contains(&OriginPattern::Exact(origin.clone()))
    }

    /// The addresses that the name in `origin` may lead to.
    pub(crate) fn allowed_addresses(&self, origin: &Origin) -> AllowedAddresses {
        let mut allowed = AllowedAddresses {
            named: self.named_addresses(origin),
            ..AllowedAddresses::default()
        };
        for exception in &self.allow_private {
            match exception {
                PrivateException::Names(names) => allowed.all_internal |= names.matches(origin),
                PrivateException::Range(range) => allowed.ranges.push(*range),
            }
        }
        allowed
    }

    /// The addresses that the grant names with the scheme and port of `origin`.
    fn named_addresses(&self, origin: &Origin) -> Vec<IpAddr> {
        let mut addresses = Vec::new();
        for pattern in &self.granted {
            let OriginPattern::Exact(named) = pattern else {
                continue;
            };
            if named.https != origin.https || named.port != origin.port {
                continue;
            }
            if named.is_localhost() {
                addresses.push(Ipv4Addr::LOCALHOST.into());
                addresses.push(Ipv6Addr::LOCALHOST.into());
            }
            addresses.extend(named.address());
        }
        addresses
    }
}

fn describe(pattern: &OriginPattern) -> String {
    format!("make HTTP requests to {}", destination(pattern))
}

fn describe_exception(exception: &PrivateException) -> String {
    match exception {
        PrivateException::Names(names) => {
            format!("private and loopback addresses, where {names} leads to them")
        }
        PrivateException::Range(range) => {
            format!("the private addresses in {range}, where any granted name leads to them")
        }
    }
}

/// Whether `exception` can make a difference to a request to one of `origins`.
fn applies_to(exception: &PrivateException, origins: &[OriginPattern]) -> bool {
    origins.iter().any(|origin| match exception {
        PrivateException::Names(names) => origin.includes(names) || names.includes(origin),
        PrivateException::Range(_) => true,
    })
}

fn destination(pattern: &OriginPattern) -> String {
    match pattern {
        OriginPattern::Any => "any public address".to_owned(),
        pattern => pattern.to_string(),
    }
}

/// A plugin can work with fewer origins than it asked for, if that was the operator's choice.
fn is_answered(pattern: &OriginPattern, grant: &Grant) -> bool {
    if any_grants(&grant.http, pattern) {
        return true;
    }
    match &grant.asked {
        Some(shown) => any_grants(&shown.capabilities.http, pattern),
        // A grant that was written by hand shows the choice by giving some part of the pattern.
        None => grant.http.iter().any(|granted| pattern.includes(granted)),
    }
}

fn any_grants(patterns: &[OriginPattern], wanted: &OriginPattern) -> bool {
    patterns.iter().any(|pattern| pattern.grants(wanted))
}

fn any_includes(patterns: &[OriginPattern], wanted: &OriginPattern) -> bool {
    patterns.iter().any(|pattern| pattern.includes(wanted))
}

/// The origins that are both asked for and granted.
fn intersection(asked: &[OriginPattern], granted: &[OriginPattern]) -> Vec<OriginPattern> {
    let granted_whole = asked.iter().filter(|pattern| any_grants(granted, pattern));
    let granted_parts = granted
        .iter()
        .filter(|pattern| !asked.contains(pattern) && any_includes(asked, pattern));
    granted_whole.chain(granted_parts).cloned().collect()
}
