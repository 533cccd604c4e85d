//! Text, patterns and paths.

use std::collections::BTreeSet;

use regex::{NoExpand, Regex};
use troupe_model::go::{base_name, clean_path, dir_name};

use super::{ANY, Call, Function, go, ok};
use crate::exec::Outcome;
use crate::value::Value;

/// Compiling a pattern costs about as much as this many steps.
const PATTERN_STEPS: usize = 20_000;

pub const ALL: &[Function] = &[
    Function("toUpper sprig_upper", 1..=1, |call| ok(call.text(0)?.to_uppercase())),
    Function("toLower sprig_lower", 1..=1, |call| ok(call.text(0)?.to_lowercase())),
    Function("toTitle sprig_title", 1..=1, |call| {
        ok(recase_words(call.text(0)?, |first| first.to_uppercase().collect()))
    }),
    Function("sprig_untitle", 1..=1, |call| ok(recase_words(call.text(0)?, |first| first.to_lowercase().collect()))),
    Function("sprig_snakecase", 1..=1, |call| ok(words(call.text(0)?).join("_"))),
    Function("sprig_kebabcase", 1..=1, |call| ok(words(call.text(0)?).join("-"))),
    Function("sprig_camelcase", 1..=1, |call| {
        ok(recase_words(&words(call.text(0)?).join(" "), |first| first.to_uppercase().collect()).replace(' ', ""))
    }),
    Function("sprig_swapcase", 1..=1, |call| {
        let swap =
            |it: char| if it.is_uppercase() { it.to_lowercase().to_string() } else { it.to_uppercase().to_string() };
        ok(call.text(0)?.chars().map(swap).collect::<String>())
    }),
    Function("sprig_initials", 1..=1, |call| {
        ok(call.text(0)?.split_whitespace().filter_map(|word| word.chars().next()).collect::<String>())
    }),
    Function("trimSpace sprig_trim", 1..=1, |call| ok(call.text(0)?.trim())),
    Function("sprig_nospace", 1..=1, |call| ok(call.text(0)?.replace(char::is_whitespace, ""))),
    Function("trim sprig_trimAll sprig_trimall", 2..=2, |call| {
        let cut: BTreeSet<char> = call.text(0)?.chars().collect();
        ok(call.text(1)?.trim_matches(|letter| cut.contains(&letter)))
    }),
    Function("trimPrefix sprig_trimPrefix", 2..=2, |call| {
        ok(call.text(1)?.strip_prefix(call.text(0)?).unwrap_or(call.text(1)?))
    }),
    Function("trimSuffix sprig_trimSuffix", 2..=2, |call| {
        ok(call.text(1)?.strip_suffix(call.text(0)?).unwrap_or(call.text(1)?))
    }),
    Function("sprig_contains", 2..=2, |call| ok(call.text(1)?.contains(call.text(0)?))),
    Function("sprig_hasPrefix", 2..=2, |call| ok(call.text(1)?.starts_with(call.text(0)?))),
    Function("sprig_hasSuffix", 2..=2, |call| ok(call.text(1)?.ends_with(call.text(0)?))),
    Function("replaceAll sprig_replace", 3..=3, |call| {
        let (old, new, text) = (call.text(0)?, call.text(1)?, call.text(2)?);
        call.run.afford_text(text.matches(old).count().saturating_mul(new.len()))?;
        ok(text.replace(old, new))
    }),
    Function("sprig_repeat", 2..=2, |call| {
        call.run.afford_text(call.count(0)?.saturating_mul(call.text(1)?.len()))?;
        ok(call.text(1)?.repeat(call.count(0)?))
    }),
    Function("indent", 2..=2, |call| indent(call, false).map(Value::from)),
    Function("sprig_indent", 2..=2, |call| indent(call, true).map(Value::from)),
    Function("sprig_nindent", 2..=2, |call| ok(format!("\n{}", indent(call, true)?))),
    Function("sprig_trunc", 2..=2, |call| {
        let (length, text) = (call.int(0)?, call.text(1)?);
        ok(if length < 0 { bytes(text, text.len() as i64 + length, -1) } else { bytes(text, 0, length) })
    }),
    Function("sprig_substr", 3..=3, |call| ok(bytes(call.text(2)?, call.int(0)?, call.int(1)?))),
    Function("sprig_abbrev", 2..=2, |call| ok(abbreviate(call.text(1)?, 0, call.int(0)?))),
    Function("sprig_abbrevboth", 3..=3, |call| ok(abbreviate(call.text(2)?, call.int(0)?, call.int(1)?))),
    Function("sprig_hello", 0..=0, |_| ok("Hello!")),
    Function("sprig_wrapWith", 3..=3, wrap_with),
    Function("sprig_wrap", 2..=2, |call| ok(wrap(call.text(1)?, call.count(0)?))),
    Function("sprig_plural", 3..=3, |call| ok(call.text(usize::from(call.int(2)? != 1))?)),
    Function("sprig_toString", 1..=1, |call| ok(call.args[0].to_string())),
    Function("sprig_cat", 0..=ANY, |call| each(call, Ok)),
    Function("sprig_squote", 0..=ANY, |call| each(call, |text| Ok(format!("'{text}'")))),
    Function("sprig_quote", 0..=ANY, |call| each(call, |text| go::printf(&["%q".into(), text.into()]))),
    Function("split", 2..=2, |call| match call.text(1)?.trim() {
        "" => Ok(Value::List([].into())),
        text => split(call, text, usize::MAX),
    }),
    Function("sprig_splitList", 2..=2, |call| split(call, call.text(1)?, usize::MAX)),
    Function("sprig_split", 2..=2, |call| split(call, call.text(1)?, usize::MAX).map(numbered)),
    Function("sprig_splitn", 3..=3, |call| {
        split(call, call.text(2)?, call.count(1).unwrap_or(usize::MAX)).map(numbered)
    }),
    Function("splitToMap", 3..=3, |call| {
        let (within, pairs) = (call.text(1)?, call.text(2)?.trim().split(call.text(0)?));
        Ok(pairs
            .filter_map(|pair| pair.split_once(within))
            .map(|(key, value)| (key.to_owned(), value.into()))
            .collect())
    }),
    Function("join sprig_join", 2..=2, |call| {
        let (between, items) = (call.text(0)?, call.list(1).unwrap_or(&call.args[1..]));
        call.run.afford_text(between.len().saturating_mul(items.len()))?;
        ok(items.iter().filter(|item| **item != Value::Nil).map(Value::to_string).collect::<Vec<_>>().join(between))
    }),
    Function("regexMatch sprig_regexMatch sprig_mustRegexMatch", 2..=2, |call| {
        ok(pattern(call)?.is_match(call.text(1)?))
    }),
    Function("regexReplaceAll", 3..=3, |call| replace(call, 2, 1, true)),
    Function("sprig_regexReplaceAll sprig_mustRegexReplaceAll", 3..=3, |call| replace(call, 1, 2, true)),
    Function("sprig_regexReplaceAllLiteral sprig_mustRegexReplaceAllLiteral", 3..=3, |call| replace(call, 1, 2, false)),
    Function("sprig_regexFind sprig_mustRegexFind", 2..=2, |call| {
        ok(pattern(call)?.find(call.text(1)?).map_or("", |found| found.as_str()))
    }),
    Function("sprig_regexFindAll sprig_mustRegexFindAll", 3..=3, |call| {
        call.afford_items(call.text(1)?.len())?;
        Ok(pattern(call)?
            .find_iter(call.text(1)?)
            .take(call.count(2).unwrap_or(usize::MAX))
            .map(|it| it.as_str())
            .collect())
    }),
    Function("sprig_regexSplit sprig_mustRegexSplit", 3..=3, |call| {
        call.afford_items(call.text(1)?.len())?;
        Ok(pattern(call)?.splitn(call.text(1)?, call.count(2).unwrap_or(usize::MAX)).collect())
    }),
    Function("sprig_regexQuoteMeta", 1..=1, |call| {
        let quote = |it: char| if r"\.+*?()|[]{}^$".contains(it) { format!("\\{it}") } else { it.to_string() };
        ok(call.text(0)?.chars().map(quote).collect::<String>())
    }),
    Function("sprig_clean sprig_osClean", 1..=1, |call| ok(clean_path(call.text(0)?))),
    Function("sprig_dir sprig_osDir", 1..=1, |call| ok(dir_name(call.text(0)?))),
    Function("sprig_base sprig_osBase", 1..=1, |call| ok(base_name(call.text(0)?))),
    Function("sprig_ext sprig_osExt", 1..=1, |call| {
        let path = call.text(0)?;
        ok(path.rfind(['.', '/']).map(|place| &path[place..]).filter(|end| end.starts_with('.')).unwrap_or(""))
    }),
    Function("sprig_isAbs sprig_osIsAbs", 1..=1, |call| ok(call.text(0)?.starts_with('/'))),
];

