//! Evaluates expressions.

mod access;
mod operators;
mod scope;
mod template;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::path::Path;

pub use self::scope::Scope;
use crate::diagnostics::{Fallible, Problem, Span};
use crate::functions::{self, Call};
use crate::limits::{self, Budget, MAX_NESTING, STEP};
use crate::syntax::{Expr, For, Form, Loop, Word};
use crate::types::Type;
use crate::value::{Entries, Value};

/// How deep evaluation may go. A local that uses another adds that one's depth to its own.
const MAX_DEPTH: usize = 4 * MAX_NESTING;

/// Evaluates the expressions of one source.
pub struct Evaluator<'a> {
    text: &'a str,
    budget: &'a Budget,
    /// Where `file` and its relatives read from; `None` forbids them.
    folder: Option<&'a Path>,
    variables: BTreeMap<String, Fallible<Value>>,
    locals: BTreeMap<&'a str, Local<'a>>,
    depth: Cell<usize>,
}

/// Locals may use each other in any order, so each is evaluated when it is first needed.
struct Local<'a> {
    definition: &'a Expr,
    value: RefCell<Option<Fallible<Value>>>,
}

/// Places a message that a value or a function gave.
pub trait At<T> {
    fn at(self, span: Span) -> Fallible<T>;
}

impl<T> At<T> for Result<T, String> {
    fn at(self, span: Span) -> Fallible<T> {
        self.map_err(|message| Problem::at(span, message))
    }
}

impl<'a> Evaluator<'a> {
    pub fn new(text: &'a str, budget: &'a Budget, folder: Option<&'a Path>) -> Self {
        Self { text, budget, folder, variables: BTreeMap::new(), locals: BTreeMap::new(), depth: Cell::new(0) }
    }

    /// A variable that has a problem passes it on to whatever uses it.
    pub fn define_variable(&mut self, name: &str, value: Fallible<Value>) {
        self.variables.insert(name.to_owned(), value);
    }

    pub fn define_local(&mut self, name: &'a Word, definition: &'a Expr) -> Fallible<()> {
        match self.locals.insert(&name.text, Local { definition, value: RefCell::new(None) }) {
            Some(_) => Err(Problem::at(name.span, format!("the local {:?} is defined twice", name.text))),
            None => Ok(()),
        }
    }

    pub fn budget(&self) -> &Budget {
        self.budget
    }

    pub fn evaluate(&self, expr: &Expr, scope: Scope<'_>) -> Fallible<Value> {
        self.budget.spend(STEP).at(expr.span)?;
        let value = self.deeper(expr.span, || self.form(expr, scope))?;
        limits::check_weight(value.weight()).at(expr.span)?;
        if value.depth() > MAX_NESTING {
            return Err(Problem::at(expr.span, format!("this value nests more than {MAX_NESTING} levels deep")));
        }
        Ok(value)
    }

    pub fn condition(&self, expr: &Expr, scope: Scope<'_>) -> Fallible<bool> {
        self.evaluate(expr, scope)?.boolean().at(expr.span)
    }

    fn deeper<T>(&self, span: Span, work: impl FnOnce() -> Fallible<T>) -> Fallible<T> {
        let depth = self.depth.get();
        if depth == MAX_DEPTH {
            return Err(Problem::at(span, format!("evaluating this goes more than {MAX_DEPTH} levels deep")));
        }
        self.depth.set(depth + 1);
        let result = work();
        self.depth.set(depth);
        result
    }

    fn form(&self, expr: &Expr, scope: Scope<'_>) -> Fallible<Value> {
        match &expr.form {
            Form::Literal(value) => Ok(value.clone()),
            Form::Template(parts) => self.template(parts, expr.span, scope),
            Form::List(items) => self.each(items, scope).map(Value::list),
            Form::Object(entries) => self.object(entries, scope),
            Form::Name(_) => self.access(expr, &[], scope),
            Form::Access(term, steps) => self.access(term, steps, scope),
            Form::Call { name, args, spread } => self.call(name, args, *spread, expr.span, scope),
            Form::Negate(operand) => operators::negate(&self.evaluate(operand, scope)?).at(operand.span),
            Form::Not(operand) => self.condition(operand, scope).map(|value| (!value).into()),
            Form::Operations(first, rest) => self.operations(first, rest, scope),
            Form::Conditional(parts) => self.conditional(parts, scope),
            Form::For(comprehension) => self.comprehension(comprehension, scope),
        }
    }

    fn each(&self, items: &[Expr], scope: Scope<'_>) -> Fallible<Vec<Value>> {
        items.iter().map(|item| self.evaluate(item, scope)).collect()
    }

