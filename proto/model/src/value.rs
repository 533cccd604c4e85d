use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::stored;

/// Free-form data, such as a driver's config.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    String(String),
    List(Vec<Value>),
    Map(BTreeMap<String, Value>),
}
stored!(enum Value { 1: Null, 2: Bool(it), 3: Int(it), 4: Float(it), 5: String(it), 6: List(it), 7: Map(it) });

impl Value {
    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::String(text) => Some(text),
            _ => None,
        }
    }
}
