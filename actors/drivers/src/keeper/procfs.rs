//! What `/proc` says about processes.

use std::{fs, io};

use rustix::process::Pid;

pub fn boot_id() -> io::Result<String> {
    fs::read_to_string("/proc/sys/kernel/random/boot_id")
}

/// The fields of `/proc/PID/stat` that the keeper needs.
pub struct Stat {
    pub is_zombie: bool,
    /// Both include the children that the process has reaped.
    pub user_ticks: u64,
    pub system_ticks: u64,
    pub start_ticks: u64,
    pub resident_pages: u64,
    /// As `waitpid` would give it, if the process is a zombie.
    pub wait_status: i32,
}

pub fn stat(pid: Pid) -> Option<Stat> {
    let bytes = fs::read(format!("/proc/{}/stat", pid.as_raw_nonzero())).ok()?;
    // The second field is the program's name, which may hold anything.
    let after_name = str::from_utf8(bytes.rsplit(|byte| *byte == b')').next()?).ok()?;
    let fields: Vec<&str> = after_name.split_whitespace().collect();
    let number = |place_in_manual: usize| fields.get(place_in_manual - 3)?.parse::<u64>().ok();
    Some(Stat {
        is_zombie: fields.first() == Some(&"Z"),
        user_ticks: number(14)? + number(16)?,
        system_ticks: number(15)? + number(17)?,
        start_ticks: number(22)?,
        resident_pages: number(24)?,
        wait_status: number(52)? as i32,
    })
}

/// Reads a file that lists pids. Those of another namespace show as zero, and are left out.
pub fn pids_in(path: impl AsRef<std::path::Path>) -> Vec<Pid> {
    let text = fs::read_to_string(path).unwrap_or_default();
    text.split_whitespace().filter_map(|word| Pid::from_raw(word.parse().ok()?)).collect()
}

pub fn children(parent: Pid) -> Vec<Pid> {
    let threads = fs::read_dir(format!("/proc/{}/task", parent.as_raw_nonzero())).into_iter().flatten().flatten();
    threads.flat_map(|thread| pids_in(thread.path().join("children"))).collect()
}

/// A process and all its descendants.
pub fn family(root: Pid) -> Vec<Pid> {
    let mut found = vec![root];
    let mut next = 0;
    while let Some(&parent) = found.get(next) {
        found.extend(children(parent));
        next += 1;
    }
    found
}
