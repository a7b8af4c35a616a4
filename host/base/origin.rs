//! Origins that a tool may reach, and which addresses count as public.
//!
//! Network access is granted by origin, because the scheme, the host and the port are what the sandbox
//! can hold a request to.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

use url::{Host, Url};

use crate::base::text::{excerpt, serde_as_text};

/// A scheme, a host and a port.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Origin {
    pub(crate) https: bool,
    pub(crate) host: Host,
    pub(crate) port: u16,
}

impl Origin {
    /// The origin of an HTTP or HTTPS address.
    pub(crate) fn of(url: &Url) -> Result<Self, String> {
        url.origin().ascii_serialization().parse()
    }

    /// The host, if it is written as an IP address.
    pub(crate) fn address(&self) -> Option<IpAddr> {
        match self.host {
            Host::Domain(_) => None,
            Host::Ipv4(address) => Some(address.into()),
            Host::Ipv6(address) => Some(address.into()),
        }
    }

    pub(crate) fn is_localhost(&self) -> bool {
        matches!(&self.host, Host::Domain(name) if name == "localhost")
    }

    pub(crate) fn is_loopback(&self) -> bool {
        self.is_localhost() || self.address().is_some_and(|address| address.is_loopback())
    }

    /// The host, with the port unless that is the scheme's default.
    pub(crate) fn authority(&self) -> String {
        let default_port = if self.https { 443 } else { 80 };
        if self.port == default_port {
            self.host.to_string()
        } else {
            format!("{}:{}", self.host, self.port)
        }
    }

    pub(crate) fn scheme(&self) -> &'static str {
        if self.https { "https" } else { "http" }
    }
}

impl FromStr for Origin {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let refuse = |cause: &str| {
            format!(
                "`{}` {cause}: write an origin like `https://api.example.com`",
                excerpt(text)
            )
        };
        let url = Url::parse(text)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or_else(|| refuse("is not an HTTP or HTTPS address"))?;
        if text.contains('@') {
            return Err(refuse("holds a user name"));
        }
        if url.path() != "/" || url.query().is_some() || url.fragment().is_some() {
            return Err(refuse(
                "has a path, which the sandbox could not hold a tool to",
            ));
        }
        let (Some(host), Some(port)) = (url.host(), url.port_or_known_default()) else {
            return Err(refuse("has no host"));
        };
        let is_name_char = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
        if matches!(host, Host::Domain(name) if !name.chars().all(is_name_char)) {
            return Err(refuse("is not one exact host"));
        }
        Ok(Self {
            https: url.scheme() == "https",
            host: host.to_owned(),
            port,
        })
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", self.scheme(), self.authority())
    }
}

/// A set of origins, as a manifest asks for it and a grant gives it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum OriginPattern {
    /// `*`: every origin.
    Any,
    /// `https://*.example.org`: every name below this one, and not itself.
    Below(Origin),
    /// `https://api.example.org`: this origin alone.
    Exact(Origin),
}

impl OriginPattern {
    pub(crate) fn matches(&self, origin: &Origin) -> bool {
        match self {
            Self::Any => true,
            Self::Exact(exact) => exact == origin,
            Self::Below(parent) => {
                let (Host::Domain(suffix), Host::Domain(name)) = (&parent.host, &origin.host)
                else {
                    return false;
                };
                let is_subdomain = name
                    .strip_suffix(suffix)
                    .is_some_and(|labels| labels.len() > 1 && labels.ends_with('.'));
                is_subdomain && parent.https == origin.https && parent.port == origin.port
            }
        }
    }

    /// Whether this matches every origin that `other` matches.
    pub(crate) fn includes(&self, other: &Self) -> bool {
        match other {
            Self::Any => self == other,
            Self::Below(parent) => match self {
                Self::Any => true,
                Self::Below(_) => self == other || self.matches(parent),
                Self::Exact(_) => false,
            },
            Self::Exact(origin) => self.matches(origin),
        }
    }

    /// Whether a grant of this also grants `other`. A private address has to be granted exactly.
    pub(crate) fn grants(&self, other: &Self) -> bool {
        self == other || (self.includes(other) && !other.names_private_host())
    }

    fn names_private_host(&self) -> bool {
        let Self::Exact(origin) = self else {
            return false;
        };
        origin.is_localhost() || origin.address().is_some_and(|address| !is_public(address))
    }
}

impl FromStr for OriginPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text == "*" {
            return Ok(Self::Any);
        }
        let Some((scheme, parent)) = text.split_once("://*.") else {
            return text.parse().map(Self::Exact);
        };
        let parent: Origin = format!("{scheme}://{parent}").parse()?;
        if parent.address().is_some() {
            return Err(format!(
                "`{}` has `*.` before an address: give the exact address",
                excerpt(text)
            ));
        }
        Ok(Self::Below(parent))
    }
}

