//! Blocking queries for what templates read from Consul.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};
use troupe_template::{ConsulQuery, ConsulSubject};
use troupe_transport::Backoff;

use super::api::{Consul, Session};
use crate::endpoint::escape;
use crate::sources::Data;

/// How long Consul is asked to hold a query, and that with the sixteenth that it may add.
const HOLD: &str = "5m";
const LONGEST_HOLD: Duration = Duration::from_secs(320);

/// What changes all the time is read no more often than this.
const LEAST_GAP: Duration = Duration::from_millis(100);

/// For what Consul cannot wait on.
const POLL_EVERY: Duration = Duration::from_secs(15);

const BACKOFF: Backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(3));

/// Keeps `data` up to date. While Consul is away, it stays as it was.
pub async fn follow(consul: Option<&Consul>, query: &ConsulQuery, data: &watch::Sender<Data>) -> Infallible {
    let Some(consul) = consul else {
        tracing::warn!(%query, "a template waits for Consul, which this node's fingerprint.denylist rules out");
        return std::future::pending().await;
    };
    let token = consul.token.clone().filter(|_| consul.lends_token);
    let (mut session, mut backoff) = (Session::new(Consul { token, ..consul.clone() }), BACKOFF);
    loop {
        let Err(why) = ask(&mut session, query, data, &mut backoff).await;
        let (has_warned, pause) = (backoff.is_at_longest(), backoff.next_pause());
        if backoff.is_at_longest() && !has_warned {
            tracing::warn!(%query, "cannot read from Consul, and will keep trying: {why}");
        }
        sleep(pause).await;
    }
}

async fn ask(
    session: &mut Session,
    query: &ConsulQuery,
    data: &watch::Sender<Data>,
    backoff: &mut Backoff,
) -> io::Result<Infallible> {
    let mut index = 0;
    loop {
        let (began, hold) = (Instant::now(), if index == 0 { Duration::ZERO } else { LONGEST_HOLD });
        let reply = session.hold(&format!("{}wait={HOLD}&index={index}", target(query)), hold).await?;
        let is_absent = reply.status == StatusCode::NOT_FOUND && reply.index.is_some();
        let latest = if is_absent { Value::Null } else { reply.json()? };
        backoff.reset();
        if data.borrow().as_deref() != Some(&latest) {
            data.send_replace(Some(Arc::new(latest)));
        }
        // An index that has gone back is that of a Consul which has begun anew.
        index = reply.index.map(|latest| latest.max(1)).filter(|latest| *latest >= index).unwrap_or(0);
        sleep_until(began + if reply.index.is_some() { LEAST_GAP } else { POLL_EVERY }).await;
    }
}

/// It ends where another parameter can follow.
fn target(ConsulQuery { subject, datacenter, near }: &ConsulQuery) -> String {
    let path = match subject {
        ConsulSubject::Key(key) => format!("kv/{}?", escape(key)),
        ConsulSubject::Keys(prefix) => format!("kv/{}?recurse&", escape(prefix)),
        ConsulSubject::Service(name) => format!("health/service/{}?", escape(name)),
        ConsulSubject::Services => "catalog/services?".to_owned(),
        ConsulSubject::Node(name) => format!("catalog/node/{}?", escape(name)),
        ConsulSubject::Nodes => "catalog/nodes?".to_owned(),
        ConsulSubject::Datacenters => "catalog/datacenters?".to_owned(),
        ConsulSubject::Agent => "agent/self?".to_owned(),
    };
    let given = [("dc", datacenter), ("near", near)].into_iter().filter(|(_, value)| !value.is_empty());
    given.fold(format!("/v1/{path}"), |target, (name, value)| format!("{target}{name}={}&", escape(value)))
}
