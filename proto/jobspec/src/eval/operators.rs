//! Arithmetic, comparison and logic.

use super::{At, Evaluator, Scope};
use crate::diagnostics::Fallible;
use crate::number::Number;
use crate::syntax::{Expr, Operator};
use crate::value::Value;

impl Evaluator<'_> {
    pub(super) fn operations(&self, first: &Expr, rest: &[(Operator, Expr)], scope: Scope<'_>) -> Fallible<Value> {
        let mut left = self.evaluate(first, scope)?;
        for (operator, operand) in rest {
            let span = first.span.to(operand.span);
            left = match operator {
                Operator::Or => (left.boolean().at(span)? || self.condition(operand, scope)?).into(),
                Operator::And => (left.boolean().at(span)? && self.condition(operand, scope)?).into(),
                _ => {
                    let right = self.evaluate(operand, scope)?;
                    self.budget.spend(left.weight().min(right.weight())).at(span)?;
                    apply(*operator, &left, &right).at(span)?
                }
            };
        }
        Ok(left)
    }
}

pub(super) fn negate(operand: &Value) -> Result<Value, String> {
    apply(Operator::Subtract, &0i64.into(), operand)
}

fn apply(operator: Operator, left: &Value, right: &Value) -> Result<Value, String> {
    if matches!(operator, Operator::Equal | Operator::NotEqual) {
        return Ok(((left == right) == (operator == Operator::Equal)).into());
    }
    let (left, right) = (left.number()?, right.number()?);
    let exact_quotient = |left: i128, right| left.checked_div(right).filter(|quotient| quotient * right == left);
    Ok(match operator {
        Operator::Less => left.compare(right).is_lt().into(),
        Operator::LessOrEqual => left.compare(right).is_le().into(),
        Operator::Greater => left.compare(right).is_gt().into(),
        Operator::GreaterOrEqual => left.compare(right).is_ge().into(),
        Operator::Add => left.combine(right, i128::checked_add, |left, right| left + right)?.into(),
        Operator::Subtract => left.combine(right, i128::checked_sub, |left, right| left - right)?.into(),
        Operator::Multiply => left.combine(right, i128::checked_mul, |left, right| left * right)?.into(),
        _ if right == Number::Whole(0) => return Err("this divides by zero".into()),
        Operator::Divide => left.combine(right, exact_quotient, |left, right| left / right)?.into(),
        _ => left.combine(right, i128::checked_rem, |left, right| left % right)?.into(),
    })
}
