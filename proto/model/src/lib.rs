//! Jobs, allocations, nodes and the other records, with their stored encoding.

mod allocation;
mod autopilot;
mod catalog;
mod deployment;
pub mod docker;
mod evaluation;
pub mod filter;
pub mod go;
mod ids;
pub mod job;
pub mod json;
mod member;
mod named;
mod node;
mod scheduling;
mod spelling;
mod stamps;
pub mod stored;
mod task_state;
mod time;
mod value;
mod workload;

pub use allocation::*;
pub use autopilot::AutopilotConfig;
pub use catalog::ServiceEntry;
pub use deployment::*;
pub use evaluation::*;
pub use ids::*;
pub use member::Member;
pub use named::UnknownName;
pub use node::*;
pub use scheduling::*;
#[doc(hidden)]
pub use serde;
pub use spelling::closest;
pub use stamps::Stamps;
pub use stored::{DecodeError, Stored};
pub use task_state::*;
pub use time::{BadDuration, Duration, Rfc3339, Timestamp};
pub use value::Value;
pub use workload::{NodePass, Workload};
