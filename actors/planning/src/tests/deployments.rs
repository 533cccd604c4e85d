use troupe_model::job::Job;
use troupe_model::{ClientStatus, Eligibility};
use troupe_state::Command;
use troupe_state::deployments::DeploymentAction::{self, Pause, Resume};
use troupe_state::jobs::JobCommand;
use troupe_state::nodes::NodeCommand;

use super::lab::*;

const PROMOTE: DeploymentAction = DeploymentAction::Promote(Vec::new());
const SYSTEM: &str = r#"type = "system""#;
const RETRY: &str = r#"reschedule { unlimited = true; delay = "5s"; delay_function = "constant" }"#;

fn web(update: &str, count: u32, version: &str) -> Job {
    job("web", &format!("update {{ {update} }}"), &format!("count = {count}; {RETRY}"), version)
}

fn daemon(update: &str, version: &str) -> Job {
    job("web", &format!("{SYSTEM}; update {{ {update} }}"), "", version)
}

/// The versions that run after a job is submitted, and after each round of verdicts that changes them.
fn waves(lab: &mut Lab, job: Job) -> String {
    lab.run(job);
    let mut waves = vec![lab.versions("web")];
    while lab.heal() {
        waves.push(lab.versions("web"));
    }
    waves.dedup();
    waves.join(" | ")
}

