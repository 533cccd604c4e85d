//! The `vault` actor: learns whether the node can reach Vault, and revokes the tokens of allocations that have ended.

mod api;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join, join_all};
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::{Notify, watch};
use tokio::time::sleep;
use troupe_transport::Backoff;

pub use self::api::Vault;
pub(crate) use self::api::{Caller, VaultError};
use crate::node::Node;

const BACKOFF: Backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(15));
const LOOK_AGAIN: Duration = Duration::from_secs(300);

/// What the actor shares with the rest of the client.
#[derive(Default)]
pub struct Desk {
    /// `None` until Vault has been tried. Once it has answered they stay, so that an outage moves no task.
    pub attributes: watch::Sender<Option<BTreeMap<String, String>>>,
    spent: Mutex<Vec<Caller>>,
    news: Notify,
}

impl Desk {
    /// A token that cannot be revoked runs out, since nothing renews it.
    pub(crate) fn revoke(&self, tokens: impl IntoIterator<Item = Caller>) {
        self.spent.lock().extend(tokens);
        self.news.notify_one();
    }
}

pub(crate) async fn keep(node: Arc<Node>, vault: Vault) -> Result<(), Infallible> {
    match join(describe(&node.vault, vault), revoke(&node.vault)).await.0 {}
}

async fn describe(desk: &Desk, Vault { endpoint, .. }: Vault) -> Infallible {
    let (anyone, mut backoff) = (Caller { endpoint, namespace: String::new(), token: String::new() }, BACKOFF);
    loop {
        match anyone.get("sys/seal-status").await {
            Ok(status) => {
                let fact = |name| Some((format!("vault.{name}"), status[name].as_str()?.to_owned()));
                let facts = ["version", "cluster_id", "cluster_name"].into_iter().filter_map(fact);
                desk.attributes.send_replace(Some(facts.chain([("vault.accessible".into(), "true".into())]).collect()));
                sleep(LOOK_AGAIN).await;
            }
            Err(why) => {
                if desk.attributes.borrow().is_none() {
                    tracing::warn!("tasks that need Vault cannot be placed here yet: {why}");
                    desk.attributes.send_replace(Some(BTreeMap::new()));
                }
                sleep(backoff.next_pause()).await;
            }
        }
    }
}

async fn revoke(desk: &Desk) -> Infallible {
    loop {
        let spent = std::mem::take(&mut *desk.spent.lock());
        for outcome in join_all(spent.iter().map(|caller| caller.put("auth/token/revoke-self", json!({})))).await {
            if let Err(why @ VaultError::Unavailable(_)) = outcome {
                tracing::warn!("a task's Vault token is left to run out: {why}");
            }
        }
        desk.news.notified().await;
    }
}
