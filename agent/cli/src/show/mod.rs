//! Reading replies and printing them, laid out as scripts written for Nomad expect.

mod table;
mod units;

use std::fmt::Display;
use std::io::{IsTerminal, Write};

use anyhow::Result;
use serde::Serialize;
use serde_json::Value;
use troupe_model::{Rfc3339, Timestamp};

pub use self::table::Table;
pub use self::units::*;
use crate::paint::Ink;
use crate::template;

/// Reads the fields of a reply. One that is missing reads as empty.
pub trait Fields {
    fn text(&self, key: &str) -> String;
    fn number(&self, key: &str) -> i64;
    /// A moment given in nanoseconds or as text; `None` for never.
    fn time(&self, key: &str) -> Option<Timestamp>;
    fn items(&self) -> &[Value];
    fn entries(&self) -> impl Iterator<Item = (&String, &Value)>;
    /// A list of strings, with commas between.
    fn joined(&self, key: &str) -> String;
}

impl Fields for Value {
    fn text(&self, key: &str) -> String {
        plain(&self[key])
    }

    fn number(&self, key: &str) -> i64 {
        self[key].as_i64().or(self[key].as_f64().map(|number| number as i64)).unwrap_or(0)
    }

    fn time(&self, key: &str) -> Option<Timestamp> {
        let written = self[key].as_str().and_then(|text| text.parse::<Rfc3339>().ok());
        Some(written.map_or(Timestamp(self.number(key)), |time| time.0)).filter(|time| time.0 > 0)
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn entries(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.as_object().into_iter().flatten()
    }

    fn joined(&self, key: &str) -> String {
        self[key].items().iter().map(plain).collect::<Vec<_>>().join(",")
    }
}

/// A value with no quotes around it.
pub fn plain(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// The flag that asks for whole IDs and exact times.
#[derive(Clone, Copy, Default, clap::Args)]
pub struct Detail {
    /// Show whole IDs, and more
    #[arg(long)]
    pub verbose: bool,
}

impl Detail {
    pub fn id(self, record: &Value, key: &str) -> String {
        self.shorten(&record.text(key))
    }

    pub fn shorten(self, id: &str) -> String {
        id.chars().take(if self.verbose { usize::MAX } else { 8 }).collect()
    }

    pub fn age(self, record: &Value, key: &str) -> String {
        if self.verbose { time(record.time(key)) } else { record.time(key).map_or_else(String::new, ago) }
    }
}

/// The flags that ask for data in place of tables.
#[derive(Default, clap::Args)]
pub struct Format {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Print through a Go template
    #[arg(long = "t", value_name = "TEMPLATE", conflicts_with = "json")]
    template: Option<String>,
}

impl Format {
    pub fn is_data(&self) -> bool {
        self.json || self.template.is_some()
    }

    /// Prints `data` if that was asked for, and otherwise calls `for_people`.
    pub fn show(&self, data: &Value, for_people: impl FnOnce() -> Result<()>) -> Result<()> {
        match &self.template {
            Some(template) => print_through(template, data),
            None if self.json => print_json(data),
            None => for_people(),
        }
    }

    /// [`show`](Self::show), where people get one piece of text.
    pub fn print<T: Display>(&self, data: &Value, for_people: impl FnOnce() -> T) -> Result<()> {
        self.show(data, || Ok(writeln!(std::io::stdout(), "{}", for_people())?))
    }
}

pub fn print_json(data: &Value) -> Result<()> {
    let mut text = Vec::new();
    let formatter = serde_json::ser::PrettyFormatter::with_indent(b"    ");
    data.serialize(&mut serde_json::Serializer::with_formatter(&mut text, formatter))?;
    text.push(b'\n');
    Ok(std::io::stdout().write_all(&text)?)
}

pub fn print_through(template: &str, data: &Value) -> Result<()> {
    println!("{}", template::render(template, data.clone())?);
    Ok(())
}

/// What others wrote must neither break the lines nor steer the terminal.
pub fn harmless(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// As it would be typed in a shell.
pub fn shell_word(word: String) -> String {
    match word.chars().all(|it| it.is_alphanumeric() || "-_=./:".contains(it)) {
        true => word,
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}

/// Prints a part of a longer report.
pub fn section(title: &str, body: impl Display) {
    println!("\n{}\n{body}", Ink::Bold.on(title));
}

/// Asks a question on the terminal. Anything but yes is no.
pub fn confirm(question: impl Display) -> Result<bool> {
    print!("{question} [y/N] ");
    std::io::stdout().flush()?;
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

/// Text that changes. On a terminal each version replaces the last; in a pipe each follows it.
#[derive(Default)]
pub struct Live {
    shown: String,
}

impl Live {
    pub fn show(&mut self, text: String) {
        if text == self.shown {
            return;
        }
        if std::io::stdout().is_terminal() {
            // Up over the old lines, and with wrapping off, so that their number is known.
            println!("{}\x1b[J\x1b[?7l{text}\x1b[?7h", "\x1b[A".repeat(self.shown.lines().count()));
        } else {
            println!("\n{}\n{text}", time(Some(now())));
        }
        self.shown = text;
    }
}
