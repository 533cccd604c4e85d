//! The parser's place in the text, and its smallest moves.

use super::Word;
use crate::diagnostics::{Fallible, Problem, Span};
use crate::limits::{MAX_FILE_SIZE, MAX_NESTING};

#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    pub text: &'a str,
    pub at: usize,
    depth: usize,
    /// Whether a line's end is only space, as it is between brackets.
    joins_lines: bool,
    pub is_json: bool,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str) -> Fallible<Self> {
        if text.len() > MAX_FILE_SIZE {
            return Err(Problem::anywhere(format!("the file is larger than the limit of {} MiB", MAX_FILE_SIZE >> 20)));
        }
        Ok(Self { text, at: 0, depth: 0, joins_lines: false, is_json: false })
    }

    pub fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    pub fn since(&self, start: usize) -> Span {
        Span { start, end: self.at }
    }

    /// Passes over spaces and comments, and over the ends of lines too if `lines`.
    pub fn skip(&mut self, lines: bool) {
        loop {
            self.at += match self.rest().as_bytes() {
                [b' ' | b'\t' | b'\r', ..] => 1,
                [b'\n', ..] if lines => 1,
                _ => match self.comment_length() {
                    Some(length) => length,
                    None => return,
                },
            };
        }
    }

    pub fn comment_length(&self) -> Option<usize> {
        let rest = self.rest();
        match rest.as_bytes() {
            [b'#', ..] | [b'/', b'/', ..] => Some(rest.find('\n').unwrap_or(rest.len())),
            [b'/', b'*', ..] => rest[2..].find("*/").map(|length| length + 4),
            _ => None,
        }
    }

    pub fn skip_space(&mut self) {
        self.skip(self.joins_lines || self.is_json);
    }

    /// Takes `mark` if it comes next. If it does not, even the space before it stays.
    pub fn eat(&mut self, mark: &str) -> bool {
        let before = self.at;
        self.skip_space();
        let found = self.rest().starts_with(mark);
        self.at = if found { self.at + mark.len() } else { before };
        found
    }

    pub fn expect(&mut self, mark: &str) -> Fallible<()> {
        if self.eat(mark) { Ok(()) } else { Err(self.expected(&format!("`{mark}`"))) }
    }

    pub fn eat_keyword(&mut self, keyword: &str) -> bool {
        let before = self.at;
        let found = self.word().is_some_and(|word| word.text == keyword);
        if !found {
            self.at = before;
        }
        found
    }

    /// Takes an identifier, if one comes next.
    pub fn word(&mut self) -> Option<Word> {
        self.skip_space();
        let (start, rest) = (self.at, self.rest());
        if !rest.starts_with(|first: char| first.is_alphabetic() || first == '_') {
            return None;
        }
        let length = rest.find(|letter| !is_word_letter(letter)).unwrap_or(rest.len());
        self.at += length;
        Some(Word { text: rest[..length].to_owned(), span: self.since(start) })
    }

    pub fn name(&mut self) -> Fallible<String> {
        self.word().map(|word| word.text).ok_or_else(|| self.expected("a name"))
    }

    pub fn expected(&self, what: &str) -> Box<Problem> {
        let mut here = *self;
        here.skip_space();
        let next = here.rest().chars().next();
        let found = match next {
            None => "the end of the file".into(),
            Some('\n') => "the end of the line".into(),
            Some(_) if here.rest().starts_with("/*") => "a comment that is never closed".into(),
            Some(letter) if letter.is_ascii_graphic() => format!("`{letter}`"),
            Some(letter) => format!("the character {}", letter.escape_unicode()),
        };
        let span = Span { start: here.at, end: here.at + next.map_or(0, char::len_utf8) };
        let problem = Problem::at(span, format!("expected {what}, found {found}"));
        match next {
            Some('\'' | '“' | '”') => problem.help("strings take straight double quotes"),
            _ => problem,
        }
    }

    /// Runs `parse` one level further in. `joins_lines` is `None` to keep the rule that holds outside.
    pub fn nested<T>(
        &mut self,
        joins_lines: Option<bool>,
        parse: impl FnOnce(&mut Self) -> Fallible<T>,
    ) -> Fallible<T> {
        let outer = *self;
        if outer.depth == MAX_NESTING {
            return Err(Problem::at(self.since(self.at), format!("this nests more than {MAX_NESTING} levels deep")));
        }
        (self.depth, self.joins_lines) = (outer.depth + 1, joins_lines.unwrap_or(outer.joins_lines));
        let result = parse(self);
        *self = Self { at: self.at, ..outer };
        result
    }
}

pub(super) fn is_word_letter(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_' || letter == '-'
}
