//! Quoted strings and heredocs, with what is interpolated into them.

use super::cursor::Cursor;
use super::{Expr, Form, Loop, Part};
use crate::diagnostics::{Fallible, Problem, Span};
use crate::limits::MAX_NESTING;

/// A template before its directives are matched up. A text piece never runs past the end of a heredoc's line.
enum Piece {
    Text(String),
    Insert(Expr),
    If(Expr),
    For(Loop),
    /// `else`, `endif` or `endfor`.
    Closer(&'static str, Span),
}

#[derive(Default)]
struct Pieces {
    all: Vec<Piece>,
    text: String,
    /// Whether the last thing read ended in `~}`.
    strips_next: bool,
}

impl Pieces {
    fn end_text(&mut self) {
        if !self.text.is_empty() {
            let text = std::mem::take(&mut self.text);
            let is_stripped = std::mem::take(&mut self.strips_next);
            self.all.push(Piece::Text(if is_stripped { text.trim_start().to_owned() } else { text }));
        }
    }
}

impl Cursor<'_> {
    pub fn quoted(&mut self) -> Fallible<Expr> {
        let start = self.at;
        self.at += 1;
        let mut pieces = Pieces::default();
        loop {
            self.template_text(&mut pieces, &['"', '\\', '\n', '$', '%'])?;
            match self.rest().as_bytes() {
                [b'"', ..] => break,
                [b'\\', ..] => pieces.text.push(self.escape()?),
                _ => {
                    let problem = Problem::at(self.since(start), "this string is not closed on its line");
                    return Err(problem.help("text of several lines takes a heredoc: <<EOF … EOF"));
                }
            }
        }
        self.at += 1;
        pieces.end_text();
        assemble(pieces.all, self.since(start))
    }

    pub fn heredoc(&mut self) -> Fallible<Expr> {
        let start = self.at;
        self.at += 2;
        let is_indented = self.eat("-");
        let marker = self.name()?;
        let opening = self.since(start);
        self.at += self.rest().bytes().take_while(|byte| matches!(byte, b' ' | b'\t')).count();
        let mut pieces = Pieces::default();
        let mut is_first = true;
        loop {
            match self.rest().as_bytes() {
                [b'\n', ..] => self.at += 1,
                [] => return Err(Problem::at(opening, format!("no line with only {marker} closes this heredoc"))),
                _ => return Err(self.expected("the end of the line")),
            }
            if !std::mem::take(&mut is_first) {
                pieces.text.push('\n');
                pieces.end_text();
            }
            let line = self.rest().split('\n').next().unwrap_or_default();
            if line.trim() == marker {
                self.at += line.trim_end().len();
                break;
            }
            self.template_text(&mut pieces, &['\n', '$', '%'])?;
        }
        if is_indented {
            unindent(&mut pieces.all);
        }
        assemble(pieces.all, self.since(start))
    }

    /// Reads text, interpolations and directives up to the first of the other `stops`.
    fn template_text(&mut self, pieces: &mut Pieces, stops: &[char]) -> Fallible<()> {
        loop {
            let rest = self.rest();
            let (plain, rest) = rest.split_at(rest.find(stops).unwrap_or(rest.len()));
            pieces.text.push_str(plain);
            self.at += plain.len();
            let (literal, length) = match rest.as_bytes() {
                [b'$', b'$', b'{', ..] | [b'%', b'%', b'{', ..] => (&rest[1..3], 3),
                [b'$' | b'%', b'{', ..] => {
                    self.nested(Some(true), |inner| inner.sequence(pieces))?;
                    continue;
                }
                [b'$' | b'%', ..] => (&rest[..1], 1),
                _ => return Ok(()),
            };
            pieces.text.push_str(literal);
            self.at += length;
        }
    }

    /// `${ … }` or `%{ … }`.
    fn sequence(&mut self, pieces: &mut Pieces) -> Fallible<()> {
        let (start, is_directive) = (self.at, self.rest().starts_with('%'));
        self.at += 2;
        pieces.end_text();
        if self.eat("~")
            && let Some(Piece::Text(text)) = pieces.all.last_mut()
        {
            text.truncate(text.trim_end().len());
        }
        let piece = if is_directive { self.directive(start) } else { self.expression().map(Piece::Insert) };
        pieces.strips_next = self.eat("~");
        let piece = piece.and_then(|piece| self.expect("}").map(|()| piece)).map_err(|problem| {
            let help = if is_directive { "write %%{ for a literal %{" } else { "write $${ for a literal ${" };
            if problem.help.is_none() { problem.help(help) } else { problem }
        })?;
        pieces.all.push(piece);
        Ok(())
    }

