//! Holding a source to the operator's `trust` rules.

use super::Source;
use super::oci::PublicKey;
use crate::base::text::{excerpt, matches_pattern};
use crate::config::TrustRule;

/// The keys of which one must have signed `source`. With none, it needs no signature.
///
/// A rule with a key is not weakened by a wider one without.
pub(crate) fn required_keys(
    rules: &[TrustRule],
    source: &Source,
) -> Result<Vec<PublicKey>, String> {
    let identity = source.identity();
    let is_match = |rule: &&TrustRule| matches(&rule.source, &identity);
    let matching: Vec<&TrustRule> = rules.iter().filter(is_match).collect();
    if matching.is_empty() && !rules.is_empty() {
        return Err(format!(
            "no entry under `trust` in the operator file matches `{}`: add one",
            excerpt(&identity)
        ));
    }
    let keys = matching.iter().filter_map(|rule| rule.key.as_ref());
    keys.map(PublicKey::read).collect()
}

/// A `*` in a pattern's host matches only within the host, so that a path cannot pass for one.
fn matches(pattern: &str, identity: &str) -> bool {
    let Some((host_pattern, path_pattern)) = split_at_path(pattern) else {
        return matches_pattern(pattern, identity);
    };
    let Some((host, path)) = split_at_path(identity) else {
        return false;
    };
    let is_any_path = path_pattern.is_empty() && host_pattern.ends_with('*');
    matches_pattern(host_pattern, host) && (is_any_path || matches_pattern(path_pattern, path))
}

fn split_at_path(address: &str) -> Option<(&str, &str)> {
    let host_start = address.find("://")? + "://".len();
    let host_len = address[host_start..].find('/');
    Some(address.split_at(host_len.map_or(address.len(), |len| host_start + len)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_does_not_reach_from_a_host_into_a_path() {
        for (pattern, identity, expected) in [
            ("oci://r.example/tools/*", "oci://r.example/tools/a/b", true),
            (
                "oci://r.example/tools/*",
                "oci://r.example/toolsmith/a",
                false,
            ),
            ("oci://*", "oci://r.example/a", true),
            ("oci://*.corp.example/*", "oci://r.corp.example/a", true),
            (
                "oci://*.corp.example/*",
                "oci://evil.example/x.corp.example/a",
                false,
            ),
            (
                "https://*.corp.example",
                "https://evil.example/x.corp.example",
                false,
            ),
            ("npm:@scope/*", "npm:@scope/a", true),
            ("npm:@scope/*", "npm:@scope-evil/a", false),
            ("npm:a", "npm:ab", false),
        ] {
            assert_eq!(matches(pattern, identity), expected, "{pattern} {identity}");
        }
    }
}
