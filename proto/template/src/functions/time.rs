//! Times, in UTC, written by Go's layouts.

use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};
use troupe_model::Duration;

use super::{Call, Function, ok};
use crate::exec::Outcome;
use crate::value::Value;

const RFC_3339: &str = "2006-01-02T15:04:05Z07:00";

/// The parts of Go's reference time, each before any that it begins with.
const LAYOUT: [(&str, &str); 31] = [
    ("January", "%B"),
    ("Jan", "%b"),
    ("Monday", "%A"),
    ("Mon", "%a"),
    ("MST", "%Z"),
    ("2006", "%Y"),
    ("002", "%j"),
    ("Z07:00", "%:z"),
    ("Z0700", "%z"),
    ("-07:00", "%:z"),
    ("-0700", "%z"),
    (".999999999", "%.f"),
    (".000000000", ".%9f"),
    (".000000", ".%6f"),
    (".000", ".%3f"),
    ("01", "%m"),
    ("02", "%d"),
    ("03", "%I"),
    ("04", "%M"),
    ("05", "%S"),
    ("06", "%y"),
    ("15", "%H"),
    ("_2", "%e"),
    ("1", "%-m"),
    ("2", "%-d"),
    ("3", "%-I"),
    ("4", "%-M"),
    ("5", "%-S"),
    ("PM", "%p"),
    ("pm", "%P"),
    ("%", "%%"),
];

const SECOND: i64 = 1_000_000_000;

/// In seconds.
const UNITS: [(i64, &str); 6] =
    [(365 * 86_400, "y"), (30 * 86_400, "mo"), (86_400, "d"), (3_600, "h"), (60, "m"), (1, "s")];

pub const ALL: &[Function] = &[
    Function("timestamp", 0..=1, |call| match call.text_or(0, RFC_3339)? {
        "unix" => ok(call.run.world.now().seconds().to_string()),
        layout => write(layout, call.run.world.now().into(), "UTC"),
    }),
    Function("sprig_now", 0..=0, |call| Ok(moment(call.run.world.now()))),
    Function("sprig_date", 2..=2, |call| write(call.text(0)?, time(call, 1)?, "UTC")),
    Function("sprig_dateInZone sprig_date_in_zone", 3..=3, |call| write(call.text(0)?, time(call, 1)?, call.text(2)?)),
    Function("sprig_htmlDate", 1..=1, |call| write("2006-01-02", time(call, 0)?, "UTC")),
    Function("sprig_htmlDateInZone", 2..=2, |call| write("2006-01-02", time(call, 0)?, call.text(1)?)),
    Function(".Format", 2..=2, |call| write(call.text(1)?, time(call, 0)?, "UTC")),
    Function("sprig_toDate sprig_mustToDate", 2..=2, |call| {
        let (layout, text) = (call.text(0)?, call.text(1)?);
        call.run.spend(layout.len())?;
        let time = read(layout, text, false).or_else(|_| read(layout, text, true)).ok();
        let nanos = time.and_then(|time| time.as_nanosecond().try_into().ok());
        let wrong = || format!("{text:?} is not a time like {layout:?} between the years 1678 and 2261");
        Ok(moment(troupe_model::Timestamp(nanos.ok_or_else(wrong)?)))
    }),
    Function("sprig_ago", 1..=1, |call| seconds((since(call)? as f64 / SECOND as f64).round() as i64)),
    Function("sprig_duration", 1..=1, |call| {
        seconds(call.int(0).unwrap_or_else(|_| call.args[0].to_string().parse().unwrap_or(0)))
    }),
    Function("sprig_durationRound", 1..=1, |call| {
        let nanos = match &call.args[0] {
            Value::Int(nanos) => *nanos,
            Value::Object(object) if object.fields.contains_key("UnixNano") => since(call)?,
            other => other.to_string().parse().map_or(0, |span: Duration| span.0),
        };
        let nanos = nanos.saturating_abs();
        let unit = UNITS.into_iter().find(|(length, _)| nanos > length * SECOND);
        ok(unit.map_or("0s".to_owned(), |(length, name)| format!("{}{name}", nanos / (length * SECOND))))
    }),
    Function("sprig_unixEpoch", 1..=1, |call| ok(time(call, 0)?.as_second().to_string())),
    Function("sprig_dateModify sprig_date_modify sprig_mustDateModify sprig_must_date_modify", 2..=2, |call| {
        let change: Duration = call.text(0)?.parse().map_err(|why| format!("{why}"))?;
        Ok(moment(troupe_model::Timestamp(time(call, 1)?.as_nanosecond() as i64) + change))
    }),
];

