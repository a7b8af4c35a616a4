//! The rules of `secrets`: values that the host adds to a plugin's requests, and the plugin never holds.

use http::{HeaderName, HeaderValue};

use super::env::check_variable_name;
use super::{Capability, Process, Proposal, check_chosen_names, check_count, manifest_key};
use crate::base::document::KeyError;
use crate::base::name::Name;
use crate::base::paths::absolute;
use crate::base::secret::SecretSource;
use crate::base::text::excerpt;
use crate::model::{
    Capabilities, Config, Grant, HeldSecret, Holder, Placement, PluginRequest, Rights, Risk,
    SecretGrant, SecretUse,
};
use crate::policy::command::GrantFlags;
use crate::policy::exposure::HostResource;
use crate::policy::{GrantCommand, Purpose, Reach};

/// What a plugin reads in the place where it expects to find a secret.
const PLACEHOLDER: &str = "added-by-toolbay";

/// These headers steer a request or are echoed by design, so a secret in one of them would leak.
const UNSAFE_HEADERS: [&str; 6] = [
    "host",
    "connection",
    "content-length",
    "transfer-encoding",
    "upgrade",
    "origin",
];

pub(super) struct Secrets;

impl Capability for Secrets {
    fn validate(&self, asked: &Capabilities) -> Result<(), KeyError> {
        check_count("secrets", asked.secrets.len())?;
        for (name, usage) in &asked.secrets {
            let refuse = |message: String| manifest_key("secrets").key(name).error(message);
            usage.placement().map_err(refuse)?;
            if let Some(variable) = &usage.env {
                check_variable_name(variable).map_err(refuse)?;
                if asked.env.contains(variable) {
                    return Err(refuse(format!(
                        "`{variable}` is under `capabilities.env` too, which would hand the tool the secret itself: remove it there"
                    )));
                }
            }
            let origin = &usage.origin;
            if !asked.http.iter().any(|pattern| pattern.matches(origin)) {
                return Err(refuse(format!(
                    "`{origin}` is not under `capabilities.http`: add it there"
                )));
            }
        }
        Ok(())
    }

    fn describe_request(&self, request: &PluginRequest) -> Vec<String> {
        request.capabilities.secrets.iter().map(describe).collect()
    }

    fn describe_grant(&self, grant: &Grant) -> Vec<String> {
        let mut terms = Vec::new();
        for (name, secret) in &grant.secrets {
            for (holder, source) in secret.holders() {
                let callers = match holder {
                    Holder::Principal(principal) => format!(", for `{}`", excerpt(&principal)),
                    Holder::Role(role) => format!(", for the role `{}`", excerpt(&role)),
                    Holder::Anyone => String::new(),
                };
                terms.push(format!(
                    "`{name}` from {source}, added to its requests to {}{callers}",
                    secret.origin
                ));
            }
        }
        terms
    }

    /// A plugin cannot work without one of its secrets, and an update cannot send one elsewhere.
    fn unanswered(&self, request: &PluginRequest, grant: &Grant) -> Vec<String> {
        let is_granted = |name: &Name, usage: &SecretUse| {
            grant.secrets.get(name).is_some_and(|granted| {
                granted.origin == usage.origin && granted.usage().placement() == usage.placement()
            })
        };
        let asked = request.capabilities.secrets.iter();
        asked
            .filter(|(name, usage)| !is_granted(name, usage))
            .map(describe)
            .collect()
    }

