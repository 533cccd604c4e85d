//! Names, and the steps that lead from them into a value.

use super::{At, Evaluator, Scope};
use crate::diagnostics::{Fallible, Problem, Span};
use crate::limits::STEP;
use crate::syntax::{Expr, Form, Step};
use crate::value::{Entries, Value};

type Steps = [(Step, Span)];

impl Evaluator<'_> {
    pub(super) fn access(&self, term: &Expr, steps: &Steps, scope: Scope<'_>) -> Fallible<Value> {
        let Form::Name(root) = &term.form else { return self.follow(self.evaluate(term, scope)?, steps, scope) };
        let (value, rest) = match (scope.find(root), root.as_str(), steps) {
            (Some(value), ..) => (value.clone(), steps),
            (None, "var" | "local", [(Step::Attribute(name), span), rest @ ..]) => {
                (self.member(root, name, term.span.to(*span))?, rest)
            }
            (None, "var" | "local", [(Step::Index(name), span), rest @ ..]) => {
                (self.member(root, &self.key(name, scope)?, term.span.to(*span))?, rest)
            }
            (None, "var" | "local", _) => (self.members(root, term.span)?, steps),
            _ => {
                let fixed = steps.iter().take_while(|(step, _)| is_fixed(step)).count();
                let span = steps[..fixed].last().map_or(term.span, |(_, last)| term.span.to(*last));
                (self.run_time_reference(span)?, &steps[fixed..])
            }
        };
        self.follow(value, rest, scope)
    }

    /// A name that the file does not define is for the client to fill in, so it stays as it was written.
    fn run_time_reference(&self, span: Span) -> Fallible<Value> {
        let before = self.text[..span.start].trim_end_matches(' ');
        let after = self.text[span.end..].trim_start_matches(' ');
        let reference = if before.ends_with("${") && after.starts_with('}') {
            Value::from(&self.text[before.len() - 2..=self.text.len() - after.len()])
        } else {
            format!("${{{}}}", &self.text[span.range()]).into()
        };
        self.budget.spend(reference.weight()).at(span).map(|()| reference)
    }

    fn member_names(&self, root: &str) -> Vec<&str> {
        if root == "var" {
            self.variables.keys().map(String::as_str).collect()
        } else {
            self.locals.keys().copied().collect()
        }
    }

    fn members(&self, root: &str, span: Span) -> Fallible<Value> {
        let entry = |name: &str| {
            self.budget.spend(STEP + name.len()).at(span)?;
            Ok((name.to_owned(), self.member(root, name, span)?))
        };
        self.member_names(root).into_iter().map(entry).collect::<Fallible<Entries>>().map(Value::map)
    }

    /// `var.name` or `local.name`.
    pub fn member(&self, root: &str, name: &str, span: Span) -> Fallible<Value> {
        let found = if root == "var" { self.variables.get(name).cloned() } else { self.local(name, span) };
        found.unwrap_or_else(|| {
            let noun = if root == "var" { "variable" } else { "local" };
            Err(self.missing(span, format!("there is no {noun} {name:?}"), name, self.member_names(root)))
        })
    }

    fn local(&self, name: &str, span: Span) -> Option<Fallible<Value>> {
        let local = self.locals.get(name)?;
        Some(match local.value.try_borrow_mut() {
            Ok(mut value) => value.get_or_insert_with(|| self.evaluate(local.definition, Scope::Outermost)).clone(),
            Err(_) => Err(Problem::at(span, format!("the local {name:?} depends on itself"))),
        })
    }

    /// Looking for a suggestion is work too, and `try` can ask for it again and again.
    fn missing(&self, span: Span, message: String, given: &str, known: Vec<&str>) -> Box<Problem> {
        match self.budget.spend(STEP * known.len() + given.len()) {
            Ok(()) => Problem::at(span, message).suggest(given, known),
            Err(message) => Problem::at(span, message),
        }
    }

    fn follow(&self, mut value: Value, mut steps: &Steps, scope: Scope<'_>) -> Fallible<Value> {
        while let [(step, span), rest @ ..] = steps {
            self.budget.spend(STEP).at(*span)?;
            let splatted = match step {
                Step::AttributeSplat => rest.iter().take_while(|(step, _)| matches!(step, Step::Attribute(_))).count(),
                Step::FullSplat => rest.len(),
                Step::Attribute(_) | Step::Index(_) => 0,
            };
            value = match step {
                Step::Attribute(name) => self.entry(value.entries().at(*span)?, name, *span)?,
                Step::Index(index) => self.index(&value, &self.evaluate(index, scope)?, *span)?,
                _ => self.deeper(*span, || self.splat(&value, &rest[..splatted], *span, scope))?,
            };
            steps = &rest[splatted..];
        }
        Ok(value)
    }

    fn splat(&self, value: &Value, steps: &Steps, span: Span, scope: Scope<'_>) -> Fallible<Value> {
        let items = if value.is_null() { &[] } else { value.items().unwrap_or(std::slice::from_ref(value)) };
        self.budget.spend(STEP * items.len()).at(span)?;
        items.iter().map(|item| self.follow(item.clone(), steps, scope)).collect::<Fallible<Vec<_>>>().map(Value::list)
    }

    fn entry(&self, entries: &Entries, key: &str, span: Span) -> Fallible<Value> {
        let known = || entries.keys().map(String::as_str).take(100).collect();
        entries.get(key).cloned().ok_or_else(|| self.missing(span, format!("the map has no key {key:?}"), key, known()))
    }

    fn index(&self, collection: &Value, index: &Value, span: Span) -> Fallible<Value> {
        self.budget.spend(index.weight()).at(span)?;
        match collection {
            Value::Map(entries) => self.entry(entries, &index.text().at(span)?, span),
            Value::List(items) => {
                let index = index.integer().at(span)?;
                let item = usize::try_from(index).ok().and_then(|index| items.get(index));
                item.cloned().ok_or_else(|| Problem::at(span, format!("a list of {} has no item {index}", items.len())))
            }
            _ => Err(Problem::at(span, collection.unlike("a list or a map"))),
        }
    }
}

fn is_fixed(step: &Step) -> bool {
    matches!(step, Step::Attribute(_) | Step::Index(Expr { form: Form::Literal(_), .. }))
}
