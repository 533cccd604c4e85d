//! The verbs of `format`.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::encoding::json_text;
use crate::limits::check_weight;
use crate::number::Number;
use crate::value::Value;

/// Flags, width, precision, the argument's number, and the verb.
static VERB: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"%([-+# 0]*)([0-9]+)?(?:\.([0-9]*))?(?:\[([0-9]+)\])?([a-zA-Z%])?").expect("the pattern is valid")
});

pub(super) fn format(pattern: &str, args: &[Value]) -> Result<String, String> {
    let mut result = String::new();
    let (mut end, mut next, mut used) = (0, 0, 0);
    for found in VERB.captures_iter(pattern) {
        let whole = found.get_match();
        result.push_str(&pattern[end..whole.start()]);
        end = whole.end();
        if whole.as_str() == "%%" {
            result.push('%');
            continue;
        }
        next = size(&found, 4)?.unwrap_or(next + 1);
        used = used.max(next);
        let arg = next.checked_sub(1).and_then(|index| args.get(index));
        result += &render(&found, arg.ok_or_else(|| format!("there is no argument for {}", whole.as_str()))?)?;
        check_weight(result.len())?;
    }
    if used < args.len() {
        return Err(format!("the format uses {used} of the {} arguments", args.len()));
    }
    Ok(result + &pattern[end..])
}

fn size(found: &Captures<'_>, group: usize) -> Result<Option<usize>, String> {
    let parse = |digits: &str| format!("0{digits}").parse::<u16>().map_err(|_| format!("{digits} is too large"));
    found.get(group).map(|digits| parse(digits.as_str()).map(usize::from)).transpose()
}

fn render(found: &Captures<'_>, arg: &Value) -> Result<String, String> {
    let (flags, width, precision) = (&found[1], size(found, 2)?.unwrap_or(0), size(found, 3)?);
    let verb = found.get(5).map_or("", |verb| verb.as_str());
    let shortened = || arg.text().map(|text| text.chars().take(precision.unwrap_or(usize::MAX)).collect::<String>());
    let (sign, body) = match (verb, arg) {
        ("v", Value::String(text)) if !flags.contains('#') => ("", text.to_string()),
        ("v", Value::Number(number)) if !flags.contains('#') => signed(*number, "g", None, flags)?,
        ("v", _) => ("", json_text(arg)),
        ("t", _) => ("", arg.boolean()?.to_string()),
        ("s", _) => ("", shortened()?),
        ("q", _) => ("", json_text(&shortened()?.into())),
        ("b" | "d" | "o" | "x" | "X" | "e" | "E" | "f" | "g" | "G", _) => {
            signed(arg.number()?, verb, precision, flags)?
        }
        _ => return Err(format!("{:?} is not a verb", &found[0])),
    };
    let missing = width.saturating_sub(sign.len() + body.chars().count());
    Ok(match (flags.contains('-'), flags.contains('0')) {
        (true, _) => format!("{sign}{body}{}", " ".repeat(missing)),
        (false, true) => format!("{sign}{}{body}", "0".repeat(missing)),
        (false, false) => format!("{}{sign}{body}", " ".repeat(missing)),
    })
}

/// A number's sign and its digits, apart, because zeroes that pad it go between them.
fn signed(number: Number, verb: &str, precision: Option<usize>, flags: &str) -> Result<(&'static str, String), String> {
    let size = number.as_float().abs();
    let digits = match (verb, number) {
        ("f", _) => format!("{size:.*}", precision.unwrap_or(6)),
        ("e" | "E", _) => scientific(&format!("{size:.*e}", precision.unwrap_or(6).min(1000))),
        ("g" | "G", _) => shortest(size, precision),
        (_, Number::Fraction(_)) => return Err(format!("%{verb} takes a whole number, and {number} is not one")),
        (_, Number::Whole(value)) => {
            let (value, least) = (value.unsigned_abs(), precision.unwrap_or(0));
            let (prefix, digits) = match verb {
                "b" => ("0b", format!("{value:0least$b}")),
                "o" => ("0", format!("{value:0least$o}")),
                "d" => ("", format!("{value:0least$}")),
                _ => ("0x", format!("{value:0least$x}")),
            };
            if flags.contains('#') { format!("{prefix}{digits}") } else { digits }
        }
    };
    let sign = if number.as_float() < 0.0 { Some("-") } else { ["+", " "].into_iter().find(|it| flags.contains(it)) };
    Ok((sign.unwrap_or(""), if matches!(verb, "X" | "E" | "G") { digits.to_uppercase() } else { digits }))
}

/// Go gives an exponent a sign and at least two digits.
fn scientific(text: &str) -> String {
    let (mantissa, exponent) = text.split_once('e').unwrap_or((text, "0"));
    format!("{mantissa}e{:+03}", exponent.parse::<i32>().unwrap_or(0))
}

fn shortest(size: f64, precision: Option<usize>) -> String {
    let digits = precision.map(|digits| digits.clamp(1, 17));
    let size = digits.and_then(|digits| format!("{size:.*e}", digits - 1).parse().ok()).unwrap_or(size);
    let is_plain = size == 0.0 || (1e-4..10f64.powi(digits.unwrap_or(6) as i32)).contains(&size);
    if is_plain { size.to_string() } else { scientific(&format!("{size:e}")) }
}
