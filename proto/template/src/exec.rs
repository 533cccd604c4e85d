//! Walks a parsed template.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::rc::Rc;

use gotmpl::parse::{BranchNode, CommandNode, Expr, ListNode, Node, Number, PipeNode, SmolStr};
use regex::Regex;

use crate::functions::{self, Call};
use crate::value::{Entries, Value};
use crate::{MAX_OUTPUT, Source, Template, World};

/// A step is about one action, one item of a list or sixteen bytes of text. These take a second or two.
const MAX_STEPS: usize = 20_000_000;
const BYTES_PER_STEP: usize = 16;

/// Of blocks, calls of templates and parentheses together; and of values within values.
const MAX_DEPTH: usize = 150;

pub type Outcome<T = Value> = Result<T, String>;

enum Flow {
    On,
    Break,
    Continue,
}

/// One rendering.
pub struct Run<'a> {
    pub source: &'a Template,
    pub world: &'a mut dyn World,
    pub lacking: BTreeSet<Source>,
    pub scratch: Entries,
    pub patterns: BTreeMap<String, Regex>,
    steps: usize,
    depth: usize,
    /// Those of the template that is running, innermost last.
    variables: Vec<(SmolStr, Value)>,
    /// The maps that were changed in place, by their address. Only through them can a value come to hold itself, and
    /// never be freed, or nest so deeply that dropping it would overflow the stack. So they are emptied at the end.
    changed_maps: BTreeMap<usize, Rc<RefCell<Entries>>>,
}

impl Drop for Run<'_> {
    fn drop(&mut self) {
        self.changed_maps.values().for_each(|map| drop(map.take()));
    }
}

impl<'a> Run<'a> {
    pub fn new(source: &'a Template, world: &'a mut dyn World) -> Self {
        let (lacking, scratch, patterns, variables, changed_maps) = Default::default();
        Self { source, world, lacking, scratch, patterns, steps: 0, depth: 0, variables, changed_maps }
    }

    /// Call it before putting anything into a map that the template already has.
    pub fn note_change(&mut self, map: &Rc<RefCell<Entries>>) {
        self.changed_maps.insert(Rc::as_ptr(map).addr(), map.clone());
    }

    pub fn spend(&mut self, steps: usize) -> Outcome<()> {
        self.steps = self.steps.saturating_add(steps);
        if self.steps > MAX_STEPS { Err(format!("the template takes more than {MAX_STEPS} steps")) } else { Ok(()) }
    }

    /// Call it before making a text of this length.
    pub fn afford_text(&mut self, bytes: usize) -> Outcome<()> {
        if bytes > MAX_OUTPUT {
            return Err(format!("the template makes a text of more than {} MiB", MAX_OUTPUT >> 20));
        }
        self.spend(bytes / BYTES_PER_STEP)
    }

    /// Pays for going through all of a value. Values share their parts, so one may be far larger than it was to make.
    pub fn weigh(&mut self, value: &Value) -> Outcome<()> {
        self.deeper(|run| match value.face() {
            Value::Text(text) => run.afford_text(text.len()),
            Value::List(items) => items.iter().try_for_each(|item| run.weigh(item)),
            Value::Map(entries) => {
                entries.borrow().iter().try_for_each(|(key, value)| run.afford_text(key.len()).and(run.weigh(value)))
            }
            _ => Ok(()),
        })
    }

    fn deeper<T>(&mut self, work: impl FnOnce(&mut Self) -> Outcome<T>) -> Outcome<T> {
        if self.depth == MAX_DEPTH {
            return Err(format!("the template or its data is nested more than {MAX_DEPTH} deep"));
        }
        self.spend(1)?;
        self.depth += 1;
        let outcome = work(self);
        self.depth -= 1;
        outcome
    }

    pub fn named_template(&mut self, name: &str, dot: Value) -> Outcome<String> {
        let source = self.source;
        self.template(source.defined.get(name).ok_or_else(|| format!("no template {name:?} is defined"))?, dot)
    }

    pub fn template(&mut self, body: &ListNode, dot: Value) -> Outcome<String> {
        let (callers, mut out) =
            (std::mem::replace(&mut self.variables, vec![("$".into(), dot.clone())]), String::new());
        let flow = self.list(body, &dot, &mut out);
        self.variables = callers;
        flow.map(|_| out)
    }

