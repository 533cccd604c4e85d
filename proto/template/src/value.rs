//! What a template computes with.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt;
use std::rc::Rc;

use serde::ser::{Serialize, Serializer};

pub type Entries = BTreeMap<String, Value>;

#[derive(Debug, Clone, Default, PartialEq)]
pub enum Value {
    #[default]
    Nil,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(Rc<str>),
    List(Rc<[Value]>),
    /// Shared, since Sprig's `set` changes a map in place.
    Map(Rc<RefCell<Entries>>),
    /// Like a map, but with fields of its own, of which an unknown one is an error.
    Object(Rc<Object>),
    /// Its methods keep values for the rest of the rendering.
    Scratch,
}

#[derive(Debug, PartialEq)]
pub struct Object {
    /// How it prints, compares and is ranged over.
    pub face: Value,
    pub fields: Entries,
}

impl Value {
    pub fn object<'a>(face: impl Into<Self>, fields: impl IntoIterator<Item = (&'a str, Self)>) -> Self {
        let fields = fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
        Self::Object(Rc::new(Object { face: face.into(), fields }))
    }

    /// An object that is nothing but its fields.
    pub fn record(fields: impl IntoIterator<Item = (impl Into<String>, Self)>) -> Self {
        let fields: Entries = fields.into_iter().map(|(name, value)| (name.into(), value)).collect();
        Self::Object(Rc::new(Object { face: fields.clone().into(), fields }))
    }

    pub fn face(&self) -> &Self {
        match self {
            Self::Object(object) => &object.face,
            other => other,
        }
    }

    pub fn is_true(&self) -> bool {
        match self {
            Self::Nil => false,
            Self::Bool(value) => *value,
            Self::Int(number) => *number != 0,
            Self::Float(number) => *number != 0.0,
            Self::Text(text) => !text.is_empty(),
            Self::List(items) => !items.is_empty(),
            Self::Map(entries) => !entries.borrow().is_empty(),
            Self::Object(object) => object.face.is_true(),
            Self::Scratch => true,
        }
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Self::Nil => "nil",
            Self::Bool(_) => "bool",
            Self::Int(_) => "int",
            Self::Float(_) => "float64",
            Self::Text(_) => "string",
            Self::List(_) => "slice",
            Self::Map(_) => "map",
            Self::Object(object) => object.face.kind(),
            Self::Scratch => "scratch",
        }
    }

    /// A copy that shares no map with the original, except through an object.
    pub fn detached(&self) -> Self {
        match self {
            Self::List(items) => items.iter().map(Self::detached).collect(),
            Self::Map(entries) => entries.borrow().iter().map(|(key, value)| (key.clone(), value.detached())).collect(),
            other => other.clone(),
        }
    }

    /// Go reads every number in JSON as a float.
    pub fn from_json(json: &serde_json::Value) -> Self {
        Self::convert(json, false)
    }

    /// The JSON of a Go struct, whose whole numbers were integers there.
    pub fn from_record(json: &serde_json::Value) -> Self {
        Self::convert(json, true)
    }

    fn convert(json: &serde_json::Value, has_integers: bool) -> Self {
        let inner = |item| Self::convert(item, has_integers);
        match json {
            serde_json::Value::Null => Self::Nil,
            serde_json::Value::Bool(value) => Self::Bool(*value),
            serde_json::Value::Number(number) => {
                let whole = number.as_i64().filter(|_| has_integers);
                whole.map_or(Self::Float(number.as_f64().unwrap_or_default()), Self::Int)
            }
            serde_json::Value::String(text) => text.as_str().into(),
            serde_json::Value::Array(items) => items.iter().map(inner).collect(),
            serde_json::Value::Object(entries) => entries.iter().map(|(key, it)| (key.clone(), inner(it))).collect(),
        }
    }

    /// For Go's formatting, which the parser's crate has.
    pub fn to_go(&self) -> gotmpl::Value {
        match self {
            Self::Nil | Self::Scratch => gotmpl::Value::Nil,
            Self::Bool(value) => gotmpl::Value::Bool(*value),
            Self::Int(number) => gotmpl::Value::Int(*number),
            Self::Float(number) => gotmpl::Value::Float(*number),
            Self::Text(text) => gotmpl::Value::String((**text).into()),
            Self::List(items) => gotmpl::Value::List(items.iter().map(Self::to_go).collect()),
            Self::Map(entries) => {
                let entries =
                    entries.borrow().iter().map(|(key, value)| (key.as_str().into(), value.to_go())).collect();
                gotmpl::Value::Map(std::sync::Arc::new(entries))
            }
            Self::Object(object) => object.face.to_go(),
        }
    }
}

