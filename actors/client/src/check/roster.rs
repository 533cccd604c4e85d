//! The checks of a task or a group: which have an actor, and what is listed in Consul.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::join_all;
use troupe_model::Allocation;
use troupe_supervision::{Child, Spec};

use super::{CheckId, Declared, Plan, run};
use crate::consul::{self, Listing};
use crate::env::Env;
use crate::node::Crew;

/// The check actors of one owner, and what it has in Consul.
#[derive(Default)]
pub struct Checks {
    actors: Option<BTreeMap<CheckId, (Arc<Plan>, Child)>>,
    listing: Option<Listing>,
    is_listed: bool,
}

impl Checks {
    pub fn are_on(&self) -> bool {
        self.actors.is_some()
    }

    pub fn is_listed(&self) -> bool {
        self.is_listed
    }

    /// Has Consul hold exactly the services that `task` gives it, or with none the group, each with its checks.
    pub fn list(&mut self, crew: &Crew, alloc: &Allocation, task: Option<&str>, env: &Env) {
        self.is_listed = true;
        if self.listing.is_some() || alloc.task_group().needs_consul() {
            let fresh = || Listing::new(crew.node.consul.clone(), (alloc.id, task.map(str::to_owned)));
            let services = consul::of_services(alloc, task, env, &crew.node.description());
            self.listing.get_or_insert_with(fresh).set(services);
        }
    }

    /// Has exactly the `wanted` checks run. One that has not changed is left alone.
    pub fn set<'a>(&mut self, crew: &Crew, alloc: &Allocation, wanted: impl Iterator<Item = &'a Declared>, env: &Env) {
        let (mut old, node) = (self.actors.take().unwrap_or_default(), crew.node.description());
        let running = wanted.map(|declared| {
            let (service, name) = (env.fill(&declared.service.name), env.fill(&declared.check.name));
            let target = declared.target(alloc, &node, env);
            let plan = Arc::new(Plan { declared: Arc::new(declared.clone()), service, name, target });
            let kept = old.remove(&declared.id).filter(|(old_plan, _)| *old_plan == plan);
            (declared.id, kept.unwrap_or_else(|| (plan.clone(), start(crew, plan))))
        });
        self.actors = Some(running.collect());
        old.into_values().for_each(|(_, child)| drop(child.stop()));
    }

    pub async fn stop(&mut self) {
        self.is_listed = false;
        let unlisted = self.listing.as_mut().map(Listing::withdraw);
        join_all(self.actors.iter().flatten().map(|(_, (_, child))| child.stop())).await;
        self.actors = None;
        if let Some(unlisted) = unlisted {
            Box::pin(unlisted).await;
        }
    }
}

/// The tree stops an earlier actor with the same id, and waits for it.
fn start(owner: &Crew, plan: Arc<Plan>) -> Child {
    let spec = Spec::named("check", plan.declared.id).labelled(&plan.name).contained().side_by_side();
    let crew = owner.for_child();
    owner.scope.run(spec, move |scope| run(crew(scope), plan.clone()))
}
