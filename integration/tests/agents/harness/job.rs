//! A job of one allocation, whose tasks leave their evidence in files.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use super::{Agent, Value, items, lines, until};

/// Stays alive, and runs its traps at once.
pub const IDLE: &str = "while :; do sleep 600 & wait $!; done";

/// Adds the shell's pid to the file that has its task's name.
pub const UP: &str = "echo $$ >> OUT/$NOMAD_TASK_NAME";

/// It holds no agent, so that a test can restart that.
pub struct Job {
    pub alloc: String,
    out: PathBuf,
}

impl Job {
    /// Runs a group that is never rescheduled. `OUT` in it stands for a folder that any user can write in.
    pub fn run(agent: &Agent, name: &str, kind: &str, group: &str) -> Self {
        let out = agent.path(&format!("out-{name}"));
        fs::create_dir(&out).unwrap();
        fs::set_permissions(&out, Permissions::from_mode(0o777)).unwrap();
        let group = group.replace("OUT", out.to_str().unwrap());
        agent.submit(&format!(
            "job \"{name}\" {{\n type = \"{kind}\"\n group \"g\" {{\n reschedule {{\n attempts = 0\n unlimited = false\n }}\n\
             {group}\n }}\n}}"
        ));
        let placed = || Some(agent.get(&format!("/v1/job/{name}/allocations"))[0]["ID"].as_str()?.to_owned());
        Self { alloc: until("the job is placed", placed), out }
    }

    pub fn touch(&self, file: &str) {
        fs::write(self.out.join(file), "").unwrap();
    }

    /// Waits until a file has at least `count` lines, and gives them all.
    #[track_caller]
    pub fn lines(&self, file: &str, count: usize) -> Vec<String> {
        until(&format!("{file} has {count} lines"), || {
            Some(lines(&self.out.join(file))).filter(|all| all.len() >= count)
        })
    }

    /// The pid that a task's run with this number, from 1, has left with [`UP`].
    #[track_caller]
    pub fn pid(&self, task: &str, run: usize) -> u32 {
        self.lines(task, run)[run - 1].parse().unwrap()
    }

    /// Waits for a client status, and gives the allocation.
    #[track_caller]
    pub fn is(&self, agent: &Agent, status: &str) -> Value {
        until(&format!("the allocation is {status}"), || {
            let alloc = agent.call("GET", &format!("/v1/allocation/{}", self.alloc), Value::Null).1;
            let has_ended = ["complete", "failed"].iter().any(|end| alloc["ClientStatus"] == *end && *end != status);
            assert!(!has_ended, "it has ended: {:#}", alloc["TaskStates"]);
            (alloc["ClientStatus"] == status).then_some(alloc)
        })
    }

    /// Waits for an event whose message holds `words`.
    #[track_caller]
    pub fn event(&self, agent: &Agent, task: &str, words: &str) -> Value {
        until(&format!("an event says {words:?}"), || {
            let alloc = agent.get(&format!("/v1/allocation/{}", self.alloc));
            let says = |event: &&Value| event["DisplayMessage"].as_str().is_some_and(|text| text.contains(words));
            items(&alloc["TaskStates"][task]["Events"]).iter().find(says).cloned()
        })
    }

    pub fn stdout(&self, agent: &Agent, task: &str) -> String {
        agent.say(&["alloc", "logs", "-task", task, &self.alloc])
    }
}

pub fn is_alive(pid: u32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}
