//! Where a job may run, and where it would rather run.

use serde::{Deserialize, Serialize};

use crate::{named, stored};

/// A condition that a node must meet.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Constraint {
    #[serde(rename = "LTarget")]
    pub attribute: String,
    #[serde(rename = "Operand")]
    pub operator: Operator,
    #[serde(rename = "RTarget")]
    pub value: String,
}

stored!(Constraint { 1: attribute, 2: operator, 3: value });

/// A condition that makes a node more attractive, or with a negative weight less.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Affinity {
    #[serde(rename = "LTarget")]
    pub attribute: String,
    #[serde(rename = "Operand")]
    pub operator: Operator,
    #[serde(rename = "RTarget")]
    pub value: String,
    pub weight: i32,
}

stored!(Affinity { 1: attribute, 2: operator, 3: value, 4: weight });

impl Default for Affinity {
    fn default() -> Self {
        Self { attribute: String::new(), operator: Operator::default(), value: String::new(), weight: 50 }
    }
}

named! {
    /// The other spellings (`==`, `is`, `not`, `set_contains_all`) become these when a job is read.
    pub enum Operator {
        1: Equal = "=",
        2: NotEqual = "!=",
        3: Less = "<",
        4: LessOrEqual = "<=",
        5: Greater = ">",
        6: GreaterOrEqual = ">=",
        7: Regexp = "regexp",
        8: SetContains = "set_contains",
        9: SetContainsAny = "set_contains_any",
        10: Version = "version",
        11: Semver = "semver",
        12: IsSet = "is_set",
        13: IsNotSet = "is_not_set",
        14: DistinctHosts = "distinct_hosts",
        15: DistinctProperty = "distinct_property",
    }
}

/// A wish to share allocations out over the values of a node attribute.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Spread {
    pub attribute: String,
    pub weight: i32,
    /// Empty for an even spread.
    #[serde(rename = "SpreadTarget")]
    pub targets: Vec<SpreadTarget>,
}

stored!(Spread { 1: attribute, 2: weight, 3: targets });

impl Default for Spread {
    fn default() -> Self {
        Self { attribute: String::new(), weight: 50, targets: Vec::new() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct SpreadTarget {
    pub value: String,
    pub percent: u32,
}

stored!(SpreadTarget { 1: value, 2: percent });
