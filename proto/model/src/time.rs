//! Moments and lengths of time, as the API counts them: in nanoseconds.

use std::fmt;
use std::ops::{Add, Mul, Sub};
use std::str::FromStr;
use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use crate::stored;

/// A moment, in nanoseconds since 1970. Arithmetic saturates.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Timestamp(pub i64);
stored!(Timestamp(nanos));

impl Timestamp {
    pub fn seconds(self) -> i64 {
        self.0.div_euclid(SECOND)
    }

    pub fn rfc3339(self) -> Rfc3339 {
        Rfc3339(self)
    }
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        Self(Duration::from(time.duration_since(UNIX_EPOCH).unwrap_or_default()).0)
    }
}

impl From<Timestamp> for jiff::Timestamp {
    fn from(time: Timestamp) -> Self {
        Self::from_nanosecond(time.0.into()).expect("64 bits of nanoseconds are within jiff's range")
    }
}

/// A moment that is text in JSON, such as `2030-01-02T03:04:05.5Z`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rfc3339(pub Timestamp);
stored!(Rfc3339(time));
crate::json_as_text!(Rfc3339);

impl fmt::Display for Rfc3339 {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        jiff::Timestamp::from(self.0).fmt(out)
    }
}

impl FromStr for Rfc3339 {
    type Err = jiff::Error;

    fn from_str(text: &str) -> Result<Self, jiff::Error> {
        // Go spells "never" as the year 1, which becomes our zero.
        let nanos = text.parse::<jiff::Timestamp>()?.as_nanosecond();
        Ok(Self(Timestamp(nanos.clamp(0, i64::MAX.into()) as i64)))
    }
}

/// A length of time in nanoseconds, written as Go writes it: `1m30s`. Arithmetic saturates.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Duration(pub i64);
stored!(Duration(nanos));

const MICROSECOND: i64 = 1_000;
const MILLISECOND: i64 = 1_000 * MICROSECOND;
const SECOND: i64 = 1_000 * MILLISECOND;
const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;

impl Duration {
    pub const ZERO: Self = Self(0);

    pub const fn millis(count: i64) -> Self {
        Self(count.saturating_mul(MILLISECOND))
    }

    pub const fn seconds(count: i64) -> Self {
        Self(count.saturating_mul(SECOND))
    }

    pub const fn minutes(count: i64) -> Self {
        Self(count.saturating_mul(MINUTE))
    }

    pub const fn hours(count: i64) -> Self {
        Self(count.saturating_mul(HOUR))
    }

    pub const fn is_zero(self) -> bool {
        self.0 == 0
    }

    /// For timers. A negative length is over at once.
    pub fn to_std(self) -> std::time::Duration {
        std::time::Duration::from_nanos(self.0.try_into().unwrap_or(0))
    }
}

impl From<std::time::Duration> for Duration {
    fn from(length: std::time::Duration) -> Self {
        Self(length.as_nanos().try_into().unwrap_or(i64::MAX))
    }
}

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{0:?} is not a duration: write numbers with units (ns, us, ms, s, m, h), as in \"1m30s\"")]
pub struct BadDuration(String);

impl FromStr for Duration {
    type Err = BadDuration;

    fn from_str(text: &str) -> Result<Self, BadDuration> {
        let nanos = match text.strip_prefix('-') {
            Some(rest) => parse_nanos(rest).map(|nanos| -nanos),
            None => parse_nanos(text.strip_prefix('+').unwrap_or(text)),
        };
        nanos.map(Self).ok_or_else(|| BadDuration(text.to_owned()))
    }
}

fn parse_nanos(mut text: &str) -> Option<i64> {
    if text == "0" {
        return Some(0);
    }
    let is_numeric = |letter: char| letter.is_ascii_digit() || letter == '.';
    let mut total = 0i64;
    loop {
        let (number, rest) = text.split_at(text.find(|letter| !is_numeric(letter))?);
        let (unit, rest) = rest.split_at(rest.find(is_numeric).unwrap_or(rest.len()));
        let unit = match unit {
            "ns" => 1,
            "us" | "µs" | "μs" => MICROSECOND,
            "ms" => MILLISECOND,
            "s" => SECOND,
            "m" => MINUTE,
            "h" => HOUR,
            _ => return None,
        };
        number.parse::<f64>().ok()?;
        // The whole part is kept apart, because a float would round it.
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let whole = format!("0{whole}").parse::<i64>().ok()?.checked_mul(unit)?;
        let fraction = (format!("0.{fraction}").parse::<f64>().ok()? * unit as f64).round() as i64;
        total = total.checked_add(whole)?.checked_add(fraction)?;
        if rest.is_empty() {
            return Some(total);
        }
        text = rest;
    }
}

impl fmt::Display for Duration {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.0 < 0 { "-" } else { "" };
        let nanos = self.0.saturating_abs();
        let decimal = |nanos: i64, unit: i64| nanos as f64 / unit as f64;
        let (hours, minutes, seconds) = (nanos / HOUR, nanos % HOUR / MINUTE, decimal(nanos % MINUTE, SECOND));
        out.pad(&match nanos {
            0 => "0s".to_owned(),
            ..MICROSECOND => format!("{sign}{nanos}ns"),
            MICROSECOND..MILLISECOND => format!("{sign}{}µs", decimal(nanos, MICROSECOND)),
            MILLISECOND..SECOND => format!("{sign}{}ms", decimal(nanos, MILLISECOND)),
            SECOND..MINUTE => format!("{sign}{seconds}s"),
            MINUTE..HOUR => format!("{sign}{minutes}m{seconds}s"),
            HOUR.. => format!("{sign}{hours}h{minutes}m{seconds}s"),
        })
    }
}

impl fmt::Debug for Duration {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

macro_rules! saturating {
    ($($operator:ident::$method:ident($left:ty, $right:ty) -> $result:ident by $how:ident;)*) => {$(
        impl $operator<$right> for $left {
            type Output = $result;

            fn $method(self, other: $right) -> $result {
                $result(self.0.$how(other.0))
            }
        }
    )*};
}

saturating! {
    Add::add(Timestamp, Duration) -> Timestamp by saturating_add;
    Sub::sub(Timestamp, Duration) -> Timestamp by saturating_sub;
    Sub::sub(Timestamp, Timestamp) -> Duration by saturating_sub;
    Add::add(Duration, Duration) -> Duration by saturating_add;
    Sub::sub(Duration, Duration) -> Duration by saturating_sub;
}

impl Mul<i64> for Duration {
    type Output = Self;

    fn mul(self, times: i64) -> Self {
        Self(self.0.saturating_mul(times))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_and_written_as_go_does() {
        let cases = [
            ("0", "0s"),
            (".5s", "500ms"),
            ("30s1m", "1m30s"),
            ("1.5h", "1h30m0s"),
            ("-90ms", "-90ms"),
            ("+1500us", "1.5ms"),
            ("2562047h47m16.854775807s", "2562047h47m16.854775807s"),
        ];
        for (given, written) in cases {
            assert_eq!(given.parse::<Duration>().unwrap().to_string(), written);
        }
        for bad in ["", "5", "s", ".s", "1 s", "1d", "1.2.3s", "1s5", "--1s", "9999999h"] {
            assert!(bad.parse::<Duration>().is_err(), "{bad}");
        }
    }
}
