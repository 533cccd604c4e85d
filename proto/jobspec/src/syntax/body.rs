//! Attributes and blocks.

use super::cursor::{Cursor, is_word_letter};
use super::{Block, Body, Expr, Item, Word};
use crate::diagnostics::{Fallible, Problem, Span};
use crate::limits::MAX_LABELS;

impl Cursor<'_> {
    pub fn file(mut self) -> Fallible<Body> {
        self.skip(true);
        if !self.rest().starts_with('{') {
            return self.items(None);
        }
        self.is_json = true;
        let object = self.lone_expression()?;
        object.as_body().ok_or_else(|| Problem::at(object.span, "expected one object with plain keys"))
    }

    pub fn lone_expression(mut self) -> Fallible<Expr> {
        let expression = self.nested(Some(true), Self::expression)?;
        self.skip(true);
        if self.rest().is_empty() { Ok(expression) } else { Err(self.expected("nothing more")) }
    }

    /// Reads up to the brace that closes the one at `opened`, or to the end of the file.
    fn items(&mut self, opened: Option<Span>) -> Fallible<Body> {
        let mut items = Vec::new();
        loop {
            self.skip(true);
            match opened {
                None if self.rest().is_empty() => return Ok(Body(items)),
                Some(span) if self.rest().is_empty() => return Err(Problem::at(span, "this `{` is never closed")),
                Some(_) if self.eat("}") => return Ok(Body(items)),
                _ => items.push(self.item()?),
            }
            self.eat(",");
        }
    }

    fn item(&mut self) -> Fallible<Item> {
        let name = self.label()?.ok_or_else(|| self.expected("an attribute or a block"))?;
        if self.eat("=") {
            return self.attribute(name);
        }
        let mut labels = Vec::new();
        while let Some(label) = self.label()? {
            if labels.len() == MAX_LABELS {
                return Err(Problem::at(label.span, format!("a block takes at most {MAX_LABELS} labels")));
            }
            labels.push(label);
        }
        let after_labels = *self;
        self.skip(true);
        if !self.rest().starts_with('{') {
            return Err(after_labels.expected(if labels.is_empty() { "`=` or `{`" } else { "`{`" }));
        }
        Ok(Item::Block(Block { kind: name, labels, body: self.braced()? }))
    }

    fn attribute(&mut self, name: Word) -> Fallible<Item> {
        let mut again = *self;
        let problem = match self.expression() {
            Ok(value) => return Ok(Item::Attribute { name, value }),
            Err(problem) => problem,
        };
        // `check = { header { … } }` is no object, but it is a block in HCL1.
        again.skip_space();
        if again.rest().starts_with('{')
            && let Ok(body) = again.braced()
        {
            *self = again;
            return Ok(Item::Block(Block { kind: name, labels: Vec::new(), body }));
        }
        Err(problem)
    }

    fn braced(&mut self) -> Fallible<Body> {
        self.at += 1;
        let opened = self.since(self.at - 1);
        self.nested(Some(false), |inner| inner.items(Some(opened)))
    }

    /// A bare word, which may have dots, or a plain string.
    fn label(&mut self) -> Fallible<Option<Word>> {
        self.skip_space();
        let (start, rest) = (self.at, self.rest());
        if rest.starts_with('"') {
            let quoted = self.quoted()?;
            let text = quoted.as_text().ok_or_else(|| Problem::at(quoted.span, "a key or a label cannot hold `${`"))?;
            return Ok(Some(Word { text: text.to_owned(), span: quoted.span }));
        }
        if self.word().is_none() {
            return Ok(None);
        }
        self.at = start + rest.find(|letter| !is_word_letter(letter) && letter != '.').unwrap_or(rest.len());
        Ok(Some(Word { text: self.text[start..self.at].to_owned(), span: self.since(start) }))
    }
}
