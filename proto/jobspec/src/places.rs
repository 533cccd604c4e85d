//! Where each part of a job stands in its file, so that the server's complaints can be shown there.

use crate::diagnostics::Span;
use crate::schema::{Field, Object};
use crate::syntax::Word;

/// A block or a setting.
#[derive(Debug, Clone, Default)]
pub struct Place {
    span: Span,
    /// What it is called in HCL, and in JSON.
    word: String,
    key: &'static str,
    /// What tells it from others of its kind.
    name: String,
    inner: Vec<Place>,
}

impl Place {
    pub fn new(span: Span) -> Self {
        Self { span, ..Self::default() }
    }

    pub fn name_after(&mut self, object: &Object) {
        const NAMING_KEYS: [&str; 7] = ["Name", "Label", "DestPath", "GetterSource", "Volume", "LTarget", "Attribute"];
        self.name = NAMING_KEYS.iter().find_map(|key| object.get(*key)?.as_str()).unwrap_or_default().to_owned();
    }

    pub fn add_block(&mut self, field: &Field, block: Place) {
        self.inner.push(Self { word: field.0.to_owned(), key: field.1, ..block });
    }

    pub fn add_setting(&mut self, field: &Field, span: Span) {
        self.add_block(field, Self::new(span));
    }

    pub fn add_key(&mut self, key: &Word) {
        self.inner.push(Self { word: key.text.clone(), ..Self::new(key.span) });
    }

    /// What a message is about. It begins with `group "a": task "b": `, or with `TaskGroups["a"].Count: `.
    pub fn locate(&self, message: &str) -> Span {
        match self.enter(message) {
            Some((inner, rest)) => inner.locate(rest),
            None => self.mentioned_in(message).map_or(self.span, |inner| inner.locate_within(message)),
        }
    }

    fn locate_within(&self, message: &str) -> Span {
        self.mentioned_in(message).map_or(self.span, |inner| inner.span)
    }

    /// The inner place that the message begins by naming, and the rest of the message.
    fn enter<'a>(&self, message: &'a str) -> Option<(&Place, &'a str)> {
        let by_prefix = |prefix: fn(&Place, usize) -> String| {
            let mut seen = std::collections::BTreeMap::new();
            self.inner.iter().find_map(|inner| {
                let index = *seen.entry(inner.key).and_modify(|count| *count += 1).or_insert(0);
                Some((inner, message.strip_prefix(&prefix(inner, index))?.strip_prefix([':', '.'])?.trim_start()))
            })
        };
        by_prefix(|it, _| format!("{} \"{}\"", it.word, it.name))
            .or_else(|| by_prefix(|it, _| format!("{}[\"{}\"]", it.key, it.name)))
            .or_else(|| by_prefix(|it, index| format!("{}[{index}]", it.key)))
            .or_else(|| by_prefix(|it, _| it.word.clone()))
            .or_else(|| by_prefix(|it, _| it.key.to_owned()))
            .or_else(|| self.enter_unnamed(message))
    }

    /// A service or a check with no name in the file has one in the message.
    fn enter_unnamed<'a>(&self, message: &'a str) -> Option<(&Place, &'a str)> {
        let (word, rest) = message.split_once(" \"")?;
        let inner = self.inner.iter().find(|inner| inner.word == word && inner.name.is_empty())?;
        Some((inner, rest.split_once("\": ").map_or(rest, |(_, rest)| rest)))
    }

    /// The first inner place that is a word of the message.
    fn mentioned_in(&self, message: &str) -> Option<&Place> {
        let is_separator = |letter: char| !letter.is_alphanumeric() && letter != '_';
        let is_owner = |word: &&str| matches!(*word, "group" | "task");
        let mut words = message.split(is_separator).filter(|word| !is_owner(word));
        words.find_map(|word| self.inner.iter().find(|inner| inner.word == word))
    }
}
