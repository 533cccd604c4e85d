//! A real Consul agent, which keeps nothing across a restart.

use std::fs::File;
use std::net::Ipv4Addr;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use super::agent::own_address;
use super::{Agent, Role, Value, can_run, json, until};

const TOKEN: &str = "the-test-token";

/// It refuses whoever lacks its token.
pub struct Consul {
    address: Ipv4Addr,
    home: TempDir,
    process: Option<Child>,
    http: ureq::Agent,
}

impl Consul {
    /// `None` if Consul is not installed.
    pub fn start() -> Option<Self> {
        can_run(Command::new("consul").arg("--help").output().is_ok(), "consul on PATH").then(|| {
            let http = ureq::Agent::config_builder().proxy(None).build().into();
            let mut consul = Self { address: own_address(), home: tempfile::tempdir().unwrap(), process: None, http };
            consul.restart();
            consul
        })
    }

    pub fn restart(&mut self) {
        self.stop();
        let (config, log) = (self.home.path().join("config.json"), File::create(self.home.path().join("log")).unwrap());
        let settings = json!({
            "node_name": "lab", "bind_addr": self.address, "client_addr": self.address, "disable_update_check": true,
            "connect": {"enabled": false}, "ports": {"serf_wan": -1, "dns": -1, "grpc": -1}, "log_level": "info",
            "acl": {"enabled": true, "default_policy": "deny", "tokens": {"master": TOKEN, "agent": TOKEN}},
        });
        std::fs::write(&config, settings.to_string()).unwrap();
        let mut command = Command::new("consul");
        command.args(["agent", "-dev", "-config-file"]).arg(config).stdin(Stdio::null());
        self.process = Some(command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap());
        until("Consul is up", || self.call("GET", "/v1/catalog/nodes", "").filter(|nodes| nodes[0].is_object()));
    }

    fn stop(&mut self) {
        if let Some(mut process) = self.process.take() {
            _ = process.kill();
            _ = process.wait();
        }
    }

    /// An agent that uses this Consul, and is not started yet.
    pub fn agent(&self, name: &str, role: Role) -> Agent {
        let agent = Agent::new(name, role);
        agent.configure("05-consul", &format!("consul {{ address = \"{}:8500\" token = {TOKEN:?} }}", self.address));
        agent
    }

    fn call(&self, method: &str, path: &str, body: &str) -> Option<Value> {
        let request = ureq::http::Request::builder().method(method).uri(format!("http://{}:8500{path}", self.address));
        let mut reply = self.http.run(request.header("X-Consul-Token", TOKEN).body(body).unwrap()).ok()?;
        Some(serde_json::from_str(&reply.body_mut().read_to_string().ok()?).unwrap_or_default())
    }

    #[track_caller]
    pub fn put(&self, path: &str, body: &str) {
        self.call("PUT", path, body).expect("Consul takes it");
    }

    /// Its `services` or `checks`, in the order of their ids.
    #[track_caller]
    pub fn all(&self, what: &str) -> Vec<Value> {
        let all = self.call("GET", &format!("/v1/agent/{what}"), "").expect("Consul answers");
        all.as_object().unwrap().values().cloned().collect()
    }
}

impl Drop for Consul {
    fn drop(&mut self) {
        self.stop();
    }
}
