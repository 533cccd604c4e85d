//! The `sources` actor and its `watch` children: one blocking query for each variable, key or service that the node's
//! templates use, however many tasks use it. Variables are asked for in a task's name, so only its own instances
//! share those.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use http::StatusCode;
use parking_lot::Mutex;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};
use troupe_model::Workload;
use troupe_supervision::{Scope, Spec};
use troupe_template::Source;
use troupe_transport::Backoff;

use crate::consul;
use crate::http_client::{Connection, agent_request};
use crate::node::Node;

/// How long a server holds a query, and how long the client does before it takes the server for dead.
const HOLD: &str = "5m";
const PATIENCE: Duration = Duration::from_secs(330);

const BACKOFF: Backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(10));

const MAX_REPLY: usize = 64 << 20;

/// What the API last said of a source. `None` until it has.
pub type Data = Option<Arc<serde_json::Value>>;

/// A source, and the task whose rights it is read with, if those of the node will not do.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Query {
    source: Source,
    reader: Option<Workload>,
}

impl fmt::Display for Query {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.source, &self.reader) {
            (source, Some(Workload { namespace, job, group, task })) => {
                write!(out, "{source} for {job}.{group}.{task}@{namespace}")
            }
            (source @ (Source::Service { namespace, .. } | Source::Services { namespace }), None) => {
                write!(out, "{source}@{namespace}")
            }
            (source, None) => source.fmt(out),
        }
    }
}

#[derive(Default)]
pub struct Sources {
    wanted: Mutex<BTreeMap<Query, watch::Sender<Data>>>,
    /// Those that have no actor yet.
    new: Mutex<Vec<Query>>,
    news: Notify,
}

impl Sources {
    /// The source is watched for as long as anyone holds one of these.
    pub fn subscribe(&self, source: &Source, reader: impl FnOnce() -> Workload) -> watch::Receiver<Data> {
        let reader = matches!(source, Source::Variable { .. } | Source::Variables { .. }).then(reader);
        let mut wanted = self.wanted.lock();
        let sender = wanted.entry(Query { source: source.clone(), reader }).or_insert_with_key(|query| {
            self.new.lock().push(query.clone());
            self.news.notify_one();
            watch::Sender::default()
        });
        sender.subscribe()
    }

    /// Returns once nobody wants the source, and it is off the list.
    async fn abandoned(&self, source: &Query, sender: &watch::Sender<Data>) {
        loop {
            sender.closed().await;
            let mut wanted = self.wanted.lock();
            if sender.is_closed() {
                wanted.remove(source);
                return;
            }
        }
    }
}

pub async fn keep(node: Arc<Node>, scope: Scope) -> Result<(), Infallible> {
    node.sources.new.lock().clear();
    let mut new: Vec<Query> = node.sources.wanted.lock().keys().cloned().collect();
    loop {
        for source in new {
            let (node, spec) = (node.clone(), Spec::named("watch", &source).contained().side_by_side());
            scope.run(spec, move |_| follow(node.clone(), source.clone()));
        }
        node.sources.news.notified().await;
        new = std::mem::take(&mut node.sources.new.lock());
    }
}

async fn follow(node: Arc<Node>, source: Query) -> Result<(), Infallible> {
    let Some(sender) = node.sources.wanted.lock().get(&source).cloned() else { return Ok(()) };
    let (mut server, mut backoff) = (node.server.subscribe(), BACKOFF);
    let asking = async {
        if let Source::Consul(query) = &source.source {
            match consul::follow(node.seams.consul.as_ref(), query, &sender).await {}
        }
        loop {
            let _ = server.wait_for(Option::is_some).await;
            let Err(why) = tokio::select! {
                biased;
                // The link has found that server dead.
                _ = server.changed() => continue,
                failed = ask(&node, &source, &sender, &mut backoff) => failed,
            };
            if backoff.is_at_longest() {
                tracing::warn!(%source, "templates keep their last data: {why}");
            }
            sleep(backoff.next_pause()).await;
        }
    };
    tokio::select! {
        biased;
        () = node.sources.abandoned(&source, &sender) => Ok(()),
        never = asking => never,
    }
}

async fn ask(
    node: &Node,
    Query { source, reader }: &Query,
    sender: &watch::Sender<Data>,
    backoff: &mut Backoff,
) -> io::Result<Infallible> {
    let (mut connection, mut index) = (Connection::over(node.reach_server().await?).await?, "0".to_owned());
    let pass = node.pass(reader.clone());
    loop {
        let target = format!("{}&wait={HOLD}&index={index}", target(source));
        let (head, body) = timeout(PATIENCE, connection.exchange(agent_request(&target, &pass)?, MAX_REPLY)).await??;
        let data = match (head.status, head.headers.get("x-nomad-index").and_then(|index| index.to_str().ok())) {
            (StatusCode::OK | StatusCode::NOT_FOUND, Some(latest)) => {
                latest.clone_into(&mut index);
                if head.status == StatusCode::OK { serde_json::from_slice(&body)? } else { serde_json::Value::Null }
            }
            (status, _) => return Err(io::Error::other(format!("{status}: {}", String::from_utf8_lossy(&body)))),
        };
        backoff.reset();
        if sender.borrow().as_deref() != Some(&data) {
            sender.send_replace(Some(Arc::new(data)));
        }
    }
}

fn target(source: &Source) -> String {
    let encode = |text| utf8_percent_encode(text, NON_ALPHANUMERIC);
    match source {
        Source::Variable { namespace, path } => format!("/v1/var/{}?namespace={}", encode(path), encode(namespace)),
        Source::Variables { namespace, prefix } => {
            format!("/v1/vars?prefix={}&namespace={}", encode(prefix), encode(namespace))
        }
        Source::Service { namespace, name } => format!("/v1/service/{}?namespace={}", encode(name), encode(namespace)),
        Source::Services { namespace } => format!("/v1/services?namespace={}", encode(namespace)),
        Source::Consul(_) | Source::Vault(_) => unreachable!("no server is asked for these"),
    }
}
