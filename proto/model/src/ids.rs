//! A type for each kind of identity.

use std::cmp::Ordering;
use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use serde::{Deserialize, Serialize, Serializer};

use crate::{json_as_text, stored};

/// A position in the raft log. Every record notes where it was made and last changed.
pub type Index = u64;

pub const DEFAULT_NAMESPACE: &str = "default";

/// Text in a key. It is cheap to clone and, if it is short, is compared without following a pointer.
pub type Name = smol_str::SmolStr;

/// A job's identity.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct JobKey {
    #[serde(rename = "Namespace")]
    pub namespace: Name,
    #[serde(rename = "JobID")]
    pub id: Name,
}
stored!(JobKey { 1: namespace, 2: id });

impl JobKey {
    pub fn new(namespace: impl AsRef<str>, id: impl AsRef<str>) -> Self {
        Self { namespace: namespace.as_ref().into(), id: id.as_ref().into() }
    }
}

impl fmt::Display for JobKey {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}@{}", self.id, self.namespace)
    }
}

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{0:?} is not a UUID")]
pub struct BadId(String);

/// What the ids in the shape of a UUID have in common.
pub trait Id: Copy + Ord + fmt::Display + FromStr<Err = BadId> {
    const MIN: Self;
    const MAX: Self;

    fn from_bits(bits: u128) -> Self;

    fn bits(self) -> u128;

    fn random(rng: &mut impl rand::Rng) -> Self {
        Self::from_bits(rand::RngExt::random(rng))
    }

    /// The ids that begin with `prefix`, or `None` if no id could.
    fn with_prefix(prefix: &str) -> Option<RangeInclusive<Self>> {
        let digits = prefix.replace('-', "");
        let padded =
            |filler: &str| parse_digits(&format!("{digits}{}", filler.repeat(32usize.checked_sub(digits.len())?)));
        Some(Self::from_bits(padded("0")?)..=Self::from_bits(padded("f")?))
    }
}

/// For `serialize_with`: the API shows a missing id as `""`.
pub fn or_empty<S: Serializer>(id: &Option<impl Id>, out: S) -> Result<S::Ok, S::Error> {
    match id {
        Some(id) => out.collect_str(id),
        None => out.serialize_str(""),
    }
}

fn parse_digits(digits: &str) -> Option<u128> {
    let is_hex = digits.len() == 32 && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
    u128::from_str_radix(digits, 16).ok().filter(|_| is_hex)
}

fn parse_uuid(text: &str) -> Result<u128, BadId> {
    let grouped = text.split('-').map(str::len).eq([8, 4, 4, 4, 12]);
    parse_digits(&text.replace('-', "")).filter(|_| grouped).ok_or_else(|| BadId(text.to_owned()))
}

fn write_uuid(bytes: &[u8; 16], out: &mut fmt::Formatter<'_>) -> fmt::Result {
    // Long lists are mostly ids, and this is several times faster than `{:x}`.
    const PLACES: [usize; 16] = [0, 2, 4, 6, 9, 11, 14, 16, 19, 21, 24, 26, 28, 30, 32, 34];
    const DIGITS: &[u8; 16] = b"0123456789abcdef";
    let mut text = [b'-'; 36];
    for (byte, place) in bytes.iter().zip(PLACES) {
        text[place] = DIGITS[usize::from(byte >> 4)];
        text[place + 1] = DIGITS[usize::from(byte & 15)];
    }
    out.pad(str::from_utf8(&text).expect("hex digits are ASCII"))
}

macro_rules! ids {
    ($($(#[$about:meta])* $name:ident),* $(,)?) => {$(
        $(#[$about])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
        pub struct $name([u8; 16]);
        stored!($name(bytes));
        json_as_text!($name);

        impl Id for $name {
            const MIN: Self = Self([0; 16]);
            const MAX: Self = Self([u8::MAX; 16]);

            fn from_bits(bits: u128) -> Self {
                Self(bits.to_be_bytes())
            }

            fn bits(self) -> u128 {
                u128::from_be_bytes(self.0)
            }
        }

        /// The order of the bytes, without the call to `memcmp` that deriving it would make.
        impl Ord for $name {
            #[inline]
            fn cmp(&self, other: &Self) -> Ordering {
                self.bits().cmp(&other.bits())
            }
        }

        impl PartialOrd for $name {
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                Some(self.cmp(other))
            }
        }

        impl FromStr for $name {
            type Err = BadId;

            fn from_str(text: &str) -> Result<Self, BadId> {
                parse_uuid(text).map(Self::from_bits)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                write_uuid(&self.0, out)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                write_uuid(&self.0, out)
            }
        }
    )*};
}

ids! {
    /// Names an ACL token, and is no secret.
    AccessorId,
    AllocId,
    ClusterId,
    DeploymentId,
    EvalId,
    /// Names a key of the keyring.
    KeyId,
    /// Names a hold on a variable's lock.
    LockId,
    NodeId,
    /// Proves that a client is the one that first registered its node.
    NodeSecret,
    RoleId,
    ScalingPolicyId,
    ServerId,
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "01234567-89ab-cdef-0123-456789abcdef";

    #[test]
    fn an_id_reads_back_as_it_is_written() {
        assert_eq!(TEXT.parse::<AllocId>().unwrap().to_string(), TEXT);
        for bad in ["", "01234567", &TEXT.replace('-', ""), &TEXT.replace('0', "+"), &TEXT.replace("ef", "é")] {
            assert!(bad.parse::<AllocId>().is_err(), "{bad}");
        }
    }

    #[test]
    fn a_prefix_selects_the_ids_that_begin_with_it() {
        let id: AllocId = TEXT.parse().unwrap();
        let selects = |prefix| AllocId::with_prefix(prefix).is_some_and(|range| range.contains(&id));
        assert!(["", "0", "01234567-8", TEXT].into_iter().all(selects));
        assert!(!["1", "0124", "web", &format!("{TEXT}0")].into_iter().any(selects));
    }
}
