//! Strings with interpolations and directives.

use super::{At, Evaluator, Scope};
use crate::diagnostics::{Fallible, Span};
use crate::limits;
use crate::syntax::Part;
use crate::value::Value;

impl Evaluator<'_> {
    pub(super) fn template(&self, parts: &[Part], span: Span, scope: Scope<'_>) -> Fallible<Value> {
        // An interpolation on its own keeps its type.
        if let [Part::Insert(only)] = parts {
            return self.evaluate(only, scope);
        }
        let mut text = String::new();
        self.write(parts, &mut text, span, scope)?;
        Ok(text.into())
    }

    fn write(&self, parts: &[Part], out: &mut String, span: Span, scope: Scope<'_>) -> Fallible<()> {
        for part in parts {
            match part {
                Part::Text(text) => self.append(out, text).at(span)?,
                Part::Insert(expr) => self.append(out, &self.evaluate(expr, scope)?.text().at(expr.span)?).at(span)?,
                Part::If(condition, if_true, if_false) => {
                    let chosen = if self.condition(condition, scope)? { if_true } else { if_false };
                    self.deeper(span, || self.write(chosen, out, span, scope))?;
                }
                Part::For(over, body) => {
                    self.deeper(span, || self.repeat(over, scope, |scope| self.write(body, out, span, scope)))?;
                }
            }
        }
        Ok(())
    }

    fn append(&self, out: &mut String, text: &str) -> Result<(), String> {
        self.budget.spend(text.len())?;
        limits::check_weight(out.len() + text.len())?;
        out.push_str(text);
        Ok(())
    }
}
