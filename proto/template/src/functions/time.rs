//! Times, in UTC, written by Go's layouts.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::{Call, Function, ok};
use crate::exec::Outcome;
use crate::value::Value;

const RFC_3339: &str = "2006-01-02T15:04:05Z07:00";

/// The parts of Go's reference time, each before any that it begins with.
const LAYOUT: [(&str, &str); 28] = [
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
    ("PM", "%p"),
    ("pm", "%P"),
    ("%", "%%"),
];

pub const ALL: &[Function] = &[
    Function("timestamp", 0..=1, |call| match if call.args.is_empty() { RFC_3339 } else { call.text(0)? } {
        "unix" => ok(call.run.world.now().seconds().to_string()),
        layout => write(layout, call.run.world.now().into(), "UTC"),
    }),
    Function("sprig_now", 0..=0, |call| Ok(moment(call.run.world.now()))),
    Function("sprig_date", 2..=2, |call| write(call.text(0)?, time(call, 1)?, "UTC")),
    Function("sprig_dateInZone sprig_date_in_zone", 3..=3, |call| write(call.text(0)?, time(call, 1)?, call.text(2)?)),
    Function("sprig_htmlDate", 1..=1, |call| write("2006-01-02", time(call, 0)?, "UTC")),
    Function("sprig_unixEpoch", 1..=1, |call| ok(time(call, 0)?.as_second().to_string())),
    Function("sprig_dateModify sprig_date_modify sprig_mustDateModify", 2..=2, |call| {
        let change: troupe_model::Duration = call.text(0)?.parse().map_err(|why| format!("{why}"))?;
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

fn write(mut layout: &str, time: Timestamp, zone: &str) -> Outcome {
    let time = time.to_zoned_datetime(if zone == "UTC" {
        TimeZone::UTC
    } else {
        TimeZone::get(zone).map_err(|why| why.to_string())?
    });
    let mut format = String::new();
    while let Some(first) = layout.chars().next() {
        let plain = &layout[..first.len_utf8()];
        let (part, code) = LAYOUT.into_iter().find(|(part, _)| layout.starts_with(part)).unwrap_or((plain, plain));
        format.push_str(if part.starts_with('Z') && time.offset().is_zero() { "Z" } else { code });
        layout = &layout[part.len()..];
    }
    jiff::fmt::strtime::format(&format, &time).map(Value::from).map_err(|why| why.to_string())
}