#[test]
fn updates_go_in_waves() {
    const REVERT: &str = r#"auto_revert = true; progress_deadline = "0s""#;
    for (update, count, version, expected, deployments) in [
        ("max_parallel = 2", 3, "2", "1 2 2 | 2 2 2", "1:successful"),
        ("max_parallel = 0", 3, "2", "2 2 2", ""),
        ("max_parallel = 1", 2, "2", "1 2 | 2 2", "1:successful"),
        ("max_parallel = 1", 4, "2", "1 1 1 2 | 1 1 2 2 | 1 2 2 2 | 2 2 2 2", "1:successful"),
        ("max_parallel = 1", 4, "1", "1 1 1 1", "1:successful"),
        ("canary = 1", 3, "2", "1 1 1 2*", "1:running"),
        ("canary = 1; auto_promote = true", 3, "2", "1 1 1 2* | 1 2 2 | 2 2 2", "1:successful"),
        ("canary = 3; auto_promote = true", 3, "2", "1 1 1 2* 2* 2* | 2 2 2", "1:successful"),
        ("canary = 2; auto_promote = true", 1, "2", "1 2* 2* | 2", "1:successful"),
        ("max_parallel = 1", 3, "bad", "1 1 bad", "1:running"),
        (r#"progress_deadline = "0s""#, 3, "bad", "1 1 bad", "1:failed"),
        (r#"canary = 1; progress_deadline = "0s""#, 3, "bad", "1 1 1 bad* | 1 1 1", "1:failed"),
        (REVERT, 3, "bad", "1 1 bad | 1 1 1", "1:failed 2:successful"),
    ] {
        let mut lab = Lab::new("a,b,c");
        lab.establish(web("", 3, "1"));
        assert_eq!(waves(&mut lab, web(update, count, version)), expected, "{update}");
        assert_eq!(lab.deployments("web"), format!("0:successful {deployments}").trim(), "{update}");
    }
}

#[test]
fn system_jobs_go_in_waves_too() {
    for (update, version, expected, deployments) in [
        ("max_parallel = 2", "2", "1 2 2 | 2 2 2", "1:successful"),
        ("canary = 30; max_parallel = 3", "2", "1 1 2*", "1:running"),
        ("canary = 50; auto_promote = true", "2", "1 1 2* | 1 2* 2* | 2 2 2", "1:successful"),
        ("max_parallel = 1", "bad", "1 1 bad", "1:failed"),
        ("auto_revert = true", "bad", "1 1 bad | 1 1 1", "1:failed 2:successful"),
        ("canary = 1; auto_revert = true", "bad", "1 1 bad* | 1 1 1", "1:failed 2:successful"),
    ] {
        let mut lab = Lab::new("a,b,c");
        lab.establish(daemon("", "1"));
        assert_eq!(waves(&mut lab, daemon(update, version)), expected, "{update}");
        assert_eq!(lab.deployments("web"), format!("0:successful {deployments}"), "{update}");
    }
}

#[test]
fn a_second_broken_system_version_is_reverted_like_the_first() {
    let mut lab = Lab::new("a,b,c");
    lab.establish(daemon("auto_revert = true", "1"));
    for broken in ["bad", "badder"] {
        assert_eq!(waves(&mut lab, daemon("auto_revert = true", broken)), format!("1 1 {broken} | 1 1 1"));
    }
}

#[test]
fn a_system_deployment_follows_nodes_that_come_and_go() {
    let mut lab = Lab::new("a,b,c,d");
    lab.establish(daemon("", "1"));
    lab.run(daemon("", "2"));
    lab.join("e");
    assert_eq!(lab.versions("web"), "1 1 1 1 2");
    lab.silence("b");
    lab.order(Command::Node(NodeCommand::SetEligibility { node: node_id("a"), eligibility: Eligibility::Ineligible }));
    while lab.heal() {}
    assert_eq!([lab.versions("web"), lab.deployments("web")], ["2 2 2 2", "0:successful 1:successful"]);
    assert_eq!(lab.deployment("web").groups["g"].desired_total, 4);
}

#[test]
fn a_failed_version_spreads_no_further() {
    let mut lab = Lab::new("a,b,c");
    lab.establish(daemon("", "1"));
    lab.establish(daemon("", "bad"));
    lab.evaluate("web");
    lab.join("d");
    assert_eq!(lab.versions("web"), "1 1 1 bad");

    let mut lab = Lab::new("a,b,c");
    lab.establish(web("", 3, "1"));
    lab.establish(web(r#"progress_deadline = "0s""#, 3, "bad"));
    lab.fail(&lab.with_version("web", "1")[0]);
    lab.wait("5s");
    assert_eq!(lab.versions("web"), "1 1 bad");
    lab.establish(web(r#"progress_deadline = "0s"; min_healthy_time = "1s""#, 3, "bad"));
    assert_eq!(lab.versions("web"), "1 1 bad");
}

#[test]
fn the_deadline_fires_with_no_event_but_not_while_paused() {
    let mut lab = Lab::new("a");
    lab.establish(web("", 1, "1"));
    lab.run(web("", 20, "1"));
    lab.act("web", Pause).unwrap();
    lab.wait("1h");
    lab.act("web", Resume).unwrap();
    lab.wait("9m59s");
    assert_eq!(lab.deployments("web"), "0:successful 1:running");
    lab.wait("1s");
    assert_eq!(lab.deployment("web").status_description, "Failed due to progress deadline");
}

#[test]
fn a_paused_deployment_replaces_nothing() {
    for job in [|version| web("", 3, version), |version| daemon("", version)] {
        let mut lab = Lab::new("a,b,c");
        lab.establish(job("1"));
        lab.run(job("2"));
        lab.act("web", Pause).unwrap();
        while lab.heal() {}
        assert_eq!(lab.versions("web"), "1 1 2");
        lab.act("web", Resume).unwrap();
        assert_eq!(lab.versions("web"), "1 2 2");
    }
}

#[test]
fn waiting_for_promotion_does_not_count_against_the_deadline() {
    let mut lab = Lab::new("a");
    lab.establish(web("", 3, "1"));
    lab.run(web("canary = 1", 3, "2"));
    assert!(lab.act("web", PROMOTE).unwrap_err().to_string().contains("0/1 healthy"));
    lab.heal();
    lab.wait("1h");
    lab.fail(&lab.with_version("web", "2")[0]);
    lab.wait("5s");
    lab.heal();
    lab.wait("1h");
    lab.act("web", PROMOTE).unwrap();
    lab.wait("9m");
    while lab.heal() {}
    assert_eq!([lab.deployments("web"), lab.versions("web")], ["0:successful 1:successful", "2 2 2"]);
}

#[test]
fn a_canary_is_replaced_by_a_canary_and_promotion_counts_those_healthy_now() {
    let mut lab = Lab::new("a");
    lab.establish(web("", 2, "1"));
    lab.run(web("canary = 2; auto_promote = true", 2, "2"));
    let canaries = lab.with_version("web", "2");
    lab.report(&canaries[0], ClientStatus::Running, Some(true));
    lab.fail(&canaries[0]);
    lab.report(&canaries[1], ClientStatus::Running, Some(true));
    assert_eq!(lab.versions("web"), "1 1 2*");
    lab.wait("5s");
    assert_eq!(lab.versions("web"), "1 1 2* 2*");
    lab.heal();
    assert_eq!(lab.versions("web"), "2 2");
}

#[test]
fn what_is_lost_during_a_trial_comes_back_as_it_was() {
    let mut lab = Lab::new("a");
    lab.establish(web("", 2, "1"));
    lab.establish(web("canary = 1", 2, "2"));
    lab.join("b");
    lab.silence("a");
    assert_eq!([lab.versions("web"), lab.nodes_of("web")], ["1 1 2*", "b b b"]);
}

#[test]
fn a_purge_forgets_what_was_stable() {
    let mut lab = Lab::new("a");
    lab.establish(web("", 1, "1"));
    lab.apply(Command::Job(JobCommand::purge(key("web")))).unwrap();
    lab.establish(web(r#"auto_revert = true; progress_deadline = "0s""#, 1, "bad"));
    assert_eq!(lab.versions("web"), "bad");
    assert!(lab.deployment("web").status_description.ends_with("no stable job version to auto revert to"));
}

#[test]
fn a_newer_version_cancels_a_deployment_and_is_never_reverted_by_it() {
    let mut lab = Lab::new("a");
    lab.establish(web("", 2, "1"));
    lab.run(web("canary = 1; auto_revert = true", 2, "2"));
    lab.now = lab.now + troupe_model::Duration::hours(1);
    let late = lab.next_duty().unwrap();
    lab.apply(register(web("canary = 1", 2, "3"))).unwrap();
    assert!(lab.apply(late).is_err());
    lab.settle();
    assert_eq!([lab.deployments("web"), lab.versions("web")], ["0:successful 1:cancelled 2:running", "1 1 3*"]);
}

#[test]
fn an_update_that_finds_no_room_leaves_the_old_version_running() {
    let mut lab = Lab::new("a");
    lab.establish(job("web", "", "", "1"));
    lab.run(sized_job("web", "", "", "2", "memory = 2000"));
    assert_eq!((lab.versions("web").as_str(), lab.queued("web")), ("1", 1));
    lab.join("b size=4000");
    assert_eq!(lab.versions("web"), "2");
}

#[test]
fn a_job_that_is_stopped_and_changed_starts_in_its_new_version_only() {
    let mut lab = Lab::new("a");
    lab.establish(web("", 3, "1"));
    lab.silence("a");
    lab.stop("web");
    lab.join("a");
    lab.run(web("", 3, "2"));
    assert_eq!(lab.versions("web"), "2 2 2");
}

#[test]
fn a_service_whose_only_version_failed_its_deployment_is_still_placed_and_retried() {
    let mut lab = Lab::new("a size=10");
    lab.run(web("", 1, "1"));
    lab.wait("1h");
    lab.join("b");
    assert_eq!([lab.deployments("web"), lab.nodes_of("web")], ["0:failed", "b"]);

    lab.run(web(r#"progress_deadline = "0s""#, 1, "2"));
    lab.fail(&lab.live("web")[0]);
    lab.wait("5s");
    assert_eq!([lab.deployments("web"), lab.versions("web")], ["0:failed 1:failed", "2"]);
}
