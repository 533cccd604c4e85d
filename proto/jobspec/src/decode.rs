//! From a job's blocks to its JSON, as the schema directs.

use serde_json::{Value as Json, json};
use troupe_model::Duration;

use crate::diagnostics::{Fallible, Problem, Problems, Span};
use crate::dynamic::Dynamic;
use crate::eval::{At, Evaluator, Scope};
use crate::limits::STEP;
use crate::places::Place;
use crate::schema::{Field, Kind, Object, Scalar, Shape};
use crate::syntax::{Block, Body, Expr, Item, Word};
use crate::value::Value;

pub struct Decoder<'a> {
    pub evaluator: &'a Evaluator<'a>,
    pub problems: &'a mut Problems,
}

/// A block that was written out, or one of those that a `dynamic` block makes.
#[derive(Clone, Copy)]
pub struct Instance<'a> {
    pub kind: &'a Word,
    pub labels: &'a [Word],
    pub body: &'a Body,
    pub scope: Scope<'a>,
}

impl<'a> Instance<'a> {
    pub fn of(block: &'a Block, scope: Scope<'a>) -> Self {
        Self { kind: &block.kind, labels: &block.labels, body: &block.body, scope }
    }
}

enum Entry<'a> {
    Attribute(&'a Word, &'a Expr),
    Block(Instance<'a>),
}

/// A block's JSON under way.
struct Draft {
    object: Object,
    place: Place,
}

impl Decoder<'_> {
    /// Problems are noted and passed over, so that all of them are found.
    pub fn block(&mut self, shape: &'static Shape, block: Instance<'_>) -> (Object, Place) {
        let Word { text: kind, span } = block.kind;
        let mut draft = Draft { object: Object::new(), place: Place::new(*span) };
        if block.labels.len() != usize::from(shape.label.is_some()) {
            let wanted = if shape.label.is_some() { "one label, its name" } else { "no label" };
            self.problems.add(Problem::at(*span, format!("a {kind} block takes {wanted}")));
        }
        self.problems.note(self.evaluator.budget().spend(2 * STEP * (1 + shape.fields.len())).at(*span));
        self.each_entry(block.body, block.scope, &mut |decoder, entry| {
            let name = match entry {
                Entry::Attribute(name, _) => name,
                Entry::Block(inner) => inner.kind,
            };
            let Some(field) = shape.fields.iter().find(|field| field.0 == name.text) else {
                let noun = if matches!(entry, Entry::Block(_)) { "block" } else { "setting" };
                let problem = Problem::at(name.span, format!("{kind} has no {noun} {:?}", name.text));
                return Err(problem.suggest(&name.text, shape.fields.iter().map(|field| field.0)));
            };
            match entry {
                Entry::Attribute(name, value) => decoder.attribute(field, name, value, block.scope, &mut draft),
                Entry::Block(inner) => decoder.inner_block(field, inner, &mut draft),
            }
        });
        let Draft { mut object, mut place } = draft;
        for Field(_, key, kind) in shape.fields {
            if object.get(*key).is_none_or(Json::is_null) {
                object.insert((*key).into(), kind.when_absent());
            }
        }
        if let Some(key) = shape.label {
            object.insert(key.into(), block.labels.first().map_or("", |label| &label.text).into());
        }
        place.name_after(&object);
        self.problems.note((shape.finish)(&mut object).at(*span));
        (object, place)
    }

    /// Visits a body's attributes and blocks, with its `dynamic` blocks expanded.
    fn each_entry(
        &mut self,
        body: &Body,
        scope: Scope<'_>,
        visit: &mut dyn FnMut(&mut Self, Entry<'_>) -> Fallible<()>,
    ) {
        for item in &body.0 {
            if self.problems.is_full() || self.evaluator.budget().is_spent() {
                return;
            }
            let outcome = match item {
                Item::Attribute { name, value } => visit(self, Entry::Attribute(name, value)),
                Item::Block(block) if block.kind.text == "dynamic" => Dynamic::read(block).and_then(|dynamic| {
                    dynamic.expand(self.evaluator, scope, &mut |instance| visit(self, Entry::Block(instance)))
                }),
                Item::Block(block) => visit(self, Entry::Block(Instance::of(block, scope))),
            };
            self.problems.note(outcome);
        }
    }

    /// Evaluates what is about to be copied into the job.
    fn value(&self, name: &Word, expr: &Expr, scope: Scope<'_>) -> Fallible<Value> {
        let value = self.evaluator.evaluate(expr, scope)?;
        self.evaluator.budget().spend(2 * value.weight() + name.text.len()).at(expr.span).map(|()| value)
    }

    fn attribute(
        &mut self,
        field: &Field,
        name: &Word,
        expr: &Expr,
        scope: Scope<'_>,
        draft: &mut Draft,
    ) -> Fallible<()> {
        if let Some(shape) = field.2.shape() {
            self.evaluator.budget().spend(4 * expr.span.range().len()).at(expr.span)?;
            let blocks = expr.as_blocks(name, usize::from(shape.label.is_some()));
            let blocks =
                blocks.ok_or_else(|| Problem::at(name.span, format!("{0} is a block: write {0} {{ … }}", field.0)))?;
            return blocks.iter().try_for_each(|block| self.inner_block(field, Instance::of(block, scope), draft));
        }
        let value = self.value(name, expr, scope)?;
        let json = convert(field.2, &value).map_err(|error| format!("{}: {error}", field.0)).at(expr.span)?;
        draft.place.add_setting(field, name.span.to(expr.span));
        self.set(&mut draft.object, field.1, json, name);
        Ok(())
    }

    /// Older files sometimes say a thing twice, and the later one counts.
    fn set(&mut self, object: &mut Object, key: &str, value: Json, name: &Word) {
        if object.insert(key.to_owned(), value).is_some() {
            self.problems.warn(Problem::at(name.span, format!("{:?} is set again, and this value wins", name.text)));
        }
    }

    fn inner_block(&mut self, field: &Field, block: Instance<'_>, draft: &mut Draft) -> Fallible<()> {
        let Field(name, key, kind) = *field;
        let Some(shape) = kind.shape() else {
            if !matches!(kind, Kind::Strings | Kind::Headers | Kind::Free) {
                return Err(Problem::at(block.kind.span, format!("{name} is not a block: write {name} = …")));
            }
            if let Some(label) = block.labels.first() {
                return Err(Problem::at(label.span, format!("a {name} block takes no label")));
            }
            let mut place = Place::new(block.kind.span);
            // In older files, a second `env` or `config` block adds to the first.
            let earlier = draft.object.get_mut(key).and_then(Json::as_object_mut).map(std::mem::take);
            let object = self.open_block(kind, block, earlier.unwrap_or_default(), &mut place);
            draft.place.add_block(field, place);
            draft.object.insert(key.to_owned(), object.into());
            return Ok(());
        };
        let (object, place) = self.block(shape, block);
        draft.place.add_block(field, place);
        match (kind, block.labels) {
            (Kind::Keyed(_), [label]) => match draft.object.entry(key).or_insert(json!({})) {
                Json::Object(all) => set_once(all, &label.text, object.into(), label),
                _ => Ok(()),
            },
            (Kind::One(_), _) => set_once(&mut draft.object, key, object.into(), block.kind),
            _ => append(&mut draft.object, key, object.into(), block.kind.span),
        }
    }

    /// A block whose keys are the user's own.
    fn open_block(&mut self, kind: Kind, block: Instance<'_>, mut object: Object, place: &mut Place) -> Object {
        self.each_entry(block.body, block.scope, &mut |decoder, entry| match entry {
            Entry::Attribute(name, expr) => {
                let value = decoder.value(name, expr, block.scope)?;
                let json =
                    convert_entry(kind, &value).map_err(|error| format!("{}: {error}", name.text)).at(expr.span)?;
                place.add_key(name);
                match value {
                    // In HCL1, `mount = { … }` is a block, and may be repeated.
                    Value::Map(_) => append(&mut object, &name.text, json[0].clone(), name.span),
                    _ => {
                        decoder.set(&mut object, &name.text, json, name);
                        Ok(())
                    }
                }
            }
            Entry::Block(inner) if matches!(kind, Kind::Free) => {
                let size: usize = inner.labels.iter().chain([inner.kind]).map(|word| 8 * STEP + word.text.len()).sum();
                decoder.evaluator.budget().spend(size).at(inner.kind.span)?;
                place.add_key(inner.kind);
                let contents =
                    Json::from(decoder.open_block(kind, inner, Object::new(), &mut Place::new(inner.kind.span)));
                let wrap =
                    |contents, label: &Word| Json::from_iter([(label.text.clone(), Json::Array(vec![contents]))]);
                append(&mut object, &inner.kind.text, inner.labels.iter().rfold(contents, wrap), inner.kind.span)
            }
            Entry::Block(inner) => Err(Problem::at(inner.kind.span, format!("{} holds no blocks", block.kind.text))),
        });
        object
    }
}

