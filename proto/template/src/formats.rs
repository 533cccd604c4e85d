//! JSON, YAML and TOML, laid out as Go's libraries do it.

use std::fmt::Write;

use yaml_rust2::parser::{Event, Parser};
use yaml_rust2::{Yaml, YamlLoader};

use crate::exec::Outcome;
use crate::value::{Entries, Value};

const MAX_YAML_DEPTH: usize = 100;
const MAX_YAML_VALUES: usize = 1_000_000;

pub fn to_json(value: &Value) -> String {
    serde_json::to_string(value).expect("every key is text")
}

pub fn to_pretty_json(value: &Value) -> String {
    serde_json::to_string_pretty(value).expect("every key is text")
}

pub fn from_json(text: &str) -> Outcome {
    serde_json::from_str(text).map(|json| Value::from_json(&json)).map_err(|why| why.to_string())
}

pub fn from_yaml(text: &str) -> Outcome {
    measure_yaml(text)?;
    Ok(YamlLoader::load_from_str(text).map_err(|why| why.to_string())?.first().map(convert).unwrap_or_default())
}

/// Aliases are copied as they are loaded, so a small text can stand for a huge or a deep value.
fn measure_yaml(text: &str) -> Outcome<()> {
    let (mut parser, mut anchors) = (Parser::new_from_str(text), std::collections::BTreeMap::new());
    // For each collection that is open: its anchor, its size so far, and its height.
    let mut open = vec![(0, 0, 0)];
    loop {
        let (anchor, size, height) = match parser.next_token().map_err(|why| why.to_string())?.0 {
            Event::StreamEnd => return Ok(()),
            Event::SequenceStart(anchor, _) | Event::MappingStart(anchor, _) => {
                open.push((anchor, 1, 1));
                (0, 0, 0)
            }
            Event::SequenceEnd | Event::MappingEnd => open.pop().unwrap_or_default(),
            Event::Scalar(text, _, anchor, _) => (anchor, 1 + text.len() / 16, 0),
            Event::Alias(anchor) => anchors.get(&anchor).map_or((0, 1, 0), |&(size, height)| (0, size, height)),
            _ => continue,
        };
        anchors.insert(anchor, (size, height));
        let depth = open.len();
        let Some((_, total, tallest)) = open.last_mut() else { return Ok(()) };
        (*total, *tallest) = (*total + size, (height + 1).max(*tallest));
        if *total > MAX_YAML_VALUES || depth + height > MAX_YAML_DEPTH {
            return Err("the YAML is too large or too deep".to_owned());
        }
    }
}

fn convert(yaml: &Yaml) -> Value {
    match yaml {
        Yaml::Boolean(value) => (*value).into(),
        Yaml::Integer(number) => (*number).into(),
        Yaml::Real(_) => yaml.as_f64().unwrap_or_default().into(),
        Yaml::String(text) => text.as_str().into(),
        Yaml::Array(items) => items.iter().map(convert).collect(),
        Yaml::Hash(entries) => entries.iter().map(|(key, value)| (convert(key).to_string(), convert(value))).collect(),
        Yaml::Null | Yaml::Alias(_) | Yaml::BadValue => Value::Nil,
    }
}

pub fn to_yaml(value: &Value) -> String {
    yaml_lines(value).join("\n")
}

fn yaml_lines(value: &Value) -> Vec<String> {
    let indented = |line: String| if line.is_empty() { line } else { format!("  {line}") };
    let under = |label: String, value: &Value| {
        let mut lines = yaml_lines(value).into_iter();
        let first = format!("{label} {}", lines.next().unwrap_or_default());
        let is_block = matches!(value.face(), Value::Text(_));
        [first].into_iter().chain(lines.map(|line| if is_block { line } else { indented(line) })).collect::<Vec<_>>()
    };
    let entry = |(key, value): (&String, &Value)| {
        let label = format!("{}:", yaml_scalar(key));
        match value.face() {
            Value::List(_) if value.is_true() => [vec![label], yaml_lines(value)].concat(),
            Value::Map(_) if value.is_true() => {
                [label].into_iter().chain(yaml_lines(value).into_iter().map(indented)).collect()
            }
            _ => under(label, value),
        }
    };
    match value.face() {
        Value::List(items) if !items.is_empty() => items.iter().flat_map(|item| under("-".to_owned(), item)).collect(),
        Value::Map(entries) if value.is_true() => entries.borrow().iter().flat_map(entry).collect(),
        Value::Text(text) if fits_a_block(text) => {
            let head = if text.ends_with('\n') { "|" } else { "|-" };
            [head.to_owned()].into_iter().chain(text.lines().map(|line| indented(line.to_owned()))).collect()
        }
        Value::Text(text) => vec![yaml_scalar(text)],
        Value::Float(_) => vec![value.to_string()],
        other => vec![to_json(other)],
    }
}

