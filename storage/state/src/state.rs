//! The list of tables.

use troupe_model::stored::{Reader, Writer};
use troupe_model::{
    Allocation, AutopilotConfig, DecodeError, Deployment, Evaluation, Index, Node, NodePool, SchedulerConfig,
    ServiceEntry, Stored,
};

use crate::acl::{Bootstrap, Policy, Role, Token};
use crate::backup::{Staged, Unpacking};
use crate::cluster::{Cluster, Server};
use crate::jobs::{JobHead, JobVersion, ScalingLog};
use crate::keys::Key;
use crate::loads::NodeLoad;
use crate::namespaces::Namespace;
use crate::summaries::JobSummary;
use crate::variables::{Lock, Variable};
use crate::{Record, Table, Topic};

/// A kind of record that the state has a table of.
pub trait InState: Record {
    fn table(state: &State) -> &Table<Self>;
}

/// Declares the state, with the number that marks each table's rows in a snapshot.
macro_rules! tables {
    ($($(#[$about:meta])* $number:literal: $name:ident: $record:ty),* $(,)?) => {
        /// Every table at one index of the log.
        #[derive(Clone, Default)]
        pub struct State {
            /// The last entry that was applied.
            pub log_index: Index,
            /// That entry's number as records and the API have it. It is ahead of the log's after a restore.
            pub index: Index,
            /// The index at which it last came whole from a snapshot.
            pub(crate) restored_at: Index,
            pub(crate) unpacking: Unpacking,
            $($(#[$about])* pub $name: Table<$record>,)*
        }

        $(impl InState for $record {
            fn table(state: &State) -> &Table<Self> {
                &state.$name
            }
        })*

        impl State {
            /// For each row of each table, a function that writes it.
            pub(crate) fn rows(&self) -> impl Iterator<Item = Box<dyn FnOnce(&mut Writer) + Send + '_>> + Send {
                std::iter::empty()$(.chain(self.$name.iter().map(|row| -> Box<dyn FnOnce(&mut Writer) + Send> {
                    Box::new(move |out| out.field($number, |out| <$record>::write(row, out)))
                })))*
            }

            pub(crate) fn read_row(&mut self, table: u32, row: &mut Reader<'_>) -> Result<(), DecodeError> {
                match table {
                    $($number => self.$name.insert(Stored::read(row)?),)*
                    // To skip a table would be to lose it with the next snapshot.
                    number => return Err(DecodeError::UnknownVariant { kind: "the list of tables", number }),
                }
                Ok(())
            }

            pub(crate) fn restored(&mut self, log_index: Index) {
                self.reach(log_index);
                self.restored_at = self.index;
                $(self.$name.restored(self.index);)*
            }

            /// Each table's name and how many rows it has.
            pub fn sizes(&self) -> Vec<(&'static str, usize)> {
                vec![$((stringify!($name), self.$name.len())),*]
            }

            /// Calls `each` with every topic that differs from an earlier state, perhaps more than once.
            pub(crate) fn changed_topics(&self, earlier: &Self, mut each: impl FnMut(Topic)) {
                $(Topic::changes(&self.$name, &earlier.$name, &mut each);)*
            }
        }
    };
}

tables! {
    /// One row, once the cluster is founded.
    1: cluster: Cluster,
    2: servers: Server,
    /// The current version of each job.
    3: jobs: JobHead,
    4: job_versions: JobVersion,
    20: scaling_logs: ScalingLog,
    5: summaries: JobSummary,
    6: evals: Evaluation,
    7: allocs: Allocation,
    8: deployments: Deployment,
    9: nodes: Node,
    10: services: ServiceEntry,
    11: variables: Variable,
    12: locks: Lock,
    13: keys: Key,
    /// A row for each node that has live allocations.
    14: loads: NodeLoad,
    /// Those that are not built in.
    15: node_pools: NodePool,
    /// One row, once anything is set.
    16: scheduler: SchedulerConfig,
    /// One row, once an operator has set it.
    30: autopilot: AutopilotConfig,
    31: staged: Staged,
    32: namespaces: Namespace,
    40: policies: Policy,
    41: roles: Role,
    42: tokens: Token,
    /// One row, once ACLs are bootstrapped.
    43: bootstrap: Bootstrap,
}
