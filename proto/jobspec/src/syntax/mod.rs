//! HCL2's syntax, with the looser spellings of HCL1 that job files still use: quoted and dotted keys, commas between
//! attributes, several attributes on one line, and blocks written with `=`.
//!
//! The HCL crates refuse the first three, which is why this parser is our own.

mod body;
mod cursor;
mod expression;
mod layout;
mod template;

use std::borrow::Cow;

use self::cursor::Cursor;
pub use self::layout::tidy;
use crate::diagnostics::{Fallible, Span};
use crate::value::Value;

/// Reads a whole file, in HCL or in its JSON form.
pub fn parse_file(text: &str) -> Fallible<Body> {
    Cursor::new(text)?.file()
}

/// Reads text that is one expression.
pub fn parse_expression(text: &str) -> Fallible<Expr> {
    Cursor::new(text)?.lone_expression()
}

/// A name or a label, and where it is written.
#[derive(Debug, Clone)]
pub struct Word {
    pub text: String,
    pub span: Span,
}

/// Attributes and blocks, in the order written.
#[derive(Debug, Clone, Default)]
pub struct Body(pub Vec<Item>);

#[derive(Debug, Clone)]
pub enum Item {
    Attribute { name: Word, value: Expr },
    Block(Block),
}

#[derive(Debug, Clone)]
pub struct Block {
    pub kind: Word,
    pub labels: Vec<Word>,
    pub body: Body,
}

#[derive(Debug, Clone)]
pub struct Expr {
    pub span: Span,
    pub form: Form,
}

#[derive(Debug, Clone)]
pub enum Form {
    Literal(Value),
    Template(Vec<Part>),
    List(Vec<Expr>),
    Object(Vec<(Expr, Expr)>),
    Name(String),
    /// With `spread`, the last argument is a list of further arguments.
    Call {
        name: Word,
        args: Vec<Expr>,
        spread: bool,
    },
    Access(Box<Expr>, Vec<(Step, Span)>),
    Negate(Box<Expr>),
    Not(Box<Expr>),
    /// Operators of one precedence, applied from the left.
    Operations(Box<Expr>, Vec<(Operator, Expr)>),
    /// The condition, then the two results.
    Conditional(Box<[Expr; 3]>),
    For(Box<For>),
}

#[derive(Debug, Clone)]
pub enum Step {
    Attribute(String),
    Index(Expr),
    /// `.*`, which applies the attribute steps after it to each item.
    AttributeSplat,
    /// `[*]`, which applies every step after it to each item.
    FullSplat,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Operator {
    Or,
    And,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

/// `for key, value in collection`.
#[derive(Debug, Clone)]
pub struct Loop {
    pub key: Option<String>,
    pub value: String,
    pub collection: Expr,
}

#[derive(Debug, Clone)]
pub struct For {
    pub over: Loop,
    /// Present when the result is a map.
    pub key: Option<Expr>,
    pub value: Expr,
    /// Whether values with the same key gather in a list.
    pub groups: bool,
    pub filter: Option<Expr>,
}

#[derive(Debug, Clone)]
pub enum Part {
    Text(String),
    Insert(Expr),
    If(Expr, Vec<Part>, Vec<Part>),
    For(Loop, Vec<Part>),
}

impl Item {
    pub fn name(&self) -> &Word {
        match self {
            Self::Attribute { name, .. } => name,
            Self::Block(block) => &block.kind,
        }
    }

    /// The block that this is, or those that it stands for: see [`Expr::as_blocks`].
    pub fn as_blocks(&self, labels: usize) -> Option<Vec<Cow<'_, Block>>> {
        match self {
            Self::Block(block) => Some(vec![Cow::Borrowed(block)]),
            Self::Attribute { name, value } => {
                Some(value.as_blocks(name, labels)?.into_iter().map(Cow::Owned).collect())
            }
        }
    }
}

fn gather_blocks(kind: &Word, labels: &[Word], wanted: usize, value: &Expr, blocks: &mut Vec<Block>) -> Option<()> {
    if let Form::List(items) = &value.form {
        return items.iter().try_for_each(|item| gather_blocks(kind, labels, wanted, item, blocks));
    }
    let body = value.as_body()?;
    if labels.len() == wanted {
        blocks.push(Block { kind: kind.clone(), labels: labels.to_vec(), body });
        return Some(());
    }
    body.0.into_iter().try_for_each(|item| match item {
        Item::Attribute { name, value } => gather_blocks(kind, &[labels, &[name]].concat(), wanted, &value, blocks),
        Item::Block(_) => None,
    })
}

impl Expr {
    /// The text of a string with nothing to evaluate.
    pub fn as_text(&self) -> Option<&str> {
        match &self.form {
            Form::Literal(Value::String(text)) => Some(text),
            _ => None,
        }
    }

    /// The blocks that this stands for, where blocks with so many labels are expected. In HCL1 and in JSON,
    /// `port = { http = { … } }` is `port "http" { … }`, and a list of objects is several blocks.
    pub fn as_blocks(&self, kind: &Word, labels: usize) -> Option<Vec<Block>> {
        let mut blocks = Vec::new();
        gather_blocks(kind, &[], labels, self, &mut blocks).map(|()| blocks)
    }

    /// An object with plain keys, as attributes. The key `//` is JSON's comment.
    fn as_body(&self) -> Option<Body> {
        let Form::Object(entries) = &self.form else { return None };
        let attribute = |(key, value): &(Expr, Expr)| {
            Some(Item::Attribute {
                name: Word { text: key.as_text()?.to_owned(), span: key.span },
                value: value.clone(),
            })
        };
        entries.iter().filter(|(key, _)| key.as_text() != Some("//")).map(attribute).collect::<Option<_>>().map(Body)
    }
}
