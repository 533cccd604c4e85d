//! HCL's one kind of number.

use std::cmp::Ordering;
use std::fmt;

/// Whole numbers are exact, so that a long id keeps its digits. A fraction is always finite.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Number {
    Whole(i128),
    Fraction(f64),
}

impl Number {
    pub fn parse(text: &str) -> Option<Self> {
        text.parse().map(Self::Whole).ok().or_else(|| Self::from_float(text.parse().ok()?).ok())
    }

    pub fn from_float(value: f64) -> Result<Self, String> {
        match value {
            _ if !value.is_finite() => Err("the result is not a finite number".into()),
            _ if value.fract() == 0.0 && value.abs() < 2f64.powi(63) => Ok(Self::Whole(value as i128)),
            _ => Ok(Self::Fraction(value)),
        }
    }

    pub fn as_float(self) -> f64 {
        match self {
            Self::Whole(value) => value as f64,
            Self::Fraction(value) => value,
        }
    }

    pub fn as_integer(self) -> Option<i64> {
        match self {
            Self::Whole(value) => value.try_into().ok(),
            Self::Fraction(_) => None,
        }
    }

    /// Applies `exact` where it has an answer, and `inexact` otherwise.
    pub fn combine(
        self,
        other: Self,
        exact: fn(i128, i128) -> Option<i128>,
        inexact: fn(f64, f64) -> f64,
    ) -> Result<Self, String> {
        if let (Self::Whole(left), Self::Whole(right)) = (self, other)
            && let Some(result) = exact(left, right)
        {
            return Ok(Self::Whole(result));
        }
        // People write decimals, so 1.1 * 100 must be 110: drop an error in the last binary place.
        let result = inexact(self.as_float(), other.as_float());
        let rounded: f64 = format!("{result:.12e}").parse().unwrap_or(result);
        Self::from_float(if (rounded - result).abs() <= result.abs() * f64::EPSILON { rounded } else { result })
    }

    pub fn compare(self, other: Self) -> Ordering {
        match (self, other) {
            (Self::Whole(left), Self::Whole(right)) => left.cmp(&right),
            _ => self.as_float().total_cmp(&other.as_float()),
        }
    }

    pub fn to_json(self) -> serde_json::Value {
        self.as_integer().map_or_else(|| self.as_float().into(), Into::into)
    }
}

impl fmt::Display for Number {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Whole(value) => value.fmt(out),
            Self::Fraction(value) => value.fmt(out),
        }
    }
}
