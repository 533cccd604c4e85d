use regex::RegexBuilder;
use unicode_segmentation::UnicodeSegmentation;

use super::{Call, Function, MANY, Outcome, describe, printf};
use crate::limits::check_weight;
use crate::value::{BASE_WEIGHT, Value};

pub(super) const FUNCTIONS: &[Function] = &[
    Function("chomp", 1..=1, |call| Ok(call.text(0)?.trim_end_matches(['\r', '\n']).into())),
    Function("format", 1..=MANY, |call| printf::format(&call.text(0)?, &call.args[1..]).map(Value::from)),
    Function("formatlist", 1..=MANY, formatlist),
    Function("indent", 2..=2, |call| {
        check_weight(call.size(0)?)?;
        replace(&call.text(1)?, "\n", &format!("\n{}", " ".repeat(call.size(0)?)))
    }),
    Function("join", 2..=MANY, join),
    Function("lower", 1..=1, |call| Ok(call.text(0)?.to_lowercase().into())),
    Function("regex_replace", 3..=3, regex_replace),
    Function("replace", 3..=3, |call| replace(&call.text(0)?, &call.text(1)?, &call.text(2)?)),
    Function("split", 2..=2, split),
    Function("strlen", 1..=1, |call| Ok(call.text(0)?.graphemes(true).count().into())),
    Function("strrev", 1..=1, reverse),
    Function("substr", 3..=3, substr),
    Function("title", 1..=1, title),
    Function("trim", 2..=2, |call| {
        let unwanted: std::collections::BTreeSet<char> = call.text(1)?.chars().collect();
        Ok(call.text(0)?.trim_matches(|letter| unwanted.contains(&letter)).into())
    }),
    Function("trimprefix", 2..=2, |call| {
        let text = call.text(0)?;
        Ok(text.strip_prefix(&*call.text(1)?).unwrap_or(&text).into())
    }),
    Function("trimspace", 1..=1, |call| Ok(call.text(0)?.trim().into())),
    Function("trimsuffix", 2..=2, |call| {
        let text = call.text(0)?;
        Ok(text.strip_suffix(&*call.text(1)?).unwrap_or(&text).into())
    }),
    Function("upper", 1..=1, |call| Ok(call.text(0)?.to_uppercase().into())),
];

pub(super) fn reverse(call: &Call<'_>) -> Outcome {
    Ok(call.text(0)?.graphemes(true).rev().collect::<String>().into())
}

fn formatlist(call: &Call<'_>) -> Outcome {
    let (pattern, args) = (call.text(0)?, &call.args[1..]);
    let mut lengths = args.iter().filter_map(|arg| Some(arg.items().ok()?.len()));
    let length = lengths.next().unwrap_or(1);
    if lengths.any(|other| other != length) {
        return Err("the lists differ in length".into());
    }
    let line = |index: usize| {
        let row: Vec<_> = args.iter().map(|arg| arg.items().map_or(arg, |items| &items[index]).clone()).collect();
        let line = printf::format(&pattern, &row)?;
        call.budget.spend(line.len() + pattern.len() + row.len() * BASE_WEIGHT).map(|()| line)
    };
    (0..length).map(line).collect::<Result<Vec<_>, _>>().map(Value::list)
}

fn join(call: &Call<'_>) -> Outcome {
    let separator = call.text(0)?;
    let texts = (1..call.args.len()).map(|index| call.texts(index)).collect::<Result<Vec<_>, _>>()?.concat();
    check_weight(texts.len().saturating_mul(separator.len()))?;
    Ok(texts.join(&separator).into())
}

fn replace(text: &str, old: &str, new: &str) -> Outcome {
    check_weight(text.matches(old).count().saturating_mul(new.len()))?;
    Ok(text.replace(old, new).into())
}

fn regex_replace(call: &Call<'_>) -> Outcome {
    let (text, pattern, replacement) = (call.text(0)?, call.text(1)?, call.text(2)?);
    // Compiling costs far more than the pattern's length suggests, and matching is the product of the two lengths.
    call.budget.spend(4096 + pattern.len() * (256 + text.len() / 8))?;
    let regex = RegexBuilder::new(&pattern).size_limit(1 << 20).build().map_err(describe)?;
    let (mut result, mut end) = (String::new(), 0);
    let references = replacement.matches('$').count();
    for found in regex.captures_iter(&text) {
        let whole = found.get_match();
        call.budget.spend(BASE_WEIGHT + replacement.len())?;
        check_weight(result.len() + references.saturating_mul(whole.len()))?;
        result.push_str(&text[end..whole.start()]);
        found.expand(&replacement, &mut result);
        end = whole.end();
    }
    Ok((result + &text[end..]).into())
}

fn split(call: &Call<'_>) -> Outcome {
    let (separator, text) = (call.text(0)?, call.text(1)?);
    check_weight(text.matches(&*separator).count().saturating_mul(BASE_WEIGHT))?;
    Ok(Value::list(text.split(&*separator).filter(|part| !separator.is_empty() || !part.is_empty())))
}

/// A negative offset counts from the end, and a negative length takes the rest.
fn substr(call: &Call<'_>) -> Outcome {
    let (text, offset, length) = (call.text(0)?, call.integer(1)?, call.integer(2)?);
    let from_end = || text.graphemes(true).count().saturating_sub(offset.unsigned_abs() as usize);
    let rest = text.graphemes(true).skip(offset.try_into().unwrap_or_else(|_| from_end()));
    Ok(rest.take(length.try_into().unwrap_or(usize::MAX)).collect::<String>().into())
}

fn title(call: &Call<'_>) -> Outcome {
    let mut result = String::new();
    let mut in_word = false;
    for letter in call.text(0)?.chars() {
        if in_word {
            result.push(letter)
        } else {
            result.extend(letter.to_uppercase())
        }
        in_word = letter.is_alphanumeric() || letter == '_' || !(letter.is_ascii() || letter.is_whitespace());
    }
    Ok(result.into())
}
