//! Durations, sizes and rates, as people write them.
//!
//! Each needs its unit, since a bare `30` could be seconds or milliseconds.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use crate::base::text::{excerpt, serde_as_text};

pub(crate) const KIB: u64 = 1 << 10;
pub(crate) const MIB: u64 = 1 << 20;
pub(crate) const GIB: u64 = 1 << 30;

/// A unit of time or size.
struct Unit {
    /// The first is the one that is printed.
    spellings: &'static [&'static str],
    /// How many of the smallest unit it is.
    factor: u64,
}

impl Unit {
    const fn new(spellings: &'static [&'static str], factor: u64) -> Self {
        Self { spellings, factor }
    }

    fn is_spelt(&self, text: &str) -> bool {
        self.spellings
            .iter()
            .any(|spelling| spelling.eq_ignore_ascii_case(text))
    }
}

/// In milliseconds, largest first.
const TIME_UNITS: &[Unit] = &[
    Unit::new(&["d", "day", "days"], 86_400_000),
    Unit::new(&["h", "hr", "hour", "hours"], 3_600_000),
    Unit::new(&["min", "m", "mins", "minute", "minutes"], 60_000),
    Unit::new(&["s", "sec", "secs", "second", "seconds"], 1_000),
    Unit::new(&["ms", "msec", "millisecond", "milliseconds"], 1),
];

/// In bytes, largest first. `64MB` means `64MiB`, since whoever writes a memory limit means the binary unit.
const SIZE_UNITS: &[Unit] = &[
    Unit::new(&["TiB", "TB", "Ti", "T"], GIB << 10),
    Unit::new(&["GiB", "GB", "Gi", "G"], GIB),
    Unit::new(&["MiB", "MB", "Mi", "M"], MIB),
    Unit::new(&["KiB", "KB", "Ki", "K"], KIB),
    Unit::new(&["B", "byte", "bytes"], 1),
];

/// Keeps sums of amounts, and deadlines made from them, far from overflow.
const MAX_AMOUNT: f64 = (1_u64 << 48) as f64;

/// Reads a number and one of `units`, as an amount of the smallest. An error shows `examples`.
fn parse(text: &str, units: &[Unit], examples: &str) -> Result<u64, String> {
    let text = text.trim();
    let refuse = |cause: &str| format!("`{}` {cause}: write it like {examples}", excerpt(text));
    let number_len = text
        .find(|c: char| !c.is_ascii_digit() && c != '.')
        .unwrap_or(text.len());
    let (number, suffix) = text.split_at(number_len);

    let number: f64 = number
        .parse()
        .map_err(|_| refuse("does not start with a number"))?;
    if suffix.is_empty() {
        return Err(refuse("has no unit"));
    }
    let unit = units
        .iter()
        .find(|unit| unit.is_spelt(suffix.trim_start()))
        .ok_or_else(|| refuse("has an unknown unit"))?;
    let amount = (number * unit.factor as f64).round();
    if amount > MAX_AMOUNT {
        return Err(refuse("is too large"));
    }
    Ok(amount as u64)
}

/// Writes `amount` in the largest of `units` that gives a whole number.
fn print(amount: u64, units: &[Unit], f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let smallest = &units[units.len() - 1];
    let unit = units
        .iter()
        .find(|unit| amount >= unit.factor && amount.is_multiple_of(unit.factor))
        .unwrap_or(smallest);
    write!(f, "{}{}", amount / unit.factor, unit.spellings[0])
}

/// A length of time above zero, to the millisecond.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Span(pub(crate) Duration);

impl Span {
    pub(crate) const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match parse(text, TIME_UNITS, "`30s`, `500ms` or `2min`")? {
            0 => Err(format!(
                "`{}` is no time at all: give at least `1ms`",
                excerpt(text)
            )),
            millis => Ok(Self(Duration::from_millis(millis))),
        }
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        print(self.0.as_millis() as u64, TIME_UNITS, f)
    }
}

/// A number of bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Size(pub(crate) u64);

impl Size {
    pub(crate) fn bytes(self) -> usize {
        usize::try_from(self.0).unwrap_or(usize::MAX)
    }
}

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        parse(text, SIZE_UNITS, "`64MiB` or `512KiB`").map(Self)
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        print(self.0, SIZE_UNITS, f)
    }
}

/// A number of calls in a period, such as `60/min`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Rate {
    pub(crate) calls: u32,
    pub(crate) period: Span,
}

impl Rate {
    pub(crate) fn per_second(self) -> f64 {
        f64::from(self.calls) / self.period.0.as_secs_f64()
    }
}

impl FromStr for Rate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let read = || {
            let (calls, period) = text.split_once('/')?;
            // A bare unit, as in `60/min`, means one of it.
            let period = period
                .parse()
                .or_else(|_| format!("1 {period}").parse())
                .ok()?;
            let calls = calls.trim().parse().ok().filter(|calls| *calls > 0)?;
            Some(Self { calls, period })
        };
        read().ok_or_else(|| {
            format!(
                "`{}` is not a rate: write it like `60/min` or `5/10s`",
                excerpt(text)
            )
        })
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let period = self.period.to_string();
        // `60/1min` is printed as `60/min`.
        let unit = period
            .strip_prefix('1')
            .filter(|rest| rest.starts_with(char::is_alphabetic));
        write!(f, "{}/{}", self.calls, unit.unwrap_or(&period))
    }
}

serde_as_text!(
    Span,
    "A duration with its unit, such as `30s`, `500ms` or `2min`."
);
serde_as_text!(Size, "A size with its unit, such as `64MiB`.");
serde_as_text!(Rate, "Calls in a period, such as `60/min`.");

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::fuzz::{self, survives_printing};

    fn reprinted<T: FromStr<Err = String> + ToString>(text: &str) -> String {
        text.parse::<T>()
            .map_or_else(|error| error, |value| value.to_string())
    }

    #[test]
    fn spellings_of_one_amount_agree() {
        for text in ["30s", "30 s", "30000ms", "0.5min", " 30 Seconds "] {
            assert_eq!(reprinted::<Span>(text), "30s");
        }
        for text in ["64MB", "64MiB", "64Mi", "64 mb", "65536KiB"] {
            assert_eq!(reprinted::<Size>(text), "64MiB");
        }
        for text in ["60/min", "60 / minute", "60/60s"] {
            assert_eq!(reprinted::<Rate>(text), "60/min");
        }
        assert_eq!(reprinted::<Rate>("5/10s"), "5/10s");
    }

    #[test]
    fn doubtful_amounts_name_their_fault() {
        for (text, fault) in [
            ("30", "has no unit"),
            ("-1s", "does not start with a number"),
            ("3 weeks", "unknown unit"),
            ("0s", "no time at all"),
            ("99999999999999999999d", "too large"),
        ] {
            assert!(reprinted::<Span>(text).contains(fault), "{text}");
        }
        for text in ["60", "0/s", "1/0s", "1/"] {
            assert!(reprinted::<Rate>(text).contains("not a rate"), "{text}");
        }
    }

    #[test]
    fn fuzzed_amounts_survive_printing() {
        fuzz::run("amounts", 4000, |rng| match rng.u8(..3) {
            0 => survives_printing::<Span>(rng, &["30s", "1.5 min", "500ms", "3257812d"]),
            1 => survives_printing::<Size>(rng, &["64MiB", "0.5 GB", "1B", "256T"]),
            _ => survives_printing::<Rate>(rng, &["60/min", "5 / 10s", "4294967295/1ms"]),
        });
    }
}
