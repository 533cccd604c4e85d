//! Lists, maps and the scratch pad.

use std::collections::BTreeSet;

use super::{ANY, Call, Function, ok};
use crate::exec::Outcome;
use crate::formats::to_json;
use crate::value::{Entries, Value};

pub const ALL: &[Function] = &[
    Function("contains sprig_has sprig_mustHas", 2..=2, |call| ok(holds(&call.args[1], &call.args[0]))),
    Function("in", 2..=2, |call| ok(holds(&call.args[0], &call.args[1]))),
    Function("containsAll", 2..=2, |call| ok(found(call)? == call.list(0)?.len())),
    Function("containsNotAll", 2..=2, |call| ok(found(call)? != call.list(0)?.len())),
    Function("containsAny", 2..=2, |call| ok(found(call)? > 0)),
    Function("containsNone", 2..=2, |call| ok(found(call)? == 0)),
    Function("loop sprig_until", 1..=2, |call| {
        let from = if call.args.len() == 2 { call.int(0)? } else { 0 };
        steps(call, from, call.int(call.last())?, 1)
    }),
    Function("sprig_untilStep", 3..=3, |call| steps(call, call.int(0)?, call.int(1)?, call.int(2)?)),
    Function("sprig_seq", 1..=3, sequence),
    Function("sprig_default", 1..=2, |call| {
        Ok(call.args.get(1).filter(|given| given.is_true()).unwrap_or(&call.args[0]).clone())
    }),
    Function("sprig_coalesce", 0..=ANY, |call| {
        Ok(call.args.iter().find(|value| value.is_true()).cloned().unwrap_or_default())
    }),
    Function("sprig_all", 0..=ANY, |call| ok(call.args.iter().all(Value::is_true))),
    Function("sprig_any", 0..=ANY, |call| ok(call.args.iter().any(Value::is_true))),
    Function("sprig_ternary", 3..=3, |call| Ok(call.args[usize::from(!call.args[2].is_true())].clone())),
    Function("sprig_fail", 1..=1, |call| Err(call.text(0)?.to_owned())),
    Function("sprig_kindOf", 1..=1, |call| ok(call.args[0].kind())),
    Function("sprig_kindIs", 2..=2, |call| ok(call.args[1].kind() == call.text(0)?)),
    Function("sprig_typeOf", 1..=1, |call| go_type(&call.args[0]).map_or_else(|| call.wrong(0, "plain data"), ok)),
    Function("sprig_typeIs sprig_typeIsLike", 2..=2, |call| ok(go_type(&call.args[1]) == Some(call.text(0)?))),
    Function("sprig_deepEqual", 2..=2, |call| ok(call.args[0] == call.args[1])),
    Function("sprig_deepCopy sprig_mustDeepCopy", 1..=1, |call| Ok(call.args[0].detached())),
    Function("sprig_list sprig_tuple", 0..=ANY, |call| listed(call.args)),
    Function("sprig_first sprig_mustFirst", 1..=1, |call| Ok(call.list(0)?.first().cloned().unwrap_or_default())),
    Function("sprig_last sprig_mustLast", 1..=1, |call| Ok(call.list(0)?.last().cloned().unwrap_or_default())),
    Function("sprig_rest sprig_mustRest", 1..=1, |call| listed(call.list(0)?.iter().skip(1))),
    Function("sprig_initial sprig_mustInitial", 1..=1, |call| listed(call.list(0)?.iter().rev().skip(1).rev())),
    Function("sprig_reverse sprig_mustReverse", 1..=1, |call| listed(call.list(0)?.iter().rev())),
    Function("sprig_compact sprig_mustCompact", 1..=1, |call| {
        listed(call.list(0)?.iter().filter(|item| item.is_true()))
    }),
    Function("sprig_append sprig_push sprig_mustAppend sprig_mustPush", 2..=2, |call| {
        listed(call.list(0)?.iter().chain(&call.args[1..]))
    }),
    Function("sprig_prepend sprig_mustPrepend", 2..=2, |call| listed(call.args[1..].iter().chain(call.list(0)?))),
    Function("sprig_concat", 0..=ANY, |call| {
        listed((0..call.args.len()).map(|place| call.list(place)).collect::<Outcome<Vec<_>>>()?.into_iter().flatten())
    }),
    Function("sprig_without sprig_mustWithout", 1..=ANY, |call| {
        call.run.spend(call.list(0)?.len().saturating_mul(call.last()))?;
        listed(call.list(0)?.iter().filter(|item| !call.args[1..].contains(item)))
    }),
    Function("sprig_uniq sprig_mustUniq", 1..=1, |call| {
        let mut seen = BTreeSet::new();
        listed(call.list(0)?.iter().filter(|item| seen.insert(to_json(item))))
    }),
    Function("sprig_chunk sprig_mustChunk", 2..=2, |call| {
        call.list(1)?.chunks(call.count(0)?.max(1)).map(listed).collect()
    }),
    Function("sprig_toStrings", 1..=1, |call| {
        Ok(call.list(0)?.iter().map(|item| Value::from(item.to_string())).collect())
    }),
    Function("sprig_sortAlpha", 1..=1, |call| {
        let mut texts: Vec<_> = call.list(0)?.iter().map(Value::to_string).collect();
        texts.sort();
        Ok(texts.into_iter().map(Value::from).collect())
    }),
    Function("sprig_dict", 0..=ANY, |call| {
        Ok(call
            .args
            .chunks(2)
            .map(|pair| (pair[0].to_string(), pair.get(1).map_or("".into(), Value::detached)))
            .collect())
    }),
    Function("sprig_get", 2..=2, |call| Ok(call.map(0)?.borrow().get(call.text(1)?).cloned().unwrap_or("".into()))),
    Function("sprig_hasKey", 2..=2, |call| ok(call.map(0)?.borrow().contains_key(call.text(1)?))),
    Function("sprig_set", 3..=3, |call| {
        call.run.weigh(&call.args[2])?;
        let (map, value) = (call.map(0)?, call.args[2].detached());
        call.run.note_change(&map);
        map.borrow_mut().insert(call.text(1)?.to_owned(), value);
        Ok(Value::Map(map))
    }),
    Function("sprig_unset", 2..=2, |call| {
        call.map(0)?.borrow_mut().remove(call.text(1)?);
        Ok(call.args[0].clone())
    }),
    Function("sprig_keys", 0..=ANY, |call| {
        Ok(maps(call, 0)?.into_iter().flat_map(Entries::into_keys).map(Value::from).collect())
    }),
    Function("sprig_values", 1..=1, |call| listed(call.map(0)?.borrow().values())),
    Function("sprig_pluck", 1..=ANY, |call| {
        let key = call.text(0)?;
        Ok(maps(call, 1)?.into_iter().filter_map(|mut map| map.remove(key)).collect())
    }),
    Function("sprig_pick", 1..=ANY, |call| sift(call, true)),
    Function("sprig_omit", 1..=ANY, |call| sift(call, false)),
    Function("sprig_dig", 3..=ANY, |call| {
        let (path, [fallback, start]) = call.args.split_last_chunk().expect("it has three arguments or more");
        let step = |within: Value, key: &Value| match within.face() {
            Value::Map(entries) => entries.borrow().get(&key.to_string()).cloned(),
            _ => None,
        };
        Ok(path.iter().try_fold(start.clone(), step).unwrap_or_else(|| fallback.clone()))
    }),
    Function("mergeMap sprig_merge sprig_mustMerge", 2..=ANY, |call| merge_all(call, false)),
    Function("mergeMapWithOverride sprig_mergeOverwrite sprig_mustMergeOverwrite", 2..=ANY, |call| {
        merge_all(call, true)
    }),
    Function("explodeMap", 1..=1, |call| {
        let whole = Value::from(Entries::new());
        for (path, value) in call.map(0)?.borrow().iter() {
            // One more level than a value may have is enough for it to be refused.
            let nested = path
                .rsplitn(200, '/')
                .fold(value.detached(), |inner, key| [(key.to_owned(), inner)].into_iter().collect());
            merge(&whole, &nested, true);
        }
        Ok(whole)
    }),
    Function("scratch", 0..=0, |_| Ok(Value::Scratch)),
    Function("scratch.Key", 1..=1, |call| ok(call.run.scratch.contains_key(call.text(0)?))),
    Function("scratch.Get", 1..=1, |call| Ok(call.run.scratch.get(call.text(0)?).cloned().unwrap_or_default())),
    Function("scratch.Set", 2..=2, |call| store(call, true)),
    Function("scratch.SetX", 2..=2, |call| store(call, false)),
    Function("scratch.MapSet", 3..=3, |call| store(call, true)),
    Function("scratch.MapSetX", 3..=3, |call| store(call, false)),
    Function("scratch.MapValues", 1..=1, |call| match call.run.scratch.get(call.text(0)?).cloned() {
        Some(Value::Map(entries)) => call.afford_items(entries.borrow().len()).and(listed(entries.borrow().values())),
        _ => listed([]),
    }),
];

