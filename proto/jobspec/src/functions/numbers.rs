use super::{Call, Function, MANY, Outcome};
use crate::number::Number;
use crate::value::Value;

pub(super) const FUNCTIONS: &[Function] = &[
    Function("abs", 1..=1, |call| unary(call, i128::saturating_abs, f64::abs)),
    Function("ceil", 1..=1, |call| unary(call, |whole| whole, f64::ceil)),
    Function("floor", 1..=1, |call| unary(call, |whole| whole, f64::floor)),
    Function("log", 2..=2, |call| binary(call, |_, _| None, f64::log)),
    Function("max", 1..=MANY, |call| Ok(numbers(call)?.into_iter().max().unwrap_or_default())),
    Function("min", 1..=MANY, |call| Ok(numbers(call)?.into_iter().min().unwrap_or_default())),
    Function("parseint", 2..=2, parseint),
    Function("pow", 2..=2, |call| binary(call, |base, power| base.checked_pow(power.try_into().ok()?), f64::powf)),
    Function("signum", 1..=1, |call| unary(call, i128::signum, f64::signum)),
];

fn numbers(call: &Call<'_>) -> Result<Vec<Value>, String> {
    call.args.iter().map(|arg| arg.number().map(Value::from)).collect()
}

fn unary(call: &Call<'_>, exact: fn(i128) -> i128, inexact: fn(f64) -> f64) -> Outcome {
    match call.args[0].number()? {
        Number::Whole(value) => Ok(Number::Whole(exact(value)).into()),
        Number::Fraction(value) => Number::from_float(inexact(value)).map(Value::from),
    }
}

fn binary(call: &Call<'_>, exact: fn(i128, i128) -> Option<i128>, inexact: fn(f64, f64) -> f64) -> Outcome {
    call.args[0].number()?.combine(call.args[1].number()?, exact, inexact).map(Value::from)
}

fn parseint(call: &Call<'_>) -> Outcome {
    let (text, base) = (call.text(0)?, call.integer(1)?);
    if !(2..=62).contains(&base) {
        return Err("the base must be from 2 to 62".into());
    }
    let (sign, digits) = text.strip_prefix('-').map_or((1, text.trim_start_matches('+')), |digits| (-1, digits));
    let add = |total: i128, letter: char| {
        // Above base 36, capitals are digits of their own.
        let digit = i64::from(letter.to_digit(36)?) + if base > 36 && letter.is_ascii_uppercase() { 26 } else { 0 };
        total.checked_mul(base.into())?.checked_add(digit.into()).filter(|_| digit < base)
    };
    let total = digits.chars().try_fold(0, add).filter(|_| !digits.is_empty());
    Ok(Number::Whole(sign * total.ok_or_else(|| format!("{text:?} is not a whole number in base {base}"))?).into())
}
