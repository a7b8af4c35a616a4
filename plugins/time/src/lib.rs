//! Clocks and time zones, as a plain component: its tools are the functions of `time.wit`, and it
//! knows nothing of Toolbay. The time zone database is built in, so it needs no grant.

use jiff::fmt::temporal::{DateTimeParser, Pieces};
use jiff::tz::{self, AmbiguousOffset, TimeZone};
use jiff::{Timestamp, ZonedDateTime, civil};

wit_bindgen::generate!({ path: "time.wit" });

struct Clock;

export!(Clock);

impl Guest for Clock {
    fn current_time(timezone: Option<String>) -> Result<LocalTime, String> {
        let timezone = timezone.filter(|name| !name.is_empty());
        let zone = find_zone(timezone.as_deref().unwrap_or("UTC"))?;
        Ok(LocalTime::from(&Timestamp::now().to_zoned_datetime(zone)))
    }

    fn convert_time(time: String, from: String, to: String) -> Result<Conversion, String> {
        let source = parse_time(time.trim(), find_zone(&from)?)?;
        let target = source.with_time_zone(find_zone(&to)?);
        Ok(Conversion {
            source: LocalTime::from(&source),
            target: LocalTime::from(&target),
            difference_hours: f64::from(target.offset().seconds() - source.offset().seconds())
                / 3600.0,
        })
    }
}

impl From<&ZonedDateTime> for LocalTime {
    fn from(time: &ZonedDateTime) -> Self {
        Self {
            timezone: time.strftime("%:Q").to_string(),
            datetime: time.strftime("%Y-%m-%dT%H:%M:%S%:z").to_string(),
            day_of_week: time.strftime("%A").to_string(),
            is_dst: time
                .time_zone()
                .to_offset_info(time.timestamp())
                .dst()
                .is_dst(),
        }
    }
}

fn find_zone(name: &str) -> Result<TimeZone, String> {
    let name = name.trim();
    let zone = if name.starts_with(['+', '-']) {
        DateTimeParser::new().parse_time_zone(name)
    } else {
        TimeZone::get(name)
    };
    zone.map_err(|_| match zone_of_same_city(name) {
        Some(zone) => format!("unknown time zone `{name}`; did you mean `{zone}`?"),
        None => format!(
            "unknown time zone `{name}`; use an IANA name such as `Europe/London`, or an offset such as `+05:30`"
        ),
    })
}

/// The zone whose name ends as `name` does, such as `America/New_York` for `new york`.
fn zone_of_same_city(name: &str) -> Option<String> {
    let city = |zone: &str| zone.rsplit('/').next().unwrap_or(zone).replace(' ', "_");
    let wanted = city(name);
    tz::db()
        .available()
        .map(|zone| zone.to_string())
        .find(|zone| city(zone).eq_ignore_ascii_case(&wanted))
}

/// Reads a date and time, or a time of today, on the clocks of `zone`. An offset in the text wins.
fn parse_time(text: &str, zone: TimeZone) -> Result<ZonedDateTime, String> {
    if let Ok(instant) = text.parse::<Timestamp>() {
        return Ok(instant.to_zoned_datetime(zone));
    }
    let local = match Pieces::parse(text) {
        Ok(pieces) => pieces.date().to_datetime(pieces.time().unwrap_or_default()),
        Err(_) => {
            let time = text
                .parse()
                .or_else(|_| civil::Time::strptime("%H:%M", text));
            let time = time.map_err(|_| {
                format!(
                    "cannot read the time `{text}`; write `14:30` (24-hour) or `2030-06-01T14:30`"
                )
            })?;
            zone.to_datetime(Timestamp::now()).date().to_datetime(time)
        }
    };
    let candidates = zone.into_ambiguous_zoned_datetime(local);
    match candidates.offset() {
        AmbiguousOffset::Unambiguous { .. } => {
            candidates.unambiguous().map_err(|error| error.to_string())
        }
        AmbiguousOffset::Gap { .. } => Err(format!(
            "{local} does not exist in that zone: the clocks skip it when they go forward"
        )),
        AmbiguousOffset::Fold { before, after } => Err(format!(
            "{local} happens twice in that zone, as the clocks go back; write {local}{before} or {local}{after}"
        )),
    }
}

#[cfg(test)]
mod tests;