fn listed<'a>(items: impl IntoIterator<Item = &'a Value>) -> Outcome {
    Ok(items.into_iter().cloned().collect())
}

/// What Go calls the type of such a value when it comes from JSON or a literal.
fn go_type(value: &Value) -> Option<&'static str> {
    match value {
        Value::Nil => Some("<nil>"),
        Value::List(_) => Some("[]interface {}"),
        Value::Map(_) => Some("map[string]interface {}"),
        Value::Object(_) | Value::Scratch => None,
        plain => Some(plain.kind()),
    }
}

fn holds(within: &Value, wanted: &Value) -> bool {
    match (within.face(), wanted.face()) {
        (Value::List(items), wanted) => items.iter().any(|item| item.face() == wanted),
        (Value::Text(text), Value::Text(part)) => text.contains(&**part),
        _ => false,
    }
}

/// How many of the first argument's items the second holds.
fn found(call: &mut Call) -> Outcome<usize> {
    call.run.spend(call.list(0)?.len().saturating_mul(call.list(1).map_or(1, <[_]>::len)))?;
    Ok(call.list(0)?.iter().filter(|item| holds(&call.args[1], item)).count())
}

/// From `from` up or down to `to`, which is left out.
fn steps(call: &mut Call, from: i64, to: i64, step: i64) -> Outcome {
    let is_headed_there = step != 0 && (to > from) == (step > 0);
    let count = if is_headed_there { to.abs_diff(from).div_ceil(step.unsigned_abs()) } else { 0 };
    call.afford_items(count as usize)?;
    Ok((0..count as i64).map(|place| Value::Int(from.wrapping_add(place.wrapping_mul(step)))).collect())
}