impl fmt::Display for OriginPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Any => f.write_str("*"),
            Self::Below(parent) => write!(f, "{}://*.{}", parent.scheme(), parent.authority()),
            Self::Exact(origin) => origin.fmt(f),
        }
    }
}

serde_as_text!(Origin, "One origin, such as `https://api.example.com`.");
serde_as_text!(
    OriginPattern,
    "An origin, `https://*.example.org` for those below a name, or `*` for any public one."
);

/// Whether `address` is on the open internet, by IANA's special-purpose registries.
pub(crate) fn is_public(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    !matches!(
        address.octets(),
        [0 | 10 | 127 | 224.., ..] // this network, private, loopback, multicast and reserved
            | [100, 64..=127, ..] // carrier-grade NAT
            | [168, 63, 129, 16] // Azure's host endpoint, which only its own machines reach
            | [169, 254, ..] // link-local, where clouds serve metadata
            | [172, 16..=31, ..] // private
            | [192, 0, 0 | 2, _] // protocol assignments and documentation
            | [192, 88, 99, _] // 6to4 relays
            | [192, 168, ..] // private
            | [198, 18 | 19, ..] // benchmarking
            | [198, 51, 100, _] // documentation
            | [203, 0, 113, _] // documentation
    )
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    let embedded =
        |high: u16, low: u16| is_public_v4((u32::from(high) << 16 | u32::from(low)).into());
    match address.segments() {
        // Mapped, NAT64 and 6to4 addresses lead to the IPv4 address inside them.
        [0, 0, 0, 0, 0, 0xffff, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => embedded(high, low),
        // Protocol assignments, such as Teredo, and documentation.
        [0x2001, ..0x200 | 0xdb8, ..] | [0x3fff, ..0x1000, ..] => false,
        // Only 2000::/3 is global unicast.
        [first, ..] => (0x2000..0x4000).contains(&first),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::fuzz::{self, survives_printing};

    #[test]
    fn only_addresses_on_the_open_internet_are_public() {
        let private = "0.0.0.0 10.1.2.3 100.64.0.1 100.127.255.255 127.0.0.1 127.9.9.9 168.63.129.16 169.254.169.254 \
            172.16.0.1 172.31.255.255 192.0.0.8 192.0.2.1 192.168.1.1 198.18.0.1 198.51.100.1 203.0.113.1 224.0.0.1 \
            240.0.0.1 255.255.255.255 :: ::1 ::127.0.0.1 ::ffff:127.0.0.1 ::ffff:10.0.0.1 64:ff9b::a9fe:a9fe \
            64:ff9b:1::1 100::1 2001::1 2001:db8::1 2002:7f00:1:: 3fff::1 fc00::1 fd00:ec2::254 fe80::1 fec0::1 ff02::1";
        let public = "1.1.1.1 100.63.255.255 100.128.0.0 172.15.0.1 172.32.0.1 192.0.3.1 223.255.255.255 \
            ::ffff:1.1.1.1 64:ff9b::101:101 2002:101:101:: 2001:4860::1 2606:4700::1";
        for (addresses, expected) in [(private, false), (public, true)] {
            for address in addresses.split_whitespace() {
                assert_eq!(is_public(address.parse().unwrap()), expected, "{address}");
            }
        }
    }

    #[test]
    fn patterns_hold_to_scheme_host_and_port() {
        for (pattern, origin, expected) in [
            ("https://example.com", "https://EXAMPLE.com:443/", true),
            ("https://example.com", "http://example.com", false),
            ("https://example.com", "https://example.com:8443", false),
            ("https://*.example.com", "https://a.b.example.com", true),
            ("https://*.example.com", "https://example.com", false),
            ("https://*.example.com", "https://badexample.com", false),
            ("http://127.0.0.1", "http://0x7f.1", true),
        ] {
            let matches = pattern
                .parse::<OriginPattern>()
                .unwrap()
                .matches(&origin.parse().unwrap());
            assert_eq!(matches, expected, "{pattern} {origin}");
        }
    }

    #[test]
    fn what_is_more_or_less_than_an_origin_is_refused() {
        for text in [
            "example.com",
            "ftp://a",
            "https://a/v1",
            "https://u@a",
            "https://a*.b",
            "https://*",
            "https://*.1.1.1.1",
        ] {
            assert!(text.parse::<OriginPattern>().is_err(), "{text}");
        }
    }

    #[test]
    fn fuzzed_patterns_survive_printing() {
        let samples = [
            "https://a.example:8443",
            "https://*.example.org",
            "http://127.0.0.1",
            "http://[::1]:80/",
            "*",
        ];
        fuzz::run("origins", 5000, |rng| {
            survives_printing::<OriginPattern>(rng, &samples)
        });
    }
}
