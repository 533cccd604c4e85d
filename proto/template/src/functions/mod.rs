//! The functions that a template can call.

mod certificates;
mod collections;
mod consul;
mod encoding;
mod go;
mod numbers;
mod passwords;
mod secrets;
mod text;
mod time;
mod urls;
mod vault;
mod versions;
mod world;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::sync::LazyLock;

use crate::exec::{Outcome, Run};
use crate::value::{Entries, Value};

/// Its names, separated by spaces; how many arguments it takes; and what it does.
/// A name that begins with a dot is a method, whose first argument is its object.
pub struct Function(&'static str, RangeInclusive<usize>, fn(&mut Call) -> Outcome);

const ANY: usize = usize::MAX;

static ALL: LazyLock<BTreeMap<&str, &Function>> = LazyLock::new(|| {
    let tables = [
        certificates::ALL,
        collections::ALL,
        consul::ALL,
        encoding::ALL,
        go::ALL,
        numbers::ALL,
        passwords::ALL,
        secrets::ALL,
        text::ALL,
        time::ALL,
        urls::ALL,
        vault::ALL,
        versions::ALL,
        world::ALL,
    ];
    tables.into_iter().flatten().flat_map(|function| function.0.split(' ').map(move |name| (name, function))).collect()
});

/// These look at only a part of their arguments, and do not pay for the whole.
const SHALLOW: [&str; 6] = ["index", "len", "not", "sprig_get", "sprig_hasKey", "sprig_set"];

/// Functions that other systems answer.
const ELSEWHERE: [(&str, &str); 2] = [
    (
        "Troupe does not support Consul Connect, partitions or peering",
        "caLeaf caRoots connect exportedServices partitions peerings",
    ),
    ("a template may not reach outside its task", "plugin sprig_env sprig_expandenv sprig_getHostByName writeToFile"),
];

pub fn find(name: &str) -> Option<&'static Function> {
    ALL.get(name).copied()
}

pub fn why_not(name: &str) -> String {
    if let Some((why, _)) = ELSEWHERE.iter().find(|(_, names)| names.split(' ').any(|listed| listed == name)) {
        return format!("function {name:?} is not available: {why}");
    }
    let hint = troupe_model::closest(name, ALL.keys().copied()).map(|meant| format!("; did you mean {meant:?}?"));
    format!("function {name:?} not defined{}", hint.unwrap_or_default())
}

pub fn call(name: &str, mut call: Call) -> Outcome {
    let Function(_, takes, body) = find(name).ok_or_else(|| why_not(name))?;
    let denies = |denied: &String| denied.strip_suffix('*').map_or(denied == name, |start| name.starts_with(start));
    if call.run.source.denied_functions.iter().any(denies) {
        return Err(format!("function {name:?} is disabled by this node's function_denylist"));
    }
    if !takes.contains(&call.args.len()) {
        return Err(format!(
            "wrong number of arguments for {name}: it needs {}, and got {}",
            takes.start(),
            call.args.len()
        ));
    }
    if !SHALLOW.contains(&name) {
        call.args.iter().try_for_each(|argument| call.run.weigh(argument))?;
    }
    let result =
        body(&mut call).map_err(|why| if why.starts_with("line ") { why } else { format!("{name}: {why}") })?;
    if let Value::Text(text) = &result {
        call.run.afford_text(text.len())?;
    }
    Ok(result)
}

pub struct Call<'a, 'b> {
    pub run: &'a mut Run<'b>,
    pub args: &'a [Value],
}

impl<'a> Call<'a, '_> {
    fn wrong<T>(&self, place: usize, wanted: &str) -> Outcome<T> {
        Err(format!("argument {} must be {wanted}, and is a {}", place + 1, self.args[place].kind()))
    }

    fn last(&self) -> usize {
        self.args.len() - 1
    }

    fn text(&self, place: usize) -> Outcome<&'a str> {
        match self.args[place].face() {
            Value::Text(text) => Ok(text),
            _ => self.wrong(place, "a string"),
        }
    }

    /// For an argument that may be left out.
    fn text_or(&self, place: usize, otherwise: &'a str) -> Outcome<&'a str> {
        if place < self.args.len() { self.text(place) } else { Ok(otherwise) }
    }

    fn int(&self, place: usize) -> Outcome<i64> {
        match self.args[place] {
            Value::Int(number) => Ok(number),
            Value::Float(number) if number.fract() == 0.0 => Ok(number as i64),
            _ => self.wrong(place, "an integer"),
        }
    }

    fn count(&self, place: usize) -> Outcome<usize> {
        self.int(place)?.try_into().map_err(|_| format!("argument {} must not be negative", place + 1))
    }

    /// Nil is an empty list.
    fn list(&self, place: usize) -> Outcome<&'a [Value]> {
        match self.args[place].face() {
            Value::List(items) => Ok(items),
            Value::Nil => Ok(&[]),
            _ => self.wrong(place, "a list"),
        }
    }

    /// Nil is an empty map.
    fn map(&self, place: usize) -> Outcome<Rc<RefCell<Entries>>> {
        match self.args[place].face() {
            Value::Map(entries) => Ok(entries.clone()),
            Value::Nil => Ok(Rc::default()),
            _ => self.wrong(place, "a map"),
        }
    }

    /// Call it before making a list of this length.
    fn afford_items(&mut self, count: usize) -> Outcome<()> {
        self.run.spend(count.saturating_mul(4))
    }
}

fn ok(value: impl Into<Value>) -> Outcome {
    Ok(value.into())
}
