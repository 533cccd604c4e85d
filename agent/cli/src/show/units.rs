//! Times and sizes, for people.

use std::time::SystemTime;

use jiff::tz::TimeZone;
use troupe_model::{Duration, Timestamp};

pub fn now() -> Timestamp {
    SystemTime::now().into()
}

/// In the local zone, to the second.
pub fn time(time: Option<Timestamp>) -> String {
    time.map_or_else(|| "N/A".into(), |time| time_in(time, TimeZone::system()))
}

pub fn time_in(time: Timestamp, zone: TimeZone) -> String {
    let local = jiff::Timestamp::from(time).to_zoned_datetime(zone);
    local.strftime("%Y-%m-%dT%H:%M:%S%:z").to_string().replace("+00:00", "Z")
}

/// As in `3h12m ago`.
pub fn ago(time: Timestamp) -> String {
    match Timestamp((now() - time).0).seconds() {
        seconds @ 0.. => format!("{} ago", two_units(seconds)),
        seconds => format!("{} from now", two_units(-seconds)),
    }
}

fn two_units(mut seconds: i64) -> String {
    let units = [("y", 31_536_000), ("mo", 2_592_000), ("d", 86_400), ("h", 3600), ("m", 60), ("s", 1)];
    let mut parts = Vec::new();
    for (unit, length) in units {
        if seconds >= length && parts.len() < 2 {
            parts.push(format!("{}{unit}", seconds / length));
            seconds %= length;
        }
    }
    if parts.is_empty() { "0s".into() } else { parts.concat() }
}

pub fn whole_seconds(length: Duration) -> Duration {
    Duration::seconds(Timestamp(length.0).seconds())
}

pub fn bytes(count: i64) -> String {
    let (mut size, mut unit) = (count as f64, "B");
    for larger in ["KiB", "MiB", "GiB", "TiB", "PiB"] {
        if size >= 1024.0 {
            (size, unit) = (size / 1024.0, larger);
        }
    }
    format!("{size:.*} {unit}", usize::from(size < 10.0 && unit != "B"))
}

pub fn megabytes(count: i64) -> String {
    bytes(count.saturating_mul(1 << 20))
}

#[test]
fn sizes_and_lengths_are_short() {
    assert_eq!([0, 1536, 300 << 20].map(bytes), ["0 B", "1.5 KiB", "300 MiB"]);
    assert_eq!([0, 59, 3600, 3725, 90_000].map(two_units), ["0s", "59s", "1h", "1h2m", "1d1h"]);
}