    fn key(&self, key: &Expr, scope: Scope<'_>) -> Fallible<String> {
        let text = self.evaluate(key, scope)?.text().at(key.span)?.into_owned();
        self.budget.spend(text.len()).at(key.span).map(|()| text)
    }

    fn object(&self, entries: &[(Expr, Expr)], scope: Scope<'_>) -> Fallible<Value> {
        let entry = |(key, value): &(Expr, Expr)| Ok((self.key(key, scope)?, self.evaluate(value, scope)?));
        entries.iter().map(entry).collect::<Fallible<Entries>>().map(Value::map)
    }

    fn conditional(&self, [condition, if_true, if_false]: &[Expr; 3], scope: Scope<'_>) -> Fallible<Value> {
        let (chosen, other) = if self.condition(condition, scope)? { (if_true, if_false) } else { (if_false, if_true) };
        match self.evaluate(chosen, scope)? {
            // The two results have one type, so a string on the other side makes this one a string.
            value @ (Value::Bool(_) | Value::Number(_))
                if matches!(self.evaluate(other, scope), Ok(Value::String(_))) =>
            {
                value.text().map(Value::from).at(chosen.span)
            }
            value => Ok(value),
        }
    }

    /// Calls `body` once for each item, with the loop's names bound.
    fn repeat(&self, over: &Loop, scope: Scope<'_>, mut body: impl FnMut(Scope<'_>) -> Fallible<()>) -> Fallible<()> {
        let span = over.collection.span;
        let collection = self.evaluate(&over.collection, scope)?;
        for (key, value) in collection.pairs().at(span)? {
            self.budget.spend(STEP + key.weight()).at(span)?;
            let with_key = scope.with(over.key.as_deref().unwrap_or_default(), &key);
            body(with_key.with(&over.value, &value))?;
        }
        Ok(())
    }

    fn comprehension(&self, comprehension: &For, scope: Scope<'_>) -> Fallible<Value> {
        let For { over, key, value, groups, filter } = comprehension;
        let mut items = Vec::new();
        let mut entries = BTreeMap::<String, Vec<Value>>::new();
        self.repeat(over, scope, |scope| {
            if let Some(filter) = filter
                && !self.condition(filter, scope)?
            {
                return Ok(());
            }
            let item = self.evaluate(value, scope)?;
            let Some(key) = key else {
                items.push(item);
                return Ok(());
            };
            let name = self.key(key, scope)?;
            if !groups && entries.contains_key(&name) {
                let problem = Problem::at(key.span, format!("two items have the key {name:?}"));
                return Err(problem.help("put ... after the value to group them"));
            }
            entries.entry(name).or_default().push(item);
            Ok(())
        })?;
        let finish = |mut values: Vec<Value>| if *groups { Value::list(values) } else { values.swap_remove(0) };
        Ok(match key {
            Some(_) => Value::map(entries.into_iter().map(|(name, values)| (name, finish(values)))),
            None => Value::list(items),
        })
    }

    fn call(&self, name: &Word, args: &[Expr], spread: bool, span: Span, scope: Scope<'_>) -> Fallible<Value> {
        // These three look at their arguments before they are evaluated.
        match (name.text.as_str(), args) {
            ("can", [attempt]) => return Ok(self.evaluate(attempt, scope).is_ok().into()),
            ("try", [attempts @ .., last]) => {
                let found = attempts.iter().find_map(|attempt| self.evaluate(attempt, scope).ok());
                return found.map_or_else(|| self.evaluate(last, scope), Ok);
            }
            ("convert", [value, kind]) => {
                let (value, kind) = (self.evaluate(value, scope)?, Type::read(kind)?);
                return kind.convert(&value, self.budget).at(span);
            }
            ("can" | "try" | "convert", _) => {
                return Err(Problem::at(span, format!("{} has the wrong number of arguments", name.text)));
            }
            _ => {}
        }
        let function = functions::find(&name.text).ok_or_else(|| {
            Problem::at(name.span, format!("there is no function {:?}", name.text))
                .suggest(&name.text, functions::names())
        })?;
        let mut values = self.each(args, scope)?;
        if spread && let Some(last) = values.pop() {
            self.budget.spend(last.weight()).at(span)?;
            values.extend_from_slice(last.items().at(span)?);
        }
        let result = function.apply(&Call { args: &values, budget: self.budget, folder: self.folder });
        result.map_err(|message| Problem::at(span, format!("{}: {message}", name.text)))
    }
}
