//! What an expression evaluates to.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::ops::Deref;
use std::rc::Rc;

use unicode_normalization::UnicodeNormalization;

use crate::number::Number;

pub type Entries = BTreeMap<String, Value>;

/// Cheap to clone. Tuples are lists and objects are maps: only variables' types tell them apart.
#[derive(Debug, Clone, Default)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    Number(Number),
    String(Rc<str>),
    List(Rc<Measured<Vec<Value>>>),
    /// Sorted, and with no repeats.
    Set(Rc<Measured<Vec<Value>>>),
    Map(Rc<Measured<Entries>>),
}

/// A collection that knows how large it would be with nothing shared.
#[derive(Debug)]
pub struct Measured<T> {
    contents: T,
    weight: usize,
    depth: usize,
}

impl<T> Deref for Measured<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.contents
    }
}

/// The weight of a value apart from its text and its items.
pub const BASE_WEIGHT: usize = 32;

fn measure<'a>(items: impl Iterator<Item = (usize, &'a Value)>) -> (usize, usize) {
    items.fold((0usize, 1), |(weight, depth), (key, item)| {
        (weight.saturating_add(key).saturating_add(item.weight()), depth.max(item.depth() + 1))
    })
}

fn measured(contents: Vec<Value>) -> Rc<Measured<Vec<Value>>> {
    let (weight, depth) = measure(contents.iter().map(|item| (0, item)));
    Rc::new(Measured { contents, weight, depth })
}

impl Value {
    pub fn list(items: impl IntoIterator<Item = impl Into<Value>>) -> Self {
        Self::List(measured(items.into_iter().map(Into::into).collect()))
    }

    pub fn set(items: impl IntoIterator<Item = Value>) -> Self {
        let mut items: Vec<_> = items.into_iter().collect();
        items.sort();
        items.dedup();
        Self::Set(measured(items))
    }

    pub fn map(entries: impl IntoIterator<Item = (String, Value)>) -> Self {
        let contents: Entries = entries.into_iter().collect();
        let (weight, depth) = measure(contents.iter().map(|(key, item)| (key.len(), item)));
        Self::Map(Rc::new(Measured { contents, weight, depth }))
    }

    pub fn weight(&self) -> usize {
        BASE_WEIGHT.saturating_add(match self {
            Self::String(text) => text.len(),
            Self::List(items) | Self::Set(items) => items.weight,
            Self::Map(entries) => entries.weight,
            _ => 0,
        })
    }

    pub fn depth(&self) -> usize {
        match self {
            Self::List(items) | Self::Set(items) => items.depth,
            Self::Map(entries) => entries.depth,
            _ => 0,
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// The complaint that this is not what was `wanted`.
    pub fn unlike(&self, wanted: &str) -> String {
        let found = match self {
            Self::Null => "null".into(),
            Self::Bool(value) => value.to_string(),
            Self::Number(value) => format!("the number {value}"),
            Self::String(text) if text.len() <= 60 => format!("the string {text:?}"),
            Self::String(_) => "a string".into(),
            Self::List(_) => "a list".into(),
            Self::Set(_) => "a set".into(),
            Self::Map(_) => "a map".into(),
        };
        format!("expected {wanted}, found {found}")
    }

    pub fn text(&self) -> Result<Cow<'_, str>, String> {
        match self {
            Self::String(text) => Ok(Cow::Borrowed(text)),
            Self::Bool(value) => Ok(value.to_string().into()),
            Self::Number(value) => Ok(value.to_string().into()),
            _ => Err(self.unlike("a string")),
        }
    }

    pub fn number(&self) -> Result<Number, String> {
        match self {
            Self::Number(value) => Some(*value),
            Self::String(text) => Number::parse(text),
            _ => None,
        }
        .ok_or_else(|| self.unlike("a number"))
    }

    pub fn integer(&self) -> Result<i64, String> {
        self.number()?.as_integer().ok_or_else(|| self.unlike("a whole number of at most 64 bits"))
    }

    pub fn boolean(&self) -> Result<bool, String> {
        match self {
            Self::Bool(value) => Ok(*value),
            Self::String(text) if matches!(&**text, "true" | "1") => Ok(true),
            Self::String(text) if matches!(&**text, "false" | "0") => Ok(false),
            _ => Err(self.unlike("true or false")),
        }
    }

    pub fn items(&self) -> Result<&[Value], String> {
        match self {
            Self::List(items) | Self::Set(items) => Ok(items),
            _ => Err(self.unlike("a list")),
        }
    }

    pub fn entries(&self) -> Result<&Entries, String> {
        match self {
            Self::Map(entries) => Ok(entries),
            _ => Err(self.unlike("a map")),
        }
    }

    /// The keys and values that a loop over this sees.
    pub fn pairs(&self) -> Result<Box<dyn Iterator<Item = (Value, Value)> + '_>, String> {
        Ok(match self {
            Self::List(items) => Box::new(items.iter().enumerate().map(|(index, item)| (index.into(), item.clone()))),
            Self::Set(items) => Box::new(items.iter().map(|item| (item.clone(), item.clone()))),
            Self::Map(entries) => Box::new(entries.iter().map(|(key, item)| (key.as_str().into(), item.clone()))),
            _ => return Err(self.unlike("a list, a set or a map")),
        })
    }