    fn propose(&self, proposal: &Proposal<'_>, grant: &mut Grant) -> Result<(), String> {
        let asked = &proposal.request.capabilities.secrets;
        let chosen = &proposal.options.secrets;
        let chosen: Vec<_> = chosen
            .iter()
            .map(|(key, source)| (split_holder(key), source))
            .collect();
        check_chosen_names(
            "secret",
            chosen.iter().map(|((name, _), _)| name),
            asked.keys(),
        )?;

        for (name, usage) in asked {
            let earlier = reusable(name, usage, proposal.earlier);
            let mut secret = SecretGrant {
                from: earlier.and_then(|earlier| earlier.from.clone()),
                principals: earlier
                    .map(|earlier| earlier.principals.clone())
                    .unwrap_or_default(),
                roles: earlier
                    .map(|earlier| earlier.roles.clone())
                    .unwrap_or_default(),
                origin: usage.origin.clone(),
                header: usage.header.clone(),
                prefix: None,
                query: usage.query.clone(),
            };
            for ((_, holder), source) in chosen.iter().filter(|((chosen, _), _)| **chosen == **name)
            {
                let source = parse_source(source)
                    .map_err(|error| format!("the secret `{name}`: {error}"))?;
                match holder {
                    Holder::Principal(principal) => {
                        secret.principals.insert(principal.clone(), source)
                    }
                    Holder::Role(role) => secret.roles.insert(role.clone(), source),
                    Holder::Anyone => secret.from.replace(source),
                };
            }
            if secret.sources().next().is_none() {
                return Err(format!(
                    "it asks for the secret `{name}`: add `--secret {name}=env:VARIABLE`, \
                     `--secret {name}=file:PATH`, or `--secret {name}=-` to type it"
                ));
            }
            grant.secrets.insert(name.clone(), secret);
        }
        Ok(())
    }

    fn suggest(&self, command: &GrantCommand<'_>, flags: &mut GrantFlags) {
        if command.purpose != Purpose::SupplyMissing {
            return;
        }
        for (name, usage) in &command.request.capabilities.secrets {
            let earlier = reusable(name, usage, command.earlier);
            if earlier.is_none_or(|earlier| earlier.sources().all(|source| source.read().is_err()))
            {
                flags.secrets.push(name.clone());
            }
        }
    }

    fn resolve(
        &self,
        request: &PluginRequest,
        grant: &Grant,
        _: &Process<'_>,
        rights: &mut Rights,
    ) -> Result<(), String> {
        for (name, usage) in &request.capabilities.secrets {
            let Some(granted) = grant.secrets.get(name) else {
                continue;
            };
            let placement = granted.usage().placement()?;
            let prefix = granted.prefix.as_ref().or(usage.prefix.as_ref());
            let mut by_holder: Vec<_> = granted
                .holders()
                .map(|(holder, source)| (holder, source.read()))
                .collect();
            // One caller's missing secret must not stop the others.
            let readable = by_holder
                .iter()
                .rev()
                .map(|(_, value)| value.clone())
                .reduce(Result::or);
            if granted.principals.is_empty() && granted.roles.is_empty() {
                by_holder.clear();
            }
            let value = readable.unwrap_or(Err("it has no source".to_owned())).map_err(|cause| {
                format!("it lacks its secret `{name}`, since {cause}: mend that, or grant another source")
            })?;
            rights.secrets.push(HeldSecret {
                origin: granted.origin.clone(),
                placement,
                prefix: prefix.cloned().unwrap_or_default(),
                value,
                by_holder,
                variable: usage.placeholder_variable(),
            });
        }
        Ok(())
    }

    /// Even a call that only reads acts with the operator's credentials.
    fn reach(&self, request: &PluginRequest, _: Option<&Rights>) -> Reach {
        if request.capabilities.secrets.is_empty() {
            return Reach::default();
        }
        Reach {
            risk: Risk::High,
            read_only_risk: Risk::High,
            ..Reach::default()
        }
    }

    fn granted_resources(&self, grant: &Grant) -> Vec<HostResource> {
        let sources = grant.secrets.values().flat_map(SecretGrant::sources);
        sources.cloned().map(HostResource::Secret).collect()
    }

    /// The host reads a secret, so the plugin reaches nothing through it.
    fn held_resources(&self, _: &Rights) -> Vec<HostResource> {
        Vec::new()
    }
}

