//! Choosing the type of a response by the request's `Accept` header.
//!
//! The protocol tells clients to accept both JSON and server-sent events, and rmcp insists on that.
//! Many clients name only one of the two, or neither.

use http::HeaderMap;
use http::header::ACCEPT;

use super::{EVENT_STREAM, JSON};

/// The forms in which a client takes a reply.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum ReplyFormat {
    /// It takes JSON and refuses events.
    Json,
    /// It takes JSON, and events only by a wildcard. Such a client is rarely able to parse events,
    /// so it gets them only where JSON cannot serve, as for a subscription.
    PreferablyJson,
    /// It takes events and refuses JSON.
    Events,
    /// It takes JSON, and asks for events by name.
    Either,
}

/// What `Accept` says of one media type.
#[derive(Clone, Copy, PartialEq)]
enum Acceptance {
    Refused,
    ByWildcard,
    ByName,
}

impl ReplyFormat {
    /// Gives `None` if the client takes neither form.
    pub(super) fn negotiate(headers: &HeaderMap) -> Option<Self> {
        let ranges: Vec<MediaRange<'_>> = headers
            .get_all(ACCEPT)
            .iter()
            .filter_map(|value| value.to_str().ok())
            .flat_map(|value| value.split(','))
            .filter_map(MediaRange::parse)
            .collect();
        let events = acceptance(&ranges, EVENT_STREAM, "text/*");
        if acceptance(&ranges, JSON, "application/*") == Acceptance::Refused {
            return (events != Acceptance::Refused).then_some(Self::Events);
        }
        Some(match events {
            Acceptance::Refused => Self::Json,
            Acceptance::ByWildcard => Self::PreferablyJson,
            Acceptance::ByName => Self::Either,
        })
    }

    /// Whether the client is ready to hear other messages before its reply.
    pub(super) fn expects_events(self) -> bool {
        matches!(self, Self::Events | Self::Either)
    }
}

/// One item of an `Accept` header, such as `text/*;q=0.5`.
struct MediaRange<'a> {
    name: &'a str,
    /// A weight of zero refuses the types in the range.
    has_zero_weight: bool,
}

impl<'a> MediaRange<'a> {
    fn parse(item: &'a str) -> Option<Self> {
        let mut parts = item.split(';').map(str::trim);
        let name = parts.next().filter(|name| !name.is_empty())?;
        let weight =
            parts.find_map(|parameter| parameter.strip_prefix(['q', 'Q'])?.strip_prefix('='));
        Some(Self {
            name,
            has_zero_weight: weight.is_some_and(|weight| weight.parse() == Ok(0.0_f32)),
        })
    }
}

/// The most specific range that covers the type decides, as RFC 9110 says. No range at all means `*/*`.
fn acceptance(ranges: &[MediaRange<'_>], media_type: &str, family: &str) -> Acceptance {
    if ranges.is_empty() {
        return Acceptance::ByWildcard;
    }
    let find = |name: &str| {
        ranges
            .iter()
            .find(|range| range.name.eq_ignore_ascii_case(name))
    };
    match [media_type, family, "*/*"].into_iter().find_map(find) {
        None => Acceptance::Refused,
        Some(range) if range.has_zero_weight => Acceptance::Refused,
        Some(range) if range.name.ends_with('*') => Acceptance::ByWildcard,
        Some(_) => Acceptance::ByName,
    }
}

#[cfg(test)]
mod tests {
    use super::ReplyFormat::{Either, Events, Json, PreferablyJson};
    use super::*;

    #[test]
    fn the_most_specific_range_decides() {
        for (accept, expected) in [
            ("", Some(PreferablyJson)),
            ("*/*", Some(PreferablyJson)),
            ("application/json, text/plain, */*", Some(PreferablyJson)),
            ("Application/JSON; charset=utf-8", Some(Json)),
            ("application/*", Some(Json)),
            ("*/*, text/event-stream;q=0", Some(Json)),
            ("text/event-stream", Some(Events)),
            ("*/*, application/json; Q=0.000", Some(Events)),
            ("text/event-stream,application/json;q=0.1", Some(Either)),
            ("text/html", None),
            ("*/*;q=0", None),
        ] {
            let headers = HeaderMap::from_iter([(ACCEPT, accept.parse().unwrap())]);
            assert_eq!(ReplyFormat::negotiate(&headers), expected, "{accept}");
        }
    }
}
