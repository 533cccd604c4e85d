//! What a task's templates read from Vault: each is fetched with the task's token, renewed, and replaced in time.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use http::StatusCode;
use serde_json::{Value, json};
use tokio::sync::watch;
use troupe_template::{VaultAction, VaultQuery};

use super::lease::Lease;
use super::purse::{Credential, Held};
use super::{Renewer, Setbacks};
use crate::endpoint::escape;
use crate::sources::Data;
use crate::vault::{Caller, VaultError};

/// Vault's reply, and how long it is good for.
type Secret = (Arc<Value>, Lease);

impl Renewer {
    pub(super) async fn keep_secrets(&self) -> Infallible {
        let mut contents = self.purse.contents.subscribe();
        let token = || self.purse.held(&Credential::VaultToken).map(|held| held.text);
        loop {
            let current = token();
            let following = async {
                match current.as_deref().and_then(|token| self.caller(token).ok()) {
                    Some(caller) => self.follow_all(&caller).await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                biased;
                _ = contents.wait_for(|has| has.tokens.get(&Credential::VaultToken).map(|it| &it.text) != current.as_ref()) => {}
                never = following => match never {},
            }
        }
    }

    async fn follow_all(&self, caller: &Caller) -> Infallible {
        let (mut followed, mut following) = (BTreeSet::new(), FuturesUnordered::new());
        loop {
            {
                let mut wanted = self.purse.wanted.lock();
                wanted.retain(|query, data| followed.contains(query) || !data.is_closed());
                for (query, data) in wanted.iter().filter(|(query, _)| followed.insert(VaultQuery::clone(query))) {
                    following.push(self.follow_while_wanted(caller, query.clone(), data.clone()));
                }
            }
            tokio::select! {
                biased;
                Some(query) = following.next() => drop(followed.take(&query)),
                () = self.purse.is_more_wanted.notified() => {}
            }
        }
    }

    async fn follow_while_wanted(&self, caller: &Caller, query: VaultQuery, data: watch::Sender<Data>) -> VaultQuery {
        tokio::select! {
            biased;
            () = data.closed() => {}
            never = self.follow(caller, &query, &data) => match never {},
        }
        query
    }

    async fn follow(&self, caller: &Caller, query: &VaultQuery, data: &watch::Sender<Data>) -> Infallible {
        let (key, mut setbacks) = (format!("{query:?}"), Setbacks::default());
        let kept =
            self.purse.contents.borrow().secrets.get(&key).filter(|held| held.lease.expires > self.crew.now()).cloned();
        let mut secret: Option<Secret> =
            kept.and_then(|held| Some((Arc::new(serde_json::from_str(&held.text).ok()?), held.lease)));
        loop {
            if let Some((reply, lease)) = &secret {
                data.send_if_modified(|data| data.replace(reply.clone()).as_ref() != Some(reply));
                self.crew.sleep_until(lease.due).await;
            }
            match self.refresh(caller, query, secret.clone()).await {
                Ok((reply, lease)) => {
                    let is_leased = reply["lease_id"].as_str().is_some_and(|id| !id.is_empty());
                    if is_leased || matches!(query.action, VaultAction::Write(_)) {
                        self.remember(&key, Held { text: reply.to_string(), lease }).await;
                    }
                    (secret, setbacks) = (Some((reply, lease)), Setbacks::default());
                }
                // The template says what it misses. One that has rendered keeps its file.
                Err(VaultError::Refused(StatusCode::NOT_FOUND, why)) if why.is_empty() => {
                    self.bear(&mut setbacks, None).await
                }
                Err(why) => self.bear(&mut setbacks, Some(format!("Template: {query}: {why}"))).await,
            }
        }
    }

    /// Before any template sees it, so that the next agent renders the same.
    async fn remember(&self, key: &str, held: Held) {
        self.purse.change(|contents| {
            contents.secrets.retain(|_, held| held.lease.expires > self.crew.now());
            contents.secrets.insert(key.to_owned(), held);
        });
        self.purse.save(&self.crew).await;
    }

    async fn refresh(&self, caller: &Caller, query: &VaultQuery, old: Option<Secret>) -> Result<Secret, VaultError> {
        if let Some((reply, lease)) = old.filter(|(_, lease)| lease.is_renewable) {
            match renew(caller, &reply).await {
                Ok(renewal) => return Ok((reply, lease.renewed(&renewal, self.crew.now(), self.jitter()))),
                Err(VaultError::Refused(..)) => {}
                Err(why) => return Err(why),
            }
        }
        let reply = fetch(caller, query).await?;
        let lease = Lease::of_secret(&reply, self.crew.now(), self.jitter());
        Ok((Arc::new(reply), lease))
    }
}

async fn renew(caller: &Caller, secret: &Value) -> Result<Value, VaultError> {
    match secret["auth"]["client_token"].as_str() {
        Some(token) => {
            Caller { token: token.to_owned(), ..caller.clone() }.put("auth/token/renew-self", json!({})).await
        }
        None => caller.put("sys/leases/renew", json!({"lease_id": secret["lease_id"]})).await,
    }
}

async fn fetch(caller: &Caller, VaultQuery { path, action }: &VaultQuery) -> Result<Value, VaultError> {
    let (path, parameters) = path.split_once('?').unwrap_or((path, ""));
    let mount = match caller.get(&format!("sys/internal/ui/mounts/{}", escape(path))).await {
        Ok(reply) => {
            reply["data"]["path"].as_str().filter(|_| reply["data"]["options"]["version"] == "2").map(str::to_owned)
        }
        Err(VaultError::Refused(..)) => None,
        Err(why) => return Err(why),
    };
    let path = escape(&mount.as_ref().map_or(path.to_owned(), |mount| in_kv2(mount, path, action))).to_string();
    match action {
        VaultAction::Read if parameters.is_empty() => caller.get(&path).await,
        VaultAction::Read => caller.get(&format!("{path}?{parameters}")).await,
        VaultAction::List => match caller.get(&format!("{path}?list=true")).await {
            Err(VaultError::Refused(StatusCode::NOT_FOUND, _)) => Ok(json!({})),
            listed => listed,
        },
        VaultAction::Write(pairs) => {
            caller.put(&path, if mount.is_some() { json!({"data": pairs}) } else { json!(pairs) }).await
        }
    }
}

/// A versioned key-value engine has a part in its paths that templates may leave out.
fn in_kv2(mount: &str, path: &str, action: &VaultAction) -> String {
    let inside = path.strip_prefix(mount).unwrap_or_default();
    let (part, spelt_out): (_, &[_]) = match action {
        VaultAction::List => ("metadata", &["metadata"]),
        _ => ("data", &["data", "metadata", "subkeys"]),
    };
    let is_spelt_out = spelt_out.contains(&inside.split('/').next().unwrap_or_default());
    if is_spelt_out { path.to_owned() } else { format!("{mount}{part}/{inside}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_paths_of_a_versioned_engine_are_completed() {
        for (given, action, asked) in [
            ("kv/app/db", VaultAction::Read, "kv/data/app/db"),
            ("kv/database", VaultAction::Read, "kv/data/database"),
            ("kv/data/app", VaultAction::Read, "kv/data/app"),
            ("kv/metadata/app", VaultAction::Read, "kv/metadata/app"),
            ("kv/app", VaultAction::List, "kv/metadata/app"),
            ("kv", VaultAction::List, "kv/metadata/"),
        ] {
            assert_eq!(in_kv2("kv/", given, &action), asked);
        }
    }
}
