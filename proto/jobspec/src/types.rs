//! The types that variables declare, and conversion to them.

use std::collections::BTreeMap;

use crate::diagnostics::{Fallible, Problem};
use crate::limits::{Budget, STEP};
use crate::syntax::{self, Expr, Form};
use crate::value::{Entries, Value};

#[derive(Debug, Clone, PartialEq)]
pub enum Type {
    Any,
    String,
    Number,
    Bool,
    List(Box<Type>),
    Set(Box<Type>),
    Map(Box<Type>),
    Tuple(Vec<Type>),
    /// Each attribute's type, and its default if it is optional.
    Object(BTreeMap<String, (Type, Option<Value>)>),
}

impl Type {
    pub fn read(expr: &Expr) -> Fallible<Self> {
        let invalid = || {
            Problem::at(expr.span, "this is not a type")
                .help("types are string, number, bool, any, list(…), set(…), map(…), tuple([…]) and object({…})")
        };
        let (name, inner) = match &expr.form {
            Form::Name(name) => (name.as_str(), None),
            Form::Call { name, args, .. } if args.len() == 1 => (name.text.as_str(), args.first()),
            // JSON has only strings to write a type in.
            Form::Literal(Value::String(text)) if !text.contains('"') => {
                return syntax::parse_expression(text).and_then(|it| Self::read(&it)).map_err(|_| invalid());
            }
            _ => return Err(invalid()),
        };
        let item = || inner.map_or(Ok(Self::Any), Self::read).map(Box::new);
        Ok(match (name, inner.map(|inner| &inner.form)) {
            ("any", None) => Self::Any,
            ("string", None) => Self::String,
            ("number", None) => Self::Number,
            ("bool", None) => Self::Bool,
            ("list", _) => Self::List(item()?),
            ("set", _) => Self::Set(item()?),
            ("map", _) => Self::Map(item()?),
            ("tuple", Some(Form::List(items))) => Self::Tuple(items.iter().map(Self::read).collect::<Fallible<_>>()?),
            ("object", Some(Form::Object(attributes))) => {
                let attribute = |(key, kind): &(Expr, Expr)| {
                    Ok((key.as_text().ok_or_else(invalid)?.to_owned(), Self::read_attribute(kind)?))
                };
                Self::Object(attributes.iter().map(attribute).collect::<Fallible<_>>()?)
            }
            _ => return Err(invalid()),
        })
    }

    fn read_attribute(expr: &Expr) -> Fallible<(Self, Option<Value>)> {
        match &expr.form {
            Form::Call { name, args, .. } if name.text == "optional" && (1..=2).contains(&args.len()) => {
                let default = match args.get(1).map(|default| &default.form) {
                    None => Value::Null,
                    Some(Form::Literal(value)) => value.clone(),
                    Some(Form::List(items)) if items.is_empty() => Value::list(Vec::<Value>::new()),
                    Some(Form::Object(entries)) if entries.is_empty() => Value::map([]),
                    Some(_) => return Err(Problem::at(args[1].span, "this default must be a literal, [] or {}")),
                };
                Ok((Self::read(&args[0])?, Some(default)))
            }
            _ => Ok((Self::read(expr)?, None)),
        }
    }

    /// The type of a variable that has only a default.
    pub fn like(default: &Value) -> Self {
        match default {
            Value::String(_) => Self::String,
            Value::Number(_) => Self::Number,
            Value::Bool(_) => Self::Bool,
            Value::List(_) => Self::List(Box::new(Self::Any)),
            Value::Map(_) => Self::Map(Box::new(Self::Any)),
            Value::Set(_) | Value::Null => Self::Any,
        }
    }

    /// Whether a value given as a flag is the text itself, and not an expression.
    pub fn is_simple(&self) -> bool {
        matches!(self, Self::String | Self::Number | Self::Bool)
    }

    pub fn convert(&self, value: &Value, budget: &Budget) -> Result<Value, String> {
        budget.spend(STEP)?;
        let items =
            |kind: &Type| value.items()?.iter().map(|item| kind.convert(item, budget)).collect::<Result<Vec<_>, _>>();
        let entry = |key: &String, kind: &Type, item: &Value| {
            budget.spend(key.len())?;
            kind.convert(item, budget).map(|item| (key.clone(), item)).map_err(|error| format!("{key}: {error}"))
        };
        Ok(match (self, value) {
            (Self::Any, _) | (_, Value::Null) | (Self::String, Value::String(_)) => value.clone(),
            (Self::String, _) => value.text()?.into(),
            (Self::Number, _) => value.number()?.into(),
            (Self::Bool, _) => value.boolean()?.into(),
            (Self::List(kind), _) => Value::list(items(kind)?),
            (Self::Set(kind), _) => budget.spend(value.weight()).and_then(|()| items(kind)).map(Value::set)?,
            (Self::Map(kind), _) => Value::map(
                value.entries()?.iter().map(|(key, item)| entry(key, kind, item)).collect::<Result<Entries, _>>()?,
            ),
            (Self::Tuple(kinds), _) if value.items()?.len() != kinds.len() => {
                return Err(format!("expected a list of {} items", kinds.len()));
            }
            (Self::Tuple(kinds), _) => {
                let converted = kinds.iter().zip(value.items()?).map(|(kind, item)| kind.convert(item, budget));
                Value::list(converted.collect::<Result<Vec<_>, _>>()?)
            }
            (Self::Object(attributes), _) => {
                let given = value.entries()?;
                let attribute = |(key, (kind, default)): (&String, &(Type, Option<Value>))| {
                    let item = given.get(key).or(default.as_ref());
                    entry(key, kind, item.ok_or_else(|| format!("the attribute {key:?} is required"))?)
                };
                Value::map(attributes.iter().map(attribute).collect::<Result<Entries, _>>()?)
            }
        })
    }
}