fn recase_words(text: &str, recase: fn(char) -> String) -> String {
    let before = [' '].into_iter().chain(text.chars());
    let is_inside = |before: char| before.is_alphanumeric() || before == '_';
    before.zip(text.chars()).map(|(before, it)| if is_inside(before) { it.to_string() } else { recase(it) }).collect()
}

/// In lower case. `HTTPServer`, `http_server` and `http-server` have the same.
fn words(text: &str) -> Vec<String> {
    let (letters, mut spaced) = (text.chars().collect::<Vec<_>>(), String::new());
    for (place, letter) in letters.iter().enumerate() {
        let follows_lower = place > 0 && !letters[place - 1].is_uppercase();
        if letter.is_uppercase() && (follows_lower || letters.get(place + 1).is_some_and(|next| next.is_lowercase())) {
            spaced.push(' ');
        }
        spaced.extend(letter.to_lowercase());
    }
    spaced.split([' ', '_', '-']).filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

fn indent(call: &mut Call, empty_lines_too: bool) -> Outcome<String> {
    let (width, text) = (call.count(0)?, call.text(1)?);
    call.run.afford_text(width.saturating_mul(text.split('\n').count()))?;
    let pad = |line: &str| if line.is_empty() && !empty_lines_too { String::new() } else { " ".repeat(width) + line };
    Ok(text.split('\n').map(pad).collect::<Vec<_>>().join("\n"))
}

/// Go counts in bytes. A negative `to` is the end.
fn bytes(text: &str, from: i64, to: i64) -> String {
    let to = usize::try_from(to).unwrap_or(usize::MAX).min(text.len());
    String::from_utf8_lossy(&text.as_bytes()[usize::try_from(from).unwrap_or(0).min(to)..to]).into_owned()
}

/// At most `width` bytes from about `from`, with dots for what is left out.
fn abbreviate(text: &str, from: i64, width: i64) -> String {
    let length = text.len() as i64;
    if length <= width || width < if from > 0 { 7 } else { 4 } {
        return text.to_owned();
    }
    match from.min(length - (width - 3)) {
        ..=4 => bytes(text, 0, width - 3) + "...",
        from if from + width - 3 < length => format!("...{}...", bytes(text, from, from + width - 6)),
        from => format!("...{}", bytes(text, from, -1)),
    }
}

/// Unlike `wrap`, it breaks a word that is longer than a line.
fn wrap_with(call: &mut Call) -> Outcome {
    let (width, mut rest, mut lines) = (call.count(0)?.max(1), call.text(2)?, Vec::new());
    let between = Some(call.text(1)?).filter(|given| !given.is_empty()).unwrap_or("\n");
    call.run.spend(rest.len())?;
    while rest.len() > width && rest.ceil_char_boundary(width) < rest.len() {
        if let Some(after) = rest.strip_prefix(' ') {
            rest = after;
            continue;
        }
        let space = rest.as_bytes()[..=width].iter().rposition(|byte| *byte == b' ');
        let (line, after) = rest.split_at(space.unwrap_or(rest.ceil_char_boundary(width)));
        call.afford_items(1)?;
        lines.push(line);
        rest = &after[usize::from(space.is_some())..];
    }
    call.run.afford_text(lines.len().saturating_mul(between.len()))?;
    lines.push(rest);
    ok(lines.join(between))
}

fn wrap(text: &str, width: usize) -> String {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split(' ').filter(|word| !word.is_empty()) {
        match lines.last_mut().filter(|line| line.len() + word.len() < width) {
            Some(line) => line.extend([" ", word]),
            None => lines.push(word.to_owned()),
        }
    }
    lines.join("\n")
}

/// Joins what `change` makes of each argument that is not nil.
fn each(call: &Call, change: fn(String) -> Outcome<String>) -> Outcome {
    let texts = call.args.iter().filter(|value| **value != Value::Nil).map(|value| change(value.to_string()));
    ok(texts.collect::<Outcome<Vec<_>>>()?.join(" "))
}

fn split(call: &mut Call, text: &str, most: usize) -> Outcome {
    let between = call.text(0)?;
    call.afford_items(text.matches(between).count())?;
    Ok(if between.is_empty() { text.split_inclusive(|_| true).collect() } else { text.splitn(most, between).collect() })
}

/// A map with the keys `_0`, `_1` and so on.
fn numbered(list: Value) -> Value {
    let Value::List(items) = list else { return list };
    items.iter().enumerate().map(|(place, item)| (format!("_{place}"), item.clone())).collect()
}

fn pattern(call: &mut Call) -> Outcome<Regex> {
    let text = call.text(0)?;
    if let Some(known) = call.run.patterns.get(text) {
        return Ok(known.clone());
    }
    call.run.spend(PATTERN_STEPS)?;
    let compiled = regex::RegexBuilder::new(text).size_limit(1 << 20).build().map_err(|why| why.to_string())?;
    Ok(call.run.patterns.entry(text.to_owned()).or_insert(compiled).clone())
}

/// `text` and `new` are the places of those arguments.
fn replace(call: &mut Call, text: usize, new: usize, expands: bool) -> Outcome {
    let (pattern, text, new) = (pattern(call)?, call.text(text)?, call.text(new)?);
    let copies = if expands { new.matches('$').count() } else { 0 };
    call.run.afford_text(pattern.find_iter(text).count().saturating_mul(new.len()) + copies * text.len())?;
    ok(&*if expands { pattern.replace_all(text, new) } else { pattern.replace_all(text, NoExpand(new)) })
}