impl SecretGrant {
    /// Checks one that is written in the operator file.
    pub(crate) fn check(&self) -> Result<(), String> {
        if self.sources().next().is_none() {
            return Err("say where it is kept, with `from`, `principals` or `roles`".to_owned());
        }
        self.usage().placement().map(drop)
    }
}

impl SecretUse {
    /// The part of a request that is to carry the secret, or why that would not be safe.
    pub(crate) fn placement(&self) -> Result<Placement, String> {
        let origin = &self.origin;
        if !origin.https && !origin.is_loopback() {
            return Err(format!(
                "a secret would travel to `{origin}` in the clear: use HTTPS"
            ));
        }
        if HeaderValue::from_str(self.prefix.as_deref().unwrap_or_default()).is_err() {
            return Err("`prefix` holds a control character: remove it".to_owned());
        }
        match (&self.header, &self.query) {
            (Some(header), None) => match header.parse::<HeaderName>() {
                Ok(name) if !UNSAFE_HEADERS.contains(&name.as_str()) => Ok(Placement::Header(name)),
                _ => Err(format!(
                    "`{}` is not a header that can carry a secret",
                    excerpt(header)
                )),
            },
            (None, Some(query)) if !query.is_empty() => Ok(Placement::Query(query.clone())),
            _ => Err("give either `header` or `query`, to say where the secret goes".to_owned()),
        }
    }

    fn placeholder_variable(&self) -> Option<(String, String)> {
        Some((self.env.clone()?, PLACEHOLDER.to_owned()))
    }
}

impl HeldSecret {
    /// Whether a value that a plugin wrote is meant to be replaced by a secret.
    pub(crate) fn is_placeholder(value: &str) -> bool {
        value.contains(PLACEHOLDER)
    }
}

impl Capabilities {
    /// Each variable in which the plugin expects one of its secrets, with the placeholder that it finds there.
    pub(crate) fn placeholder_variables(&self) -> impl Iterator<Item = (String, String)> {
        self.secrets
            .values()
            .filter_map(SecretUse::placeholder_variable)
    }

    /// Puts a placeholder under each config key at which the plugin expects one of its secrets.
    pub(crate) fn add_secret_placeholders(&self, config: &mut Config) {
        for key in self
            .secrets
            .values()
            .filter_map(|usage| usage.config.clone())
        {
            config.insert(key, PLACEHOLDER.into());
        }
    }
}

fn describe((name, usage): (&Name, &SecretUse)) -> String {
    let words = format!("have the secret `{name}` sent to {}", usage.origin);
    match usage.placement() {
        Ok(placement) => format!("{words} in {placement}"),
        Err(_) => words,
    }
}

/// The sources that a new grant may take over. A secret that is to go to a new origin must be given again.
fn reusable<'a>(
    name: &Name,
    usage: &SecretUse,
    earlier: Option<&'a Grant>,
) -> Option<&'a SecretGrant> {
    earlier?
        .secrets
        .get(name)
        .filter(|granted| granted.origin == usage.origin)
}

/// Reads `NAME`, `NAME@PRINCIPAL` or `NAME@role:ROLE`.
fn split_holder(key: &str) -> (String, Holder) {
    let Some((name, who)) = key.split_once('@') else {
        return (key.to_owned(), Holder::Anyone);
    };
    let holder = match who.strip_prefix("role:") {
        Some(role) => Holder::Role(role.to_owned()),
        None => Holder::Principal(who.to_owned()),
    };
    (name.to_owned(), holder)
}

/// Parses `env:VARIABLE` or `file:PATH`. The path is made absolute, since other processes will read it.
fn parse_source(text: &str) -> Result<SecretSource, String> {
    match text.parse()? {
        SecretSource::File(path) => {
            let path = absolute(&path).map_err(|error| error.to_string())?;
            Ok(SecretSource::File(path))
        }
        source @ SecretSource::Env(_) => Ok(source),
    }
}
