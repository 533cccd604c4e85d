use serde_json::json;
use troupe_model::{Allocation, ClientStatus, DesiredStatus, Duration, EvalStatus, Id};

use super::*;
use crate::command::Moment;
use crate::garbage::{Collection, Retention};
use crate::{Command, Entry, Outcome};

#[derive(Default)]
struct Desk {
    state: State,
    now: Timestamp,
}

fn key() -> JobKey {
    JobKey::new("default", "j")
}

fn job(count: u32, more: serde_json::Value) -> Job {
    let task = json!({"Name": "t", "Driver": "raw_exec", "Config": {"command": "true"}});
    let mut tree = json!({"ID": "j", "Type": "batch", "TaskGroups": [{"Name": "g", "Count": count, "Tasks": [task]}]});
    tree.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
    Job::from_json(tree).unwrap()
}

impl Desk {
    fn apply(&mut self, command: Command) -> Outcome {
        let index = self.state.index + 1;
        self.state.apply(index, Entry { time: self.now, seed: u128::from(index).to_le_bytes(), command })
    }

    fn order(&mut self, command: JobCommand) -> Outcome {
        self.apply(Command::Job(command))
    }

    fn run(&mut self, job: Job) {
        self.order(JobCommand::register(job)).unwrap();
    }

    fn versions(&self) -> Vec<u64> {
        self.state.versions_of(&key()).map(|version| version.job.version).collect()
    }

    fn ids(&self) -> Vec<&str> {
        self.state.jobs.iter().map(|head| head.job.id.as_str()).collect()
    }

    fn launch(&mut self, second: i64) -> Outcome {
        let job_modify_index = self.state.job(&key()).unwrap().job_modify_index;
        self.order(JobCommand::Launch { job: key(), job_modify_index, due: Timestamp(Duration::seconds(second).0) })
    }

    fn complete_evals(&mut self) {
        let at = Moment { index: self.state.index, time: self.now };
        for id in self.state.evals.iter().map(|eval| eval.id).collect::<Vec<_>>() {
            self.state.evals.update(&id, at, |eval| eval.status = EvalStatus::Complete);
        }
    }

    fn add_alloc(&mut self, number: u128, desired: DesiredStatus, client_status: ClientStatus) {
        let job = self.state.job(&key()).unwrap().clone();
        let alloc = Allocation {
            id: Id::from_bits(number),
            job,
            group: "g".into(),
            desired,
            client_status,
            ..Default::default()
        };
        self.state.allocs.put(alloc, Moment { index: self.state.index, time: self.now });
    }

    fn collect(&mut self, after: Duration) -> Vec<u128> {
        self.now = self.now + after;
        let collection = Collection { jobs: vec![key()], nodes: Vec::new(), retention: Retention::default() };
        self.apply(Command::Collect(collection)).unwrap();
        self.state.allocs.iter().map(|alloc| alloc.id.bits()).collect()
    }
}

#[test]
fn history_is_bounded_but_keeps_tagged_versions_and_the_last_stable_one() {
    let mut desk = Desk::default();
    (0..3).for_each(|count| desk.run(job(count, json!({}))));
    desk.order(JobCommand::Tag { job: key(), version: 0, name: "first".into(), description: String::new() }).unwrap();
    desk.order(JobCommand::SetStable { job: key(), version: 1, stable: true }).unwrap();
    (3..10).chain([9]).for_each(|count| desk.run(job(count, json!({}))));
    assert_eq!(desk.versions(), [9, 8, 7, 6, 5, 4, 1, 0]);

    desk.order(JobCommand::purge(key())).unwrap();
    desk.run(job(1, json!({})));
    assert_eq!(desk.versions(), [0]);
    assert!(desk.state.versions_of(&key()).all(|version| !version.stable && version.tag.is_none()));
}

#[test]
fn scaling_changes_only_the_count_of_the_current_version() {
    let mut desk = Desk::default();
    let event = ScalingEvent { count: Some(5), ..ScalingEvent::default() };
    let asked_earlier = JobCommand::Scale(Box::new(Scale { job: key(), group: "g".into(), event, ..Scale::default() }));
    desk.run(job(1, json!({})));
    desk.run(job(2, json!({"Priority": 70})));
    desk.order(asked_earlier).unwrap();
    assert!(desk.state.job(&key()).unwrap().same_spec(&job(5, json!({"Priority": 70}))));
    assert_eq!(desk.state.scaling_logs.get(&key()).unwrap().events["g"][0].previous_count, 2);
}

#[test]
fn a_launch_happens_once_and_overlap_can_be_prohibited() {
    let mut desk = Desk::default();
    desk.run(job(1, json!({"Periodic": {"Spec": "* * * * *", "ProhibitOverlap": true}})));
    assert!(desk.launch(60).is_ok() && desk.launch(60).is_err());
    desk.launch(120).unwrap();
    assert_eq!(desk.ids(), ["j", "j/periodic-60"]);

    desk.order(JobCommand::purge(JobKey::new("default", "j/periodic-60"))).unwrap();
    desk.launch(180).unwrap();
    desk.now = Timestamp(Duration::seconds(180).0);
    desk.order(JobCommand::ForceLaunch(key())).unwrap();
    assert_eq!(desk.ids(), ["j", "j/periodic-180", "j/periodic-181"]);
    let children = &desk.state.summaries.get(&key()).unwrap().children;
    assert_eq!((children.pending, children.dead), (2, 1));
}

#[test]
fn a_schedule_owes_nothing_for_the_time_that_its_job_was_stopped() {
    let (mut desk, periodic) = (Desk::default(), job(1, json!({"Periodic": {"Spec": "* * * * *"}})));
    desk.run(periodic.clone());
    desk.order(JobCommand::stop(key())).unwrap();
    assert!(desk.launch(60).is_err());
    desk.now = Timestamp(Duration::seconds(200).0);
    desk.run(periodic);
    assert!(desk.launch(180).is_err() && desk.launch(240).is_ok());
}

#[test]
fn a_token_dispatches_once() {
    let mut desk = Desk::default();
    desk.run(job(1, json!({"ParameterizedJob": {}})));
    for (child, token) in [("j/a", "march"), ("j/b", "march"), ("j/c", ""), ("j/d", "")] {
        let order =
            Dispatch { parent: key(), child_id: child.into(), idempotency_token: token.into(), ..Dispatch::default() };
        desk.order(JobCommand::Dispatch(Box::new(order))).unwrap();
    }
    assert_eq!(desk.ids(), ["j", "j/a", "j/c", "j/d"]);
}

#[test]
fn collection_spares_what_runs_and_what_the_scheduler_still_counts() {
    let mut desk = Desk::default();
    desk.run(job(2, json!({"Type": "service"})));
    desk.complete_evals();
    desk.add_alloc(1, DesiredStatus::Stop, ClientStatus::Complete);
    desk.add_alloc(2, DesiredStatus::Run, ClientStatus::Failed);
    desk.add_alloc(3, DesiredStatus::Stop, ClientStatus::Running);
    assert_eq!(desk.collect(Duration::minutes(59)), [1, 2, 3]);
    assert_eq!((desk.collect(Duration::minutes(1)), desk.state.evals.len()), (vec![2, 3], 0));

    desk.order(JobCommand::stop(key())).unwrap();
    desk.complete_evals();
    assert_eq!((desk.collect(Duration::hours(9)), desk.versions().len()), (vec![3], 2));
    desk.add_alloc(3, DesiredStatus::Stop, ClientStatus::Complete);
    assert_eq!((desk.collect(Duration::ZERO), desk.versions().len(), desk.state.summaries.len()), (vec![], 0, 0));
}