/// As the `seq` program.
fn sequence(call: &mut Call) -> Outcome {
    let (from, last) = (if call.args.len() > 1 { call.int(0)? } else { 1 }, call.int(call.last())?);
    let direction = if last < from { -1 } else { 1 };
    let step = if call.args.len() == 3 { call.int(1)? } else { direction };
    ok(steps(call, from, last.saturating_add(direction), step)?.to_string().trim_matches(['[', ']']))
}

fn maps(call: &Call, first: usize) -> Outcome<Vec<Entries>> {
    (first..call.args.len()).map(|place| Ok(call.map(place)?.borrow().clone())).collect()
}

/// The entries whose keys are among the arguments, or those whose keys are not.
fn sift(call: &Call, named: bool) -> Outcome {
    let entries = call.map(0)?.borrow().clone();
    let keys = call.args[1..].iter().filter_map(|key| if let Value::Text(key) = key { Some(&**key) } else { None });
    let keys: BTreeSet<&str> = keys.collect();
    Ok(entries.into_iter().filter(|(key, _)| keys.contains(key.as_str()) == named).collect())
}

/// Changes the first argument, and returns it.
fn merge_all(call: &mut Call, overrides: bool) -> Outcome {
    let first = call.map(0)?;
    call.run.note_change(&first);
    let whole = Value::Map(first);
    for place in 1..call.args.len() {
        merge(&whole, &Value::Map(call.map(place)?).detached(), overrides);
    }
    Ok(whole)
}

/// `from` shares no map with `into`.
fn merge(into: &Value, from: &Value, overrides: bool) {
    let (Value::Map(into), Value::Map(from)) = (into, from) else { return };
    for (key, new) in from.borrow().iter() {
        let old = into.borrow().get(key).cloned().unwrap_or_default();
        if matches!((&old, new), (Value::Map(_), Value::Map(_))) {
            merge(&old, new, overrides);
        } else if overrides || !old.is_true() {
            into.borrow_mut().insert(key.clone(), new.clone());
        }
    }
}

/// With three arguments, the first names a map on the scratch pad.
fn store(call: &mut Call, overrides: bool) -> Outcome {
    let (key, value) = (call.text(call.last() - 1)?.to_owned(), call.args[call.last()].detached());
    let put = |entries: &mut Entries| {
        if overrides || !entries.contains_key(&key) {
            entries.insert(key, value);
        }
    };
    if call.args.len() == 2 {
        put(&mut call.run.scratch);
        return ok("");
    }
    let name = call.text(0)?;
    match call.run.scratch.entry(name.to_owned()).or_insert_with(|| Entries::new().into()) {
        Value::Map(entries) => put(&mut entries.borrow_mut()),
        _ => return Err(format!("{name:?} is not a map")),
    }
    ok("")
}
