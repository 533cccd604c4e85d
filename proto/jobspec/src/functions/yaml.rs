//! YAML, in the dialect that Nomad reads and the exact layout that it writes.

use std::collections::BTreeMap;
use std::fmt::Write;

use yaml_rust2::parser::{Event, Parser};
use yaml_rust2::scanner::TScalarStyle;

use super::{Outcome, describe};
use crate::limits::{Budget, MAX_NESTING, STEP};
use crate::number::Number;
use crate::value::{Entries, Value};

pub(super) fn decode(text: &str, budget: &Budget) -> Outcome {
    let mut reader = Reader { parser: Parser::new_from_str(text), anchors: BTreeMap::new(), budget };
    let first = reader.node(0)?;
    match reader.node(0)? {
        Some(_) => Err("the text holds more than one document".into()),
        None => Ok(first.unwrap_or_default()),
    }
}

/// Reads events itself, so that an alias shares its value and cannot multiply it.
struct Reader<'a> {
    parser: Parser<std::str::Chars<'a>>,
    anchors: BTreeMap<usize, Value>,
    budget: &'a Budget,
}

impl Reader<'_> {
    /// The next value, or `None` at the end of a collection or of the text.
    fn node(&mut self, depth: usize) -> Result<Option<Value>, String> {
        if depth == MAX_NESTING {
            return Err(format!("the text nests more than {MAX_NESTING} levels deep"));
        }
        self.budget.spend(STEP)?;
        let (anchor, value) = loop {
            break match self.parser.next_token().map_err(describe)?.0 {
                Event::StreamEnd | Event::SequenceEnd | Event::MappingEnd => return Ok(None),
                Event::Alias(anchor) => (anchor, self.anchors.get(&anchor).ok_or("an alias holds itself")?.clone()),
                Event::Scalar(text, style, anchor, tag) => {
                    let is_text = style != TScalarStyle::Plain || tag.is_some_and(|tag| tag.suffix == "str");
                    (anchor, if is_text { text.into() } else { plain_scalar(&text) })
                }
                Event::SequenceStart(anchor, _) => {
                    let items = std::iter::from_fn(|| self.node(depth + 1).transpose());
                    (anchor, Value::list(items.collect::<Result<Vec<_>, _>>()?))
                }
                Event::MappingStart(anchor, _) => (anchor, self.mapping(depth + 1)?),
                _ => continue,
            };
        };
        if value.depth() > MAX_NESTING {
            return Err(format!("the text nests more than {MAX_NESTING} levels deep"));
        }
        self.anchors.insert(anchor, value.clone());
        Ok(Some(value))
    }

    fn mapping(&mut self, depth: usize) -> Outcome {
        let mut entries = Entries::new();
        while let Some(key) = self.node(depth)? {
            let (key, value) = (key.text()?, self.node(depth)?.unwrap_or_default());
            self.budget.spend(key.len())?;
            if key != "<<" {
                entries.insert(key.into_owned(), value);
                continue;
            }
            self.budget.spend(value.weight())?;
            for merged in value.items().unwrap_or(std::slice::from_ref(&value)) {
                for (key, value) in merged.entries()? {
                    entries.entry(key.clone()).or_insert_with(|| value.clone());
                }
            }
        }
        Ok(Value::map(entries))
    }
}

fn plain_scalar(text: &str) -> Value {
    let in_base = |prefix, base| i128::from_str_radix(text.strip_prefix(prefix)?, base).ok().map(Number::Whole);
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "y" | "Y" => true.into(),
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "n" | "N" => false.into(),
        _ if text.len() == 10 && text.parse::<jiff::civil::Date>().is_ok() => format!("{text}T00:00:00Z").into(),
        _ => in_base("0x", 16).or(in_base("0o", 8)).or(Number::parse(text)).map_or_else(|| text.into(), Value::from),
    }
}

pub(super) fn encode(value: &Value) -> String {
    let mut writer = Writer(String::new());
    writer.node(value, 0, 2);
    writer.new_line(0);
    let is_bare = matches!(value, Value::Null | Value::Bool(_) | Value::Number(_));
    writer.0 + if is_bare { "...\n" } else { "" }
}

