//! When a periodic job is due.

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use jiff::tz::TimeZone;

use super::Periodic;
use crate::Timestamp;

/// A periodic block, parsed.
///
/// When the clocks change, a schedule that names its times of day still launches once for each: right after an hour
/// that was skipped, and on the first pass through one that is repeated.
#[derive(Debug, Clone)]
pub struct Schedule {
    crons: Vec<Cron>,
    zone: TimeZone,
}

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum BadSchedule {
    #[error("{expression:?} is not a cron expression: {reason}")]
    Cron { expression: String, reason: String },
    #[error("{0:?} is not a time zone such as \"Europe/Paris\"")]
    Zone(String),
}

impl Schedule {
    pub fn new(periodic: &Periodic) -> Result<Self, BadSchedule> {
        let zone = match periodic.time_zone.as_str() {
            "Local" => TimeZone::system(),
            name => TimeZone::get(name).map_err(|_| BadSchedule::Zone(name.to_owned()))?,
        };
        Ok(Self { crons: periodic.schedules().map(parse).collect::<Result<_, _>>()?, zone })
    }

    /// The first launch after `time`, if there is ever one.
    pub fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        let start = jiff::Timestamp::from_second(time.seconds()).ok()?.to_zoned_datetime(self.zone.clone());
        let launches = self.crons.iter().filter_map(|cron| cron.find_next_occurrence(&start, false).ok());
        launches.min()?.timestamp().as_nanosecond().try_into().ok().map(Timestamp)
    }

    pub fn zone(&self) -> &TimeZone {
        &self.zone
    }
}

/// In job files a sixth field is the year, and only a seventh brings seconds.
fn parse(expression: &str) -> Result<Cron, BadSchedule> {
    let bad = |reason: String| BadSchedule::Cron { expression: expression.to_owned(), reason };
    let text = shorten_names(&expression.trim().to_ascii_lowercase());
    let full = match text.split_whitespace().count() {
        1 if text.starts_with('@') => text,
        5 => format!("0 {text} *"),
        6 => format!("0 {text}"),
        7 => text,
        count => return Err(bad(format!("it takes 5 to 7 fields, and has {count}"))),
    };
    let mut fields: Vec<_> = full.split_whitespace().map(str::to_owned).collect();
    // A range of days may end on Sunday by either of its numbers.
    if let Some(days) = fields.get_mut(5).filter(|days| days.ends_with("-0") && *days != "0-0") {
        days.replace_range(days.len() - 1.., "7");
    }
    let full = fields.join(" ");
    let parser = CronParser::builder().seconds(Seconds::Optional).year(Year::Optional).sloppy_ranges(true);
    parser.fixed_time_rule(FixedTimeRule::NoWildcard).build().parse(&full).map_err(|error| bad(error.to_string()))
}

fn shorten_names(expression: &str) -> String {
    const NAMES: &str = "january february march april june july august september october november december \
                         sunday monday tuesday wednesday thursday friday saturday";
    NAMES.split(' ').fold(expression.to_owned(), |text, name| text.replace(name, &name[..3]))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Rfc3339;

    fn launches(cron: &str, zone: &str, from: &str, count: usize) -> Vec<String> {
        let periodic = Periodic { cron: cron.into(), time_zone: zone.into(), ..Periodic::default() };
        let schedule = Schedule::new(&periodic).unwrap();
        let from = from.parse::<Rfc3339>().unwrap().0;
        let times = std::iter::successors(schedule.next_after(from), |time| schedule.next_after(*time));
        times.take(count).map(|time| time.rfc3339().to_string()).collect()
    }

    #[test]
    fn each_form_of_expression_is_read() {
        let cases = [
            ("@hourly", "2027-01-02T09:00:00Z"),
            ("0 0 * * * 2030", "2030-01-01T00:00:00Z"),
            ("5 0 0 * * * *", "2027-01-03T00:00:05Z"),
            ("5/15 * * * *", "2027-01-02T09:05:00Z"),
            ("0 0 L * *", "2027-01-31T00:00:00Z"),
            ("0 0 LW * *", "2027-01-29T00:00:00Z"),
            ("0 0 * * 5#3", "2027-01-15T00:00:00Z"),
            ("0 0 13 * 5", "2027-01-08T00:00:00Z"),
            ("0 0 ? * MON-FRI", "2027-01-04T00:00:00Z"),
            ("0 0 * January monday", "2027-01-04T00:00:00Z"),
            ("0 0 * * 6-0", "2027-01-03T00:00:00Z"),
        ];
        for (cron, next) in cases {
            assert_eq!(launches(cron, "UTC", "2027-01-02T08:50:28.5Z", 1), [next], "{cron}");
        }
        assert!(launches("0 0 30 2 *", "UTC", "2027-01-02T00:00:00Z", 1).is_empty());
        assert!(["whenever", "0 24 * * *", "@every 5m", ""].into_iter().all(|cron| parse(cron).is_err()));
    }

    #[test]
    fn a_daily_job_launches_once_on_the_days_the_clocks_change() {
        let spring = launches("30 2 * * *", "Europe/Paris", "2027-03-27T12:00:00Z", 2);
        assert_eq!(spring, ["2027-03-28T01:00:00Z", "2027-03-29T00:30:00Z"]);
        let autumn = launches("30 2 * * *", "Europe/Paris", "2027-10-30T12:00:00Z", 2);
        assert_eq!(autumn, ["2027-10-31T00:30:00Z", "2027-11-01T01:30:00Z"]);
    }
}
