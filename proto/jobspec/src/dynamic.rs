//! `dynamic` blocks, which make one block for each item of a collection.

use crate::decode::Instance;
use crate::diagnostics::{Fallible, Problem};
use crate::eval::{At, Evaluator, Scope};
use crate::limits::{MAX_LABELS, STEP};
use crate::syntax::{Block, Body, Expr, Form, Item, Word};
use crate::value::Value;

pub struct Dynamic<'a> {
    kind: &'a Word,
    for_each: &'a Expr,
    iterator: &'a str,
    labels: Option<&'a Expr>,
    content: &'a Body,
}

impl<'a> Dynamic<'a> {
    pub fn read(block: &'a Block) -> Fallible<Self> {
        let [kind] = block.labels.as_slice() else {
            return Err(Problem::at(block.kind.span, "a dynamic block takes one label, the kind of block to make"));
        };
        let (mut for_each, mut iterator, mut labels, mut content) = (None, kind.text.as_str(), None, None);
        for item in &block.body.0 {
            match (item.name().text.as_str(), item) {
                ("for_each", Item::Attribute { value, .. }) if for_each.is_none() => for_each = Some(value),
                ("labels", Item::Attribute { value, .. }) if labels.is_none() => labels = Some(value),
                ("iterator", Item::Attribute { value: Expr { form: Form::Name(name), .. }, .. }) => iterator = name,
                ("content", Item::Block(block)) if content.is_none() => content = Some(&block.body),
                (other, _) => {
                    let problem =
                        Problem::at(item.name().span, format!("{other:?} is out of place in a dynamic block"));
                    return Err(problem.help("it takes for_each, iterator (a bare name), labels and one content block"));
                }
            }
        }
        let missing = || Problem::at(block.kind.span, "a dynamic block needs for_each and content");
        let (for_each, content) = for_each.zip(content).ok_or_else(missing)?;
        Ok(Self { kind, for_each, iterator, labels, content })
    }

    pub fn expand(
        &self,
        evaluator: &Evaluator<'_>,
        scope: Scope<'_>,
        visit: &mut dyn FnMut(Instance<'_>) -> Fallible<()>,
    ) -> Fallible<()> {
        let span = self.for_each.span;
        let collection = evaluator.evaluate(self.for_each, scope)?;
        for (key, value) in collection.pairs().at(span)? {
            evaluator.budget().spend(4 * STEP + key.weight()).at(span)?;
            let item = Value::map([("key".into(), key), ("value".into(), value)]);
            let scope = scope.with(self.iterator, &item);
            let labels = self.labels.map_or(Ok(Vec::new()), |labels| evaluate_labels(labels, evaluator, scope))?;
            visit(Instance { kind: self.kind, labels: &labels, body: self.content, scope })?;
        }
        Ok(())
    }
}

fn evaluate_labels(labels: &Expr, evaluator: &Evaluator<'_>, scope: Scope<'_>) -> Fallible<Vec<Word>> {
    let (span, labels) = (labels.span, evaluator.evaluate(labels, scope)?);
    evaluator.budget().spend(4 * labels.weight()).at(span)?;
    let labels = labels.items().at(span)?;
    if labels.len() > MAX_LABELS {
        return Err(Problem::at(span, format!("a block takes at most {MAX_LABELS} labels")));
    }
    labels.iter().map(|label| Ok(Word { text: label.text().at(span)?.into_owned(), span })).collect()
}
