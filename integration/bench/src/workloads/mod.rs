//! What is measured. Each workload also checks that the work was done.

mod crowds;
mod fleet;
mod server;
mod tasks;

use anyhow::Result;

use crate::trial::Trial;

pub type Workload = fn(&mut Trial) -> Result<()>;

pub const WORKLOADS: &[(&str, Workload)] = &[
    ("start", tasks::start),
    ("launch", tasks::launch),
    ("density", tasks::density),
    ("batch", tasks::batch),
    ("checks", tasks::checks),
    ("logs", tasks::logs),
    ("rollout", tasks::rollout),
    ("writes", server::writes),
    ("reads", server::reads),
    ("relay", server::relay),
    ("failover", server::failover),
    ("schedule", server::schedule),
    ("templates", crowds::templates),
    ("events", crowds::events),
    ("fleet", fleet::fleet),
];
