//! Expressions.

use super::cursor::Cursor;
use super::{Expr, For, Form, Loop, Operator, Step, Word};
use crate::diagnostics::{Fallible, Problem};
use crate::number::Number;
use crate::value::Value;

/// From the loosest binding to the tightest. A mark comes before any that it begins with.
const PRECEDENCE: [&[(&str, Operator)]; 6] = [
    &[("||", Operator::Or)],
    &[("&&", Operator::And)],
    &[("==", Operator::Equal), ("!=", Operator::NotEqual)],
    &[("<=", Operator::LessOrEqual), (">=", Operator::GreaterOrEqual), ("<", Operator::Less), (">", Operator::Greater)],
    &[("+", Operator::Add), ("-", Operator::Subtract)],
    &[("*", Operator::Multiply), ("/", Operator::Divide), ("%", Operator::Remainder)],
];

impl Cursor<'_> {
    pub fn expression(&mut self) -> Fallible<Expr> {
        let condition = self.operations(0)?;
        if !self.eat("?") {
            return Ok(condition);
        }
        let if_true = self.nested(None, Self::expression)?;
        self.expect(":")?;
        let if_false = self.nested(None, Self::expression)?;
        let span = condition.span.to(if_false.span);
        Ok(Expr { span, form: Form::Conditional(Box::new([condition, if_true, if_false])) })
    }

    /// Operands joined by operators of the precedence `loosest` or tighter.
    fn operations(&mut self, loosest: usize) -> Fallible<Expr> {
        let mut first = self.unary()?;
        for level in (loosest..PRECEDENCE.len()).rev() {
            let mut rest = Vec::new();
            while let Some((_, operator)) = PRECEDENCE[level].iter().find(|(mark, _)| self.eat(mark)) {
                rest.push((*operator, self.operations(level + 1)?));
            }
            if !rest.is_empty() {
                first = Expr { span: self.since(first.span.start), form: Form::Operations(Box::new(first), rest) };
            }
        }
        Ok(first)
    }

    fn unary(&mut self) -> Fallible<Expr> {
        self.skip_space();
        let start = self.at;
        let form = if self.eat("-") {
            Form::Negate(Box::new(self.nested(None, Self::unary)?))
        } else if self.eat("!") {
            Form::Not(Box::new(self.nested(None, Self::unary)?))
        } else {
            let term = self.term()?;
            return self.steps(term);
        };
        Ok(Expr { span: self.since(start), form })
    }

    fn steps(&mut self, term: Expr) -> Fallible<Expr> {
        let mut steps = Vec::new();
        loop {
            let start = self.at;
            if self.eat("...") {
                self.at = start;
                break;
            }
            let step = if self.eat(".") {
                self.dotted_step()?
            } else if self.eat("[") {
                self.nested(Some(true), |inner| {
                    let step = if inner.eat("*") { Step::FullSplat } else { Step::Index(inner.expression()?) };
                    inner.expect("]").map(|()| step)
                })?
            } else {
                break;
            };
            steps.push((step, self.since(start)));
        }
        if steps.is_empty() {
            return Ok(term);
        }
        Ok(Expr { span: self.since(term.span.start), form: Form::Access(Box::new(term), steps) })
    }

    fn dotted_step(&mut self) -> Fallible<Step> {
        let start = self.at;
        if self.digits() {
            return Ok(Step::Index(self.number_since(start)?));
        }
        if self.eat("*") { Ok(Step::AttributeSplat) } else { self.name().map(Step::Attribute) }
    }

    fn term(&mut self) -> Fallible<Expr> {
        let start = self.at;
        let form = match self.rest().as_bytes() {
            [b'"', ..] => return self.quoted(),
            [b'<', b'<', ..] => return self.heredoc(),
            [b'0'..=b'9', ..] => return self.number(),
            [b'(', ..] => {
                self.at += 1;
                self.nested(Some(true), |inner| inner.expression().and_then(|it| inner.expect(")").map(|()| it)))?.form
            }
            [b'[', ..] => self.nested(Some(true), Self::list)?,
            [b'{', ..] => self.nested(Some(false), Self::object)?,
            _ => {
                let word = self.word().ok_or_else(|| self.expected("a value"))?;
                match word.text.as_str() {
                    _ if self.eat("(") => self.nested(Some(true), |inner| inner.call(word))?,
                    "true" => Form::Literal(true.into()),
                    "false" => Form::Literal(false.into()),
                    "null" => Form::Literal(Value::Null),
                    _ => Form::Name(word.text),
                }
            }
        };
        Ok(Expr { span: self.since(start), form })
    }

    /// Takes a run of digits, if there is one.
    fn digits(&mut self) -> bool {
        let count = self.rest().bytes().take_while(u8::is_ascii_digit).count();
        self.at += count;
        count > 0
    }

    pub fn number(&mut self) -> Fallible<Expr> {
        let start = self.at;
        self.digits();
        if let [b'.', b'0'..=b'9', ..] = self.rest().as_bytes() {
            self.at += 1;
            self.digits();
        }
        if let [b'e' | b'E', b'0'..=b'9', ..] | [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] = self.rest().as_bytes() {
            self.at += 2;
            self.digits();
        }
        if self.rest().starts_with(|next: char| next.is_alphabetic()) {
            self.word();
            return Err(Problem::at(self.since(start), "this is not a number").help("put it in double quotes"));
        }
        self.number_since(start)
    }

    fn number_since(&self, start: usize) -> Fallible<Expr> {
        let span = self.since(start);
        let number =
            Number::parse(&self.text[span.range()]).ok_or_else(|| Problem::at(span, "this number is too large"));
        Ok(Expr { span, form: Form::Literal(number?.into()) })
    }

    fn call(&mut self, name: Word) -> Fallible<Form> {
        let (mut args, mut spread) = (Vec::new(), false);
        while !self.eat(")") {
            args.push(self.expression()?);
            spread = self.eat("...");
            if spread || !self.eat(",") {
                self.eat(")").then_some(()).ok_or_else(|| self.expected("`,` or `)`"))?;
                break;
            }
        }
        Ok(Form::Call { name, args, spread })
    }

    fn list(&mut self) -> Fallible<Form> {
        self.at += 1;
        if self.eat_keyword("for") {
            return self.comprehension("]");
        }
        let mut items = Vec::new();
        while !self.eat("]") {
            items.push(self.expression()?);
            if !self.eat(",") {
                self.eat("]").then_some(()).ok_or_else(|| self.expected("`,` or `]`"))?;
                break;
            }
        }
        Ok(Form::List(items))
    }

    fn object(&mut self) -> Fallible<Form> {
        self.at += 1;
        self.skip(true);
        let mut ahead = *self;
        if ahead.eat_keyword("for") && !ahead.eat("=") {
            self.at = ahead.at;
            return self.nested(Some(true), |inner| inner.comprehension("}"));
        }
        let mut entries = Vec::new();
        while !self.eat("}") {
            let key = self.key()?;
            if !self.eat("=") && !self.eat(":") {
                return Err(self.expected("`=`"));
            }
            entries.push((key, self.expression()?));
            self.skip(true);
            self.eat(",");
            self.skip(true);
        }
        Ok(Form::Object(entries))
    }

    /// A bare word is text here, unless it is in parentheses.
    fn key(&mut self) -> Fallible<Expr> {
        let key = self.expression()?;
        let written = &self.text[key.span.range()];
        let is_bare = matches!(key.form, Form::Name(_) | Form::Access(..) | Form::Literal(Value::Null))
            && !written.contains(['(', '[', '"']);
        if !is_bare {
            return Ok(key);
        }
        if written.starts_with("var.") || written.starts_with("local.") {
            return Err(
                Problem::at(key.span, "this key is ambiguous").help(format!("write ({written}) or \"{written}\""))
            );
        }
        Ok(Expr { span: key.span, form: Form::Literal(written.into()) })
    }

    /// What follows the keyword `for`, up to the end of the collection.
    pub fn loop_head(&mut self) -> Fallible<Loop> {
        let first = self.name()?;
        let (key, value) = if self.eat(",") { (Some(first), self.name()?) } else { (None, first) };
        if !self.eat_keyword("in") {
            return Err(self.expected("`in`"));
        }
        Ok(Loop { key, value, collection: self.expression()? })
    }

    fn comprehension(&mut self, closer: &str) -> Fallible<Form> {
        let over = self.loop_head()?;
        self.expect(":")?;
        let mut key = None;
        if closer == "}" {
            key = Some(self.expression()?);
            self.expect("=>")?;
        }
        let value = self.expression()?;
        let groups = key.is_some() && self.eat("...");
        let filter = if self.eat_keyword("if") { Some(self.expression()?) } else { None };
        self.expect(closer)?;
        Ok(Form::For(Box::new(For { over, key, value, groups, filter })))
    }
}
