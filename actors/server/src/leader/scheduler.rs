//! Turning evaluations into plans, one batch at a time.

use troupe_model::{Evaluation, Node, SchedulerConfig, Timestamp};
use troupe_planning::Scheduler;
use troupe_state::loads::NodeLoad;
use troupe_state::scheduling::SchedulingCommand;
use troupe_state::{Command, Topic};
use troupe_supervision::Scope;

use super::{next_change, write_unless_refused};
use crate::{Server, Unavailable};

pub async fn schedule(server: Server, scope: Scope) -> Result<(), Unavailable> {
    let config = server.settings().scheduler.clone();
    if config != SchedulerConfig::default() && server.store().snapshot().scheduler.is_empty() {
        let command = SchedulingCommand::Configure { config, check_index: Some(0) };
        write_unless_refused(&server, Command::Scheduling(command)).await?;
    }
    let changes = server.store().watch([
        Topic::table::<Evaluation>(),
        Topic::table::<Node>(),
        Topic::table::<NodeLoad>(),
        Topic::table::<SchedulerConfig>(),
    ]);
    let (mut scheduler, mut rng) = (Scheduler::default(), scope.rng());
    loop {
        // What arrives while a batch is being written makes up the next.
        match scheduler.plan(server.store().snapshot(), Timestamp::from(scope.now()), &mut rng) {
            Some(plans) => write_unless_refused(&server, Command::Plans(plans)).await?,
            None => next_change(&changes, scheduler.next_due(), &scope).await,
        }
    }
}
