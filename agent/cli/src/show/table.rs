//! Plain columns.

use std::fmt::{self, Display};

use serde_json::Value;

use super::{Fields, harmless, plain};
use crate::paint::Ink;

/// Rows in columns. An empty cell shows as `<none>`, so that every line has as many words.
pub struct Table {
    rows: Vec<Vec<String>>,
    gap: &'static str,
}

impl Table {
    pub fn new(headings: impl IntoIterator<Item = impl Display>) -> Self {
        Self { rows: vec![headings.into_iter().map(|heading| heading.to_string()).collect()], gap: "  " }
    }

    /// Lines of `key = value`.
    pub fn pairs(pairs: impl IntoIterator<Item = (impl Display, String)>) -> Self {
        let mut table = Self { rows: Vec::new(), gap: " = " };
        pairs.into_iter().for_each(|(key, value)| table.pair(key, value));
        table
    }

    /// The [`pairs`](Self::pairs) of an object.
    pub fn of_map(object: &Value) -> Self {
        Self::pairs(object.entries().map(|(key, value)| (key, plain(value))))
    }

    /// The [`pairs`](Self::pairs) of some of a record's fields.
    pub fn of_record(keys: &[&str], record: &Value) -> Self {
        Self::pairs(keys.iter().map(|key| (key, record.text(key))))
    }

    /// A row for each record, and a column for each of these fields.
    pub fn of_fields(keys: &[&str], records: &[Value]) -> Self {
        let mut table = Self::new(keys);
        records.iter().for_each(|record| table.row(keys.iter().map(|key| record.text(key))));
        table
    }

    /// A row for each record. Each cell comes with its heading, and with whether that column is shown.
    pub fn choosing<'a, const N: usize>(
        records: impl IntoIterator<Item = &'a Value>,
        cells: impl Fn(&Value) -> [(&'static str, bool, String); N],
    ) -> Self {
        let shown = |record| cells(record).into_iter().filter(|(_, is_shown, _)| *is_shown);
        let mut table = Self::new(shown(&Value::Null).map(|(heading, ..)| heading));
        records.into_iter().for_each(|record| table.row(shown(record).map(|(.., cell)| cell)));
        table
    }

    /// A table with a row for each record.
    pub fn of<'a, const N: usize>(
        headings: [&str; N],
        records: impl IntoIterator<Item = &'a Value>,
        row: impl Fn(&Value) -> [String; N],
    ) -> Self {
        let mut table = Self::new(headings);
        records.into_iter().for_each(|record| table.row(row(record)));
        table
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        let cell = |text: String| if text.is_empty() { "<none>".into() } else { harmless(&text) };
        self.rows.push(cells.into_iter().map(cell).collect());
    }

    pub fn pair(&mut self, key: impl Display, value: String) {
        self.row([key.to_string(), value]);
    }

    /// The table or, if it has only its headings, this text.
    pub fn or(&self, nothing: &str) -> String {
        if self.rows.len() > 1 { self.to_string() } else { nothing.to_owned() }
    }
}

impl Display for Table {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let columns = self.rows.iter().map(Vec::len).max().unwrap_or(0);
        let width = |column: usize| self.rows.iter().filter_map(|row| Some(row.get(column)?.chars().count())).max();
        let widths: Vec<_> = (0..columns).filter_map(width).collect();
        let mut text = String::new();
        for row in &self.rows {
            for (cell, width) in row.iter().zip(&widths) {
                match Ink::of_status(cell) {
                    Some(ink) => text += &ink.on(cell),
                    None => text += cell,
                }
                text.extend(std::iter::repeat_n(' ', width - cell.chars().count()));
                text += self.gap;
            }
            text.truncate(text.strip_suffix(self.gap).unwrap_or(&text).trim_end_matches(' ').len());
            text.push('\n');
        }
        // In one piece, because standard output is flushed at each line otherwise.
        out.write_str(text.trim_end_matches('\n'))
    }
}

#[test]
fn columns_line_up_and_empty_cells_are_named() {
    let mut table = Table::new(["ID", "Class", "Status"]);
    table.row(["café-1", "", "up\n"].map(String::from));
    assert_eq!(table.to_string(), "ID      Class   Status\ncafé-1  <none>  up");
    assert_eq!(Table::pairs([("ID", "a".into()), ("Name", "b".into())]).to_string(), "ID   = a\nName = b");
}
