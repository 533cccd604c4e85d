//! Tasks outlive their agent, their keeper and their agent's program; their descendants do not outlive them.

use std::fs;

use crate::harness::*;

const NO_RESTART: &str = "restart {\n attempts = 0\n mode = \"fail\"\n}";
const QUICK_RESTART: &str = "restart {\n attempts = 9\n delay = \"10ms\"\n}";

fn once_told(word: &str) -> String {
    format!("until [ -e OUT/{word} ]; do sleep 0.05; done")
}

fn parent(pid: u32) -> u32 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    status.lines().find_map(|line| line.strip_prefix("PPid:")).unwrap().trim().parse().unwrap()
}

fn kill(pid: u32) {
    signal(pid, Signal::SIGKILL);
    until("the process is gone", || (!is_alive(pid)).then_some(()));
}

fn numbers(last: u32) -> String {
    (1..=last).map(|number| format!("{number}\n")).collect()
}

#[test]
fn output_and_the_exit_code_wait_for_an_agent_that_was_killed() {
    let mut agent = Agent::new("agent", Role::Both);
    // Longer than a socket's address can be.
    agent.configure("50-data", &format!("data_dir = {:?}", agent.path("data").join("long".repeat(40))));
    agent.start();
    let script = format!("{UP}; {}; seq 50000; exit 7", once_told("go"));
    let job = Job::run(&agent, "work", "batch", &shell_task("t", &script, NO_RESTART));
    let task = job.pid("t", 1);
    let keeper = parent(task);

    agent.stop(Signal::SIGKILL);
    job.touch("go");
    until("the keeper leaves, with no task and no agent", || (!is_alive(keeper)).then_some(()));
    agent.start();

    job.is(&agent, "failed");
    assert_eq!(job.event(&agent, "t", "Exit Code")["ExitCode"], 7);
    assert!(job.stdout(&agent, "t") == numbers(50000));
    assert_eq!(job.lines("t", 1).len(), 1, "it ran twice");
}

#[test]
fn a_task_survives_its_keeper_and_can_still_be_logged_and_stopped() {
    let agent = Agent::ready();
    let script = format!("sleep 600 & echo $! > OUT/child; {UP}; seq 10; {}; seq 11 50000; {IDLE}", once_told("go"));
    let job = Job::run(&agent, "work", "service", &shell_task("t", &script, ""));
    let (task, child) = (job.pid("t", 1), job.pid("child", 1));
    job.is(&agent, "running");
    let keeper = parent(task);

    for meant_for_the_agent in [Signal::SIGHUP, Signal::SIGINT, Signal::SIGTERM] {
        signal(keeper, meant_for_the_agent);
    }
    agent.say(&["alloc", "exec", &job.alloc, "true"]);
    assert!(is_alive(keeper));
    kill(keeper);
    job.touch("go");

    until("no line is lost", || (job.stdout(&agent, "t") == numbers(50000)).then_some(()));
    assert_eq!(job.is(&agent, "running")["TaskStates"]["t"]["Restarts"], 0);
    agent.delete("/v1/job/work");
    job.is(&agent, "complete");
    // Without cgroups, a keeper cannot know the descendants of a task that it did not start.
    assert!(!is_alive(task) && (!is_root() || !is_alive(child)));
}

#[test]
fn the_program_can_be_replaced_under_running_tasks() {
    let mut agent = Agent::new("agent", Role::Both);
    let (built, program) = (agent.program[0].clone(), agent.path("troupe"));
    let install = || {
        _ = fs::remove_file(&program);
        // A copy that this process wrote could still be open in a fork of another test, and could not be run.
        assert!(std::process::Command::new("cp").arg(&built).arg(&program).status().unwrap().success());
    };
    install();
    agent.program = vec![program.display().to_string()];
    agent.start();
    install();
    let job = Job::run(&agent, "work", "service", &(shell_task("t", &format!("{UP}; {IDLE}"), "") + QUICK_RESTART));
    let task = job.pid("t", 1);

    agent.stop(Signal::SIGTERM);
    agent.start();

    assert_eq!(job.is(&agent, "running")["TaskStates"]["t"]["Restarts"], 0);
    kill(task);
    assert!(is_alive(job.pid("t", 2)));
}

#[test]
fn a_task_found_dead_starts_again_only_once_the_servers_agree() {
    let Cluster { mut clients, mut servers } = Cluster::start(1, 1, "");
    let (client, server) = (&mut clients[0], &mut servers[0]);
    let job = Job::run(client, "work", "service", &(shell_task("t", &format!("{UP}; {IDLE}"), "") + QUICK_RESTART));
    job.is(client, "running");

    server.stop(Signal::SIGKILL);
    kill(job.pid("t", 1));
    let second = job.pid("t", 2);
    client.stop(Signal::SIGKILL);
    kill(parent(second));
    kill(second);
    client.spawn();

    let task = format!("/v1/agent/supervisors?path=/agent/client/alloc:{}/task:t", job.alloc);
    until("the task has an actor", || (client.call("GET", &task, Value::Null).0 == 200).then_some(()));
    std::thread::sleep(std::time::Duration::from_millis(500));
    assert_eq!(job.lines("t", 2).len(), 2);
    server.start();
    assert!(is_alive(job.pid("t", 3)));
}

/// A task leaves a daemon behind at each of its crashes, and so does a script check.
fn assert_no_descendant_lives_on(agent: &Agent) {
    let daemon = |file| format!("(setsid sleep 600 >/dev/null 2>&1 & echo $! >> OUT/{file})");
    let check = format!(
        "service {{\n provider = \"nomad\"\n check {{\n type = \"script\"\n command = \"/bin/sh\"\n args = [\"-c\", {:?}]\n\
         interval = \"1s\"\n timeout = \"30s\"\n }}\n}}",
        daemon("of-check")
    );
    let task = shell_task("t", &format!("{}; {UP}; {IDLE}", daemon("of-task")), &check);
    let job = Job::run(agent, "leaky", "service", &(task + QUICK_RESTART));
    job.lines("of-check", 2);
    assert!(!is_alive(job.pid("of-check", 1)) && is_alive(job.pid("of-task", 1)));

    kill(job.pid("t", 1));
    job.pid("t", 2);
    assert!(!is_alive(job.pid("of-task", 1)) && is_alive(job.pid("of-task", 2)));
    agent.delete("/v1/job/leaky");
    job.is(agent, "complete");
    until_equal(|| agent.task_processes(), [0; 0]);
}

#[test]
fn descendants_end_with_their_task() {
    assert_no_descendant_lives_on(&Agent::ready());
}

#[test]
fn an_agent_without_root_runs_raw_exec_and_says_why_not_exec() {
    let mut agent = Agent::new("agent", Role::Both);
    if nix::unistd::geteuid().is_root() {
        fs::create_dir(agent.path("data")).unwrap();
        std::os::unix::fs::chown(agent.path("data"), Some(65534), Some(65534)).unwrap();
        // It keeps the right to read, since the program may have been built where only root can look.
        let as_nobody = "setpriv --reuid=65534 --regid=65534 --clear-groups --inh-caps=+dac_read_search \
                         --ambient-caps=+dac_read_search";
        agent.program.splice(..0, as_nobody.split_whitespace().map(str::to_owned));
    }
    agent.start();

    let drivers = &agent.get("/v1/nodes")[0]["Drivers"];
    assert_eq!(drivers["exec"]["Healthy"], false);
    assert!(drivers["exec"]["HealthDescription"].as_str().unwrap().contains("root"));
    assert_no_descendant_lives_on(&agent);
}
