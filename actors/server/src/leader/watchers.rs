//! An actor for each deployment and each drain under way. They keep nothing: a new leader's take over from the state.

use std::collections::BTreeMap;
use std::fmt::Display;

use troupe_model::{Allocation, Deployment, DeploymentId, Node, NodeId};
use troupe_planning::{Step, deployment, drain};
use troupe_state::deployments::DeploymentCommand;
use troupe_state::{Command, Record, State, Subject, Table, Topic};
use troupe_supervision::{Scope, Spec};

use super::{next_change, write_unless_refused};
use crate::{Server, Unavailable};

/// Keeps a child named `kind:<key>` running for each open row of a table.
pub async fn one_per_open_row<R, F>(
    server: Server,
    scope: Scope,
    kind: &'static str,
    table: fn(&State) -> &Table<R>,
    label: fn(&R) -> &str,
    watch: fn(Server, Scope, R::Key) -> F,
) where
    R: Record<Key: Copy + Display + Send>,
    F: Future<Output = Result<(), Unavailable>> + 'static,
{
    let changes = server.store().watch([Topic::about::<R>(&Subject::Open)]);
    let (mut children, mut earlier) = (BTreeMap::new(), Table::default());
    loop {
        let latest = table(&*changes.next().await).clone();
        for change in latest.diff(&earlier) {
            let key = *change.key;
            if let Some(row) = change.new.filter(|row| row.subjects().contains(&Subject::Open)) {
                children.entry(key).or_insert_with(|| {
                    let (server, spec) =
                        (server.clone(), Spec::named(kind, key).labelled(label(row)).contained().side_by_side());
                    scope.run(spec, move |scope| watch(server.clone(), scope, key))
                });
            } else if let Some(child) = children.remove(&key) {
                drop(child.stop());
            }
        }
        earlier = latest;
    }
}

pub async fn watch_deployment(server: Server, scope: Scope, id: DeploymentId) -> Result<(), Unavailable> {
    let Some(job) = server.store().snapshot().deployments.get(&id).map(|it| it.job.clone()) else { return Ok(()) };
    let topics = [Topic::row::<Deployment>(&id), Topic::about::<Allocation>(&Subject::Job(job))];
    let step = |state: &State| Some(deployment::next_step(state, state.deployments.get(&id)?, scope.now().into()));
    follow(&server, &scope, topics, step, |action| Command::Deployment(DeploymentCommand { deployment: id, action }))
        .await
}

pub async fn watch_drain(server: Server, scope: Scope, id: NodeId) -> Result<(), Unavailable> {
    let topics = [Topic::row::<Node>(&id), Topic::about::<Allocation>(&Subject::Node(id))];
    let step = |state: &State| Some(drain::next_step(state, state.nodes.get(&id)?, scope.now().into()));
    follow(&server, &scope, topics, step, Command::Node).await
}

/// Takes each step as it becomes due, until it is stopped.
async fn follow<A>(
    server: &Server,
    scope: &Scope,
    topics: [Topic; 2],
    next_step: impl Fn(&State) -> Option<Step<A>>,
    command: impl Fn(A) -> Command,
) -> Result<(), Unavailable> {
    let changes = server.store().watch(topics);
    loop {
        let step = next_step(&server.store().snapshot());
        match step.unwrap_or(Step::Wait(None)) {
            Step::Act(action) => write_unless_refused(server, command(action)).await?,
            Step::Wait(until) => next_change(&changes, until, scope).await,
        }
    }
}
