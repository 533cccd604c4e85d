//! The encoding on disk and on the wire: bincode's numbers and strings, inside numbered fields.
//!
//! A struct is a run of `number, length, value`, ended by a zero. A reader starts from `Default` and skips numbers
//! that it does not know, so releases can read each other's bytes. Never reuse a number or change its type.

mod basics;
mod macros;

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;

/// What this release stores and says. Each format has all the fields and variants of the one before. The first
/// addition after a release raises it.
pub const FORMAT: u32 = 2;

/// Deeper input is refused, because reading it would overflow the stack.
const MAX_DEPTH: u32 = 200;
/// bincode writes a number up to this as the one byte.
const LARGEST_IN_A_BYTE: u8 = 250;

/// A value that can be stored and sent. Implement it with [`stored!`](crate::stored!).
pub trait Stored: Sized {
    /// Whether many `Arc`s of one value are written once, and share it again when they are read.
    const SHARED: bool = false;

    fn write(&self, out: &mut Writer);

    fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError>;

    fn to_bytes(&self) -> Vec<u8> {
        let mut out = Writer { bytes: Vec::with_capacity(64), ..Writer::default() };
        self.write(&mut out);
        out.bytes
    }

    /// The earliest format whose readers would lose nothing of this value.
    fn format_needed(&self) -> u32 {
        let mut out = Writer { format_needed: Some(1), ..Writer::default() };
        self.write(&mut out);
        out.format_needed.unwrap_or(FORMAT)
    }

    fn from_bytes(bytes: &[u8]) -> Result<Self, DecodeError> {
        Self::read(&mut Reader::new(bytes, &mut SharedValues::default()))
    }

    /// For a sender that is not trusted: one byte can stand for a record of hundreds, and `room` bounds their sum.
    fn from_bytes_within(bytes: &[u8], room: usize) -> Result<Self, DecodeError> {
        Self::read(&mut Reader::new(bytes, &mut SharedValues { room: Some(room), ..SharedValues::default() }))
    }
}

#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error("the data ends early")]
    Truncated,
    #[error("the data is nested more than {MAX_DEPTH} deep")]
    TooDeep,
    #[error("the data would take too much memory")]
    TooLarge,
    #[error("{kind} has no variant {number} in this release")]
    UnknownVariant { kind: &'static str, number: u32 },
    #[error("the data is malformed: {0}")]
    Malformed(String),
}

type AnyShared = Arc<dyn Any + Send + Sync>;

/// Collects encoded values.
#[derive(Default)]
pub struct Writer {
    bytes: Vec<u8>,
    /// The label of each shared value, by its address. Holding the value keeps that address its own.
    shared: HashMap<usize, (u64, AnyShared)>,
    /// Worked out only when it is asked for.
    format_needed: Option<u32>,
}

impl Writer {
    /// Notes that what is written came with this format.
    pub fn needs(&mut self, format: u32) {
        self.format_needed = self.format_needed.map(|needed| needed.max(format));
    }

    /// A reader that skips a field takes its default, so only another value is lost on it.
    pub fn needs_unless_default<T: Stored>(&mut self, format: u32, field: &T, default: impl FnOnce() -> T) {
        if self.format_needed.is_some_and(|needed| needed < format) && field.to_bytes() != default().to_bytes() {
            self.needs(format);
        }
    }

    /// Writes a numbered field.
    pub fn field(&mut self, number: u32, value: impl FnOnce(&mut Self)) {
        number.write(self);
        // Most lengths take one byte, so leave room for that and move the value only when it is long.
        let slot = self.bytes.len();
        self.bytes.push(0);
        value(self);
        match u8::try_from(self.bytes.len() - slot - 1) {
            Ok(length @ ..=LARGEST_IN_A_BYTE) => self.bytes[slot] = length,
            _ => self.insert_long_length(slot),
        }
    }

    fn insert_long_length(&mut self, slot: usize) {
        let mut length = [0; 9];
        let used = bincode::encode_into_slice(self.bytes.len() - slot - 1, &mut length, bincode::config::standard())
            .expect("a length fits in nine bytes");
        self.bytes.splice(slot..=slot, length[..used].iter().copied());
    }

    /// Ends a run of fields.
    pub fn end(&mut self) {
        0u32.write(self);
    }

    /// How many bytes [`take`](Self::take) would give.
    pub fn pending(&self) -> usize {
        self.bytes.len()
    }

    pub fn has_shared_values(&self) -> bool {
        !self.shared.is_empty()
    }

    /// Takes what was written so far. Later values may refer to shared values in it, so read the parts in order.
    pub fn take(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.bytes)
    }

    fn primitive(&mut self, value: impl bincode::Encode) {
        bincode::encode_into_std_write(value, &mut self.bytes, bincode::config::standard())
            .expect("writing to memory cannot fail");
    }
}

/// What one reading keeps from part to part.
#[derive(Default)]
pub struct SharedValues {
    by_label: HashMap<u64, AnyShared>,
    /// How many more bytes its records may take in memory.
    room: Option<usize>,
}

/// Reads encoded values from untrusted bytes.
pub struct Reader<'a> {
    bytes: &'a [u8],
    depth: u32,
    shared: &'a mut SharedValues,
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8], shared: &'a mut SharedValues) -> Self {
        Self { bytes, depth: 0, shared }
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// Calls `each` with the number and the contents of every field in a run.
    pub fn fields(
        &mut self,
        mut each: impl FnMut(u32, &mut Reader<'_>) -> Result<(), DecodeError>,
    ) -> Result<(), DecodeError> {
        loop {
            match u32::read(self)? {
                0 => return Ok(()),
                number => each(number, &mut self.contents()?)?,
            }
        }
    }

    #[inline]
    fn make_room<T>(&mut self, count: usize) -> Result<(), DecodeError> {
        if let Some(room) = &mut self.shared.room {
            *room = room.checked_sub(count.saturating_mul(size_of::<T>())).ok_or(DecodeError::TooLarge)?;
        }
        Ok(())
    }

    /// Reads one field: its number, and a reader of its contents.
    pub fn field(&mut self) -> Result<(u32, Reader<'_>), DecodeError> {
        Ok((u32::read(self)?, self.contents()?))
    }

    #[inline]
    fn contents(&mut self) -> Result<Reader<'_>, DecodeError> {
        if self.depth == MAX_DEPTH {
            return Err(DecodeError::TooDeep);
        }
        let length = usize::read(self)?;
        let bytes = self.bytes.split_off(..length).ok_or(DecodeError::Truncated)?;
        Ok(Reader { bytes, depth: self.depth + 1, shared: self.shared })
    }

    /// Only for types that borrow or have a fixed size: bincode would allocate whatever a length asks for.
    fn primitive<T: bincode::BorrowDecode<'a, ()>>(&mut self) -> Result<T, DecodeError> {
        match bincode::borrow_decode_from_slice(self.bytes, bincode::config::standard()) {
            Ok((value, used)) => {
                self.bytes = &self.bytes[used..];
                Ok(value)
            }
            Err(bincode::error::DecodeError::UnexpectedEnd { .. }) => Err(DecodeError::Truncated),
            Err(other) => Err(DecodeError::Malformed(other.to_string())),
        }
    }
}

#[cfg(test)]
mod tests;
