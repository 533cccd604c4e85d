use std::collections::BTreeSet;

use troupe_model::{ClientStatus, DesiredStatus, SchedulerAlgorithm};

use super::lab::*;
use crate::dry_run;

const NODES: &str = "a dc=eu-1 rack=r1 gen=9 has=ssd,b dc=eu-2 rack=r1 gen=10 team=db volume=data,\
    c dc=us-1 rack=r2 gen=11 team=web volume=data[1],d pool=edge rack=r3";
const APART: &str = "constraint { distinct_hosts = true }";

fn constraint(attribute: &str, operator: &str, value: &str) -> String {
    format!(r#"constraint {{ attribute = "${{{attribute}}}"; operator = "{operator}"; value = "{value}" }}"#)
}

#[test]
fn a_group_runs_on_exactly_the_nodes_that_suit_it() {
    for (in_job, in_group, expected) in [
        ("", String::new(), "a b c"),
        (r#"datacenters = ["eu-*"]"#, String::new(), "a b"),
        (r#"datacenters = ["eu"]"#, String::new(), ""),
        (r#"node_pool = "edge""#, String::new(), "d"),
        (r#"node_pool = "all""#, String::new(), "a b c d"),
        ("", constraint("meta.team", "!=", "db"), "a c"),
        ("", constraint("meta.team", "is_set", ""), "b c"),
        ("", constraint("meta.team", "is_not_set", ""), "a"),
        ("", constraint("meta.gen", ">", "9"), "b c"),
        ("", constraint("meta.gen", "<=", "10.5"), "a b"),
        ("", constraint("meta.team", "<", "e"), "b"),
        ("", constraint("meta.gen", "version", "~> 10.0"), "b"),
        ("", constraint("node.datacenter", "regexp", "-1$"), "a c"),
        ("", constraint("meta.has", "set_contains", "ssd,gpu"), ""),
        ("", constraint("meta.has", "set_contains_any", "gpu, ssd"), "a"),
        ("", r#"volume "v" { type = "host"; source = "data" }"#.into(), "b"),
        ("", r#"volume "v" { type = "host"; source = "data"; per_alloc = true }"#.into(), "c"),
        ("", r#"network { port "p" { host_network = "absent" } }"#.into(), ""),
    ] {
        let mut lab = Lab::new(NODES);
        lab.run(job("web", in_job, &format!("count = 4; {APART}; {in_group}"), "1"));
        assert_eq!(lab.nodes_of("web"), expected, "{in_job} {in_group}");
        assert_eq!(lab.queued("web") as usize, 4 - lab.live("web").len());
    }
}

#[test]
fn a_service_with_no_consul_on_any_node_is_told_of_the_built_in_provider() {
    let mut lab = Lab::new("a");
    lab.run(job("web", "", r#"service { name = "web" }"#, "1"));
    assert_eq!(lab.nodes_of("web"), "");
    assert!(lab.why("web").contains(r#"provider = "nomad""#), "{}", lab.why("web"));
}

#[test]
fn preferences_decide_among_the_nodes_that_suit() {
    let affinity = |weight| format!(r#"affinity {{ attribute = "${{meta.rack}}"; value = "r1"; weight = {weight} }}"#);
    let spread = |targets| format!(r#"spread {{ attribute = "${{node.datacenter}}"; {targets} }}"#);
    for (in_group, expected) in [
        (format!("count = 2; {}", affinity(-50)), "c c"),
        (format!("count = 2; {}", affinity(50)), "a b"),
        (format!("count = 6; {}", spread("")), "a a b b c c"),
        (
            format!("count = 5; {}", spread(r#"target "us-1" { percent = 60 }; target "eu-1" { percent = 40 }"#)),
            "a a c c c",
        ),
        (format!("count = 4; {}", spread(r#"target "us-1" { percent = 50 }"#)), "a b c c"),
        (format!("count = 5; {}", constraint("meta.rack", "distinct_property", "2")), "a b c c"),
    ] {
        let mut lab = Lab::new(NODES);
        lab.run(job("web", "", &in_group, "1"));
        assert_eq!(lab.nodes_of("web"), expected, "{in_group}");
    }
}

#[test]
fn the_algorithm_picks_the_fuller_or_the_emptier_node() {
    for (algorithm, expected) in [(SchedulerAlgorithm::Binpack, "b"), (SchedulerAlgorithm::Spread, "a")] {
        let mut lab = Lab::new("a,b");
        lab.configure(|config| config.algorithm = algorithm);
        lab.run(job("ballast", &constraint("node.unique.name", "=", "b"), "", "1"));
        lab.run(job("web", "", "", "1"));
        assert_eq!(lab.nodes_of("web"), expected);
    }
}

#[test]
fn what_runs_out_is_named_and_the_job_starts_when_it_is_freed() {
    for (in_group, resources, why) in [
        ("", "cpu = 600; memory = 10", "cpu: 1"),
        ("", "cpu = 10; memory = 600", "memory: 1"),
        ("", "cores = 3; memory = 10", "cores: 1"),
        ("ephemeral_disk { size = 60000 }", "memory = 10", "disk: 1"),
        (r#"network { port "p" { static = 80 } }"#, "memory = 10", "network: reserved port collision p=80: 1"),
        (
            r#"network { port "p" {}; port "q" {}; port "r" {} }"#,
            "memory = 10",
            "network: dynamic port selection failed: 1",
        ),
    ] {
        let mut lab = Lab::new("a");
        ["first", "second"].into_iter().for_each(|name| lab.run(sized_job(name, "", in_group, "1", resources)));
        assert_eq!((lab.why("second").as_str(), lab.queued("second"), lab.open_evals()), (why, 1, 1));
        lab.stop("first");
        assert_eq!((lab.nodes_of("second").as_str(), lab.queued("second"), lab.open_evals()), ("a", 0, 0));
    }
}

#[test]
fn blocked_jobs_get_room_by_priority_and_write_nothing_while_there_is_none() {
    let mut lab = Lab::new("a");
    for (name, priority) in [("hog", 50), ("low", 20), ("high", 80)] {
        lab.run(sized_job(name, &format!("priority = {priority}"), "", "1", "memory = 900"));
    }
    let evals = lab.state.evals.index();
    lab.join("tiny size=200");
    assert_eq!(lab.state.evals.index(), evals);
    lab.stop("hog");
    assert_eq!([lab.nodes_of("low"), lab.nodes_of("high")], ["", "a"]);
}

#[test]
fn ports_and_cores_are_never_given_twice() {
    let mut lab = Lab::new("a");
    lab.run(sized_job("web", "", r#"count = 5; network { port "p" {} }"#, "1", "cores = 1; memory = 10"));
    let live = lab.live("web");
    assert_eq!(live.iter().map(|alloc| alloc.ports[0].value).collect::<BTreeSet<_>>().len(), 4);
    assert_eq!(live.iter().flat_map(|alloc| &alloc.grant.cores).collect::<BTreeSet<_>>().len(), 4);
    assert_eq!(live[0].resources_of(&live[0].task_group().tasks[0]).cpu_mhz, 250);
}

#[test]
fn memory_max_applies_only_where_oversubscription_is_on() {
    for (enabled, expected) in [(false, 0), (true, 5000)] {
        let mut lab = Lab::new("a");
        lab.configure(|config| config.memory_oversubscription = enabled);
        lab.run(sized_job("web", "", "", "1", "memory = 100; memory_max = 5000"));
        let alloc = &lab.live("web")[0];
        assert_eq!(alloc.resources_of(&alloc.task_group().tasks[0]).memory_max_mb, expected);
    }
}

#[test]
fn preemption_evicts_the_least_it_can_and_that_comes_back() {
    let mut lab = Lab::new("a,b");
    for (name, priority) in [("middle", 40), ("near", 85), ("low", 10), ("other", 40), ("urgent", 90)] {
        lab.run(sized_job(name, &format!("priority = {priority}"), "", "1", "memory = 450"));
    }
    let low = lab.live("low")[0].id;
    assert_eq!(lab.queued("urgent"), 1);
    lab.configure(|config| config.preemption.service = true);
    assert_eq!(lab.live("urgent")[0].preempted, [low]);
    assert_eq!(lab.state.allocs.get(&low).unwrap().desired, DesiredStatus::Evict);
    assert_eq!(["middle", "near", "low", "other"].map(|name| lab.live(name).len()), [1, 1, 0, 1]);
    lab.stop("urgent");
    assert_eq!(lab.live("low")[0].previous, Some(low));
}

#[test]
fn a_system_job_evicts_by_default_but_only_what_is_well_below_it() {
    let mut lab = Lab::new("a,b");
    lab.run(sized_job("low", "priority = 40", "", "1", "memory = 950"));
    lab.run(sized_job("near", "priority = 41", "", "1", "memory = 950"));
    lab.establish(job("daemon", r#"type = "system""#, "", "1"));
    assert_eq!(["daemon", "low", "near"].map(|job| lab.nodes_of(job)), ["a", "", "b"]);
    assert_eq!((lab.why("daemon").as_str(), lab.deployments("daemon").as_str()), ("memory: 1", "0:successful"));
}

#[test]
fn a_system_job_follows_the_nodes_and_a_sysbatch_job_runs_once_on_each() {
    let mut lab = Lab::new("a role=x,b role=x");
    let picky = constraint("meta.role", "=", "x");
    lab.establish(job("daemon", r#"type = "system""#, &picky, "1"));
    lab.run(job("chore", r#"type = "sysbatch""#, "", "1"));
    lab.report(&lab.live("chore")[0], ClientStatus::Complete, None);
    lab.join("c role=x");
    lab.join("b role=y");
    lab.evaluate("chore");
    assert_eq!([lab.nodes_of("daemon"), lab.nodes_of("chore")], ["a c", "b c"]);
}

#[test]
fn finished_batch_work_is_done_again_only_by_a_new_version() {
    let mut lab = Lab::new("a");
    lab.run(job("report", r#"type = "batch""#, "count = 2", "1"));
    lab.report(&lab.live("report")[0], ClientStatus::Complete, None);
    lab.evaluate("report");
    assert_eq!(lab.versions("report"), "1");
    lab.run(job("report", r#"type = "batch""#, "count = 2", "2"));
    assert_eq!(lab.versions("report"), "2 2");
}

#[test]
fn a_large_job_is_placed_over_several_entries() {
    let mut lab = Lab::new("a size=1000000,b size=1000000");
    let before = lab.state.index;
    lab.run(job("web", "", "count = 9000; ephemeral_disk { size = 1 }", "1"));
    assert_eq!((lab.live("web").len(), lab.state.index - before, lab.open_evals()), (9000, 4, 0));
}

#[test]
fn a_plan_that_has_gone_stale_changes_nothing() {
    let mut lab = Lab::new("a");
    lab.apply(register(sized_job("first", "", "", "1", "memory = 600"))).unwrap();
    let late = lab.plan().unwrap();
    // Another leader's plan takes the room.
    let mut rival = Lab::seeded(1, "a");
    rival.state = lab.state.clone();
    rival.scheduler = Default::default();
    rival.run(sized_job("second", "priority = 90", "", "1", "memory = 600"));
    rival.order(late.clone());
    assert_eq!([rival.nodes_of("first"), rival.nodes_of("second")], ["", "a"]);

    lab.order(late.clone());
    lab.order(late);
    assert_eq!(lab.nodes_of("first"), "a");
}

#[test]
fn a_dry_run_counts_what_would_happen() {
    let mut lab = Lab::new("a");
    lab.establish(job("web", "", "count = 3", "1"));
    lab.apply(register(job("web", "update { max_parallel = 10 }", "count = 11", "2"))).unwrap();
    let run = dry_run(&lab.state, &key("web"), lab.now, &mut lab.rng);
    let updates = &run.updates["g"];
    assert_eq!((updates.place, updates.destructive_update, updates.ignore), (8, 2, 1));
    assert_eq!(run.failed["g"].dimension_exhausted, [("cpu".to_owned(), 1)].into());
}

#[test]
fn a_large_cluster_is_searched_to_its_end_and_packed_tightly() {
    let nodes: Vec<_> = (100..500).map(|it| format!("n{it} rack={} last={}", it % 4, it == 499)).collect();
    let mut lab = Lab::new(&nodes.join(","));
    let used = |lab: &Lab, job| lab.live(job).iter().map(|alloc| alloc.node_id).collect::<BTreeSet<_>>().len();
    lab.run(job("fond", r#"affinity { attribute = "${meta.last}"; value = "true" }"#, "", "1"));
    lab.run(job("small", "", "count = 12", "1"));
    lab.run(job("large", r#"spread { attribute = "${meta.rack}" }"#, "count = 200", "1"));
    lab.run(job("apart", APART, "count = 300", "1"));
    assert_eq!(lab.nodes_of("fond"), "n499");
    assert_eq!(["small", "large", "apart"].map(|job| used(&lab, job)), [12, 52, 300]);
    lab.run(job("filler", "", "count = 4000", "1"));
    assert_eq!(lab.queued("filler"), 513);
}
