//! The functions that job files can call.

mod collections;
mod crypto;
mod encoding;
mod files;
mod network;
mod numbers;
mod printf;
mod text;
mod time;
mod yaml;

use std::borrow::Cow;
use std::ops::RangeInclusive;
use std::path::Path;

use crate::limits::Budget;
use crate::value::Value;

type Outcome = Result<Value, String>;

/// A name, how many arguments it takes, and what it does with them.
pub struct Function(&'static str, RangeInclusive<usize>, fn(&Call<'_>) -> Outcome);

const MANY: usize = usize::MAX;

const ALL: [&[Function]; 8] = [
    collections::FUNCTIONS,
    crypto::FUNCTIONS,
    encoding::FUNCTIONS,
    files::FUNCTIONS,
    network::FUNCTIONS,
    numbers::FUNCTIONS,
    text::FUNCTIONS,
    time::FUNCTIONS,
];

/// These take no longer on a large collection, so a loop may call them on one.
const CONSTANT_TIME: [&str; 4] = ["element", "index", "length", "lookup"];

pub fn find(name: &str) -> Option<&'static Function> {
    ALL.into_iter().flatten().find(|function| function.0 == name)
}

pub fn names() -> impl Iterator<Item = &'static str> {
    ALL.into_iter().flatten().map(|function| function.0).chain(["can", "convert", "try"])
}

impl Function {
    pub fn apply(&self, call: &Call<'_>) -> Outcome {
        let Self(name, counts, body) = self;
        if !counts.contains(&call.args.len()) {
            let wanted = match (*counts.start(), *counts.end()) {
                (least, MANY) => format!("at least {least}"),
                (least, most) if least == most => least.to_string(),
                (least, most) => format!("{least} to {most}"),
            };
            return Err(format!("it takes {wanted} arguments, and has {}", call.args.len()));
        }
        let is_quick = CONSTANT_TIME.contains(name);
        let read = call.args.iter().filter(|arg| !is_quick || arg.depth() == 0);
        call.budget.spend(read.map(Value::weight).fold(0, usize::saturating_add))?;
        let result = body(call)?;
        call.budget.spend(if is_quick { 0 } else { result.weight() }).map(|()| result)
    }
}

/// The arguments of a call, whose number has been checked, and what a function may draw on.
pub struct Call<'a> {
    pub args: &'a [Value],
    pub budget: &'a Budget,
    pub folder: Option<&'a Path>,
}

impl Call<'_> {
    fn text(&self, index: usize) -> Result<Cow<'_, str>, String> {
        self.args[index].text()
    }

    fn integer(&self, index: usize) -> Result<i64, String> {
        self.args[index].integer()
    }

    fn size(&self, index: usize) -> Result<usize, String> {
        self.integer(index)?.try_into().map_err(|_| self.args[index].unlike("a number that is not negative"))
    }

    fn items(&self, index: usize) -> Result<&[Value], String> {
        self.args[index].items()
    }

    fn texts(&self, index: usize) -> Result<Vec<Cow<'_, str>>, String> {
        self.items(index)?.iter().map(Value::text).collect()
    }

    /// Every argument, as a list.
    fn lists(&self) -> Result<Vec<&[Value]>, String> {
        self.args.iter().map(Value::items).collect()
    }
}

fn describe(error: impl ToString) -> String {
    error.to_string()
}
