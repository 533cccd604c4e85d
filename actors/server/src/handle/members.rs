//! Asking after the cluster's servers, and changing who they are.

use std::collections::BTreeMap;
use std::io;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::sync::oneshot;
use troupe_model::{AutopilotConfig, Member, ServerId};
use troupe_state::cluster::Suffrage;
use troupe_state::{Refusal, State};
use troupe_wire::peer::PeerMessage;

use super::{Server, Unavailable, WriteError};
use crate::consensus::{Event, Health};
use crate::discovery;

impl Server {
    /// The servers of the cluster or, until there is one, those that this server has met.
    pub fn members(&self) -> Vec<Member> {
        let state = self.store().snapshot();
        match state.cluster_id() {
            Some(_) => state.servers.iter().map(|server| server.member.clone()).collect(),
            None => self.shared.acquaintances.all().into_iter().chain([self.member().clone()]).collect(),
        }
    }

    /// Meets the server at `address`. Whichever of the two is not in a cluster joins the other's.
    pub async fn join(&self, address: &str) -> io::Result<()> {
        discovery::meet(self, address).await.map(drop)
    }

    /// Has this server taken out of the cluster, so that the others' quorum no longer counts it. The last one stays.
    pub async fn leave(&self) -> Result<(), WriteError> {
        self.shared.is_leaving.store(true, Ordering::Relaxed);
        if self.store().snapshot().servers.len() > 1 { self.remove(self.member().id).await } else { Ok(()) }
    }

    /// Takes a server out of the cluster. If it is still running, it will ask to be let in again.
    pub async fn remove(&self, server: ServerId) -> Result<(), WriteError> {
        if self.store().snapshot().servers.iter().all(|it| it.member.id == server || it.suffrage != Suffrage::Voter) {
            return Err(Refusal::Invalid("the only server that votes cannot be removed".to_owned()).into());
        }
        Ok(self.insist(PeerMessage::Dismiss(server), || self.store().snapshot().servers.get(&server).is_none()).await?)
    }

    pub async fn hand_over(&self, heir: ServerId) -> Result<(), Unavailable> {
        self.insist(PeerMessage::HandOver(heir), || self.status().leader == Some(heir)).await
    }

    /// Asks whichever server leads, again and again, until it is done.
    async fn insist(&self, request: PeerMessage, is_done: impl Fn() -> bool) -> Result<(), Unavailable> {
        self.in_time(async {
            while !is_done() {
                self.raft().send(Event::ForLeader(request.clone())).await.ok()?;
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
            Some(())
        })
        .await
    }

    /// Only the leader knows.
    pub async fn health(&self) -> Result<BTreeMap<ServerId, Health>, Unavailable> {
        let (reply, health) = oneshot::channel();
        self.in_time(async { self.raft().send(Event::Health(reply)).await.ok().and(health.await.ok()) }).await
    }

    /// What an operator has set through the API, or else this server's own config.
    pub fn autopilot<'a>(&'a self, state: &'a State) -> &'a AutopilotConfig {
        state.autopilot.get(&()).map_or(&self.settings().autopilot, |config| config)
    }

    pub(crate) fn is_leaving(&self) -> bool {
        self.shared.is_leaving.load(Ordering::Relaxed)
    }
}
