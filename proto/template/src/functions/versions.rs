//! Semantic versions, and Sprig's ranges of them, which are not those of a job's constraints.

use semver::{BuildMetadata, Prerelease, Version};

use super::{Function, ok};
use crate::exec::Outcome;
use crate::value::Value;

const OPERATOR: [char; 6] = ['=', '!', '<', '>', '~', '^'];

pub const ALL: &[Function] = &[
    Function("sprig_semver", 1..=1, |call| {
        let version = exact(call.text(0)?)?;
        let [major, minor, patch] = numbers(&version).map(|number| Value::Int(number as i64));
        let fields = [
            ("Major", major),
            ("Minor", minor),
            ("Patch", patch),
            ("Prerelease", version.pre.as_str().into()),
            ("Metadata", version.build.as_str().into()),
            ("Original", call.text(0)?.into()),
            ("String", version.to_string().into()),
        ];
        Ok(Value::object(version.to_string(), fields))
    }),
    Function(".Compare", 2..=2, |call| ok(exact(call.text(0)?)?.cmp_precedence(&exact(call.text(1)?)?) as i64)),
    Function("sprig_semverCompare", 2..=2, |call| {
        let (ranges, version) = (call.text(0)?, exact(call.text(1)?)?);
        call.run.spend(ranges.len().saturating_mul(1 + version.pre.len() / 16))?;
        ranges.split("||").try_fold(false, |found, range| Ok(found | is_within(&version, range)?)).map(Value::Bool)
    }),
];

fn numbers(version: &Version) -> [u64; 3] {
    [version.major, version.minor, version.patch]
}

/// Also tells how many numbers were given. Those that are missing or wild are zero.
fn parse(text: &str) -> Option<(Version, usize)> {
    let text = text.strip_prefix('v').unwrap_or(text);
    let (text, build) = text.split_once('+').unwrap_or((text, ""));
    let (text, pre) = text.split_once('-').unwrap_or((text, ""));
    let (mut numbers, mut given) = ([0; 3], 0);
    for (place, part) in text.splitn(3, '.').enumerate().filter(|(_, part)| !["x", "X", "*"].contains(part)) {
        let number = part.parse::<i64>().ok()?.unsigned_abs();
        if place == given {
            (numbers[place], given) = (number, given + 1);
        }
    }
    let [major, minor, patch] = numbers;
    let (pre, build) = (Prerelease::new(pre).ok()?, BuildMetadata::new(build).ok()?);
    Some((Version { major, minor, patch, pre, build }, given))
}

fn exact(text: &str) -> Outcome<Version> {
    let is_wild = text.chars().take_while(|it| !"-+".contains(*it)).any(|it| "xX*".contains(it));
    let (version, _) = parse(text).filter(|_| !is_wild).ok_or_else(|| format!("{text:?} is not a semantic version"))?;
    Ok(version)
}

/// A range is bounds that must all hold, such as `>= 1.2, != 1.5` or `1.2 - 1.4`.
fn is_within(version: &Version, range: &str) -> Outcome<bool> {
    let wrong = || format!("{:?} is not a range of versions", range.trim());
    let mut words = range.split(|it: char| it == ',' || it.is_whitespace()).filter(|word| !word.is_empty()).peekable();
    let mut holds = words.peek().map(|_| true).ok_or_else(wrong)?;
    while let Some(word) = words.next() {
        let (operator, bound) = word.split_at(word.len() - word.trim_start_matches(OPERATOR).len());
        let bound = if bound.is_empty() { words.next().ok_or_else(wrong)? } else { bound };
        let test = |operator, bound| meets(version, operator, bound).ok_or_else(wrong);
        holds &= match words.next_if(|next| *next == "-" && operator.is_empty()) {
            Some(_) => test(">=", bound)? & test("<=", words.next().ok_or_else(wrong)?)?,
            None => test(operator, bound)?,
        };
    }
    Ok(holds)
}

fn meets(version: &Version, operator: &str, bound: &str) -> Option<bool> {
    let (bound, given) = parse(bound)?;
    let first = |count: usize| numbers(version)[..count].cmp(&numbers(&bound)[..count]);
    let order = version.cmp_precedence(&bound);
    // `1.2` stands for all of `1.2.x`.
    let coarse = if given == 3 { order } else { first(given) };
    let holds = match operator {
        "" | "=" => coarse.is_eq() && order.is_ge(),
        "!=" if given == 3 => return Some(order.is_ne()),
        "!=" => coarse.is_ne(),
        ">" => coarse.is_gt(),
        "<" => order.is_lt(),
        ">=" | "=>" => order.is_ge(),
        "<=" | "=<" => coarse.is_le(),
        "~" | "~>" => order.is_ge() && first(given.min(2)).is_eq(),
        "^" => {
            let zeros = numbers(&bound).iter().take_while(|number| **number == 0).count();
            order.is_ge() && first(given.min(zeros + 1)).is_eq()
        }
        _ => return None,
    };
    // Only a bound that is a prerelease lets prereleases in.
    Some(holds && (version.pre.is_empty() || !bound.pre.is_empty()))
}
