use jiff::fmt::temporal::Pieces;
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp, ZonedDateTime};
use troupe_model::Duration;

use super::{Call, Function, Outcome, describe};

pub(super) const FUNCTIONS: &[Function] = &[
    Function("formatdate", 2..=2, |call| format(&call.text(0)?, &moment(call, 1)?)),
    Function("timeadd", 2..=2, |call| {
        let length = call.text(1)?.parse::<Duration>().map_err(describe)?;
        let later = moment(call, 0)?.checked_add(SignedDuration::from_nanos(length.0)).map_err(describe)?;
        format("YYYY-MM-DD'T'hh:mm:ssZ", &later)
    }),
];

/// An RFC 3339 time, at the offset that it was written with.
fn moment(call: &Call<'_>, index: usize) -> Result<ZonedDateTime, String> {
    let text = call.text(index)?;
    let offset = Pieces::parse(&*text).ok().and_then(|pieces| pieces.to_numeric_offset());
    let time =
        text.parse::<Timestamp>().map_err(|_| format!("{text:?} is not a time such as \"2030-01-02T15:04:05Z\""))?;
    Ok(time.to_zoned_datetime(TimeZone::fixed(offset.unwrap_or(Offset::UTC))))
}

fn format(mut pattern: &str, time: &ZonedDateTime) -> Outcome {
    let mut result = String::new();
    while let Some(first) = pattern.chars().next() {
        if first == '\'' {
            let (literal, rest) = pattern[1..].split_once('\'').ok_or("a quote is not closed")?;
            // Two quotes in a row stand for one, inside a literal and outside.
            result += literal;
            result += if literal.is_empty() || rest.starts_with('\'') { "'" } else { "" };
            pattern = rest;
            continue;
        }
        let (run, rest) = pattern.split_at(pattern.find(|letter| letter != first).unwrap_or(pattern.len()));
        match first.is_ascii_alphabetic() {
            true => result += &time.strftime(directive(run, time.offset() == Offset::UTC)?).to_string(),
            false => result += run,
        }
        pattern = rest;
    }
    Ok(result.into())
}

fn directive(run: &str, is_utc: bool) -> Result<&'static str, String> {
    Ok(match run {
        "YYYY" => "%Y",
        "YY" => "%y",
        "MMMM" => "%B",
        "MMM" => "%b",
        "MM" => "%m",
        "M" => "%-m",
        "DD" => "%d",
        "D" => "%-d",
        "EEEE" => "%A",
        "EEE" => "%a",
        "hh" => "%H",
        "h" => "%-H",
        "HH" => "%I",
        "H" => "%-I",
        "AA" => "%p",
        "aa" => "%P",
        "mm" => "%M",
        "m" => "%-M",
        "ss" => "%S",
        "s" => "%-S",
        "Z" if is_utc => "Z",
        "ZZZ" if is_utc => "UTC",
        "ZZZZZ" | "Z" => "%:z",
        "ZZZZ" | "ZZZ" => "%z",
        _ => return Err(format!("{run:?} is not part of a date; put text in single quotes")),
    })
}