struct Writer(String);

impl Writer {
    fn new_line(&mut self, indent: usize) {
        if !self.0.ends_with('\n') {
            self.0.push('\n');
        }
        self.0.push_str(&" ".repeat(indent));
    }

    /// A collection's later items start at `indent`, and a string's later lines at `text_indent`.
    fn node(&mut self, value: &Value, indent: usize, text_indent: usize) {
        match value {
            Value::String(text) if is_block_text(text) => self.block_text(text, text_indent),
            Value::String(text) => self.quoted(text, Some(text_indent)),
            Value::List(items) | Value::Set(items) if !items.is_empty() => {
                for (index, item) in items.iter().enumerate() {
                    if index > 0 {
                        self.new_line(indent);
                    }
                    self.0.push_str("- ");
                    self.node(item, indent + 2, indent + 2);
                }
            }
            Value::Map(entries) if !entries.is_empty() => {
                for (index, (key, item)) in entries.iter().enumerate() {
                    if index > 0 {
                        self.new_line(indent);
                    }
                    self.entry(key, item, indent);
                }
            }
            _ => self.0.push_str(&value.to_json().to_string()),
        }
    }

    fn entry(&mut self, key: &str, item: &Value, indent: usize) {
        self.quoted(key, None);
        self.0.push(':');
        let inner = if matches!(item, Value::Map(_)) { indent + 2 } else { indent };
        if item.pairs().is_ok_and(|mut pairs| pairs.next().is_some()) {
            self.new_line(inner)
        } else {
            self.0.push(' ')
        }
        self.node(item, inner, indent + 2);
    }

    fn block_text(&mut self, text: &str, indent: usize) {
        self.0.push_str(if text.starts_with([' ', '\n']) { "|2" } else { "|" });
        self.0.push_str(match text.strip_suffix('\n') {
            None => "-\n",
            Some(rest) if rest.is_empty() || rest.ends_with('\n') => "+\n",
            Some(_) => "\n",
        });
        for line in text.split_inclusive('\n') {
            self.new_line(if line == "\n" { 0 } else { indent });
            self.0.push_str(line);
        }
    }

    /// With `fold_to`, the first space past column 80 becomes a line break.
    fn quoted(&mut self, text: &str, fold_to: Option<usize>) {
        self.0.push('"');
        let mut column = self.0.rsplit('\n').next().unwrap_or_default().chars().count();
        for (at, letter) in text.char_indices() {
            let is_gap = letter == ' ' && at > 0 && at + 1 < text.len() && !text[..at].ends_with(' ');
            let before = self.0.len();
            match (letter, fold_to) {
                (' ', Some(indent)) if is_gap && column > 80 => {
                    self.new_line(indent);
                    self.0.push_str(if text[at + 1..].starts_with(' ') { "\\" } else { "" });
                    column = self.0.len() - before - 1;
                    continue;
                }
                ('"' | '\\' | '\n' | '\t' | '\r', _) => self.0.extend(letter.escape_default()),
                _ if is_printable(letter) => self.0.push(letter),
                (..='\u{ff}', _) => _ = write!(self.0, "\\x{:02X}", u32::from(letter)),
                (..='\u{ffff}', _) => _ = write!(self.0, "\\u{:04X}", u32::from(letter)),
                _ => _ = write!(self.0, "\\U{:08X}", u32::from(letter)),
            }
            column += self.0[before..].chars().count();
        }
        self.0.push('"');
    }
}

fn is_printable(letter: char) -> bool {
    !letter.is_control() && letter < '\u{fffe}' && !matches!(letter, '\u{feff}' | '\u{2028}' | '\u{2029}')
}

fn is_block_text(text: &str) -> bool {
    let has_trailing_space = text.ends_with(' ') || text.contains(" \n");
    text.contains('\n') && !has_trailing_space && text.chars().all(|letter| letter == '\n' || is_printable(letter))
}