    fn list(&mut self, body: &ListNode, dot: &Value, out: &mut String) -> Outcome<Flow> {
        self.scoped(|run| {
            for node in &body.nodes {
                let before = out.len();
                let flow = run.node(node, dot, out)?;
                run.spend(1 + (out.len() - before) / BYTES_PER_STEP)?;
                if out.len() > MAX_OUTPUT {
                    return Err(format!("the template writes more than {} MiB", MAX_OUTPUT >> 20));
                }
                if !matches!(flow, Flow::On) {
                    return Ok(flow);
                }
            }
            Ok(Flow::On)
        })
    }

    fn scoped(&mut self, work: impl FnOnce(&mut Self) -> Outcome<Flow>) -> Outcome<Flow> {
        let outer = self.variables.len();
        let flow = self.deeper(work);
        self.variables.truncate(outer);
        flow
    }

    fn node(&mut self, node: &Node, dot: &Value, out: &mut String) -> Outcome<Flow> {
        match node {
            Node::List(inner) => return self.list(inner, dot, out),
            Node::Text(text) => out.push_str(&text.text),
            Node::Action(action) => match self.declare(&action.pipe, dot)? {
                _ if !action.pipe.decl.is_empty() => {}
                Value::Nil => out.push_str("<no value>"),
                value => self.weigh(&value).map(|()| _ = write!(out, "{value}"))?,
            },
            Node::If(branch) | Node::With(branch) => {
                return self.scoped(|run| match run.declare(&branch.pipe, dot)? {
                    value if !value.is_true() => run.otherwise(branch, dot, out),
                    value => run.list(&branch.body, if matches!(node, Node::With(_)) { &value } else { dot }, out),
                });
            }
            Node::Range(branch) => return self.range(branch, dot, out),
            Node::Template(call) => {
                let argument = call.pipe.as_ref().map(|pipe| self.pipe(pipe, dot)).transpose()?;
                out.push_str(&self.named_template(&call.name, argument.unwrap_or_default())?);
            }
            Node::Define(_) => {}
            Node::Break(_) => return Ok(Flow::Break),
            Node::Continue(_) => return Ok(Flow::Continue),
        }
        Ok(Flow::On)
    }

    fn otherwise(&mut self, branch: &BranchNode, dot: &Value, out: &mut String) -> Outcome<Flow> {
        branch.else_body.as_ref().map_or(Ok(Flow::On), |body| self.list(body, dot, out))
    }

    fn range(&mut self, branch: &BranchNode, dot: &Value, out: &mut String) -> Outcome<Flow> {
        let over = self.pipe(&branch.pipe, dot)?;
        let rounds: Box<dyn Iterator<Item = (Value, Value)>> = match over.face() {
            Value::Nil => Box::new(std::iter::empty()),
            Value::Int(count) => Box::new((0..*count).map(|number| (number.into(), number.into()))),
            Value::List(items) => Box::new(items.iter().enumerate().map(|(place, item)| (place.into(), item.clone()))),
            Value::Map(entries) => {
                self.spend(entries.borrow().len())?;
                Box::new(entries.borrow().clone().into_iter().map(|(key, value)| (key.into(), value)))
            }
            other => return Err(format!("line {}: range cannot iterate over a {}", branch.pos.line, other.kind())),
        };
        let mut rounds = rounds.peekable();
        if rounds.peek().is_none() {
            return self.scoped(|run| {
                branch.pipe.decl.iter().for_each(|name| run.bind(&branch.pipe, name, over.clone()));
                run.otherwise(branch, dot, out)
            });
        }
        for (key, item) in rounds {
            let flow = self.scoped(|run| {
                let values = [item.clone(), key];
                branch.pipe.decl.iter().rev().zip(values).for_each(|(name, value)| run.bind(&branch.pipe, name, value));
                run.list(&branch.body, &item, out)
            });
            if matches!(flow?, Flow::Break) {
                break;
            }
        }
        Ok(Flow::On)
    }

    fn bind(&mut self, pipe: &PipeNode, name: &SmolStr, value: Value) {
        match self.variables.iter_mut().rev().find(|(known, _)| pipe.is_assign && known == name) {
            Some((_, old)) => *old = value,
            None => self.variables.push((name.clone(), value)),
        }
    }

    /// Evaluates a pipeline, and gives its value to the variables that it declares.
    fn declare(&mut self, pipe: &PipeNode, dot: &Value) -> Outcome {
        let value = self.pipe(pipe, dot)?;
        pipe.decl.iter().for_each(|name| self.bind(pipe, name, value.clone()));
        Ok(value)
    }

