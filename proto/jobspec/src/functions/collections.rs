use std::collections::BTreeSet;

use super::{Call, Function, MANY, Outcome};
use crate::limits::check_weight;
use crate::number::Number;
use crate::value::{BASE_WEIGHT, Entries, Value};

pub(super) const FUNCTIONS: &[Function] = &[
    Function("chunklist", 2..=2, chunklist),
    Function("coalesce", 1..=MANY, |call| {
        call.args.iter().find(|arg| !arg.is_null()).cloned().ok_or("every argument is null".into())
    }),
    Function("coalescelist", 1..=MANY, |call| {
        let filled = call.args.iter().find(|arg| !arg.is_null() && arg.items() != Ok(&[]));
        filled.ok_or("every list is empty")?.items().map(Value::list)
    }),
    Function("compact", 1..=1, |call| {
        let texts = call.items(0)?.iter().filter(|item| !item.is_null()).map(Value::text);
        Ok(Value::list(texts.filter(|text| text.as_deref() != Ok("")).collect::<Result<Vec<_>, _>>()?))
    }),
    Function("concat", 1..=MANY, |call| Ok(Value::list(call.lists()?.concat()))),
    Function("contains", 2..=2, |call| Ok(call.items(0)?.contains(&call.args[1]).into())),
    Function("distinct", 1..=1, |call| {
        let mut seen = BTreeSet::new();
        Ok(Value::list(call.items(0)?.iter().filter(|item| seen.insert(*item))))
    }),
    Function("element", 2..=2, |call| {
        let items = call.items(0)?;
        let index = call.integer(1)?.checked_rem_euclid(items.len() as i64).ok_or("the list is empty")?;
        Ok(items[index as usize].clone())
    }),
    Function("flatten", 1..=1, |call| Ok(Value::list(flatten(call.items(0)?)))),
    Function("index", 2..=2, index),
    Function("keys", 1..=1, |call| Ok(Value::list(call.args[0].entries()?.keys().cloned()))),
    Function("length", 1..=1, |call| match &call.args[0] {
        Value::Map(entries) => Ok(entries.len().into()),
        Value::String(_) => Err("it takes a collection; strlen measures a string".into()),
        other => Ok(other.items()?.len().into()),
    }),
    Function("lookup", 2..=3, |call| {
        let key = call.text(1)?;
        let found = call.args[0].entries()?.get(&*key).or(call.args.get(2));
        found.cloned().ok_or_else(|| format!("the map has no key {key:?}"))
    }),
    Function("merge", 0..=MANY, |call| {
        let maps = call.args.iter().filter(|arg| !arg.is_null()).map(Value::entries);
        Ok(Value::map(maps.collect::<Result<Vec<_>, _>>()?.into_iter().flat_map(Entries::clone)))
    }),
    Function("range", 1..=3, range),
    // Terraform's takes a list, and Nomad's a string.
    Function("reverse", 1..=1, |call| match call.items(0) {
        Ok(items) => Ok(Value::list(items.iter().rev())),
        Err(_) => super::text::reverse(call),
    }),
    Function("setintersection", 1..=MANY, |call| {
        let sets = call.lists()?.into_iter().map(BTreeSet::from_iter);
        Ok(Value::set(sets.reduce(|shared, next| &shared & &next).into_iter().flatten().cloned()))
    }),
    Function("setproduct", 2..=MANY, setproduct),
    Function("setunion", 1..=MANY, |call| Ok(Value::set(call.lists()?.concat()))),
    Function("slice", 3..=3, |call| {
        let items = call.items(0)?.get(call.size(1)?..call.size(2)?);
        items.map(Value::list).ok_or("the range is not within the list".into())
    }),
    Function("sort", 1..=1, |call| {
        let mut texts = call.texts(0)?;
        texts.sort();
        Ok(Value::list(texts))
    }),
    Function("values", 1..=1, |call| Ok(Value::list(call.args[0].entries()?.values()))),
    Function("zipmap", 2..=2, |call| match (call.texts(0)?, call.items(1)?) {
        (keys, values) if keys.len() != values.len() => Err("the lists differ in length".into()),
        (keys, values) => Ok(Value::map(keys.into_iter().map(String::from).zip(values.iter().cloned()))),
    }),
];

fn chunklist(call: &Call<'_>) -> Outcome {
    let (items, size) = (call.items(0)?, call.size(1)?);
    Ok(Value::list(items.chunks(if size == 0 { usize::MAX } else { size }).map(Value::list)))
}

fn flatten(items: &[Value]) -> Vec<Value> {
    items.iter().flat_map(|item| item.items().map_or_else(|_| vec![item.clone()], flatten)).collect()
}

/// The item at a key, as in Nomad, and not the position of an item, as in Terraform.
fn index(call: &Call<'_>) -> Outcome {
    let found = match &call.args[0] {
        Value::Map(entries) => entries.get(&*call.text(1)?),
        list => list.items()?.get(call.size(1)?),
    };
    found.cloned().ok_or("there is no item at that index".into())
}

fn range(call: &Call<'_>) -> Outcome {
    let numbers = call.args.iter().map(Value::number).collect::<Result<Vec<_>, _>>()?;
    let (mut next, end) =
        if let [start, end, ..] = numbers[..] { (start, end) } else { (Number::Whole(0), numbers[0]) };
    let towards = end.compare(next);
    let step = numbers.get(2).copied().unwrap_or(Number::Whole(if towards.is_lt() { -1 } else { 1 }));
    if towards.is_ne() && step.compare(Number::Whole(0)) != towards {
        return Err("the step does not lead to the end".into());
    }
    let count = ((end.as_float() - next.as_float()) / step.as_float()) as usize;
    check_weight(count.saturating_mul(BASE_WEIGHT))?;
    let mut items = Vec::new();
    // The count guards against a step too small to change a large number.
    while towards.is_ne() && end.compare(next) == towards && items.len() <= count {
        items.push(next);
        next = next.combine(step, i128::checked_add, |left, right| left + right)?;
    }
    Ok(Value::list(items))
}

fn setproduct(call: &Call<'_>) -> Outcome {
    let lists = call.lists()?;
    let count = lists.iter().map(|list| list.len()).fold(1, usize::saturating_mul);
    check_weight(count.saturating_mul(BASE_WEIGHT * (lists.len() + 1)))?;
    let row = |mut number: usize| {
        let mut row = Vec::new();
        for list in lists.iter().rev() {
            row.push(&list[number % list.len()]);
            number /= list.len();
        }
        Value::list(row.into_iter().rev())
    };
    let rows = Value::list((0..count).map(row));
    check_weight(rows.weight())?;
    let has_set = call.args.iter().any(|arg| matches!(arg, Value::Set(_)));
    Ok(if has_set { Value::set(rows.items()?.to_vec()) } else { rows })
}
