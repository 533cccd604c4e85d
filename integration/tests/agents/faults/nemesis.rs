//! Inflicts one fault, sees that the cluster goes on meanwhile if it can, and mends it as an operator would.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::load::Load;
use super::volume::Volume;
use crate::harness::*;

const SERVERS: usize = 3;
const CLIENTS: usize = 2;

#[derive(Debug, Clone, Copy)]
pub enum Target {
    Leader,
    AnyServer,
    AnyClient,
}

#[derive(Debug, Clone, Copy)]
pub enum Partition {
    Whole,
    /// It is heard, and hears nothing.
    Deaf,
    /// From one server only.
    Partial,
    Lossy,
}

#[derive(Debug, Clone, Copy)]
pub enum Damage {
    /// The beginning of a write that was never finished.
    TornWrite,
    CutShort,
    ChangedByte,
}

#[derive(Debug, Clone, Copy)]
pub enum Fault {
    Partition(Partition, Target),
    Kill(Target),
    Pause(Target),
    FullDisk(Target),
    FailedSync(Target),
    Damage(Damage, Target),
    DamagedKey,
    /// All servers lose their power at once.
    Blackout,
}

pub const FAULTS: [Fault; 21] = {
    use Target::*;
    [
        Fault::Partition(Partition::Whole, Leader),
        Fault::Partition(Partition::Whole, AnyClient),
        Fault::Partition(Partition::Deaf, Leader),
        Fault::Partition(Partition::Partial, Leader),
        Fault::Partition(Partition::Lossy, AnyServer),
        Fault::Kill(Leader),
        Fault::Kill(AnyServer),
        Fault::Kill(AnyClient),
        Fault::Pause(Leader),
        Fault::Pause(AnyClient),
        Fault::FullDisk(AnyServer),
        Fault::FullDisk(AnyClient),
        Fault::FailedSync(AnyServer),
        Fault::FailedSync(AnyClient),
        Fault::Damage(Damage::TornWrite, AnyServer),
        Fault::Damage(Damage::CutShort, AnyServer),
        Fault::Damage(Damage::CutShort, AnyClient),
        Fault::Damage(Damage::ChangedByte, AnyServer),
        Fault::Damage(Damage::ChangedByte, AnyClient),
        Fault::DamagedKey,
        Fault::Blackout,
    ]
};

pub struct Nemesis {
    pub cluster: Cluster,
    /// The servers', and then the clients'.
    machines: Vec<(Host, Volume)>,
    rng: StdRng,
}

impl Nemesis {
    pub fn assemble(seed: u64) -> Self {
        keep_mounts_private();
        let (mut lan, mut machines) = (Lan::enter(), Vec::new());
        let mut agent = |name: String, role| {
            let host = lan.host();
            let agent = Agent::on(&host, &name, role);
            machines.push((host, Volume::of(&agent)));
            agent
        };
        let servers = (0..SERVERS).map(|number| agent(format!("server{number}"), Role::Server)).collect();
        let clients = (0..CLIENTS).map(|number| agent(format!("client{number}"), Role::Client)).collect();
        let hcl = "server { raft_snapshot_threshold = 200 raft_snapshot_interval = \"100ms\" raft_trailing_logs = 20 }\n\
                   autopilot { server_stabilization_time = \"200ms\" last_contact_threshold = \"1s\" }\n\
                   client { disk_total_mb = 10000 }";
        Self { cluster: Cluster::of(servers, clients, hcl), machines, rng: StdRng::seed_from_u64(seed) }
    }

    /// Says what happened.
    pub fn inflict(&mut self, fault: Fault, load: &Load) -> String {
        let victim = match fault {
            Fault::DamagedKey | Fault::Blackout => self.rng.random_range(0..SERVERS),
            Fault::Partition(_, target)
            | Fault::Kill(target)
            | Fault::Pause(target)
            | Fault::FullDisk(target)
            | Fault::FailedSync(target)
            | Fault::Damage(_, target) => match target {
                Target::Leader => self.cluster.leader(),
                Target::AnyServer => self.rng.random_range(0..SERVERS),
                Target::AnyClient => self.rng.random_range(SERVERS..SERVERS + CLIENTS),
            },
        };
        let pause = Duration::from_millis(self.rng.random_range(0..1500));
        let endure = || (load.goes_on(), std::thread::sleep(pause)).0;
        let mut story = self.agent(victim).name.clone();
        match fault {
            Fault::Partition(partition, _) => {
                self.partition(victim, partition);
                endure();
                self.machines.iter().for_each(|(host, _)| host.heal());
            }
            Fault::Kill(_) => {
                self.agent(victim).stop(Signal::SIGKILL);
                endure();
                self.agent(victim).start();
            }
            Fault::Pause(_) => {
                signal(self.agent(victim).pid(), Signal::SIGSTOP);
                endure();
                signal(self.agent(victim).pid(), Signal::SIGCONT);
            }
            Fault::FullDisk(_) if victim < SERVERS => self.fill_server(victim, endure),
            Fault::FullDisk(_) => self.fill_client(victim, endure),
            Fault::FailedSync(_) => self.fail_syncs(victim, endure),
            Fault::Damage(damage, _) => story += &self.damage(victim, damage, endure),
            Fault::DamagedKey => self.damage_key(victim),
            Fault::Blackout => story = self.black_out(),
        }
        self.await_recovery();
        load.goes_on();
        story
    }

