//! The actors that run allocations, tasks and checks on a node.
//!
//! All that is known of an allocation is in its `Slot`: what the servers want, and its `Progress`. Actors hold nothing
//! else that matters. Each reads the slot, does the next thing that it asks for, and notes the outcome there. So an
//! actor that is restarted, or a new agent that reads the slots from disk, goes on where the last one stopped.

mod alloc;
mod artifact;
mod backlog;
mod check;
mod client;
pub mod consul;
mod credentials;
mod endpoint;
mod env;
mod error;
mod fingerprint;
pub mod folders;
mod gc;
mod handle;
mod http_client;
mod journal;
mod machine;
mod network;
mod node;
mod progress;
mod room;
mod seams;
mod services;
mod settings;
mod slot;
mod sources;
mod task;
mod template;
#[cfg(test)]
mod testing;
mod tls;
mod uplink;
mod vault;

pub use check::{CheckId, CheckResult, CheckStatus, HttpTarget, Probe, Prober, Target, Tls, Verdict};
pub use endpoint::Endpoint;
pub use error::ClientError;
pub use handle::{Client, Resident, RestartScope};
pub use journal::unusable_data;
pub use machine::{HostUsage, LocalMachine, Machine};
pub use seams::Seams;
pub use settings::*;
pub use vault::Vault;
