//! `setup cluster`: a folder for each host, from which it runs with mutual TLS and ACLs.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder};
use std::net::{IpAddr, SocketAddr};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::files::write_new;
use crate::tls::issue::{self, Pair};
use crate::tls::{CA_DAYS, CERT_DAYS};

const UNIT: &str = include_str!("../packaging/troupe.service");
/// As the unit has them.
const PROGRAM: &str = "/usr/bin/troupe";
const CONFIG_DIR: &str = "/etc/troupe";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write certificates, a config and a systemd unit for each host. Run it again to renew them, or to add hosts
    Cluster(Cluster),
}

#[derive(clap::Args)]
pub struct Cluster {
    /// The address or name of a server. May be repeated, or hold several with commas between
    #[arg(long = "server", required = true, value_delimiter = ',', value_parser = host)]
    servers: Vec<String>,
    /// The same, of a client. A host may be both
    #[arg(long = "client", value_delimiter = ',', value_parser = host)]
    clients: Vec<String>,
    /// The folder to write in
    #[arg(long, default_value = "troupe-cluster")]
    out: PathBuf,
    /// The hosts' datacenter
    #[arg(long, default_value = "dc1", value_parser = word)]
    datacenter: String,
    /// Where each host is to have its folder
    #[arg(long, default_value = CONFIG_DIR, value_parser = place)]
    config_dir: String,
    /// Where each host is to keep its data
    #[arg(long, default_value = "/var/lib/troupe", value_parser = place)]
    data_dir: String,
    /// Where each host has this program
    #[arg(long, default_value = PROGRAM, value_parser = place)]
    program: String,
}

/// These are written into HCL, a unit and shell commands as they are, so they hold nothing that any of those reads.
fn is_plain(text: &str, signs: &str) -> bool {
    !text.is_empty() && text.chars().all(|letter| letter.is_ascii_alphanumeric() || signs.contains(letter))
}

fn word(text: &str) -> Result<String, &'static str> {
    is_plain(text, "-_").then(|| text.to_owned()).ok_or("use only letters, digits, - and _")
}

fn place(text: &str) -> Result<String, &'static str> {
    let is_good = text.starts_with('/') && is_plain(text, "/-_.+@");
    is_good.then(|| text.trim_end_matches('/').to_owned()).ok_or("it must be an absolute path with no spaces")
}

fn host(text: &str) -> Result<String, &'static str> {
    let text = text.trim();
    let is_name =
        text.split('.').all(|label| is_plain(label, "-")) && text.contains(char::is_alphabetic) && text != "ca";
    match text.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) if address.is_unspecified() => Err("others must be able to reach it"),
        Ok(address) => Ok(address.to_string()),
        Err(_) if is_name => Ok(text.to_lowercase()),
        Err(_) => Err("it must be an IP address or a DNS name, with no port"),
    }
}

fn with_port(host: &str, port: u16) -> String {
    host.parse().map_or_else(|_| format!("{host}:{port}"), |address| SocketAddr::new(address, port).to_string())
}

impl Command {
    pub fn run(self, region: &str) -> Result<()> {
        let Self::Cluster(cluster) = self;
        cluster.write(&word(region).map_err(anyhow::Error::msg).context("-region")?)
    }
}

impl Cluster {
    fn write(&self, region: &str) -> Result<()> {
        ensure!(BTreeSet::from_iter(&self.servers).len() == self.servers.len(), "a server is named twice");
        let authority = self.authority()?;
        for host in self.servers.iter().chain(&self.clients).collect::<BTreeSet<_>>() {
            let (folder, role) = (self.out.join(host), if self.servers.contains(host) { "server" } else { "client" });
            let certificates = folder.join("tls");
            make(&certificates, 0o755)?;
            for name in ["ca.pem", "agent.pem", "agent-key.pem"] {
                _ = fs::remove_file(certificates.join(name));
            }
            write_new(&certificates.join("ca.pem"), &authority.certificate, 0o644)?;
            authority.issue(role, region, [host.clone()], CERT_DAYS)?.save(&certificates, "agent")?;
            let unit = UNIT.replace(PROGRAM, &self.program).replace(CONFIG_DIR, &self.config_dir);
            // The operator may have edited these.
            for (file, text) in
                [(folder.join("troupe.hcl"), self.config(host, region)), (folder.join("troupe.service"), unit)]
            {
                if !file.exists() {
                    write_new(&file, &text, 0o644)?;
                }
            }
        }
        print!("{}", self.next_steps());
        Ok(())
    }