    fn pipe(&mut self, pipe: &PipeNode, dot: &Value) -> Outcome {
        let last = pipe.commands.iter().try_fold(None, |piped, command: &CommandNode| {
            let Some((first, rest)) = command.args.split_first() else { return Ok(piped) };
            let placed =
                |why: String| if why.starts_with("line ") { why } else { format!("line {}: {why}", command.pos.line) };
            self.deeper(|run| run.evaluate(first, rest, piped, dot)).map(Some).map_err(placed)
        });
        last.map(Option::unwrap_or_default)
    }

    /// `rest` and `piped` are the arguments, if `part` is a function or a method.
    fn evaluate(&mut self, part: &Expr, rest: &[Expr], piped: Option<Value>, dot: &Value) -> Outcome {
        let (start, fields): (Value, &[SmolStr]) = match part {
            Expr::Identifier(_, name) if name == "and" || name == "or" => {
                return self.either(name == "or", rest, piped, dot);
            }
            Expr::Identifier(_, name) => {
                let args = self.arguments(rest, piped, dot)?;
                return functions::call(name, Call { run: self, args: &args });
            }
            Expr::Dot(_) => (dot.clone(), &[]),
            Expr::Field(_, fields) => (dot.clone(), fields),
            Expr::Variable(_, name, fields) => {
                let found = self.variables.iter().rev().find(|(known, _)| known == name);
                (found.map(|(_, value)| value.clone()).unwrap_or_default(), fields)
            }
            Expr::Chain(_, inner, fields) => (self.evaluate(inner, &[], None, dot)?, fields),
            Expr::Pipe(_, pipe) => (self.declare(pipe, dot)?, &[]),
            Expr::String(_, text) => ((**text).into(), &[]),
            Expr::Number(_, Number::Int(number)) => ((*number).into(), &[]),
            Expr::Number(_, Number::Uint(number)) => return Err(format!("{number} overflows int")),
            Expr::Number(_, Number::Float(number)) => ((*number).into(), &[]),
            Expr::Bool(_, value) => ((*value).into(), &[]),
            Expr::Nil(_) => (Value::Nil, &[]),
        };
        if let (Value::Scratch, [method]) = (&start, fields) {
            let args = self.arguments(rest, piped, dot)?;
            return functions::call(&format!("scratch.{method}"), Call { run: self, args: &args });
        }
        if !rest.is_empty() || piped.is_some() {
            if let Some((method, path)) = fields.split_last()
                && let object @ Value::Object(_) =
                    path.iter().try_fold(start, |value, name| self.field(&value, name))?
            {
                let args = [vec![object], self.arguments(rest, piped, dot)?].concat();
                return functions::call(&format!(".{method}"), Call { run: self, args: &args });
            }
            return Err("only a function takes arguments".to_owned());
        }
        fields.iter().try_fold(start, |value, name| self.field(&value, name))
    }

    fn arguments(&mut self, written: &[Expr], piped: Option<Value>, dot: &Value) -> Outcome<Vec<Value>> {
        written.iter().map(|part| self.evaluate(part, &[], None, dot)).chain(piped.map(Ok)).collect()
    }

    /// `or` and `and`, which stop at the first argument that settles the matter.
    fn either(&mut self, settling: bool, written: &[Expr], piped: Option<Value>, dot: &Value) -> Outcome {
        let mut last = None;
        for part in written {
            if last.insert(self.evaluate(part, &[], None, dot)?).is_true() == settling {
                return Ok(last.unwrap_or_default());
            }
        }
        piped.or(last).ok_or_else(|| "and and or need an argument".to_owned())
    }

    fn field(&self, of: &Value, name: &str) -> Outcome {
        let missing = |stand_in: Value| match self.source.error_on_missing_key {
            true => Err(format!("map has no entry for key {name:?}")),
            false => Ok(stand_in),
        };
        match of {
            Value::Nil => missing(Value::Nil),
            Value::Map(entries) => entries.borrow().get(name).cloned().map_or_else(|| missing(Value::Nil), Ok),
            Value::Object(object) => match (object.fields.get(name), &object.face, object.fields.get("")) {
                (Some(value), ..) => Ok(value.clone()),
                // A field with no name stands in for the entries that the object's map lacks.
                (None, Value::Map(entries), Some(zero)) => {
                    entries.borrow().get(name).cloned().map_or_else(|| missing(zero.clone()), Ok)
                }
                _ => {
                    let known: Vec<_> = object.fields.keys().map(String::as_str).collect();
                    Err(format!("there is no field {name}; there are {}", known.join(", ")))
                }
            },
            other => Err(format!("a {} has no field {name}", other.kind())),
        }
    }
}