    fn directive(&mut self, start: usize) -> Fallible<Piece> {
        if self.eat_keyword("if") {
            return self.expression().map(Piece::If);
        }
        if self.eat_keyword("for") {
            return self.loop_head().map(Piece::For);
        }
        match ["else", "endif", "endfor"].into_iter().find(|keyword| self.eat_keyword(keyword)) {
            Some(keyword) => Ok(Piece::Closer(keyword, self.since(start))),
            None => Err(self.expected("if, else, endif, for or endfor")),
        }
    }

    fn escape(&mut self) -> Fallible<char> {
        let start = self.at;
        let selector = self.rest()[1..].chars().next();
        self.at += 1 + selector.map_or(0, char::len_utf8);
        let letter = match selector {
            Some('n') => Some('\n'),
            Some('r') => Some('\r'),
            Some('t') => Some('\t'),
            Some('"' | '\\') => selector,
            Some('/') if self.is_json => selector,
            Some('u') => self.hex(4).and_then(char::from_u32),
            Some('U') => self.hex(8).and_then(char::from_u32),
            _ => None,
        };
        letter.ok_or_else(|| Problem::at(self.since(start), "this is not an escape").help("write \\\\ for a backslash"))
    }

    fn hex(&mut self, length: usize) -> Option<u32> {
        let digits =
            self.rest().get(..length).filter(|digits| digits.bytes().all(|digit| digit.is_ascii_hexdigit()))?;
        self.at += length;
        u32::from_str_radix(digits, 16).ok()
    }
}

/// Takes the indentation that all lines share from each. Blank lines neither count nor change.
fn unindent(pieces: &mut [Piece]) {
    let mut indented = Vec::new();
    let (mut shared, mut starts_line) = (usize::MAX, true);
    for piece in pieces {
        let Piece::Text(text) = piece else {
            shared = if std::mem::take(&mut starts_line) { 0 } else { shared };
            continue;
        };
        let ends_line = text.ends_with('\n');
        if starts_line && !(ends_line && text.trim().is_empty()) {
            shared = shared.min(text.chars().take_while(|letter| letter.is_whitespace()).count());
            indented.push(text);
        }
        starts_line = ends_line;
    }
    for text in indented {
        text.drain(..text.chars().take(shared).map(char::len_utf8).sum::<usize>());
    }
}

fn assemble(pieces: Vec<Piece>, span: Span) -> Fallible<Expr> {
    let (parts, _) = parts_until(&mut pieces.into_iter(), &[], span, 0)?;
    let form = match parts.as_slice() {
        [] => Form::Literal("".into()),
        [Part::Text(text)] => Form::Literal(text.as_str().into()),
        _ => Form::Template(parts),
    };
    Ok(Expr { span, form })
}

/// The parts up to one of the `closers`, and which that was. `opened` is what to blame if there is none.
fn parts_until(
    pieces: &mut std::vec::IntoIter<Piece>,
    closers: &[&str],
    opened: Span,
    depth: usize,
) -> Fallible<(Vec<Part>, &'static str)> {
    if depth == MAX_NESTING {
        return Err(Problem::at(opened, format!("this nests more than {MAX_NESTING} levels deep")));
    }
    let mut parts = Vec::new();
    while let Some(piece) = pieces.next() {
        let part = match (piece, parts.last_mut()) {
            (Piece::Text(more), Some(Part::Text(text))) => {
                text.push_str(&more);
                continue;
            }
            (Piece::Text(text), _) => Part::Text(text),
            (Piece::Insert(value), _) => Part::Insert(value),
            (Piece::If(condition), _) => {
                let (if_true, closer) = parts_until(pieces, &["endif", "else"], condition.span, depth + 1)?;
                let if_false = match closer {
                    "else" => parts_until(pieces, &["endif"], condition.span, depth + 1)?.0,
                    _ => Vec::new(),
                };
                Part::If(condition, if_true, if_false)
            }
            (Piece::For(over), _) => {
                let (body, _) = parts_until(pieces, &["endfor"], over.collection.span, depth + 1)?;
                Part::For(over, body)
            }
            (Piece::Closer(keyword, _), _) if closers.contains(&keyword) => return Ok((parts, keyword)),
            (Piece::Closer(keyword, span), _) => return Err(Problem::at(span, format!("{keyword} is out of place"))),
        };
        parts.push(part);
    }
    match closers.first() {
        Some(closer) => Err(Problem::at(opened, format!("this directive has no {closer}"))),
        None => Ok((parts, "")),
    }
}
