//! The agent's own dealings with Consul: being listed there, and finding servers.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{sleep, timeout};
use troupe_client::consul::{AgentCheck, AgentService, Consul, Presence};
use troupe_config::{Config, ConsulRole};

use super::Agent;

const EVERY: Duration = Duration::from_secs(5);
const EVERY_WHILE_ALONE: Duration = Duration::from_secs(1);

/// How long an agent that stops waits for Consul.
const FAREWELL_PATIENCE: Duration = Duration::from_secs(2);

fn presence(consul: Consul, config: &Config) -> Presence {
    Presence::new(consul, format!("{}@{}", config.name, config.network.advertise.http), config.region.clone())
}

/// The `presence` actor.
pub async fn keep(agent: Arc<Agent>, consul: Consul) -> Result<(), Infallible> {
    let _ = agent.is_up.subscribe().wait_for(|is_up| *is_up).await;
    let config = agent.config.borrow().clone();
    let (mut presence, services, mut complaint) = (presence(consul, &config), services(&config), None);
    loop {
        let advertised = if services.is_empty() { Ok(()) } else { presence.advertise(&services).await };
        let is_alone = is_alone(&agent, &config);
        let joined = if is_alone { join(&agent, &config, &mut presence).await } else { Ok(()) };
        // Most agents that find no Consul are meant to have none.
        let failure = advertised.and(joined).err().filter(|why| why.kind() != io::ErrorKind::ConnectionRefused);
        let failure = failure.map(|why| why.to_string());
        if let Some(why) = failure.as_ref().filter(|_| failure != complaint) {
            tracing::warn!("cannot list this agent in Consul, or look for servers there: {why}");
        }
        complaint = failure;
        sleep(if is_alone { EVERY_WHILE_ALONE } else { EVERY }).await;
    }
}

/// Takes the agent's own services out of Consul. The `presence` actor must have ended.
pub async fn withdraw(consul: Consul, config: &Config) {
    if config.consul.auto_advertise {
        // If this fails, their checks do too.
        let _ = timeout(FAREWELL_PATIENCE, presence(consul, config).advertise(&[])).await;
    }
}

/// Whether to look for servers. A server that is a cluster by itself never does, nor does a client that has a server
/// in its own agent: either could stray into another cluster.
fn is_alone(agent: &Agent, config: &Config) -> bool {
    match (&agent.api.server, &agent.api.client) {
        (Some(server), _) => {
            let may_join = config.consul.server.auto_join && config.server.bootstrap_expect != 1;
            may_join && server.store().snapshot().cluster_id().is_none()
        }
        (None, client) => config.consul.client.auto_join && client.as_ref().is_some_and(|it| !it.is_connected()),
    }
}

async fn join(agent: &Agent, config: &Config, presence: &mut Presence) -> io::Result<()> {
    let mut found = presence.servers(&config.consul.server.service_name).await?;
    if let Some(server) = &agent.api.server {
        found.retain(|address| *address != server.member().rpc_address);
        // Consul may list servers that are gone, and the next round tries again.
        join_all(found.iter().map(|address| server.join(address))).await;
    } else if let Some(client) = agent.api.client.as_ref().filter(|client| !client.is_connected()) {
        let known = client.known_servers();
        found.retain(|address| !known.contains(address));
        client.set_known_servers([known, found].concat());
    }
    Ok(())
}

fn services(config: &Config) -> Vec<AgentService> {
    let (consul, bind, advertise) = (&config.consul, &config.network.bind, config.network.advertise);
    // Consul has no certificate to show to an API that asks for one.
    let scheme = (!config.tls.guards_api()).then_some(if config.tls.http { "https" } else { "http" });
    let service = |(role, its): (_, &ConsulRole), port, check_name: &String, bound: SocketAddr, address| AgentService {
        role,
        port,
        name: its.service_name.clone(),
        address,
        tags: consul.tags.clone(),
        check: AgentCheck {
            name: check_name.clone(),
            address: if consul.checks_use_advertise || bound.ip().is_unspecified() { address } else { bound },
            scheme: scheme.filter(|_| port == "http"),
            failures_before_warning: its.failures_before_warning,
            failures_before_critical: its.failures_before_critical,
        },
    };
    let (server, client, mut all) = (("server", &consul.server), ("client", &consul.client), Vec::new());
    if consul.auto_advertise && config.server.enabled {
        all.push(service(server, "http", &consul.server.http_check_name, bind.http[0], advertise.http));
        all.push(service(server, "rpc", &consul.server_rpc_check_name, bind.rpc, advertise.rpc));
        all.push(service(server, "serf", &consul.server_serf_check_name, bind.serf, advertise.serf));
    }
    if consul.auto_advertise && config.client.enabled {
        all.push(service(client, "http", &consul.client.http_check_name, bind.http[0], advertise.http));
    }
    all
}
