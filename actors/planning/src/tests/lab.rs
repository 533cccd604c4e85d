//! A cluster with no I/O: the real state and the real decisions, with clients and a clock that the test moves.

use std::collections::BTreeMap;
use std::sync::Arc;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use troupe_model::job::Job;
use troupe_model::*;
use troupe_state::allocs::AllocCommand;
use troupe_state::deployments::{DeploymentAction, DeploymentCommand};
use troupe_state::jobs::JobCommand;
use troupe_state::nodes::NodeCommand;
use troupe_state::scheduling::SchedulingCommand;
use troupe_state::{Command, Entry, Outcome, State, Subject};

use crate::{Scheduler, Step, deployment, drain};

pub struct Lab {
    pub state: State,
    pub now: Timestamp,
    pub rng: StdRng,
    pub scheduler: Scheduler,
}

pub fn key(job: &str) -> JobKey {
    JobKey::new(DEFAULT_NAMESPACE, job)
}

/// A job with one group. Settings are separated by `;`. `version` is an environment variable of its task.
pub fn job(name: &str, in_job: &str, in_group: &str, version: &str) -> Job {
    sized_job(name, in_job, in_group, version, "cpu = 100; memory = 100")
}

pub fn sized_job(name: &str, in_job: &str, in_group: &str, version: &str, resources: &str) -> Job {
    let task = format!(
        r#"task "t" {{ driver = "raw_exec"; config {{ command = "x" }}; env {{ V = "{version}" }}; resources {{ {resources} }} }}"#
    );
    let text = format!(r#"job "{name}" {{ {in_job}; group "g" {{ {in_group}; {task} }} }}"#);
    let text = text.replace(';', "\n").replace("{ ", "{\n").replace(" }", "\n}");
    let json = troupe_jobspec::parse(name, &text, &Default::default()).unwrap_or_else(|why| panic!("{why}"));
    Job::from_json(json).unwrap()
}

/// A node of 1000 MHz in 4 cores, and 1000 MB. `traits` are `key=value`: `dc`, `pool`, `class`, `volume`, `size`, or meta.
pub fn node(name: &str, traits: &str) -> NodeInfo {
    let mut meta: BTreeMap<_, _> = traits
        .split_whitespace()
        .filter_map(|it| it.split_once('='))
        .map(|(k, v)| (k.to_owned(), v.to_owned()))
        .collect();
    let mut take = |key, default: &str| meta.remove(key).unwrap_or(default.to_owned());
    let size = take("size", "1000").parse().unwrap();
    NodeInfo {
        id: node_id(name),
        name: name.to_owned(),
        datacenter: take("dc", "dc1"),
        pool: take("pool", DEFAULT_NODE_POOL),
        class: take("class", ""),
        host_volumes: [(take("volume", "none"), HostVolume::default())].into(),
        drivers: [("raw_exec".to_owned(), DriverInfo { detected: true, healthy: true, ..DriverInfo::default() })]
            .into(),
        total: Capacity { cpu_mhz: size, memory_mb: size, disk_mb: 100_000 },
        cores: 4,
        networks: vec![NodeNetwork::default()],
        dynamic_ports: (20_000, 20_003),
        meta,
        ..NodeInfo::default()
    }
}

pub fn node_id(name: &str) -> NodeId {
    NodeId::from_bits(name.bytes().fold(0, |bits, byte| bits << 8 | u128::from(byte)))
}

impl Lab {
    /// Nodes are separated by commas, each a name and its traits.
    pub fn new(nodes: &str) -> Self {
        Self::seeded(0, nodes)
    }

    pub fn seeded(seed: u64, nodes: &str) -> Self {
        let (now, rng) = (Timestamp(0) + Duration::hours(1000), StdRng::seed_from_u64(seed));
        let mut lab = Self { state: State::default(), now, rng, scheduler: Scheduler::default() };
        nodes.split(',').for_each(|node| lab.join(node));
        lab
    }

    pub fn apply(&mut self, command: Command) -> Outcome {
        // Through its bytes, as in the log.
        let command = Command::from_bytes(&command.to_bytes()).unwrap();
        self.state.apply(self.state.index + 1, Entry { time: self.now, seed: self.rng.random(), command })
    }

    /// Applies a command, and then whatever the leader makes of it.
    pub fn order(&mut self, command: Command) {
        self.apply(command).unwrap();
        self.settle();
    }

    pub fn plan(&mut self) -> Option<Command> {
        self.scheduler.plan(Arc::new(self.state.clone()), self.now, &mut self.rng).map(Command::Plans)
    }

    pub fn next_duty(&mut self) -> Option<Command> {
        let (state, now) = (&self.state, self.now);
        let of_deployment =
            state.deployments.about(Subject::Open).find_map(|it| match deployment::next_step(state, it, now) {
                Step::Act(action) => Some(Command::Deployment(DeploymentCommand { deployment: it.id, action })),
                Step::Wait(_) => None,
            });
        let of_drain = state.draining_nodes().find_map(|node| match drain::next_step(state, node, now) {
            Step::Act(command) => Some(Command::Node(command)),
            Step::Wait(_) => None,
        });
        of_deployment.or(of_drain).or_else(|| self.plan())
    }

    pub fn settle(&mut self) {
        for _ in 0..1000 {
            let Some(command) = self.next_duty() else { return };
            self.apply(command).unwrap();
        }
        panic!("the leader never comes to rest");
    }

    pub fn wait(&mut self, time: &str) {
        self.now = self.now + time.parse::<Duration>().unwrap();
        self.settle();
    }

    pub fn join(&mut self, description: &str) {
        let (name, traits) = description.trim().split_once(' ').unwrap_or((description.trim(), ""));
        self.order(Command::Node(NodeCommand::Register {
            info: Arc::new(node(name, traits)),
            secret: NodeSecret::default(),
        }));
    }

    pub fn silence(&mut self, node: &str) {
        self.order(Command::Node(NodeCommand::Silent(vec![node_id(node)])));
    }

    pub fn drain(&mut self, node: &str, deadline: &str) {
        let drain = Drain { deadline: deadline.parse().unwrap(), ..Drain::default() };
        self.order(Command::Node(NodeCommand::Drain { node: node_id(node), drain, meta: BTreeMap::new() }));
    }

    pub fn node(&self, name: &str) -> &Node {
        self.state.nodes.get(&node_id(name)).unwrap()
    }

    pub fn configure(&mut self, change: impl FnOnce(&mut SchedulerConfig)) {
        let mut config = self.state.scheduler_config();
        change(&mut config);
        self.order(Command::Scheduling(SchedulingCommand::Configure { config, check_index: None }));
    }

    pub fn run(&mut self, job: Job) {
        self.order(register(job));
    }

    /// Runs a job, and has everything turn healthy until nothing more happens.
    pub fn establish(&mut self, job: Job) {
        self.run(job);
        while self.heal() {}
    }

    pub fn stop(&mut self, job: &str) {
        self.order(stop(job));
    }

    pub fn evaluate(&mut self, job: &str) {
        self.order(Command::Job(JobCommand::Evaluate(key(job))));
    }

    pub fn act(&mut self, job: &str, action: DeploymentAction) -> Outcome {
        let outcome =
            self.apply(Command::Deployment(DeploymentCommand { deployment: self.deployment(job).id, action }));
        self.settle();
        outcome
    }

    pub fn deployment(&self, job: &str) -> &Deployment {
        self.state.latest_deployment(&key(job)).unwrap()
    }

    /// The status of each of the job's deployments, by version.
    pub fn deployments(&self, job: &str) -> String {
        let all = self.state.deployments.about(Subject::Job(key(job)));
        let by_age: BTreeMap<_, _> =
            all.map(|it| (it.stamps.create_index, format!("{}:{}", it.job_version, it.status))).collect();
        by_age.into_values().collect::<Vec<_>>().join(" ")
    }

    /// A job's live allocations, by index and age.
    pub fn live(&self, job: &str) -> Vec<Arc<Allocation>> {
        let mut live: Vec<_> =
            self.state.allocs.about(Subject::Job(key(job))).filter(|it| it.is_live()).cloned().collect();
        live.sort_by_key(|alloc| (alloc.index, alloc.stamps.create_index, alloc.node_id));
        live
    }

    /// The names of the nodes of a job's live allocations, sorted.
    pub fn nodes_of(&self, job: &str) -> String {
        let live = self.live(job);
        let mut names: Vec<_> = live.iter().map(|it| &*self.state.nodes.get(&it.node_id).unwrap().info.name).collect();
        names.sort_unstable();
        names.join(" ")
    }

    /// The versions of a job's live allocations, sorted, with `*` for a canary.
    pub fn versions(&self, job: &str) -> String {
        let mut all: Vec<_> =
            self.live(job).iter().map(|it| version(it).to_owned() + if it.canary { "*" } else { "" }).collect();
        all.sort();
        all.join(" ")
    }

    pub fn with_version(&self, job: &str, wanted: &str) -> Vec<Arc<Allocation>> {
        self.live(job).into_iter().filter(|alloc| version(alloc) == wanted).collect()
    }

    pub fn queued(&self, job: &str) -> u32 {
        self.state.summaries.get(&key(job)).unwrap().groups.values().map(|group| group.queued).sum()
    }

    /// Why the job's latest evaluation could not place everything.
    pub fn why(&self, job: &str) -> String {
        let evals = self.state.evals.about(Subject::Job(key(job)));
        let failure = &evals.max_by_key(|eval| eval.stamps.modify_index).unwrap().failed_groups["g"];
        let reasons = failure.constraint_filtered.iter().chain(&failure.dimension_exhausted);
        reasons.map(|(reason, nodes)| format!("{reason}: {nodes}")).collect::<Vec<_>>().join(", ")
    }

    pub fn open_evals(&self) -> usize {
        self.state.evals.about(Subject::Open).count()
    }

    pub fn report(&mut self, alloc: &Allocation, status: ClientStatus, healthy: Option<bool>) {
        self.order(report(alloc, status, healthy, self.now));
    }

    pub fn fail(&mut self, alloc: &Allocation) {
        self.report(alloc, ClientStatus::Failed, None);
    }

    /// One round of clients: what was stopped ends, and what has no verdict gets one, a bad one if its version begins
    /// with "bad". False if there was nothing to report.
    pub fn heal(&mut self) -> bool {
        let is_heard =
            |alloc: &&Arc<Allocation>| !alloc.client_status.has_ended() && alloc.client_status != ClientStatus::Unknown;
        let news = self.state.allocs.iter().filter(is_heard).filter_map(|alloc| match alloc.is_live() {
            false => Some(report(alloc, ClientStatus::Complete, None, self.now)),
            true if alloc.health.is_some() => None,
            true => Some(report(alloc, ClientStatus::Running, Some(!version(alloc).starts_with("bad")), self.now)),
        });
        let news: Vec<_> = news.collect();
        let any = !news.is_empty();
        news.into_iter().for_each(|command| drop(self.apply(command).unwrap()));
        self.settle();
        any
    }
}

pub fn version(alloc: &Allocation) -> &str {
    &alloc.task_group().tasks[0].env["V"]
}

pub fn register(job: Job) -> Command {
    Command::Job(JobCommand::register(job))
}

pub fn stop(job: &str) -> Command {
    Command::Job(JobCommand::stop(key(job)))
}

pub fn report(alloc: &Allocation, status: ClientStatus, healthy: Option<bool>, at: Timestamp) -> Command {
    let health = healthy.map(|healthy| Health { deployment_id: alloc.deployment_id, healthy, at });
    let reports = vec![AllocReport { id: alloc.id, status, health, ..AllocReport::default() }];
    Command::Alloc(AllocCommand::Report { node: alloc.node_id, reports })
}
