//! The addresses off the open internet that a name may lead to, and how an operator writes them.
//!
//! Whoever owns a name chooses its addresses. So a name leads only to public ones, unless the operator
//! vouches for the name, as for an intranet's, or for the addresses, as for those that a VPN hands out.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use ipnet::IpNet;

use crate::base::origin::{OriginPattern, is_public};
use crate::base::text::{excerpt, serde_as_text};

/// One entry of a grant's `allow_private`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum PrivateException {
    /// The names of these origins may lead to any [internal](is_internal) address.
    Names(OriginPattern),
    /// Any granted name may lead to the intranet addresses in this range.
    Range(IpNet),
}

impl FromStr for PrivateException {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let refuse = |cause: &str| {
            format!(
                "`{}` {cause}: write names like `https://*.corp.example`, \
                 or a private range like `100.64.0.0/10`",
                excerpt(text)
            )
        };
        if text.contains("://") {
            return match text.parse()? {
                OriginPattern::Exact(origin) if origin.address().is_some() => {
                    Err(refuse("has an address where a name belongs"))
                }
                pattern => Ok(Self::Names(pattern)),
            };
        }
        let range = text
            .parse::<IpNet>()
            .or_else(|_| text.parse::<IpAddr>().map(IpNet::from))
            .map_err(|_| refuse("is neither an origin nor a range of addresses"))?;
        // A range has no port, so one on loopback would open every service of this machine.
        if !is_intranet(range.network()) || !is_intranet(range.broadcast()) {
            return Err(refuse("holds public, loopback or link-local addresses"));
        }
        Ok(Self::Range(range.trunc()))
    }
}

impl fmt::Display for PrivateException {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Names(pattern) => pattern.fmt(f),
            Self::Range(range) => range.fmt(f),
        }
    }
}

serde_as_text!(
    PrivateException,
    "Origins whose names may lead to private addresses, such as `https://*.corp.example`, \
     or a private range that any granted name may lead to, such as `100.64.0.0/10`."
);

/// The addresses that one name may lead to. The default is the public ones.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct AllowedAddresses {
    /// These, whatever kind they are.
    pub(crate) named: Vec<IpAddr>,
    /// The intranet addresses in these ranges.
    pub(crate) ranges: Vec<IpNet>,
    /// Every [internal](is_internal) address.
    pub(crate) all_internal: bool,
    /// Any address at all. This is only for the host's own requests, and never for a plugin's.
    pub(crate) any: bool,
}

impl AllowedAddresses {
    pub(crate) fn contains(&self, address: IpAddr) -> bool {
        let is_in_range = |range: &IpNet| range.contains(&address.to_canonical());
        self.any
            || is_public(address)
            || self.named.contains(&address)
            || (self.all_internal && is_internal(address))
            || (is_intranet(address) && self.ranges.iter().any(is_in_range))
    }
}

/// Whether `address` is on an intranet or on loopback. Link-local and reserved addresses are neither.
pub(crate) fn is_internal(address: IpAddr) -> bool {
    is_intranet(address) || address.to_canonical().is_loopback()
}

/// Whether `address` is of a kind that private networks and VPNs give to their hosts.
///
/// Two clouds serve a machine's credentials from such an address, and those two do not count.
fn is_intranet(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => match address.octets() {
            [100, 100, 100, 200] => false,
            // VPNs borrow the ranges for carrier-grade NAT and for benchmarking.
            [100, 64..=127, ..] | [198, 18 | 19, ..] => true,
            _ => address.is_private(),
        },
        IpAddr::V6(address) => {
            address.is_unique_local() && !matches!(address.segments(), [0xfd00, 0xec2, ..])
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::fuzz::{self, survives_printing};

    #[track_caller]
    fn assert_contains(allowed: &AllowedAddresses, inside: &str, outside: &str) {
        for (addresses, expected) in [(inside, true), (outside, false)] {
            for address in addresses.split_whitespace() {
                let contains = allowed.contains(address.parse().unwrap());
                assert_eq!(contains, expected, "{address}");
            }
        }
    }

    #[test]
    fn a_private_name_leads_to_no_link_local_or_metadata_address() {
        let allowed = AllowedAddresses {
            all_internal: true,
            ..AllowedAddresses::default()
        };
        assert_contains(
            &allowed,
            "1.1.1.1 10.1.2.3 172.16.0.1 192.168.1.1 100.64.0.1 198.18.0.1 127.0.0.1 ::1 fd12::1 ::ffff:10.0.0.1",
            "169.254.169.254 ::ffff:169.254.169.254 100.100.100.200 168.63.129.16 fd00:ec2::254 fe80::1 0.0.0.0 224.0.0.1",
        );
    }

    #[test]
    fn a_range_allows_its_own_intranet_addresses() {
        let allowed = AllowedAddresses {
            ranges: vec!["100.64.0.0/10".parse().unwrap()],
            ..AllowedAddresses::default()
        };
        assert_contains(
            &allowed,
            "100.64.0.1 100.127.255.255 ::ffff:100.64.0.1",
            "100.100.100.200 10.0.0.1 127.0.0.1",
        );
    }

    #[test]
    fn an_exception_is_some_names_or_a_private_range() {
        for (text, printed) in [
            ("https://*.Corp.example/", "https://*.corp.example"),
            ("10.1.2.3", "10.1.2.3/32"),
            ("10.1.2.3/8", "10.0.0.0/8"),
            ("fc00::/7", "fc00::/7"),
        ] {
            let exception: PrivateException = text.parse().unwrap();
            assert_eq!(exception.to_string(), printed);
        }
        for (text, cause) in [
            ("*", "neither an origin nor a range"),
            ("wiki.corp.example", "neither an origin nor a range"),
            ("http://10.0.0.1", "where a name belongs"),
            ("0.0.0.0/0", "holds public"),
            ("10.0.0.0/7", "holds public"),
            ("127.0.0.1", "loopback"),
            ("169.254.0.0/16", "link-local"),
        ] {
            let error = text.parse::<PrivateException>().unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn fuzzed_exceptions_survive_printing() {
        let samples = ["https://*.corp.example:8443", "10.0.0.0/8", "fd12::/48"];
        fuzz::run("private exceptions", 2000, |rng| {
            survives_printing::<PrivateException>(rng, &samples)
        });
    }
}
