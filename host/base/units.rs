//! Durations, sizes and rates, as people write them.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use crate::base::text::{excerpt, serde_as_text};

pub(crate) const KIB: u64 = 1 << 10;
pub(crate) const MIB: u64 = 1 << 20;
pub(crate) const GIB: u64 = 1 << 30;

/// Spellings of a unit, the printed one first, and its worth in the smallest unit.
type Unit = (&'static [&'static str], u64);

const MILLISECONDS: &[Unit] = &[
    (&["d", "day", "days"], 86_400_000),
    (&["h", "hr", "hour", "hours"], 3_600_000),
    (&["min", "m", "mins", "minute", "minutes"], 60_000),
    (&["s", "sec", "secs", "second", "seconds"], 1_000),
    (&["ms", "msec", "millisecond", "milliseconds"], 1),
];

// `64MB` and `64MiB` mean the same here: whoever writes a memory limit means the binary unit.
const BYTES: &[Unit] = &[
    (&["TiB", "TB", "Ti", "T"], GIB << 10),
    (&["GiB", "GB", "Gi", "G"], GIB),
    (&["MiB", "MB", "Mi", "M"], MIB),
    (&["KiB", "KB", "Ki", "K"], KIB),
    (&["B", "byte", "bytes"], 1),
];

/// Keeps sums of amounts, and deadlines made from them, far from overflow.
const LARGEST: f64 = (1_u64 << 48) as f64;

fn parse(text: &str, units: &[Unit], examples: &str) -> Result<u64, String> {
    let text = text.trim();
    let digits = text
        .find(|c: char| !c.is_ascii_digit() && c != '.')
        .unwrap_or(text.len());
    let (number, unit) = (&text[..digits], text[digits..].trim_start());
    let refuse = |cause: &str| format!("`{}` {cause}: write it like {examples}", excerpt(text));

    let number: f64 = number
        .parse()
        .map_err(|_| refuse("does not start with a number"))?;
    if unit.is_empty() {
        return Err(refuse("has no unit"));
    }
    let (_, worth) = units
        .iter()
        .find(|(spellings, _)| {
            spellings
                .iter()
                .any(|known| known.eq_ignore_ascii_case(unit))
        })
        .ok_or_else(|| refuse("has an unknown unit"))?;
    let amount = (number * *worth as f64).round();
    if amount > LARGEST {
        return Err(refuse("is too large"));
    }
    Ok(amount as u64)
}

fn print(amount: u64, units: &[Unit], f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let exact = units
        .iter()
        .find(|(_, worth)| amount >= *worth && amount.is_multiple_of(*worth));
    let (spellings, worth) = exact.unwrap_or(&units[units.len() - 1]);
    write!(f, "{}{}", amount / worth, spellings[0])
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
        match parse(text, MILLISECONDS, "`30s`, `500ms` or `2min`")? {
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
        print(self.0.as_millis() as u64, MILLISECONDS, f)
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
        parse(text, BYTES, "`64MiB` or `512KiB`").map(Self)
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        print(self.0, BYTES, f)
    }
}

/// So many calls in so much time.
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
}