fn set_once(object: &mut Object, key: &str, value: Json, name: &Word) -> Fallible<()> {
    match object.insert(key.to_owned(), value) {
        Some(_) => Err(Problem::at(name.span, format!("{:?} is given more than once", name.text))),
        None => Ok(()),
    }
}

fn append(object: &mut Object, key: &str, value: Json, span: Span) -> Fallible<()> {
    let list = object.entry(key).or_insert(json!([])).as_array_mut();
    list.map(|list| list.push(value)).ok_or_else(|| Problem::at(span, format!("{key:?} is both a setting and a block")))
}

fn convert(kind: Kind, value: &Value) -> Result<Json, String> {
    match kind {
        _ if value.is_null() => Ok(Json::Null),
        Kind::Plain(scalar) | Kind::Optional(scalar) => convert_scalar(scalar, value),
        Kind::List(scalar) => value.items()?.iter().map(|item| convert_scalar(scalar, item)).collect(),
        _ => {
            let entry = |(key, item): (&String, &Value)| match convert_entry(kind, item) {
                Ok(json) => Ok((key.clone(), json)),
                Err(error) => Err(format!("{key}: {error}")),
            };
            value.entries()?.iter().map(entry).collect()
        }
    }
}

fn convert_entry(kind: Kind, value: &Value) -> Result<Json, String> {
    match (kind, value) {
        (Kind::Strings, _) => convert_scalar(Scalar::Text, value),
        (Kind::Headers, _) => convert(Kind::List(Scalar::Text), value),
        // Drivers cannot tell an object from a block, and blocks come in lists.
        (_, Value::Map(_)) => Ok(Json::Array(vec![value.to_json()])),
        _ => Ok(value.to_json()),
    }
}

fn convert_scalar(scalar: Scalar, value: &Value) -> Result<Json, String> {
    Ok(match (scalar, value) {
        (Scalar::Text, _) => value.text()?.into(),
        (Scalar::Bool, _) => value.boolean()?.into(),
        (Scalar::Integer, _) | (Scalar::Duration, Value::Number(_)) => value.integer()?.into(),
        (Scalar::Duration, _) => value.text()?.parse::<Duration>().map_err(|error| error.to_string())?.0.into(),
    })
}