pub fn moment(time: troupe_model::Timestamp) -> Value {
    let text = Timestamp::from(time).strftime("%Y-%m-%d %H:%M:%S%.f +0000 UTC").to_string();
    Value::object(text, [("Unix", time.seconds().into()), ("UnixNano", time.0.into())])
}

/// A time, or seconds since 1970.
fn time(call: &Call, place: usize) -> Outcome<Timestamp> {
    match &call.args[place] {
        Value::Object(object) if let Some(Value::Int(nanos)) = object.fields.get("UnixNano") => {
            Ok(troupe_model::Timestamp(*nanos).into())
        }
        _ => Timestamp::from_second(call.int(place)?).map_err(|why| why.to_string()),
    }
}

/// Nanoseconds from the first argument to now.
fn since(call: &Call) -> Outcome<i64> {
    let nanos = i128::from(call.run.world.now().0) - time(call, 0)?.as_nanosecond();
    nanos.try_into().map_err(|_| "the time is more than 292 years away".to_owned())
}

fn seconds(count: i64) -> Outcome {
    ok(Duration(count.checked_mul(SECOND).ok_or("a duration may be at most 292 years")?).to_string())
}

/// Each part of a layout, with its `strftime` code.
fn parts(mut layout: &str) -> impl Iterator<Item = (&str, &str)> {
    std::iter::from_fn(move || {
        let plain = &layout[..layout.chars().next()?.len_utf8()];
        let (part, code) = LAYOUT.into_iter().find(|(part, _)| layout.starts_with(part)).unwrap_or((plain, plain));
        layout = &layout[part.len()..];
        Some((part, code))
    })
}

/// `is_zulu` expects a `Z` in place of the offset.
fn read(layout: &str, text: &str, is_zulu: bool) -> Result<Timestamp, jiff::Error> {
    let codes = parts(layout).map(|(part, code)| match part {
        "Z07:00" | "Z0700" if is_zulu => "Z",
        "MST" => {
            if text.contains("GMT") {
                "GMT"
            } else {
                "UTC"
            }
        }
        // Go reads a fraction of a second even if the layout has none.
        "05" if !layout.contains("05.") => "%S%.f",
        _ => code,
    });
    let mut fields = jiff::fmt::strtime::parse(codes.collect::<String>(), text)?;
    if fields.day_of_year().is_none() {
        fields.set_month(fields.month().or(Some(1)))?;
        fields.set_day(fields.day().or(Some(1)))?;
    }
    fields.set_offset(fields.offset().or(Some(Offset::UTC)));
    fields.to_timestamp()
}

fn write(layout: &str, time: Timestamp, zone: &str) -> Outcome {
    let time = time.to_zoned_datetime(if zone == "UTC" {
        TimeZone::UTC
    } else {
        TimeZone::get(zone).map_err(|why| why.to_string())?
    });
    let is_zulu = |part: &str| part.starts_with('Z') && time.offset().is_zero();
    let format: String = parts(layout).map(|(part, code)| if is_zulu(part) { "Z" } else { code }).collect();
    jiff::fmt::strtime::format(&format, &time).map(Value::from).map_err(|why| why.to_string())
}
