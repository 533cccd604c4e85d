//! What Go's templates have built in.

use std::cmp::Ordering;
use std::sync::Arc;

use super::{ANY, Call, Function, ok};
use crate::exec::Outcome;
use crate::value::Value;

pub const ALL: &[Function] = &[
    Function("and or", 1..=ANY, |_| unreachable!("the executor evaluates their arguments one by one")),
    Function("not sprig_empty", 1..=1, |call| ok(!call.args[0].is_true())),
    Function("eq", 2..=ANY, |call| {
        call.args[1..].iter().try_fold(false, |found, other| Ok(found || equal(&call.args[0], other)?)).map(Value::Bool)
    }),
    Function("ne", 2..=2, |call| ok(!equal(&call.args[0], &call.args[1])?)),
    Function("lt", 2..=2, |call| ok(order(call)?.is_lt())),
    Function("le", 2..=2, |call| ok(order(call)?.is_le())),
    Function("gt", 2..=2, |call| ok(order(call)?.is_gt())),
    Function("ge", 2..=2, |call| ok(order(call)?.is_ge())),
    Function("len", 1..=1, |call| match call.args[0].face() {
        Value::Text(text) => ok(text.len()),
        Value::List(items) => ok(items.len()),
        Value::Map(entries) => ok(entries.borrow().len()),
        _ => call.wrong(0, "a string, a list or a map"),
    }),
    Function("index", 1..=ANY, |call| {
        call.args[1..].iter().try_fold(call.args[0].clone(), |within, key| index(&within, key))
    }),
    Function("slice sprig_slice sprig_mustSlice", 1..=3, slice),
    Function("print", 0..=ANY, |call| ok(print(call.args))),
    Function(
        "println",
        0..=ANY,
        |call| ok(call.args.iter().map(Value::to_string).collect::<Vec<_>>().join(" ") + "\n"),
    ),
    Function("printf", 1..=ANY, |call| {
        // A verb may be padded to this width.
        call.run.spend(call.text(0)?.matches('%').count().saturating_sub(64) * (u16::MAX as usize / 16))?;
        printf(call.args).map(Value::from)
    }),
    Function("html", 0..=ANY, |call| ok(gotmpl::html_escape(&print(call.args)))),
    Function("js", 0..=ANY, |call| ok(gotmpl::js_escape(&print(call.args)))),
    Function("urlquery", 0..=ANY, |call| ok(gotmpl::url_encode(&print(call.args)))),
];

fn incomparable<T>(one: &Value, other: &Value) -> Outcome<T> {
    Err(format!("incompatible types for comparison: {} and {}", one.kind(), other.kind()))
}

fn equal(one: &Value, other: &Value) -> Outcome<bool> {
    match (one.face(), other.face()) {
        (Value::Nil, value) | (value, Value::Nil) => Ok(*value == Value::Nil),
        (Value::List(_) | Value::Map(_), _) => incomparable(one, other),
        (one, other) if one.kind() == other.kind() => Ok(one == other),
        _ => incomparable(one, other),
    }
}

fn order(call: &Call) -> Outcome<Ordering> {
    match (call.args[0].face(), call.args[1].face()) {
        (Value::Int(one), Value::Int(other)) => Ok(one.cmp(other)),
        (Value::Float(one), Value::Float(other)) => Ok(one.total_cmp(other)),
        (Value::Text(one), Value::Text(other)) => Ok(one.cmp(other)),
        (one, other) => incomparable(one, other),
    }
}

fn index(within: &Value, key: &Value) -> Outcome {
    let at = |place: &i64| usize::try_from(*place).ok();
    let found = match (within.face(), key.face()) {
        (Value::Map(entries), Value::Text(key)) => {
            let zero = if let Value::Object(object) = within { object.fields.get("") } else { None };
            return Ok(entries.borrow().get(&**key).or(zero).cloned().unwrap_or_default());
        }
        (Value::List(items), Value::Int(place)) => at(place).and_then(|place| items.get(place).cloned()),
        (Value::Text(text), Value::Int(place)) => {
            at(place).and_then(|place| Some(i64::from(*text.as_bytes().get(place)?).into()))
        }
        _ => return Err(format!("a {} cannot be indexed by a {}", within.kind(), key.kind())),
    };
    found.ok_or_else(|| format!("index out of range: {key}"))
}

fn slice(call: &mut Call) -> Outcome {
    let bound = |place| (place < call.args.len()).then(|| call.count(place)).transpose();
    let (from, to) = (bound(1)?.unwrap_or(0), bound(2)?);
    let part = match call.args[0].face() {
        Value::Text(text) => {
            text.as_bytes().get(from..to.unwrap_or(text.len())).map(|part| (*String::from_utf8_lossy(part)).into())
        }
        _ => {
            let items = call.list(0)?;
            items.get(from..to.unwrap_or(items.len())).map(|part| part.iter().cloned().collect())
        }
    };
    part.ok_or_else(|| "index out of range".to_owned())
}

/// A space goes between two arguments of which neither is a string.
fn print(args: &[Value]) -> String {
    let is_text = |value: &Value| matches!(value, Value::Text(_));
    let parts = args.iter().enumerate().map(|(place, value)| {
        let is_spaced = place > 0 && !is_text(value) && !is_text(&args[place - 1]);
        format!("{}{value}", if is_spaced { " " } else { "" })
    });
    parts.collect()
}

/// The parser's crate has Go's `printf`, but only for templates to call.
pub fn printf(args: &[Value]) -> Outcome<String> {
    let names: Vec<_> = (0..args.len()).map(|place| format!("a{place}")).collect();
    let data = names.iter().zip(args).map(|(name, value)| (name.as_str().into(), value.to_go())).collect();
    let action = format!("{{{{ printf .{} }}}}", names.join(" ."));
    gotmpl::execute(&action, &gotmpl::Value::Map(Arc::new(data))).map_err(|why| why.to_string())
}
