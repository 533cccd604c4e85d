//! `troupe agent`: puts the parts together, and runs them as one tree.

mod certificates;
mod client;
mod logging;
mod neighbours;
mod peers_file;
mod presence;
mod reload;
mod root;
mod server;
pub mod signals;
mod systemd;

use std::fs::Permissions;
use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use anyhow::Context;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::sync::watch;
use troupe_api::{Api, Door};
use troupe_client::consul::Consul;
use troupe_config::{AgentFlags, Config, Loaded};
use troupe_disk::DataFolder;
use troupe_supervision::{Address, Host, Tree};
use troupe_transport::{Handover, Listener, Tcp, TcpPort};

use self::certificates::Certificates;
use self::logging::Logging;
use self::reload::ConfigActor;
use self::root::Root;

/// All that outlasts a restart of any actor.
pub struct Agent {
    flags: AgentFlags,
    config: watch::Sender<Arc<Config>>,
    client_settings: Option<client::Reconfigure>,
    certificates: Option<Certificates>,
    consul: Option<Consul>,
    logging: Logging,
    api: Arc<Api>,
    http: Vec<(Door, Arc<dyn Listener>)>,
    is_up: watch::Sender<bool>,
    reloads: Address<ConfigActor>,
    shutdowns: Address<Root>,
}

pub fn run(flags: AgentFlags) -> anyhow::Result<()> {
    let Loaded { config, notices } = troupe_config::load(&flags)?;
    let logging = Logging::start(&config);
    notices.iter().for_each(|notice| tracing::warn!("{notice}"));
    // Every check, link and blocking query is a descriptor, and the usual 1,024 would soon run out.
    getrlimit(Resource::RLIMIT_NOFILE).and_then(|(_, most)| setrlimit(Resource::RLIMIT_NOFILE, most, most))?;

    let mut scratch = None;
    let folder = DataFolder::claim(match &config.data_dir {
        Some(path) => path,
        None => scratch.insert(scratch_folder().context("cannot make a temporary data folder")?).path(),
    })?;
    tracing::info!(
        version = env!("CARGO_PKG_VERSION"),
        name = config.name,
        server = config.server.enabled,
        client = config.client.enabled,
        data_dir = %folder.path().display(),
        "starting an agent at {}://{}",
        if config.tls.http { "https" } else { "http" },
        config.network.advertise.http,
    );

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let ended = tokio::task::LocalSet::new().block_on(&runtime, async {
        let agent = Arc::new(Agent::assemble(flags, config, logging, &folder)?);
        Ok(agent.api.tree.run(&agent.shutdowns, |scope| Root::new(agent.clone(), scope)).await?)
    });
    // A name that is still being looked up is not worth waiting for.
    runtime.shutdown_background();
    ended
}

impl Agent {
    fn assemble(flags: AgentFlags, config: Config, logging: Logging, folder: &DataFolder) -> anyhow::Result<Self> {
        let certificates = Certificates::load(&config)?;
        let tls_if = |is_on: bool| certificates.as_ref().filter(|_| is_on).map(|it| it.credentials.clone());
        let network = tls_if(config.tls.rpc).map_or(Arc::new(Tcp) as _, |tls| tls.over(Tcp));
        let ports = config.network.bind.http.iter().map(|&address| Ok((Door::Port, listen("http", address)?)));
        let mut http = ports.collect::<anyhow::Result<Vec<_>>>()?;
        let mut open = |door| {
            let handover = Handover::default();
            http.push((door, Arc::new(handover.clone())));
            handover
        };
        let server = config
            .server
            .enabled
            .then(|| server::assemble(&config, folder, network.clone(), tls_if(config.tls.rpc), open(Door::Agent)))
            .transpose()?;
        let consul = neighbours::consul(&config)?;
        let client = config
            .client
            .enabled
            .then(|| client::assemble(&config, folder, network, open(Door::Server), consul.clone()))
            .transpose()?;
        let (client, client_settings) = client.unzip();
        http.extend(client.iter().map(|client| (Door::Task, Arc::new(client.task_callers()) as _)));

        let tls = tls_if(config.tls.http);
        let config = watch::Sender::new(Arc::new(config));
        let api = Api::new(
            config.subscribe(),
            server,
            client,
            tls,
            Tree::new("agent", Host::real()),
            Box::new(logging.clone()),
        );
        Ok(Self {
            flags,
            config,
            client_settings,
            certificates,
            consul,
            logging,
            api: Arc::new(api),
            http,
            is_up: watch::Sender::new(false),
            reloads: Address::with_capacity(1),
            shutdowns: Address::with_capacity(1),
        })
    }

    /// Puts a reloaded config into effect.
    fn adopt(&self, config: Config) {
        self.logging.set_level(config.log_level);
        self.client_settings.iter().for_each(|client| client.adopt(&config));
        self.config.send_replace(Arc::new(config));
        self.refresh_certificates();
    }

    fn refresh_certificates(&self) {
        let config = self.config.borrow().clone();
        self.certificates.iter().for_each(|certificates| certificates.refresh(&config.tls.files));
    }
}

fn listen(name: &str, address: SocketAddr) -> anyhow::Result<Arc<dyn Listener>> {
    Ok(Arc::new(TcpPort::bind(address).with_context(|| format!("cannot listen for {name} on {address}"))?))
}

/// Tasks may run as other users, who must be able to pass through it.
fn scratch_folder() -> std::io::Result<tempfile::TempDir> {
    tempfile::Builder::new().prefix("troupe-dev-").permissions(Permissions::from_mode(0o711)).tempdir()
}
