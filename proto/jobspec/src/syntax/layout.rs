//! The standard layout of a file: indentation, spacing, and `=` and comments in columns.

use super::cursor::Cursor;
use crate::diagnostics::Fallible;

/// Lays out a file that parses. Only space between tokens changes.
pub fn tidy(text: &str) -> Fallible<String> {
    let mut lines = Vec::new();
    let mut open = Vec::new();
    for tokens in lines_of_tokens(text)? {
        lines.push(Line::new(&tokens, &mut open));
    }
    align(&mut lines, |line| &mut line.assignment);
    align(&mut lines, |line| &mut line.comment);
    Ok(lines.into_iter().map(|line| line.text).collect::<Vec<_>>().join("\n"))
}

/// A string or a heredoc is one token.
fn lines_of_tokens(text: &str) -> Fallible<Vec<Vec<&str>>> {
    const LONG_MARKS: [&str; 8] = ["...", "==", "!=", "<=", ">=", "&&", "||", "=>"];
    let mut cursor = Cursor::new(text)?;
    let (mut lines, mut line) = (Vec::new(), Vec::new());
    while let Some(next) = cursor.rest().chars().next() {
        let (start, rest) = (cursor.at, cursor.rest());
        if next.is_whitespace() {
            cursor.at += next.len_utf8();
            if next == '\n' {
                lines.push(std::mem::take(&mut line));
            }
            continue;
        }
        if let Some(length) = cursor.comment_length() {
            cursor.at += length;
        } else if next == '"' {
            cursor.quoted()?;
        } else if rest.starts_with("<<") {
            cursor.heredoc()?;
        } else if next.is_ascii_digit() {
            cursor.number()?;
        } else if cursor.word().is_none() {
            cursor.at += LONG_MARKS.iter().find(|mark| rest.starts_with(**mark)).map_or(next.len_utf8(), |it| it.len());
        }
        line.push(&text[start..cursor.at]);
    }
    lines.push(line);
    Ok(lines)
}

/// A line in three cells, of which the later two line up with those of its neighbours.
struct Line {
    text: String,
    assignment: Option<String>,
    comment: Option<String>,
}

impl Line {
    /// `open` holds, for each level of indentation, how many brackets it waits to see closed.
    fn new(tokens: &[&str], open: &mut Vec<isize>) -> Self {
        let mut opened = net_brackets(tokens);
        while opened < 0
            && let Some(waiting) = open.pop()
        {
            opened += waiting;
            if opened > 0 {
                open.push(std::mem::take(&mut opened));
            }
        }
        let indent = if tokens.is_empty() { String::new() } else { "  ".repeat(open.len()) };
        if opened > 0 {
            open.push(opened);
        }

        let (code, comment) = match tokens {
            [code @ .., last] if !code.is_empty() && is_comment(last) => (code, Some((*last).to_owned())),
            _ => (tokens, None),
        };
        let equals =
            code.iter().position(|token| *token == "=").filter(|at| *at > 0 && net_brackets(&code[*at..]) == 0);
        let (lead, assignment) = code.split_at(equals.unwrap_or(code.len()));
        Self { text: indent + &spaced(lead), assignment: equals.map(|_| spaced(assignment)), comment }
    }
}

/// Appends a cell to each line that has it, at one column in each run of such lines.
fn align(lines: &mut [Line], cell: fn(&mut Line) -> &mut Option<String>) {
    let mut cells: Vec<_> = lines.iter_mut().map(|line| (cell(line).take(), &mut line.text)).collect();
    for run in cells.chunk_by_mut(|(left, _), (right, _)| left.is_some() == right.is_some()) {
        let column = run.iter().map(|(_, text)| text.chars().count()).max().unwrap_or(0) + 1;
        for (cell, text) in run {
            if let Some(cell) = cell {
                text.push_str(&" ".repeat(column - text.chars().count()));
                text.push_str(cell);
            }
        }
    }
}

fn is_comment(token: &str) -> bool {
    ["#", "//", "/*"].iter().any(|mark| token.starts_with(mark))
}

fn net_brackets(tokens: &[&str]) -> isize {
    let change = |token: &&str| match *token {
        "{" | "[" | "(" => 1,
        "}" | "]" | ")" => -1,
        _ => 0,
    };
    tokens.iter().map(change).sum()
}

fn spaced(tokens: &[&str]) -> String {
    let mut text = String::new();
    for (at, token) in tokens.iter().enumerate() {
        if at > 0 && has_space_between(at.checked_sub(2).map(|at| tokens[at]), tokens[at - 1], token) {
            text.push(' ');
        }
        text.push_str(token);
    }
    text
}

fn has_space_between(earlier: Option<&str>, left: &str, right: &str) -> bool {
    let is_word = |token: &str| token.starts_with(|first: char| first.is_alphanumeric() || first == '_');
    let is_keyword = |token: &str| matches!(token, "in" | "if");
    let ends_value = |token: &str| (is_word(token) && !is_keyword(token)) || token.ends_with(['"', ')', ']', '}']);
    match (left, right) {
        (".", _) | (_, "." | "," | "...") | ("{", "}") => false,
        (",", _) => true,
        (_, "(") if is_word(left) && !is_keyword(left) => false,
        (_, "[") if ends_value(left) => false,
        ("-", _) => earlier.is_some_and(ends_value),
        ("{", _) | (_, "}") => true,
        ("!" | "(" | "[", _) | (_, ")" | "]") => false,
        _ => true,
    }
}
