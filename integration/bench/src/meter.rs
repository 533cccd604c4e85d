//! What a product uses: its agents and helpers, which all run its binary, and not the tasks.

use std::fs;
use std::net::UdpSocket;
use std::time::Duration;

use anyhow::Result;
use nix::time::{clock_getcpuclockid, clock_gettime};
use nix::unistd::Pid;

use crate::trial::{PATIENCE, Product, until};

impl Product {
    fn processes(&self) -> impl Iterator<Item = i32> {
        let pids = fs::read_dir("/proc").into_iter().flatten().flatten();
        let is_ours = |pid: &i32| {
            let is_a_simulator =
                fs::read_to_string(format!("/proc/{pid}/cmdline")).is_ok_and(|it| it.contains("simulate"));
            fs::read_link(format!("/proc/{pid}/exe")).is_ok_and(|binary| binary == self.binary) && !is_a_simulator
        };
        pids.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).filter(is_ours)
    }

    fn cpu(&self) -> Duration {
        let of = |pid| clock_getcpuclockid(Pid::from_raw(pid)).and_then(clock_gettime).map(Duration::from);
        self.processes().flat_map(of).sum()
    }

    pub fn cpu_during<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<(Duration, T)> {
        let before = self.cpu();
        work().map(|result| (self.cpu().saturating_sub(before), result))
    }

    fn cpu_in(&self, pause: Duration) -> Duration {
        let before = self.cpu();
        std::thread::sleep(pause);
        self.cpu().saturating_sub(before)
    }

    /// Milliseconds of CPU a second, over the next few.
    pub fn cpu_at_rest(&self) -> f64 {
        let pause = Duration::from_secs(4);
        self.cpu_in(pause).div_duration_f64(pause) * 1e3
    }

    /// Waits until what was asked for before has been worked off.
    pub fn await_rest(&self) -> Result<()> {
        let pause = Duration::from_millis(500);
        until("the agents are at rest", PATIENCE, || self.cpu_in(pause) < pause / 4)
    }

    /// Proportional set size, in megabytes.
    pub fn memory(&self) -> f64 {
        let kilobytes = |pid| {
            let rollup = fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).ok()?;
            rollup.lines().find_map(|line| line.strip_prefix("Pss:")?.trim_end_matches("kB").trim().parse::<f64>().ok())
        };
        self.processes().filter_map(kilobytes).sum::<f64>() / 1024.0
    }
}

/// Hears from tasks that they run, so that no figure rests on the API's word for it.
pub struct Doorbell(UdpSocket);

impl Doorbell {
    pub fn new() -> Result<Self> {
        let socket = UdpSocket::bind("127.0.0.1:0")?;
        socket.set_read_timeout(Some(PATIENCE))?;
        nix::sys::socket::setsockopt(&socket, nix::sys::socket::sockopt::RcvBufForce, &(32 << 20))?;
        Ok(Self(socket))
    }

    /// A script that rings, and then goes on with `rest`.
    pub fn script(&self, rest: &str) -> Result<String> {
        Ok(format!("echo > /dev/udp/127.0.0.1/{}; {rest}", self.0.local_addr()?.port()))
    }

    pub fn hear(&self, rings: usize) -> Result<()> {
        Ok((0..rings).try_for_each(|_| self.0.recv(&mut [0; 8]).map(drop))?)
    }
}
