//! `operator scheduler`.

use anyhow::{Context, Result, ensure};
use troupe_model::SchedulerAlgorithm;

use crate::api::Api;
use crate::show::{Format, Table, plain};

#[derive(clap::Subcommand)]
pub enum Scheduler {
    /// Show the settings
    GetConfig(Format),
    /// Change the settings that are named, and keep the rest
    SetConfig(SetConfig),
}

#[derive(clap::Args)]
pub struct SetConfig {
    /// Only if the settings were last changed at this index
    #[arg(long)]
    check_index: Option<u64>,
    /// binpack or spread
    #[arg(long)]
    scheduler_algorithm: Option<SchedulerAlgorithm>,
    /// Let tasks use up to their memory_max
    #[arg(long)]
    memory_oversubscription: Option<bool>,
    /// Refuse to register, scale or dispatch jobs
    #[arg(long)]
    reject_job_registration: Option<bool>,
    /// Plan nothing
    #[arg(long)]
    pause_eval_broker: Option<bool>,
    /// Let system jobs evict work of a lower priority
    #[arg(long)]
    preempt_system_scheduler: Option<bool>,
    /// The same for service jobs
    #[arg(long)]
    preempt_service_scheduler: Option<bool>,
    /// The same for batch jobs
    #[arg(long)]
    preempt_batch_scheduler: Option<bool>,
    /// The same for sysbatch jobs
    #[arg(long)]
    preempt_sysbatch_scheduler: Option<bool>,
}

const PATH: &str = "/v1/operator/scheduler/configuration";

/// Each switch's label, where it is in the JSON, and its flag.
type Switch = (&'static str, &'static str, fn(&SetConfig) -> Option<bool>);
const SWITCHES: [Switch; 7] = [
    ("Memory Oversubscription", "/MemoryOversubscriptionEnabled", |it| it.memory_oversubscription),
    ("Reject Job Registration", "/RejectJobRegistration", |it| it.reject_job_registration),
    ("Pause Eval Broker", "/PauseEvalBroker", |it| it.pause_eval_broker),
    ("Preemption System Scheduler", "/PreemptionConfig/SystemSchedulerEnabled", |it| it.preempt_system_scheduler),
    ("Preemption Service Scheduler", "/PreemptionConfig/ServiceSchedulerEnabled", |it| it.preempt_service_scheduler),
    ("Preemption Batch Scheduler", "/PreemptionConfig/BatchSchedulerEnabled", |it| it.preempt_batch_scheduler),
    ("Preemption SysBatch Scheduler", "/PreemptionConfig/SysBatchSchedulerEnabled", |it| it.preempt_sysbatch_scheduler),
];

impl Scheduler {
    pub fn run(self, api: &Api) -> Result<()> {
        let reply = api.at(PATH).get().context("Error querying scheduler configuration")?;
        let mut config = reply["SchedulerConfig"].clone();
        match self {
            Scheduler::GetConfig(format) => format.print(&reply, || {
                let rows = [("Scheduler Algorithm", "/SchedulerAlgorithm")].into_iter();
                let rows =
                    rows.chain(SWITCHES.map(|(label, at, _)| (label, at))).chain([("Modify Index", "/ModifyIndex")]);
                Table::pairs(rows.map(|(label, at)| (label, config.pointer(at).map(plain).unwrap_or_default())))
            }),
            Scheduler::SetConfig(flags) => {
                if let Some(algorithm) = flags.scheduler_algorithm {
                    config["SchedulerAlgorithm"] = algorithm.as_str().into();
                }
                for (_, at, flag) in SWITCHES {
                    if let Some((setting, on)) = config.pointer_mut(at).zip(flag(&flags)) {
                        *setting = on.into();
                    }
                }
                // What was read is written back, so somebody else's change in between must not be undone.
                let index = flags.check_index.or(config["ModifyIndex"].as_u64());
                let outcome =
                    api.at(PATH).maybe("cas", index).put(&config).context("Error setting scheduler configuration")?;
                ensure!(
                    outcome["Updated"] == true,
                    "The scheduler configuration has changed since index {}",
                    index.unwrap_or(0)
                );
                println!("Scheduler configuration updated!");
                Ok(())
            }
        }
    }
}