    fn authority(&self) -> Result<Pair> {
        let folder = self.out.join("ca");
        if folder.join("ca.pem").exists() {
            return Pair::read(&folder.join("ca.pem"), &folder.join("ca-key.pem"));
        }
        make(&folder, 0o700)?;
        // Each has a name of its own, so that two can be trusted side by side while one replaces the other.
        let name = format!("Troupe Agent CA {:08x}", crate::show::now().0 as u32);
        let authority = issue::authority(Default::default(), &name, CA_DAYS, None)?;
        authority.save(&folder, "ca").map(|()| authority)
    }

    fn config(&self, host: &String, region: &str) -> String {
        let Self { servers, datacenter, config_dir, data_dir, .. } = self;
        let peers = format!("{:?}", Vec::from_iter(servers.iter().map(|server| with_port(server, 4647))));
        let everywhere = if host.contains(':') { "::" } else { "0.0.0.0" };
        // A host's own name often leads to loopback there, so with a name it is left to find its address itself.
        let advertise = match host.parse::<IpAddr>() {
            Ok(_) => format!("\nadvertise {{\n  http = \"{host}\"\n  rpc  = \"{host}\"\n  serf = \"{host}\"\n}}\n"),
            Err(_) => String::new(),
        };
        let mut config = format!(
            r#"name       = "{host}"
region     = "{region}"
datacenter = "{datacenter}"
data_dir   = "{data_dir}"
bind_addr  = "{everywhere}"
{advertise}
acl {{
  enabled = true
}}

# These files are read again whenever they change.
tls {{
  http      = true
  rpc       = true
  ca_file   = "{config_dir}/tls/ca.pem"
  cert_file = "{config_dir}/tls/agent.pem"
  key_file  = "{config_dir}/tls/agent-key.pem"
}}
"#
        );
        if servers.contains(host) {
            let count = servers.len();
            config += &format!("\nserver {{\n  enabled          = true\n  bootstrap_expect = {count}\n\n");
            config += &format!("  server_join {{\n    retry_join = {peers}\n  }}\n}}\n");
        }
        if self.clients.contains(host) {
            config += &format!("\nclient {{\n  enabled = true\n  servers = {peers}\n}}\n");
        }
        config
    }

    fn next_steps(&self) -> String {
        let Self { config_dir, program, servers, .. } = self;
        let (out, first) = (
            crate::show::shell_word(std::path::absolute(&self.out).unwrap_or_default().display().to_string()),
            &servers[0],
        );
        let address = with_port(first, 4646);
        let caution = match servers.len() {
            1 | 2 => "\nWith fewer than three servers, the cluster stops scheduling whenever one is down.\n",
            _ => "",
        };
        format!(
            "Wrote a folder for each host in {out}.

1. On each host, install Troupe as {program}, and start it from that host's folder:

     tar -cC {out}/HOST . | ssh root@HOST 'mkdir -p {config_dir} && tar -xoC {config_dir}'
     ssh root@HOST 'cp {config_dir}/troupe.service /etc/systemd/system/ && systemctl daemon-reload && systemctl enable --now troupe'

   All hosts must reach the servers' TCP port 4647, and you port 4646.

2. Once the servers are up, make the first token on one of them, and keep its Secret ID:

     ssh root@{first} {program} acl bootstrap -address https://127.0.0.1:4646 -ca-cert {config_dir}/tls/ca.pem

3. Use the cluster from here:

     export NOMAD_ADDR=https://{address} NOMAD_CACERT={out}/ca/ca.pem NOMAD_TOKEN=SECRET_ID
     troupe node status

Keep {out} to yourself, and ca/ca-key.pem off the hosts: whoever has it can join as a server.
The certificates last {CERT_DAYS} days. To renew them, run this again and copy each tls folder over; nothing restarts.
{caution}"
        )
    }
}

fn make(folder: &Path, mode: u32) -> Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(mode)
        .create(folder)
        .with_context(|| format!("cannot make {}", folder.display()))
}

#[test]
fn a_host_is_an_address_or_a_name_and_nothing_else() {
    assert_eq!(
        [" 192.0.2.1", "[2001:DB8::1]", "Node-1.lan"].map(|it| host(it).unwrap()),
        ["192.0.2.1", "2001:db8::1", "node-1.lan"]
    );
    for text in ["", "..", "a/b", "192.0.2.1:4646", "192.0.2.300", "0.0.0.0", "a\"b", "ca"] {
        assert!(host(text).is_err(), "{text}");
    }
}