    fn agent(&mut self, number: usize) -> &mut Agent {
        self.cluster.servers.iter_mut().chain(&mut self.cluster.clients).nth(number).unwrap()
    }

    fn partition(&self, victim: usize, partition: Partition) {
        let host = &self.machines[victim].0;
        for (number, (other, _)) in self.machines.iter().enumerate().filter(|&(number, _)| number != victim) {
            let (inward, outward) = match partition {
                Partition::Partial if number != (victim + 1) % SERVERS => continue,
                Partition::Whole | Partition::Partial => (100, 100),
                Partition::Deaf => (100, 0),
                Partition::Lossy => (20, 20),
            };
            host.lose_packets_from(other, inward);
            if outward > 0 {
                other.lose_packets_from(host, outward);
            }
        }
    }

    fn fill_server(&mut self, victim: usize, endure: impl Fn()) {
        // It may have room set aside, or free some of its own.
        let ballast = json!({"Items": {"ballast": "x".repeat(60_000)}});
        until("the server stops", || {
            self.machines[victim].1.fill();
            self.agent((victim + 1) % SERVERS).call("PUT", "/v1/var/ballast", ballast.clone());
            (!self.agent(victim).is_running()).then_some(())
        });
        self.assert_gave_up(victim);
        endure();
        self.machines[victim].1.make_room();
        self.agent(victim).start();
    }

    /// A client waits for room.
    fn fill_client(&mut self, victim: usize, endure: impl Fn()) {
        let set = |client: &Agent, ballast: Value| {
            client.call("PUT", "/v1/client/metadata", json!({"Meta": {"ballast": ballast}})).0 == 200
        };
        until("the client cannot write", || {
            self.machines[victim].1.fill();
            (!set(self.agent(victim), "x".repeat(60_000).into())).then_some(())
        });
        self.nudge_task(victim);
        endure();
        self.machines[victim].1.make_room();
        until("the client can write again", || set(self.agent(victim), Value::Null).then_some(()));
    }

    fn fail_syncs(&mut self, victim: usize, endure: impl Fn()) {
        let mut tracer = Command::new("strace");
        tracer.args(["-qq", "-f", "-e", "trace=fsync,fdatasync", "-e", "inject=fsync,fdatasync:error=EIO", "-p"]);
        let mut tracer = tracer.arg(self.agent(victim).pid().to_string()).stderr(Stdio::null()).spawn().unwrap();
        until("the agent stops", || {
            self.nudge_task(victim);
            (!self.agent(victim).is_running()).then_some(())
        });
        tracer.wait().unwrap();
        self.assert_gave_up(victim);
        endure();
        self.agent(victim).start();
    }

    /// Gives a client something to write.
    fn nudge_task(&mut self, number: usize) {
        let agent = self.agent(number);
        for alloc in fs::read_dir(agent.path("data/alloc")).into_iter().flatten().flatten() {
            let path = format!("/v1/client/allocation/{}/signal", alloc.file_name().display());
            agent.call("PUT", &path, json!({"Signal": "SIGCONT"}));
        }
    }

