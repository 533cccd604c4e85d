//! The replicated tables, and the commands that change them.
//!
//! [`State::apply`] is a pure function of the state and an [`Entry`], so every server arrives at the same tables. A
//! [`State`] is cheap to clone, and readers take one from the [`Store`] without ever blocking the writer.

pub mod acl;
pub mod allocs;
pub mod backup;
pub mod cluster;
mod command;
pub mod deployments;
pub mod disk;
pub mod evals;
pub mod events;
pub mod garbage;
pub mod jobs;
pub mod keys;
pub mod loads;
pub mod namespaces;
pub mod nodes;
pub mod plans;
pub mod scheduling;
pub mod services;
pub mod snapshot;
mod state;
mod store;
mod subject;
pub mod summaries;
mod table;
pub mod variables;

pub use command::{Applied, Command, Entry, Outcome, Refusal};
pub use state::{InState, State};
pub use store::{Store, Topic, Watch};
pub use subject::Subject;
pub use table::{Change, Record, Table};