    pub fn to_json(&self) -> serde_json::Value {
        match self {
            Self::Null => serde_json::Value::Null,
            Self::Bool(value) => (*value).into(),
            Self::Number(value) => value.to_json(),
            Self::String(text) => (**text).into(),
            Self::List(items) | Self::Set(items) => items.iter().map(Self::to_json).collect(),
            Self::Map(entries) => entries.iter().map(|(key, item)| (key.clone(), item.to_json())).collect(),
        }
    }

    fn rank(&self) -> u8 {
        match self {
            Self::Bool(_) => 0,
            Self::Number(_) => 1,
            Self::String(_) => 2,
            Self::List(_) => 3,
            Self::Set(_) => 4,
            Self::Map(_) => 5,
            Self::Null => 6,
        }
    }
}

impl Ord for Value {
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Bool(left), Self::Bool(right)) => left.cmp(right),
            (Self::Number(left), Self::Number(right)) => left.compare(*right),
            (Self::String(left), Self::String(right)) => left.cmp(right),
            (Self::List(left), Self::List(right)) | (Self::Set(left), Self::Set(right)) => {
                left.contents.cmp(&right.contents)
            }
            (Self::Map(left), Self::Map(right)) => left.contents.cmp(&right.contents),
            _ => self.rank().cmp(&other.rank()),
        }
    }
}

impl PartialOrd for Value {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Value {}

macro_rules! convertible {
    ($($kind:ty: $given:ident => $value:expr;)*) => {$(
        impl From<$kind> for Value {
            fn from($given: $kind) -> Self {
                $value
            }
        }
    )*};
}

convertible! {
    bool: value => Self::Bool(value);
    Number: value => Self::Number(value);
    i64: value => Self::Number(Number::Whole(value.into()));
    usize: value => Self::Number(Number::Whole(value as i128));
    // HCL's strings are in composed form, however the letters were typed.
    &str: text => Self::String(if text.is_ascii() { text.into() } else { text.nfc().collect::<String>().into() });
    String: text => text.as_str().into();
    Cow<'_, str>: text => (*text).into();
    &Value: value => value.clone();
    &serde_json::Value: json => match json {
        serde_json::Value::Null => Self::Null,
        serde_json::Value::Bool(value) => Self::Bool(*value),
        serde_json::Value::Number(value) => Number::parse(&value.to_string()).map_or(Self::Null, Self::Number),
        serde_json::Value::String(text) => text.as_str().into(),
        serde_json::Value::Array(items) => Self::list(items),
        serde_json::Value::Object(entries) => Self::map(entries.iter().map(|(key, item)| (key.clone(), item.into()))),
    };
}