/// As Go's `%v`.
impl fmt::Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let space = |place: usize| if place == 0 { "" } else { " " };
        match self {
            Self::Nil | Self::Scratch => out.write_str("<nil>"),
            Self::Bool(value) => value.fmt(out),
            Self::Int(number) => number.fmt(out),
            Self::Float(number) => out.write_str(&float_text(*number)),
            Self::Text(text) => out.write_str(text),
            Self::List(items) => {
                out.write_str("[")?;
                items.iter().enumerate().try_for_each(|(place, item)| write!(out, "{}{item}", space(place)))?;
                out.write_str("]")
            }
            Self::Map(entries) => {
                out.write_str("map[")?;
                for (place, (key, value)) in entries.borrow().iter().enumerate() {
                    write!(out, "{}{key}:{value}", space(place))?;
                }
                out.write_str("]")
            }
            Self::Object(object) => object.face.fmt(out),
        }
    }
}

/// The shortest digits, with an exponent from `10^6` up and below `10^-4`.
fn float_text(number: f64) -> String {
    let scientific = format!("{number:e}");
    match scientific.split_once('e').map(|(digits, power)| (digits, power.parse().unwrap_or(0))) {
        Some((digits, power)) if !(-4..6).contains(&power) => format!("{digits}e{power:+03}"),
        _ => number.to_string(),
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Nil | Self::Scratch => out.serialize_unit(),
            Self::Bool(value) => out.serialize_bool(*value),
            Self::Int(number) => out.serialize_i64(*number),
            Self::Float(number) if number.fract() == 0.0 && number.abs() < 1e21 => out.serialize_i128(*number as i128),
            Self::Float(number) => out.serialize_f64(*number),
            Self::Text(text) => out.serialize_str(text),
            Self::List(items) => out.collect_seq(items.iter()),
            Self::Map(entries) => out.collect_map(entries.borrow().iter()),
            Self::Object(object) => object.face.serialize(out),
        }
    }
}

macro_rules! conversions {
    ($($from:ty => |$it:ident| $value:expr;)*) => {$(
        impl From<$from> for Value {
            fn from($it: $from) -> Self {
                $value
            }
        }
    )*};
}

conversions! {
    bool => |it| Self::Bool(it);
    i64 => |it| Self::Int(it);
    usize => |it| Self::Int(it as i64);
    f64 => |it| Self::Float(it);
    &str => |it| Self::Text(it.into());
    String => |it| Self::Text(it.into());
    Entries => |it| Self::Map(Rc::new(RefCell::new(it)));
}

impl FromIterator<Self> for Value {
    fn from_iter<I: IntoIterator<Item = Self>>(items: I) -> Self {
        Self::List(items.into_iter().collect())
    }
}

impl<'a> FromIterator<&'a str> for Value {
    fn from_iter<I: IntoIterator<Item = &'a str>>(items: I) -> Self {
        items.into_iter().map(Self::from).collect()
    }
}

impl FromIterator<(String, Self)> for Value {
    fn from_iter<I: IntoIterator<Item = (String, Self)>>(entries: I) -> Self {
        Entries::from_iter(entries).into()
    }
}
