//! Agents of either product, with the same config.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::json;

use crate::api::Api;
use crate::trial::{PATIENCE, Trial, until};

/// It lifts limits that would hold either product back, and keeps Nomad from looking for clouds and other programs.
const CONFIG: &str = r#"
log_level            = "WARN"
disable_update_check = true
limits {
  http_max_conns_per_client = 0
  rpc_max_conns_per_client  = 0
}
consul {
  auto_advertise   = false
  server_auto_join = false
  client_auto_join = false
}
server {
  min_heartbeat_ttl = "1h"
  event_buffer_size = 10000
}
client {
  network_interface       = "lo"
  cpu_total_compute       = 1000000
  memory_total_mb         = 1000000
  gc_max_allocs           = 100000
  gc_disk_usage_threshold = 99
  options {
    "fingerprint.denylist" = "env_aws,env_azure,env_digitalocean,env_gce,consul,vault"
    "driver.allowlist"     = "raw_exec"
  }
}
plugin "raw_exec" {
  config {
    enabled = true
  }
}
"#;

/// Nomad's client sometimes starts before its own server, and then waits half a minute. Such a start is not counted.
const FAIR_START: Duration = Duration::from_secs(5);

pub struct Agent {
    pub api: Api,
    pub rpc_address: String,
    home: PathBuf,
    command: Command,
    process: Child,
}

fn rpc_address(number: u16) -> String {
    format!("127.0.0.1:{}", 4647 + 10 * number)
}

impl Agent {
    /// `role` is that of its certificate.
    fn spawn(trial: &Trial, number: u16, role: &str, hcl: &str) -> Result<Self> {
        let (home, port) = (trial.home.join(format!("agent{number}")), 4646 + 10 * number);
        let file = |name: &str| trial.home.join(name).display().to_string();
        let security = format!(
            "acl {{ enabled = true }}\n tls {{ http = true rpc = true ca_file = {:?} cert_file = {:?} key_file = {:?} }}",
            file("nomad-agent-ca.pem"),
            file(&format!("global-{role}-nomad.pem")),
            file(&format!("global-{role}-nomad-key.pem")),
        );
        let own = format!(
            "name = \"agent{number}\"\n data_dir = {:?}\n bind_addr = \"127.0.0.1\"\n\
             ports {{ http = {port} rpc = {} serf = {} }}\n\
             advertise {{ http = \"127.0.0.1\" rpc = \"127.0.0.1\" serf = \"127.0.0.1\" }}\n{}",
            home.join("data"),
            port + 1,
            port + 2,
            if trial.is_secure { &security } else { "" },
        );
        fs::create_dir_all(home.join("config"))?;
        for (name, text) in [("1.hcl", CONFIG), ("2.hcl", &own), ("3.hcl", hcl)] {
            fs::write(home.join("config").join(name), text)?;
        }
        let (mut command, log) = (Command::new(&trial.product.binary), File::create(home.join("log"))?);
        command.arg("agent").stdout(log.try_clone()?).stderr(log);
        for config in trial.extra_config.iter().chain([&home.join("config")]) {
            command.arg("-config").arg(config);
        }
        let api = Api::new(port, trial.is_secure.then(|| trial.home.join("nomad-agent-ca.pem")))?;
        Ok(Self { api, rpc_address: rpc_address(number), home, process: command.spawn()?, command })
    }

    /// Servers that all vote, the leader first.
    pub fn servers(trial: &Trial, count: u16) -> Result<Vec<Self>> {
        let serf = json!((0..count).map(|number| format!("127.0.0.1:{}", 4648 + 10 * number)).collect::<Vec<_>>());
        let hcl = format!(
            "server {{ enabled = true bootstrap_expect = {count} server_join {{ retry_join = {serf} retry_interval = \"200ms\" }} }}"
        );
        let mut servers =
            (0..count).map(|number| Self::spawn(trial, number, "server", &hcl)).collect::<Result<Vec<_>>>()?;
        servers.iter().try_for_each(|server| server.await_health(PATIENCE))?;
        let token = servers[0].api.bootstrap(trial.is_secure)?;
        servers.iter_mut().for_each(|server| server.api.token.clone_from(&token));
        Self::settle(&mut servers).map(|()| servers)
    }

    /// Waits until all vote, and puts the leader first.
    pub fn settle(servers: &mut [Self]) -> Result<()> {
        let votes = || -> Result<usize> {
            let peers = servers[0].api.get("/v1/operator/raft/configuration")?;
            Ok(peers["Servers"].as_array().context("no servers")?.iter().filter(|it| it["Voter"] == true).count())
        };
        until("all servers vote", PATIENCE, || votes().is_ok_and(|votes| votes == servers.len()))?;
        let leader = servers[0].api.get("/v1/status/leader")?;
        servers.sort_by_key(|server| leader != *server.rpc_address);
        Ok(())
    }

    pub fn server(trial: &Trial) -> Result<Self> {
        Ok(Self::servers(trial, 1)?.remove(0))
    }

    /// A server and client in one, ready for tasks.
    pub fn node(trial: &Trial) -> Result<Self> {
        let mut agent = Self::spawn(
            trial,
            0,
            "server",
            "server { enabled = true bootstrap_expect = 1 }\n client { enabled = true }",
        )?;
        until("there is a leader", PATIENCE, || agent.api.get("/v1/agent/health?type=server").is_ok())?;
        agent.api.token = agent.api.bootstrap(trial.is_secure)?;
        agent.restart().map(|_| agent)
    }

    pub fn client_of(trial: &Trial, server: &Self) -> Result<Self> {
        let hcl = format!("client {{ enabled = true servers = [{:?}] }}", server.rpc_address);
        let mut agent = Self::spawn(trial, 9, "client", &hcl)?;
        agent.api.token.clone_from(&server.api.token);
        agent.await_health(PATIENCE).map(|()| agent)
    }

    fn await_health(&self, patience: Duration) -> Result<()> {
        let waited = until("the agent is healthy", patience, || self.api.get("/v1/agent/health").is_ok());
        waited.with_context(|| fs::read_to_string(self.home.join("log")).unwrap_or_default())
    }

    pub fn kill(&mut self) -> Result<()> {
        self.process.kill()?;
        Ok(self.process.wait().map(drop)?)
    }

    /// Gives the time from the new process's start until the agent is healthy.
    pub fn restart(&mut self) -> Result<Duration> {
        let mut attempt = |patience| {
            self.kill()?;
            let began = Instant::now();
            self.process = self.command.spawn()?;
            self.await_health(patience).map(|()| began.elapsed())
        };
        (0..10).find_map(|_| attempt(FAIR_START).ok()).map_or_else(|| attempt(PATIENCE), Ok)
    }
}