fn fits_a_block(text: &str) -> bool {
    let has_odd_edges =
        text.starts_with([' ', '\n']) || text.ends_with("\n\n") || text.contains(" \n") || text.ends_with(' ');
    text.contains('\n') && !has_odd_edges && !text.chars().any(|letter| letter.is_control() && letter != '\n')
}

fn yaml_scalar(text: &str) -> String {
    let words = ["", "~", "null", "true", "false", "y", "n", "yes", "no", "on", "off", ".inf", "-.inf", ".nan"];
    let is_numeric = |letter: char| letter.is_ascii_digit() || "_:-".contains(letter);
    let looks_like_no_text = words.contains(&text.to_lowercase().as_str())
        || !matches!(Yaml::from_str(text), Yaml::String(_))
        || (text.starts_with(|letter: char| letter.is_ascii_digit()) && text.chars().all(is_numeric));
    let is_syntax = text.starts_with(|letter| "[]{},#&*!|>'\"%@` ".contains(letter))
        || ["- ", "? ", "---", "..."].iter().any(|start| format!("{text} ").starts_with(start))
        || text.ends_with([' ', ':'])
        || text.contains(": ")
        || text.contains(" #");
    if looks_like_no_text || text.chars().any(char::is_control) {
        to_json(&text.into())
    } else if is_syntax {
        format!("'{}'", text.replace('\'', "''"))
    } else {
        text.to_owned()
    }
}

pub fn to_toml(entries: &Entries) -> String {
    let mut out = String::new();
    toml_table(entries, &[], &mut out);
    out.trim().to_owned()
}

fn toml_table(entries: &Entries, path: &[String], out: &mut String) {
    let indent = "  ".repeat(path.len());
    let tables_in = |value: &Value| match value.face() {
        Value::Map(table) => vec![table.clone()],
        Value::List(items) => {
            let table = |item: &Value| if let Value::Map(table) = item.face() { Some(table.clone()) } else { None };
            items.iter().map(table).collect::<Option<_>>().unwrap_or_default()
        }
        _ => Vec::new(),
    };
    for (key, value) in entries.iter().filter(|(_, value)| **value != Value::Nil && tables_in(value).is_empty()) {
        _ = writeln!(out, "{indent}{} = {}", toml_key(key), toml_value(value));
    }
    for (key, value) in entries {
        let (path, is_list) = ([path, &[toml_key(key)]].concat(), matches!(value.face(), Value::List(_)));
        for table in tables_in(value) {
            let (gap, name) = (if is_list || path.len() == 1 { "\n" } else { "" }, path.join("."));
            _ = if is_list { writeln!(out, "{gap}{indent}[[{name}]]") } else { writeln!(out, "{gap}{indent}[{name}]") };
            toml_table(&table.borrow(), &path, out);
        }
    }
}

fn toml_key(key: &str) -> String {
    let is_bare = !key.is_empty() && key.chars().all(|letter| letter.is_ascii_alphanumeric() || "_-".contains(letter));
    if is_bare { key.to_owned() } else { to_json(&key.into()) }
}

fn toml_value(value: &Value) -> String {
    match value.face() {
        Value::Float(number) => format!("{number:?}"),
        Value::List(items) => format!("[{}]", items.iter().map(toml_value).collect::<Vec<_>>().join(", ")),
        Value::Map(entries) => {
            let entry = |(key, value): (&String, &Value)| format!("{} = {}", toml_key(key), toml_value(value));
            format!("{{{}}}", entries.borrow().iter().map(entry).collect::<Vec<_>>().join(", "))
        }
        other => to_json(other),
    }
}
