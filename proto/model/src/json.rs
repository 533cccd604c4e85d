//! Reads JSON as Go programs write it: a struct's keys match in any case, and `null` or `""` means "not set".

use std::fmt::{self, Write};

use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

/// A value that does not fit, and where it is.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{}{}{message}", path, if path.is_empty() { "" } else { ": " })]
pub struct JsonError {
    pub path: String,
    pub message: String,
}

impl de::Error for JsonError {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self { path: String::new(), message: message.to_string() }
    }
}

/// Reads a request's body. Keys that `T` does not have are passed over.
pub fn from_value<T: DeserializeOwned>(value: Value) -> Result<T, JsonError> {
    read(&value, &|_| {})
}

/// Like [`from_value`], but shows each key that is set and that its struct does not have to `on_unknown`.
pub fn read<T: DeserializeOwned>(value: &Value, on_unknown: &dyn Fn(Unknown<'_>)) -> Result<T, JsonError> {
    T::deserialize(Reader { value, path: Path::Root, on_unknown })
}

/// A key that its struct does not have.
pub struct Unknown<'a> {
    /// The struct's name.
    pub owner: &'static str,
    pub known: &'static [&'static str],
    pub key: &'a str,
    pub value: &'a Value,
    pub path: Path<'a>,
}

/// The way to a value, shown as `TaskGroups["web"].Tasks[0].Driver`.
#[derive(Clone, Copy)]
pub enum Path<'a> {
    Root,
    Key(&'a Path<'a>, &'a str),
    Item(&'a Path<'a>, usize, &'a Value),
}

impl fmt::Display for Path<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Root => Ok(()),
            Self::Key(Self::Root, key) => out.write_str(key),
            Self::Key(parent, key) => write!(out, "{parent}.{key}"),
            Self::Item(parent, index, item) => {
                write!(out, "{parent}[")?;
                match item.as_object().and_then(|item| get(item, "Name")) {
                    Some(name @ Value::String(_)) => name.fmt(out)?,
                    _ => index.fmt(out)?,
                }
                out.write_char(']')
            }
        }
    }
}

/// Whether a struct's key with this value counts as given.
pub fn is_set(value: &Value) -> bool {
    !value.is_null() && value.as_str() != Some("")
}

/// The value of a struct's key, if it is set.
pub fn get<'a>(object: &'a Map<String, Value>, key: &str) -> Option<&'a Value> {
    object.iter().find(|(given, value)| given.eq_ignore_ascii_case(key) && is_set(value)).map(|(_, value)| value)
}

/// The value of a struct's key, if it is set.
pub fn get_mut<'a>(object: &'a mut Map<String, Value>, key: &str) -> Option<&'a mut Value> {
    object.iter_mut().find(|(given, value)| given.eq_ignore_ascii_case(key) && is_set(value)).map(|(_, value)| value)
}

/// Takes the value of a struct's key, if it is set, and leaves it unset.
pub fn take(object: &mut Map<String, Value>, key: &str) -> Option<Value> {
    get_mut(object, key).map(Value::take)
}

#[derive(Clone, Copy)]
struct Reader<'a> {
    value: &'a Value,
    path: Path<'a>,
    on_unknown: &'a dyn Fn(Unknown<'_>),
}

impl Reader<'_> {
    fn read<'de, S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, JsonError> {
        // The innermost value is the first to see an error, and it has the longest path.
        seed.deserialize(self).map_err(|error| match error.path.is_empty() {
            true => JsonError { path: self.path.to_string(), ..error },
            false => error,
        })
    }
}

impl<'de> Deserializer<'de> for Reader<'_> {
    type Error = JsonError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, JsonError> {
        match self.value {
            Value::Null => visitor.visit_unit(),
            Value::Bool(value) => visitor.visit_bool(*value),
            Value::Number(number) => number.clone().deserialize_any(visitor).map_err(de::Error::custom),
            Value::String(text) => visitor.visit_str(text),
            Value::Array(items) => visitor.visit_seq(Items { list: &self, items: items.iter().enumerate() }),
            Value::Object(object) => visitor.visit_map(Entries::new(&self, object, None)),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, JsonError> {
        match self.value {
            Value::Object(object) => visitor.visit_map(Entries::new(&self, object, Some((name, fields)))),
            // serde would fill the fields from a list, by position.
            Value::Array(_) => Err(de::Error::invalid_type(de::Unexpected::Seq, &"an object")),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, JsonError> {
        if self.value.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, JsonError> {
        if self.value.is_null() { visitor.visit_str("") } else { self.deserialize_any(visitor) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value, JsonError> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, JsonError> {
        self.value.clone().deserialize_enum(name, variants, visitor).map_err(de::Error::custom)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str bytes byte_buf unit unit_struct seq tuple
        tuple_struct map identifier ignored_any
    }
}

struct Items<'a> {
    list: &'a Reader<'a>,
    items: std::iter::Enumerate<std::slice::Iter<'a, Value>>,
}

impl<'de> SeqAccess<'de> for Items<'_> {
    type Error = JsonError;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, JsonError> {
        let Some((index, value)) = self.items.next() else { return Ok(None) };
        Reader { value, path: Path::Item(&self.list.path, index, value), ..*self.list }.read(seed).map(Some)
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.items.len())
    }
}

struct Entries<'a> {
    object: &'a Reader<'a>,
    entries: serde_json::map::Iter<'a>,
    /// The name and keys of the struct, unless this is a map.
    shape: Option<(&'static str, &'static [&'static str])>,
    pending: Reader<'a>,
}

impl<'a> Entries<'a> {
    fn new(
        object: &'a Reader<'a>,
        entries: &'a Map<String, Value>,
        shape: Option<(&'static str, &'static [&'static str])>,
    ) -> Self {
        Self { object, entries: entries.iter(), shape, pending: *object }
    }
}

impl<'de> MapAccess<'de> for Entries<'_> {
    type Error = JsonError;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, JsonError> {
        for (key, value) in self.entries.by_ref() {
            let path = Path::Key(&self.object.path, key);
            let name = match self.shape {
                None => key.as_str(),
                Some(_) if !is_set(value) => continue,
                Some((owner, known)) => match known.iter().find(|name| name.eq_ignore_ascii_case(key)) {
                    Some(name) => name,
                    None => {
                        (self.object.on_unknown)(Unknown { owner, known, key, value, path });
                        continue;
                    }
                },
            };
            self.pending = Reader { value, path, ..*self.object };
            return seed.deserialize(StrDeserializer::new(name)).map(Some);
        }
        Ok(None)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, JsonError> {
        self.pending.read(seed)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde::Deserialize;
    use serde_json::json;

    use super::*;

    #[derive(Debug, Default, PartialEq, Deserialize)]
    #[serde(default, rename_all = "PascalCase")]
    struct Request {
        count: Option<u32>,
        meta: BTreeMap<String, String>,
        parts: Vec<Request>,
    }

    #[test]
    fn struct_keys_match_in_any_case_and_map_keys_stay() {
        let read: Request = from_value(json!({"COUNT": 2, "meta": {"aB": ""}, "Parts": null, "Other": 1})).unwrap();
        assert_eq!(read, Request { count: Some(2), meta: [("aB".into(), String::new())].into(), parts: vec![] });
    }

    #[test]
    fn an_error_names_its_path() {
        let body = json!({"Parts": [{}, {"Name": "web", "Parts": [{"Count": -1}]}]});
        assert_eq!(from_value::<Request>(body).unwrap_err().path, r#"Parts["web"].Parts[0].Count"#);
    }
}
