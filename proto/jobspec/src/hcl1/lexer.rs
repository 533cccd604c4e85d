//! Cuts HCL1 text into tokens.

use std::fmt;

use super::SyntaxError;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Token {
    /// A name, a number, `true` or `false`.
    Word(String),
    /// A quoted string or a heredoc, decoded.
    Text(String),
    Mark(char),
    End,
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Word(word) => write!(f, "`{word}`"),
            // The text itself could be a secret, and errors are logged.
            Self::Text(_) => f.write_str("a string"),
            Self::Mark(mark) => write!(f, "`{}`", mark.escape_debug()),
            Self::End => f.write_str("the end of the file"),
        }
    }
}

pub(super) struct Lexer<'a> {
    rest: &'a str,
    json: bool,
    line: usize,
    token_line: usize,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str, json: bool) -> Self {
        Self { rest: text, json, line: 1, token_line: 1 }
    }

    /// The line on which the latest token began.
    pub fn token_line(&self) -> usize {
        self.token_line
    }

    pub fn error(&self, message: impl Into<String>) -> SyntaxError {
        SyntaxError { line: self.token_line, message: message.into() }
    }

    pub fn next_token(&mut self) -> Result<Token, SyntaxError> {
        self.skip_blanks()?;
        let in_word = |c: char| c.is_alphanumeric() || "_-.+".contains(c);
        Ok(match self.rest.chars().next() {
            None => Token::End,
            Some('"') => Token::Text(self.string()?),
            Some('<') if self.rest.starts_with("<<") => Token::Text(self.heredoc()?),
            Some(c) if in_word(c) => Token::Word(self.take_while(in_word).to_owned()),
            Some(mark) => {
                self.take(mark.len_utf8());
                Token::Mark(mark)
            }
        })
    }

    fn take(&mut self, bytes: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(bytes);
        self.line += taken.matches('\n').count();
        self.rest = rest;
        taken
    }

    fn take_while(&mut self, keep: impl Fn(char) -> bool) -> &'a str {
        self.take(self.rest.find(|c| !keep(c)).unwrap_or(self.rest.len()))
    }

    fn take_line(&mut self) -> &'a str {
        self.take(self.rest.find('\n').map_or(self.rest.len(), |end| end + 1))
    }

    fn skip_blanks(&mut self) -> Result<(), SyntaxError> {
        loop {
            self.take_while(char::is_whitespace);
            self.token_line = self.line;
            if self.rest.starts_with('#') || self.rest.starts_with("//") {
                self.take_line();
            } else if let Some(comment) = self.rest.strip_prefix("/*") {
                let length = comment.find("*/").ok_or_else(|| self.error("this comment is never closed"))?;
                self.take(length + 4);
            } else {
                return Ok(());
            }
        }
    }

    fn string(&mut self) -> Result<String, SyntaxError> {
        // Inside `${ }` HCL1 lets quotes and line ends stand.
        let (mut braces, mut previous) = (0_usize, ' ');
        let mut chars = self.rest.char_indices().skip(1);
        let end = loop {
            let Some((at, c)) = chars.next().filter(|&(_, c)| c != '\n' || braces > 0) else {
                return Err(self.error("this string is never closed"));
            };
            match c {
                '"' if braces == 0 => break at,
                '\\' => drop(chars.next()),
                '{' if !self.json && (braces > 0 || previous == '$') => braces += 1,
                '}' => braces = braces.saturating_sub(1),
                _ => {}
            }
            previous = c;
        };
        let quoted = self.take(end + 1);
        let decoded = if self.json { serde_json::from_str(quoted).ok() } else { unescape(&quoted[1..end]) };
        decoded.ok_or_else(|| self.error(r"this string has an invalid escape; write a backslash as `\\`"))
    }

    fn heredoc(&mut self) -> Result<String, SyntaxError> {
        let opening = &self.take_line().trim_end()[2..];
        let (marker, indented) = opening.strip_prefix('-').map_or((opening, false), |marker| (marker, true));
        let mut lines = Vec::new();
        while !self.rest.is_empty() && !marker.is_empty() {
            let line = self.take_line();
            if line.trim() == marker {
                let indent = if indented { &line[..line.len() - line.trim_start().len()] } else { "" };
                return Ok(lines.iter().map(|line: &&str| line.strip_prefix(indent).unwrap_or(line)).collect());
            }
            lines.push(line);
        }
        Err(self.error("this heredoc is never closed"))
    }
}

/// Decodes Go's escapes.
fn unescape(raw: &str) -> Option<String> {
    let (mut text, mut rest) = (String::new(), raw);
    while let Some((plain, escape)) = rest.split_once('\\') {
        let code = |digits, radix| char::from_u32(u32::from_str_radix(escape.get(digits)?, radix).ok()?);
        let (decoded, length) = match escape.chars().next()? {
            'x' => (code(1..3, 16)?, 3),
            'u' => (code(1..5, 16)?, 5),
            'U' => (code(1..9, 16)?, 9),
            '0'..='7' => (code(0..3, 8)?, 3),
            letter => (char::from(b"\x07\x08\x0c\n\r\t\x0b\\\""["abfnrtv\\\"".find(letter)?]), 1),
        };
        text.push_str(plain);
        text.push(decoded);
        rest = &escape[length..];
    }
    Some(text + rest)
}
