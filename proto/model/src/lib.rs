//! Jobs, allocations, nodes and the other records, with their stored encoding.

mod ids;
pub mod job;
pub mod json;
mod named;
mod spelling;
pub mod stored;
mod time;
mod value;

pub use ids::*;
pub use named::UnknownName;
#[doc(hidden)]
pub use serde;
pub use spelling::closest;
pub use stored::{DecodeError, Stored};
pub use time::{BadDuration, Duration, Rfc3339, Timestamp};
pub use value::Value;
