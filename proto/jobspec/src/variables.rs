//! A job file's variables: what it declares, and the values given from outside.

use std::collections::BTreeMap;

use crate::Options;
use crate::diagnostics::{Diagnostics, Fallible, Problem, Problems, Source, Span};
use crate::eval::{At, Evaluator, Scope};
use crate::limits::Budget;
use crate::syntax::{self, Block, Expr, Item, Word};
use crate::types::Type;
use crate::value::Value;

struct Variable {
    span: Span,
    /// Absent if neither a type nor a default says what it is.
    kind: Option<Type>,
    value: Option<Fallible<Value>>,
    /// Each a condition, and the message for when it is false.
    validations: Vec<(Expr, Expr)>,
}

#[derive(Default)]
pub struct Variables(BTreeMap<String, Variable>);

impl Variables {
    /// Reads `variable "name" { … }`.
    pub fn declare(&mut self, block: &Block, constants: &Evaluator<'_>, problems: &mut Problems) {
        let [name] = block.labels.as_slice() else {
            return problems.add(Problem::at(block.kind.span, "a variable block takes one label, its name"));
        };
        let (mut kind, mut default, mut validations) = (None, None, Vec::new());
        for item in &block.body.0 {
            match (item.name().text.as_str(), item) {
                ("type", Item::Attribute { value, .. }) => kind = problems.note(Type::read(value)),
                ("default", Item::Attribute { value, .. }) => default = Some(value),
                ("description" | "sensitive", Item::Attribute { .. }) => {}
                ("validation", _) if let Some(blocks) = item.as_blocks(0) => {
                    validations.extend(blocks.iter().filter_map(|block| problems.note(validation(block))));
                }
                (other, _) => problems.add(
                    Problem::at(item.name().span, format!("a variable has no setting {other:?}"))
                        .suggest(other, ["type", "default", "description", "validation"]),
                ),
            }
        }
        problems.note(self.add(name, kind, default, validations, constants));
    }

    /// Reads one line of `variables { … }`.
    pub fn declare_short(&mut self, name: &Word, default: &Expr, constants: &Evaluator<'_>) -> Fallible<()> {
        self.add(name, None, Some(default), Vec::new(), constants)
    }

    fn add(
        &mut self,
        name: &Word,
        kind: Option<Type>,
        default: Option<&Expr>,
        validations: Vec<(Expr, Expr)>,
        constants: &Evaluator<'_>,
    ) -> Fallible<()> {
        let value = default.map(|default| {
            let value = constants.evaluate(default, Scope::Outermost)?;
            kind.as_ref().unwrap_or(&Type::Any).convert(&value, constants.budget()).at(default.span)
        });
        let kind = kind.or_else(|| value.as_ref()?.as_ref().ok().filter(|value| !value.is_null()).map(Type::like));
        match self.0.insert(name.text.clone(), Variable { span: name.span, kind, value, validations }) {
            Some(_) => Err(Problem::at(name.span, format!("the variable {:?} is declared twice", name.text))),
            None => Ok(()),
        }
    }

    /// Takes the values given from outside: flags over files over the environment.
    pub fn assign(&mut self, options: &Options, budget: &Budget, diagnostics: &mut Diagnostics) {
        for (name, text) in &options.environment {
            if self.0.contains_key(name) {
                self.assign_text(&format!("NOMAD_VAR_{name}"), name, text, budget, diagnostics);
            }
        }
        let files = options.variable_files.iter().map(|(name, text)| (name.as_str(), text));
        for (name, text) in files.chain([("variables", &options.variables)]) {
            let source = Source::new(name, text);
            let mut problems = Problems::default();
            self.assign_file(&source, options.allow_undeclared, budget, &mut problems);
            diagnostics.extend(&source, problems);
        }
        for (name, text) in &options.flags {
            if self.0.contains_key(name) || !options.allow_undeclared {
                self.assign_text(&format!("-var {name}"), name, text, budget, diagnostics);
            }
        }
    }

    fn assign_file(&mut self, source: &Source<'_>, allow_undeclared: bool, budget: &Budget, problems: &mut Problems) {
        let evaluator = Evaluator::new(&source.text, budget, None);
        for item in problems.note(syntax::parse_file(&source.text)).unwrap_or_default().0 {
            let assigned = match item {
                Item::Attribute { name, .. } if allow_undeclared && !self.0.contains_key(&name.text) => Ok(()),
                Item::Attribute { name, value } => evaluator
                    .evaluate(&value, Scope::Outermost)
                    .and_then(|value| self.set(&name.text, name.span, &value, budget)),
                Item::Block(block) => Err(Problem::at(block.kind.span, "a variable file holds only `name = value`")),
            };
            problems.note(assigned);
        }
    }

    fn assign_text(&mut self, origin: &str, name: &str, text: &str, budget: &Budget, diagnostics: &mut Diagnostics) {
        let source = Source::new(origin, text);
        let value = match self.0.get(name).and_then(|variable| variable.kind.as_ref()) {
            Some(kind) if !kind.is_simple() => syntax::parse_expression(&source.text)
                .and_then(|expr| Evaluator::new(&source.text, budget, None).evaluate(&expr, Scope::Outermost)),
            _ => Ok(text.into()),
        };
        let mut problems = Problems::default();
        problems
            .note(value.and_then(|value| self.set(name, Span { start: 0, end: source.text.len() }, &value, budget)));
        diagnostics.extend(&source, problems);
    }

    fn set(&mut self, name: &str, span: Span, value: &Value, budget: &Budget) -> Fallible<()> {
        let Some(variable) = self.0.get_mut(name) else {
            let problem = Problem::at(span, format!("the job declares no variable {name:?}"));
            return Err(problem.suggest(name, self.0.keys().map(String::as_str).take(1000)));
        };
        let converted = variable.kind.as_ref().unwrap_or(&Type::Any).convert(value, budget);
        variable.value = Some(Ok(converted.map_err(|error| format!("variable {name:?}: {error}")).at(span)?));
        Ok(())
    }

    /// Hands the final values to the evaluator.
    pub fn define(&self, evaluator: &mut Evaluator<'_>, problems: &mut Problems) {
        for (name, variable) in &self.0 {
            let value = variable.value.clone().unwrap_or_else(|| {
                let problem = Problem::at(variable.span, format!("the variable {name:?} has no value"));
                Err(problem.help(format!("give it a default, or set it with -var {name}=… or -var-file")))
            });
            problems.note(value.clone());
            evaluator.define_variable(name, value);
        }
    }

    pub fn validate(&self, evaluator: &Evaluator<'_>, problems: &mut Problems) {
        for (name, variable) in &self.0 {
            for (condition, message) in &variable.validations {
                if problems.note(evaluator.condition(condition, Scope::Outermost)) == Some(false)
                    && let Some(message) = problems.note(evaluator.evaluate(message, Scope::Outermost))
                {
                    let message = message.text().unwrap_or_default();
                    problems.add(Problem::at(condition.span, format!("the variable {name:?} is not valid: {message}")));
                }
            }
        }
    }
}

fn validation(block: &Block) -> Fallible<(Expr, Expr)> {
    let find = |wanted: &str| {
        block.body.0.iter().find_map(|item| match item {
            Item::Attribute { name, value } if name.text == wanted => Some(value.clone()),
            _ => None,
        })
    };
    let found = find("condition").zip(find("error_message")).filter(|_| block.body.0.len() == 2);
    found.ok_or_else(|| Problem::at(block.kind.span, "a validation block takes condition and error_message"))
}