    fn damage(&mut self, victim: usize, damage: Damage, endure: impl Fn()) -> String {
        self.agent(victim).stop(Signal::SIGKILL);
        let folder = self.agent(victim).path(if victim < SERVERS { "data/server/raft/db" } else { "data/client/db" });
        let backup = self.agent(victim).path("backup");
        _ = fs::remove_dir_all(&backup);
        run(Command::new("cp").arg("-a").args([&folder, &backup]));
        let file = choose_file(&folder, damage, &mut self.rng);
        spoil(&file, damage, &mut self.rng);
        let file = file.file_name().unwrap().display();
        endure();

        let agent = self.agent(victim);
        agent.spawn();
        let has_started = until("the agent starts or stops", || match agent.is_running() {
            true => (agent.call("GET", "/v1/agent/health", Value::Null).0 == 200).then_some(true),
            false => Some(false),
        });
        if has_started {
            return format!(", {file}: it had lost nothing");
        }
        assert!(!matches!(damage, Damage::TornWrite), "a write that was never acknowledged must not matter");
        self.assert_gave_up(victim);
        let agent = self.agent(victim);
        if victim < SERVERS {
            fs::remove_dir_all(agent.path("data/server")).unwrap();
        } else {
            // To do as it says would end its task.
            fs::remove_dir_all(&folder).unwrap();
            run(Command::new("cp").arg("-a").args([&backup, &folder]));
            run(Command::new("sync").arg("--file-system").arg(&folder));
        }
        agent.start();
        format!(", {file}: it stopped, and said how to recover")
    }

    fn damage_key(&mut self, victim: usize) {
        let folder = self.agent(victim).path("data/server/keystore");
        let is_key = |file: &PathBuf| file.extension().is_some_and(|extension| extension == "key");
        let file = until("it has the key", || fs::read_dir(&folder).ok()?.flatten().map(|it| it.path()).find(is_key));
        self.agent(victim).stop(Signal::SIGKILL);
        spoil(&file, Damage::ChangedByte, &mut self.rng);
        self.agent(victim).start();
        self.agent(victim).put("/v1/var/sealed", json!({"Items": {"a": "b"}}));
        self.agent((victim + 1) % SERVERS).get("/v1/var/sealed");
    }

    fn black_out(&mut self) -> String {
        let volumes = || self.machines[..SERVERS].iter().map(|(_, volume)| volume);
        self.cluster.servers.iter().for_each(|server| signal(server.pid(), Signal::SIGSTOP));
        volumes().for_each(Volume::cut_power);
        self.cluster.servers.iter_mut().for_each(|server| _ = server.stop(Signal::SIGKILL));
        volumes().for_each(Volume::restore_power);
        self.cluster.servers.iter_mut().for_each(Agent::spawn);
        "all servers".to_owned()
    }

    fn assert_gave_up(&mut self, number: usize) {
        let agent = self.agent(number);
        let (status, log) = (agent.wait(), agent.log());
        let last_words = log.lines().last().unwrap_or_default();
        assert!(status.code() == Some(1) && last_words.contains("and start again"), "{status}: {last_words}");
    }

    fn await_recovery(&mut self) {
        (0..SERVERS + CLIENTS).for_each(|number| self.agent(number).await_health());
        let servers = &self.cluster.servers;
        let ids: Vec<_> = servers.iter().map(|server| lines(&server.path("data/server/node-id")).remove(0)).collect();
        until("all servers are healthy voters", || {
            let health = servers[0].call("GET", "/v1/operator/autopilot/health", Value::Null).1;
            let votes = |id: &String| items(&health["Voters"]).contains(&json!(id));
            (health["Healthy"] == true && ids.iter().all(votes)).then_some(())
        });
    }
}

/// One of those that hold a database's contents.
fn choose_file(folder: &Path, damage: Damage, rng: &mut StdRng) -> PathBuf {
    let mut files: Vec<_> = fs::read_dir(folder).unwrap().flatten().map(|entry| entry.path()).collect();
    files.sort();
    let is = |file: &Path, kind: &str| file.file_name().unwrap().to_string_lossy().contains(kind);
    let newest_log = files.iter().rfind(|file| is(file, ".log")).unwrap().clone();
    files.retain(|file| [".log", ".sst", "MANIFEST", "CURRENT"].iter().any(|kind| is(file, kind)));
    files.retain(|file| file.metadata().unwrap().len() > 0);
    if matches!(damage, Damage::TornWrite) { newest_log } else { files.choose(rng).unwrap().clone() }
}

fn spoil(file: &Path, damage: Damage, rng: &mut StdRng) {
    let mut bytes = fs::read(file).unwrap();
    let place = rng.random_range(0..bytes.len().max(1));
    match damage {
        // A record's checksum, and half of its length.
        Damage::TornWrite => bytes.extend(rng.random::<[u8; 5]>()),
        Damage::CutShort => bytes.truncate(place),
        Damage::ChangedByte => bytes[place] ^= rng.random_range(1..=u8::MAX),
    }
    fs::write(file, bytes).unwrap();
    fs::File::open(file).unwrap().sync_all().unwrap();
}
