//! The JSON of only those fields that a filter reads, which is far cheaper to make than that of a whole record.

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use serde::ser::{Error as _, SerializeMap, SerializeStruct};
use serde::{Serialize, Serializer};
use serde_json::value::Serializer as Whole;
use serde_json::{Error, Map, Value};

pub enum Wanted {
    All,
    /// Of a struct or a map. Anything else is taken whole.
    Keys(BTreeMap<String, Wanted>),
}

impl Wanted {
    pub fn add(&mut self, path: &[String]) {
        match (&mut *self, path) {
            (Self::All, _) => {}
            (_, []) => *self = Self::All,
            (Self::Keys(keys), [key, rest @ ..]) => {
                keys.entry(key.clone()).or_insert(Self::Keys(BTreeMap::new())).add(rest);
            }
        }
    }

    pub fn of(&self, value: &(impl Serialize + ?Sized)) -> Result<Value, Error> {
        match self {
            Self::All => value.serialize(Whole),
            Self::Keys(keys) => value.serialize(Excerpt { keys, found: Map::new(), key: String::new() }),
        }
    }
}

struct Excerpt<'a> {
    keys: &'a BTreeMap<String, Wanted>,
    found: Map<String, Value>,
    /// A map's, until its value comes.
    key: String,
}

impl Excerpt<'_> {
    fn take(&mut self, key: &str, value: &(impl Serialize + ?Sized)) -> Result<(), Error> {
        if let Some(wanted) = self.keys.get(key) {
            self.found.insert(key.to_owned(), wanted.of(value)?);
        }
        Ok(())
    }
}

impl SerializeStruct for Excerpt<'_> {
    type Ok = Value;
    type Error = Error;

    fn serialize_field<T: Serialize + ?Sized>(&mut self, key: &'static str, value: &T) -> Result<(), Error> {
        self.take(key, value)
    }

    fn end(self) -> Result<Value, Error> {
        Ok(self.found.into())
    }
}

impl SerializeMap for Excerpt<'_> {
    type Ok = Value;
    type Error = Error;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), Error> {
        // A flattened struct comes this way too, so its many keys share one buffer.
        self.key.clear();
        write!(self.key, "{}", fmt::from_fn(|out| key.serialize(out))).map_err(|_| Error::custom("a key must be text"))
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
        let key = std::mem::take(&mut self.key);
        self.take(&key, value).map(|()| self.key = key)
    }

    fn end(self) -> Result<Value, Error> {
        Ok(self.found.into())
    }
}

macro_rules! taken_whole {
    ($($method:ident $(<$inner:ident>)? ($($name:ident: $kind:ty),*) -> $made:ident;)*) => {$(
        fn $method$(<$inner: Serialize + ?Sized>)?(self, $($name: $kind),*) -> Result<Self::$made, Error> {
            Whole.$method($($name),*)
        }
    )*};
}

type Name = &'static str;

impl Serializer for Excerpt<'_> {
    type Ok = Value;
    type Error = Error;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeSeq = <Whole as Serializer>::SerializeSeq;
    type SerializeTuple = <Whole as Serializer>::SerializeTuple;
    type SerializeTupleStruct = <Whole as Serializer>::SerializeTupleStruct;
    type SerializeTupleVariant = <Whole as Serializer>::SerializeTupleVariant;
    type SerializeStructVariant = <Whole as Serializer>::SerializeStructVariant;

    fn serialize_map(self, _: Option<usize>) -> Result<Self, Error> {
        Ok(self)
    }

    fn serialize_struct(self, _: Name, _: usize) -> Result<Self, Error> {
        Ok(self)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<Value, Error> {
        value.serialize(self)
    }

    taken_whole! {
        serialize_bool(value: bool) -> Ok;
        serialize_i8(value: i8) -> Ok;
        serialize_i16(value: i16) -> Ok;
        serialize_i32(value: i32) -> Ok;
        serialize_i64(value: i64) -> Ok;
        serialize_u8(value: u8) -> Ok;
        serialize_u16(value: u16) -> Ok;
        serialize_u32(value: u32) -> Ok;
        serialize_u64(value: u64) -> Ok;
        serialize_f32(value: f32) -> Ok;
        serialize_f64(value: f64) -> Ok;
        serialize_char(value: char) -> Ok;
        serialize_str(value: &str) -> Ok;
        serialize_bytes(value: &[u8]) -> Ok;
        serialize_none() -> Ok;
        serialize_unit() -> Ok;
        serialize_unit_struct(name: Name) -> Ok;
        serialize_unit_variant(name: Name, index: u32, variant: Name) -> Ok;
        serialize_newtype_struct<T>(name: Name, value: &T) -> Ok;
        serialize_newtype_variant<T>(name: Name, index: u32, variant: Name, value: &T) -> Ok;
        serialize_seq(length: Option<usize>) -> SerializeSeq;
        serialize_tuple(length: usize) -> SerializeTuple;
        serialize_tuple_struct(name: Name, length: usize) -> SerializeTupleStruct;
        serialize_tuple_variant(name: Name, index: u32, variant: Name, length: usize) -> SerializeTupleVariant;
        serialize_struct_variant(name: Name, index: u32, variant: Name, length: usize) -> SerializeStructVariant;
    }
}
