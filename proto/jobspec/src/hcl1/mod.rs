//! HCL1, the syntax of agent config, and JSON, which HCL1 also reads.
//!
//! HCL1 has no expressions, and is looser than HCL2 about quotes, dots, commas and line ends.

mod lexer;
#[cfg(test)]
mod tests;

use lexer::{Lexer, Token};

use crate::diagnostics::normalized;

/// How deeply blocks and lists may nest. Real files stay below ten.
pub const MAX_DEPTH: usize = 64;

/// `key = value`. A block `a "b" { … }` is read as `a = { b = { … } }`.
#[derive(Clone, Debug, PartialEq)]
pub struct Item {
    pub key: String,
    pub line: usize,
    pub value: Value,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// Only JSON has it.
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    String(String),
    List(Vec<Value>),
    /// Items in the order written. A key may repeat.
    Object(Vec<Item>),
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct SyntaxError {
    pub line: usize,
    pub message: String,
}

/// Reads a file, as JSON if it begins with `{`. A byte order mark and CRLF line ends make no difference.
pub fn parse(text: &str) -> Result<Vec<Item>, SyntaxError> {
    let text = normalized(text);
    let json = text.trim_start().starts_with('{');
    let mut parser = Parser { lexer: Lexer::new(&text, json), token: Token::End, json };
    parser.advance()?;
    if !json {
        return parser.items(None, 0);
    }
    let items = parser.object(0)?;
    match parser.token {
        Token::End => Ok(items),
        _ => Err(parser.expected("the end of the file")),
    }
}

struct Parser<'a> {
    lexer: Lexer<'a>,
    token: Token,
    json: bool,
}

impl Parser<'_> {
    /// Moves on, and returns the token that was current.
    fn advance(&mut self) -> Result<Token, SyntaxError> {
        let next = self.lexer.next_token()?;
        Ok(std::mem::replace(&mut self.token, next))
    }

    fn skip(&mut self, mark: char) -> Result<bool, SyntaxError> {
        let found = self.token == Token::Mark(mark);
        if found {
            self.advance()?;
        }
        Ok(found)
    }

    fn expected(&self, what: &str) -> SyntaxError {
        self.lexer.error(format!("expected {what}, found {}", self.token))
    }

    fn deeper(&self, depth: usize) -> Result<usize, SyntaxError> {
        if depth == MAX_DEPTH {
            return Err(self.lexer.error(format!("blocks and lists nest more than {MAX_DEPTH} deep")));
        }
        Ok(depth + 1)
    }

    fn object(&mut self, depth: usize) -> Result<Vec<Item>, SyntaxError> {
        let (opened, depth) = (self.lexer.token_line(), self.deeper(depth)?);
        self.advance()?;
        self.items(Some(opened), depth)
    }

    /// Reads up to the brace that closes the one on line `opened`, or to the end of the file.
    fn items(&mut self, opened: Option<usize>, depth: usize) -> Result<Vec<Item>, SyntaxError> {
        let mut items = Vec::new();
        loop {
            match (&self.token, opened) {
                (Token::End, None) => return Ok(items),
                (Token::End, Some(line)) => {
                    return Err(SyntaxError { line, message: "this `{` is never closed".into() });
                }
                (Token::Mark('}'), Some(_)) => return self.advance().map(|_| items),
                _ => items.push(self.item(depth, false)?),
            }
            self.skip(',')?;
        }
    }

    fn item(&mut self, depth: usize, is_label: bool) -> Result<Item, SyntaxError> {
        let line = self.lexer.token_line();
        let (Token::Word(key) | Token::Text(key)) = self.token.clone() else {
            return Err(self.expected("the name of a setting"));
        };
        self.advance()?;
        let assign = if self.json { ':' } else { '=' };
        let value = match self.token {
            Token::Mark(mark) if mark == assign && !is_label => {
                self.advance()?;
                self.value(depth)?
            }
            _ if self.json => return Err(self.expected(&format!("`:` after `{key}`"))),
            Token::Mark('{') => Value::Object(self.object(depth)?),
            Token::Word(_) | Token::Text(_) => Value::Object(vec![self.item(self.deeper(depth)?, true)?]),
            _ if is_label => {
                return Err(SyntaxError { line, message: format!("`{key}` needs `=` before it, or `{{` after") });
            }
            _ => return Err(self.expected(&format!("`=` or `{{` after `{key}`"))),
        };
        Ok(Item { key, line, value })
    }

    fn value(&mut self, depth: usize) -> Result<Value, SyntaxError> {
        let value = match &self.token {
            Token::Mark('{') => return self.object(depth).map(Value::Object),
            Token::Mark('[') => return self.list(depth),
            Token::Text(text) => Value::String(text.clone()),
            Token::Word(word) if word == "null" && self.json => Value::Null,
            Token::Word(word) => {
                literal(word).ok_or_else(|| self.lexer.error(format!("`{word}` is not a value; text needs quotes")))?
            }
            _ => return Err(self.expected("a value")),
        };
        self.advance()?;
        Ok(value)
    }

    fn list(&mut self, depth: usize) -> Result<Value, SyntaxError> {
        let depth = self.deeper(depth)?;
        self.advance()?;
        let mut values = Vec::new();
        while !self.skip(']')? {
            values.push(self.value(depth)?);
            if !self.skip(',')? && self.token != Token::Mark(']') {
                return Err(self.expected("`,` or `]`"));
            }
        }
        Ok(Value::List(values))
    }
}

fn literal(word: &str) -> Option<Value> {
    if let Ok(flag) = word.parse() {
        return Some(Value::Bool(flag));
    }
    if !word.trim_start_matches('-').starts_with(|c: char| c.is_ascii_digit() || c == '.') {
        return None;
    }
    let whole = match word.as_bytes() {
        [b'0', b'x' | b'X', ..] => i64::from_str_radix(&word[2..], 16),
        [b'0', b'0'..=b'9', ..] => i64::from_str_radix(word, 8),
        _ => word.parse(),
    };
    whole.map(Value::Int).or_else(|_| word.parse().map(Value::Float)).ok()
}
