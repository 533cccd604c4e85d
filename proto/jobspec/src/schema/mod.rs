//! The job specification as data: each block's settings, and the JSON keys they become.

mod connect;
mod finish;
mod job;
mod service;
mod task;

pub use self::job::JOB;

pub type Object = serde_json::Map<String, serde_json::Value>;

/// What a block may hold.
pub struct Shape {
    /// The key that its label becomes, if it takes one.
    pub label: Option<&'static str>,
    pub fields: &'static [Field],
    /// Whatever does not follow field by field.
    pub finish: fn(&mut Object) -> Result<(), String>,
}

impl Shape {
    const fn new(fields: &'static [Field]) -> Self {
        Self { label: None, fields, finish: |_| Ok(()) }
    }

    const fn labelled(key: &'static str, fields: &'static [Field]) -> Self {
        Self { label: Some(key), ..Self::new(fields) }
    }

    const fn then(self, finish: fn(&mut Object) -> Result<(), String>) -> Self {
        Self { finish, ..self }
    }
}

/// Its name in HCL, its key in JSON, and what it holds.
pub struct Field(pub &'static str, pub &'static str, pub Kind);

#[derive(Clone, Copy)]
pub enum Kind {
    /// Its zero value when it is left out.
    Plain(Scalar),
    /// Null when it is left out, so that the server can tell.
    Optional(Scalar),
    List(Scalar),
    /// A map of strings, as a block or an attribute.
    Strings,
    /// A map of lists of strings.
    Headers,
    /// Anything at all: only a driver or a plugin knows its meaning.
    Free,
    One(&'static Shape),
    Many(&'static Shape),
    /// Blocks in a map, under their labels.
    Keyed(&'static Shape),
}

#[derive(Clone, Copy)]
pub enum Scalar {
    Text,
    Integer,
    Bool,
    Duration,
}

const TEXT: Kind = Kind::Plain(Scalar::Text);
const INTEGER: Kind = Kind::Plain(Scalar::Integer);
const BOOL: Kind = Kind::Plain(Scalar::Bool);
const DURATION: Kind = Kind::Plain(Scalar::Duration);
const MAYBE_TEXT: Kind = Kind::Optional(Scalar::Text);
const MAYBE_INTEGER: Kind = Kind::Optional(Scalar::Integer);
const MAYBE_BOOL: Kind = Kind::Optional(Scalar::Bool);
const MAYBE_DURATION: Kind = Kind::Optional(Scalar::Duration);
const TEXTS: Kind = Kind::List(Scalar::Text);

impl Kind {
    pub fn shape(self) -> Option<&'static Shape> {
        match self {
            Self::One(shape) | Self::Many(shape) | Self::Keyed(shape) => Some(shape),
            _ => None,
        }
    }

    pub fn when_absent(self) -> serde_json::Value {
        match self {
            Self::Plain(Scalar::Text) => "".into(),
            Self::Plain(Scalar::Bool) => false.into(),
            Self::Plain(Scalar::Integer | Scalar::Duration) => 0.into(),
            _ => serde_json::Value::Null,
        }
    }
}
