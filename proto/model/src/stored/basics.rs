//! The encoding of the standard library's types.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;

use super::{DecodeError, LARGEST_IN_A_BYTE, Reader, Stored, Writer};
use crate::Name;

macro_rules! primitives {
    ($($kind:ty),*) => {$(
        impl Stored for $kind {
            fn write(&self, out: &mut Writer) {
                out.primitive(self);
            }

            fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
                input.primitive()
            }
        }
    )*};
}

// There is no `u8`, so that `Vec<u8>` can be copied in one piece.
primitives!((), bool, i16, i32, i64, f64, [u8; 12], [u8; 16], [u8; 32], IpAddr, SocketAddr);

/// Most of what is written is field numbers and short lengths, so those take a short cut to the same byte.
macro_rules! counts {
    ($($kind:ty),*) => {$(
        impl Stored for $kind {
            #[inline]
            fn write(&self, out: &mut Writer) {
                match u8::try_from(*self) {
                    Ok(byte @ ..=LARGEST_IN_A_BYTE) => out.bytes.push(byte),
                    _ => out.primitive(self),
                }
            }

            #[inline]
            fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
                match *input.bytes {
                    [byte @ ..=LARGEST_IN_A_BYTE, ref rest @ ..] => {
                        input.bytes = rest;
                        Ok(byte.into())
                    }
                    _ => input.primitive(),
                }
            }
        }
    )*};
}

counts!(u16, u32, u64, usize);

macro_rules! borrowed {
    ($($kind:ty: $view:ty),*) => {$(
        impl Stored for $kind {
            fn write(&self, out: &mut Writer) {
                out.primitive(&self[..]);
            }

            fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
                input.primitive::<&$view>().map(Self::from)
            }
        }
    )*};
}

borrowed!(String: str, Name: str, Vec<u8>: [u8]);

impl Stored for PathBuf {
    fn write(&self, out: &mut Writer) {
        out.primitive(self.as_os_str().as_encoded_bytes());
    }

    fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        use std::os::unix::ffi::OsStrExt;
        Ok(std::ffi::OsStr::from_bytes(input.primitive()?).into())
    }
}

impl<T: Stored> Stored for Option<T> {
    fn write(&self, out: &mut Writer) {
        self.is_some().write(out);
        if let Some(value) = self {
            value.write(out);
        }
    }

    fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        bool::read(input)?.then(|| T::read(input)).transpose()
    }
}

impl<T: Stored> Stored for Box<T> {
    fn write(&self, out: &mut Writer) {
        T::write(self, out);
    }

    fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        T::read(input).map(Box::new)
    }
}

impl<T: Stored + Send + Sync + 'static> Stored for Arc<T> {
    fn write(&self, out: &mut Writer) {
        if !T::SHARED {
            return T::write(self, out);
        }
        let fresh = out.shared.len() as u64;
        let label = out.shared.entry(Arc::as_ptr(self).addr()).or_insert_with(|| (fresh, self.clone())).0;
        (label, label == fresh).write(out);
        if label == fresh {
            T::write(self, out);
        }
    }

    fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        if !T::SHARED {
            input.make_room::<T>(1)?;
            return T::read(input).map(Arc::new);
        }
        let (label, value_follows) = <(u64, bool)>::read(input)?;
        if value_follows {
            input.make_room::<T>(1)?;
            let value = Arc::new(T::read(input)?);
            input.shared.by_label.insert(label, value);
        }
        let value = input.shared.by_label.get(&label).and_then(|any| any.clone().downcast().ok());
        value.ok_or_else(|| DecodeError::Malformed(format!("shared value {label} is missing")))
    }
}

impl<A: Stored, B: Stored> Stored for (A, B) {
    fn write(&self, out: &mut Writer) {
        self.0.write(out);
        self.1.write(out);
    }

    fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        Ok((A::read(input)?, B::read(input)?))
    }
}

/// `begin` is told how many there are, up to a number for which it does no harm to make room in vain.
fn read_items<T: Stored, C: Extend<T>>(input: &mut Reader<'_>, begin: fn(usize) -> C) -> Result<C, DecodeError> {
    let count = usize::read(input)?;
    if count > input.bytes.len() {
        return Err(DecodeError::Truncated);
    }
    input.make_room::<T>(count)?;
    let mut items = begin(count.min(1024));
    (0..count).try_for_each(|_| T::read(input).map(|item| items.extend([item])))?;
    Ok(items)
}

impl<T: Stored> Stored for Vec<T> {
    fn write(&self, out: &mut Writer) {
        self.len().write(out);
        self.iter().for_each(|item| item.write(out));
    }

    fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let mut items = read_items::<T, _>(input, Self::with_capacity)?;
        items.shrink_to_fit(); // What is read is mostly kept for long.
        Ok(items)
    }
}

impl<T: Stored> Stored for VecDeque<T> {
    fn write(&self, out: &mut Writer) {
        self.len().write(out);
        self.iter().for_each(|item| item.write(out));
    }

    fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        Vec::<T>::read(input).map(Self::from)
    }
}

impl<T: Stored + Ord> Stored for BTreeSet<T> {
    fn write(&self, out: &mut Writer) {
        self.len().write(out);
        self.iter().for_each(|item| item.write(out));
    }

    fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        read_items::<T, _>(input, |_| Self::new())
    }
}

impl<K: Stored + Ord, V: Stored> Stored for BTreeMap<K, V> {
    fn write(&self, out: &mut Writer) {
        self.len().write(out);
        for (key, value) in self {
            key.write(out);
            value.write(out);
        }
    }

    fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        read_items::<(K, V), _>(input, |_| Self::new())
    }
}
