//! The scheduler's settings, and node pools.

use troupe_model::job::Job;
use troupe_model::{ALL_NODE_POOLS, DEFAULT_NODE_POOL, EvalId, Index, NodePool, SchedulerConfig, Stamps, stored};

use crate::command::Transaction;
use crate::jobs::JobStatus;
use crate::table::stamped;
use crate::{Record, Refusal, State};

const BUILT_IN_POOLS: [(&str, &str); 2] =
    [(ALL_NODE_POOLS, "Every node in the cluster."), (DEFAULT_NODE_POOL, "The nodes that name no pool.")];

impl Record for SchedulerConfig {
    type Key = ();
    stamped!();

    fn key(&self) {}
}

impl Record for NodePool {
    type Key = String;
    stamped!();

    fn key(&self) -> String {
        self.name.clone()
    }
}

impl State {
    pub fn scheduler_config(&self) -> SchedulerConfig {
        self.scheduler.get(&()).map(|config| SchedulerConfig::clone(config)).unwrap_or_default()
    }

    /// Every pool by name, the built-in ones too.
    pub fn all_node_pools(&self) -> Vec<NodePool> {
        let stamps = Stamps { create_index: 1, modify_index: 1, ..Stamps::default() };
        let built_in = BUILT_IN_POOLS.map(|(name, about)| NodePool {
            name: name.into(),
            description: about.into(),
            stamps,
            ..NodePool::default()
        });
        let mut pools: Vec<_> = self.node_pools.iter().map(|pool| NodePool::clone(pool)).chain(built_in).collect();
        pools.sort_by(|a, b| a.name.cmp(&b.name));
        pools
    }

    pub fn has_node_pool(&self, name: &String) -> bool {
        is_built_in(name) || self.node_pools.get(name).is_some()
    }

    /// Whether the cluster takes this job now. Asked when a job is registered, scaled or dispatched.
    pub fn admits(&self, job: &Job) -> Result<(), Refusal> {
        self.require_namespace(&job.namespace)?;
        if self.scheduler_config().reject_job_registration {
            let why = "job registration, dispatch, and scale are disabled by the scheduler configuration";
            return Err(Refusal::Invalid(why.to_owned()));
        }
        if !self.has_node_pool(&job.node_pool) {
            return Err(Refusal::Invalid(format!("job {:?} is in nonexistent node pool {:?}", job.id, job.node_pool)));
        }
        Ok(())
    }
}

fn is_built_in(pool: &str) -> bool {
    BUILT_IN_POOLS.iter().any(|(name, _)| *name == pool)
}

#[derive(Debug, Clone, PartialEq)]
pub enum SchedulingCommand {
    /// With `check_index`, only if the settings were last changed then; 0 stands for never.
    Configure {
        config: SchedulerConfig,
        check_index: Option<Index>,
    },
    PutPool(NodePool),
    DeletePool(String),
    /// Only while the scheduler is paused.
    DeleteEvals(Vec<EvalId>),
}
stored!(enum SchedulingCommand { 1: Configure { config, check_index }, 2: PutPool(pool), 3: DeletePool(name), 4: DeleteEvals(ids) });

impl SchedulingCommand {
    pub(crate) fn apply(self, tx: &mut Transaction<'_>) -> Result<(), Refusal> {
        match self {
            Self::Configure { config, check_index } => {
                if check_index.is_some_and(|index| index != tx.state.scheduler_config().stamps.modify_index) {
                    return Err(Refusal::Conflict("the scheduler configuration has changed".to_owned()));
                }
                tx.state.scheduler.put(config, tx.at);
            }
            Self::DeleteEvals(ids) => {
                if !tx.state.scheduler_config().paused {
                    return Err(Refusal::Invalid("the eval broker must be paused to delete evaluations".to_owned()));
                }
                if ids.iter().any(|id| tx.state.evals.get(id).is_none()) {
                    return Err(Refusal::NotFound("eval"));
                }
                tx.touched
                    .extend(ids.iter().filter_map(|id| tx.state.evals.remove(id, tx.at)).map(|it| it.job.clone()));
            }
            Self::PutPool(NodePool { name, .. }) | Self::DeletePool(name) if is_built_in(&name) => {
                return Err(Refusal::Invalid(format!("node pool {name:?} is built in, and cannot be changed")));
            }
            Self::PutPool(pool) => tx.state.node_pools.put(pool, tx.at),
            Self::DeletePool(name) => {
                if tx.state.nodes.iter().any(|node| node.info.pool == name) {
                    return Err(Refusal::Invalid(format!("node pool {name:?} has nodes")));
                }
                if tx.state.jobs.iter().any(|head| head.job.node_pool == name && head.status != JobStatus::Dead) {
                    return Err(Refusal::Invalid(format!("node pool {name:?} has non-terminal jobs")));
                }
                tx.state.node_pools.remove(&name, tx.at).ok_or(Refusal::NotFound("node pool"))?;
            }
        }
        Ok(())
    }
}

impl Transaction<'_> {
    /// A pool comes to be when its first node names it.
    pub(crate) fn ensure_pool(&mut self, name: &String) {
        if !self.state.has_node_pool(name) {
            self.state.node_pools.put(NodePool { name: name.clone(), ..NodePool::default() }, self.at);
        }
    }
}
