//! A server, from the agent's config.

use std::sync::Arc;

use anyhow::Context;
use troupe_config::Config;
use troupe_disk::{Contents, DataFolder, RocksDisk};
use troupe_keyring::Keyring;
use troupe_model::{Id, Member, ServerId};
use troupe_server::{Compaction, GcSettings, HeartbeatTimes, Joining, Seams, Server, Settings};
use troupe_state::garbage::Retention;
use troupe_transport::tls::Credentials;
use troupe_transport::{Handover, Network};

use super::{listen, peers_file};

pub fn assemble(
    config: &Config,
    folder: &DataFolder,
    network: Arc<dyn Network>,
    tls: Option<Credentials>,
    http: Handover,
) -> anyhow::Result<(Server, Keyring)> {
    let bind = &config.network.bind;
    let ports = vec![listen("rpc", bind.rpc)?, listen("serf", bind.serf)?];
    let disk = RocksDisk::open(&folder.private("server/raft")?.join("db"), Contents::Log);
    let disk = Arc::new(disk.map_err(|cause| anyhow::Error::msg(troupe_server::unusable_data(cause)))?);
    let id = folder.remembered("server/node-id", || ServerId::random(&mut rand::rng()))?;
    peers_file::apply_if_present(&folder.path().join("server/raft/peers.json"), &*disk, id)?;
    let server = Server::new(settings(config, id), Seams { disk, network, ports, tls, http });
    let keyring =
        Keyring::open(server.clone(), folder.private("server/keystore")?, config.server.root_key_rotation_threshold);
    Ok((server, keyring.context("cannot read the keys in server/keystore")?))
}

fn settings(config: &Config, id: ServerId) -> Settings {
    let (server, advertise) = (&config.server, &config.network.advertise);
    Settings {
        member: Member {
            id,
            name: config.name.clone(),
            datacenter: config.datacenter.clone(),
            rpc_address: advertise.rpc.to_string(),
            serf_address: advertise.serf.to_string(),
            http_address: advertise.http.to_string(),
            version: Member::own_version(),
            bootstrap_expect: server.bootstrap_expect,
        },
        region: config.region.clone(),
        joining: Joining {
            addresses: server.join.addresses.clone(),
            interval: server.join.retry_interval.to_std(),
            attempts: server.join.retry_max,
        },
        heartbeats: HeartbeatTimes {
            ttl: server.min_heartbeat_ttl.to_std(),
            grace: server.heartbeat_grace.to_std(),
            after_failover: server.failover_heartbeat_ttl.to_std(),
        },
        compaction: Compaction {
            snapshot_threshold: server.raft_snapshot_threshold,
            snapshot_interval: server.raft_snapshot_interval.to_std(),
            trailing_logs: server.raft_trailing_logs,
        },
        autopilot: config.autopilot.clone(),
        gc: GcSettings {
            interval: server.gc.interval.to_std(),
            retention: Retention {
                jobs: server.gc.job_threshold,
                evals: server.gc.eval_threshold,
                batch_evals: server.gc.batch_eval_threshold,
                deployments: server.gc.deployment_threshold,
                nodes: server.gc.node_threshold,
            },
        },
        job_versions_kept: Some(server.job_tracked_versions),
        connections_per_address: config.limits.rpc_max_conns_per_client.map(|most| most as usize),
        scheduler: server.default_scheduler_config.clone(),
    }
}
