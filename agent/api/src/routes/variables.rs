//! Variables and their locks.

use std::collections::BTreeMap;
use std::sync::Arc;

use actix_web::HttpResponse;
use serde::{Deserialize, Serialize};
use troupe_model::{Duration, Id, Index, LockId, Stamps};
use troupe_server::WriteError;
use troupe_state::acl::Capability::*;
use troupe_state::acl::Object;
use troupe_state::keys::Place;
use troupe_state::variables::{Lock, Variable, VariableCommand, VariableKey};
use troupe_state::{Command, Refusal, State};

use crate::access::Needs;
use crate::error::{ApiError, Reply};
use crate::request::Request;
use crate::router::{Route, delete, get, put};

type Items = BTreeMap<String, String>;

const MAX_PATH: usize = 128;
const MAX_ITEM_BYTES: usize = 64 << 10;
const USUAL_LOCK_TIME: Duration = Duration::seconds(15);
const LOCK_TTLS: std::ops::RangeInclusive<Duration> = Duration::seconds(10)..=Duration::hours(24);

pub fn routes() -> Vec<Route> {
    vec![
        get("/v1/vars", Needs::Filtering, list),
        get("/v1/var/*", Needs::Variable(Read), read),
        put("/v1/var/*", Needs::SomeVariable(Write), write),
        delete("/v1/var/*", Needs::Variable(Destroy), remove),
    ]
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct View<'a> {
    namespace: &'a str,
    path: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    items: Option<Items>,
    #[serde(skip_serializing_if = "Option::is_none")]
    lock: Option<Terms>,
    #[serde(flatten)]
    stamps: Stamps,
}

/// A lock in JSON, where its times are text.
#[derive(Serialize, Deserialize, Default)]
#[serde(default)]
struct Terms {
    #[serde(rename = "ID")]
    id: String,
    #[serde(rename = "TTL")]
    ttl: String,
    #[serde(rename = "LockDelay")]
    delay: String,
}

impl<'a> View<'a> {
    fn outline(state: &State, key: &'a VariableKey) -> Self {
        let terms = |lock: &Arc<Lock>| Terms {
            id: lock.id.to_string(),
            ttl: lock.ttl.to_string(),
            delay: lock.delay.to_string(),
        };
        let stamps = state.variables.get(key).map(|variable| variable.stamps).unwrap_or_default();
        Self { namespace: &key.namespace, path: &key.path, items: None, lock: state.locks.get(key).map(terms), stamps }
    }

    async fn whole(request: &Request, state: &State, key: &'a VariableKey) -> Result<Self, ApiError> {
        let items = match state.variables.get(key) {
            Some(variable) => {
                Some(request.keyring().unseal(state, &Place::Variable(key.clone()), &variable.items).await?)
            }
            None => None,
        };
        Ok(Self { items, ..Self::outline(state, key) })
    }

    /// Leave to write is not leave to read.
    async fn shown_to(request: &Request, state: &State, key: &'a VariableKey) -> Result<Self, ApiError> {
        let may_read = request.may(Object::variable(&key.namespace, &key.path), &[Read]);
        if may_read { Self::whole(request, state, key).await } else { Ok(Self::outline(state, key)) }
    }

    /// A lock's id is what lets one write under it, so those who lost to its holder are not shown it.
    fn without_lock_id(mut self) -> Self {
        self.lock.iter_mut().for_each(|lock| lock.id.clear());
        self
    }
}

fn key_of(request: &Request) -> VariableKey {
    VariableKey { namespace: request.namespace().into(), path: request.name.as_str().into() }
}

pub(super) fn is_listed(request: &Request, key: &VariableKey) -> bool {
    request.asks_for(&key.namespace) && request.may(Object::variable(&key.namespace, &key.path), &[List])
}

async fn list(request: Request) -> Reply {
    let seen = request.table::<Variable>().await?;
    let is_wanted = |key: &&VariableKey| key.path.starts_with(request.prefix()) && is_listed(&request, key);
    let keys = seen.variables.iter().map(|variable| &variable.key).filter(is_wanted);
    seen.list(keys, |key| format!("{} {}", key.namespace, key.path), |key| View::outline(&seen, key).without_lock_id())
}

async fn read(request: Request) -> Reply {
    let key = key_of(&request);
    let seen = request.row::<Variable>(&key).await?;
    seen.found("variable", Some(View::whole(&request, &seen, &key).await?).filter(|view| view.items.is_some()))
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "PascalCase")]
struct Change {
    /// It outranks the request's.
    namespace: Option<String>,
    items: Items,
    lock: Terms,
}

async fn write(mut request: Request) -> Reply {
    let Change { namespace, mut items, lock: terms } = request.body().await?;
    let (mut key, check_index) = (key_of(&request), request.parsed("cas")?);
    key.namespace = namespace.map_or(key.namespace, Into::into);
    request.require(Object::variable(&key.namespace, &key.path), &[Write])?;
    let seal = async |items: &Items| request.keyring().seal(&Place::Variable(key.clone()), items).await;
    check(&key.path, &items).map_err(ApiError::bad_request)?;
    let holder =
        Some(&terms.id).filter(|id| !id.is_empty()).map(|id| id.parse()).transpose().map_err(ApiError::bad_request)?;
    let named_holder = || holder.ok_or_else(|| ApiError::bad_request("the request must give the Lock's ID"));

    let command = if request.flag("lock-renew")? {
        VariableCommand::Renew { key: key.clone(), holder: named_holder()? }
    } else if request.flag("lock-release")? {
        VariableCommand::Release { key: key.clone(), holder: named_holder()? }
    } else if request.flag("lock-acquire")? {
        if items.is_empty() {
            items = View::whole(&request, &*request.state().await?, &key).await?.items.unwrap_or_default();
        }
        VariableCommand::Acquire { lock: new_lock(&key, &terms)?, items: seal(&items).await? }
    } else if items.is_empty() {
        return Err(ApiError::bad_request("a variable needs at least one item"));
    } else {
        VariableCommand::Put { key: key.clone(), items: seal(&items).await?, check_index, holder }
    };
    let is_put = matches!(command, VariableCommand::Put { .. });
    if !is_put && check_index.is_some() {
        return Err(ApiError::bad_request("cas cannot be used with a lock's operations"));
    }
    carry_out(&request, &key, command, async |state, index| {
        let mut view = View::outline(state, &key);
        if is_put {
            // Another write may have followed already. The caller must be told of its own, or its next
            // check-and-set would overwrite one that it never saw.
            (view.items, view.stamps.modify_index) = (Some(items), index);
        } else if !request.flag("lock-renew")? {
            view = View::shown_to(&request, state, &key).await?;
        }
        request.written(index, &view)
    })
    .await
}

async fn remove(request: Request) -> Reply {
    let key = key_of(&request);
    let command = VariableCommand::Delete { key: key.clone(), check_index: request.parsed("cas")? };
    carry_out(&request, &key, command, async |_, index| {
        Ok(HttpResponse::NoContent().insert_header(("x-nomad-index", index)).finish())
    })
    .await
}

/// A conflict is answered with the variable as it is.
async fn carry_out(
    request: &Request,
    key: &VariableKey,
    command: VariableCommand,
    reply: impl AsyncFnOnce(&State, Index) -> Reply,
) -> Reply {
    let outcome = request.server().write(Command::Variable(command)).await;
    let state = request.server().store().snapshot();
    match outcome {
        Ok(applied) => reply(&state, applied.index).await,
        Err(WriteError::Refused(Refusal::Conflict(_))) => {
            let mut conflict = HttpResponse::Conflict();
            conflict.insert_header(("x-nomad-index", state.variables.index()));
            request.finish(conflict, &View::shown_to(request, &state, key).await?.without_lock_id())
        }
        Err(error) => Err(error.into()),
    }
}

fn new_lock(key: &VariableKey, terms: &Terms) -> Result<Lock, ApiError> {
    let time =
        |text: &str| if text.is_empty() { Ok(USUAL_LOCK_TIME) } else { text.parse().map_err(ApiError::bad_request) };
    let (ttl, delay) = (time(&terms.ttl)?, time(&terms.delay)?);
    if !LOCK_TTLS.contains(&ttl) || !(Duration::ZERO..=*LOCK_TTLS.end()).contains(&delay) {
        return Err(ApiError::bad_request("a lock's TTL must be from 10s to 24h, and its LockDelay at most 24h"));
    }
    Ok(Lock { key: key.clone(), id: LockId::random(&mut rand::rng()), ttl, delay, ..Lock::default() })
}

fn check(path: &str, items: &Items) -> Result<(), String> {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-_~/".contains(letter);
    let is_reserved = match path.split('/').collect::<Vec<_>>()[..] {
        ["nomad", "jobs", ..] | ["nomad", "job-templates", _] => false,
        ["nomad", ..] => true,
        _ => false,
    };
    if path.len() > MAX_PATH || !path.chars().all(is_plain) {
        Err(format!("invalid path {path:?}: use at most {MAX_PATH} letters, digits and the signs - _ ~ /"))
    } else if is_reserved {
        Err("under nomad/, only nomad/jobs and nomad/job-templates/NAME may be used".to_owned())
    } else if items.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>() > MAX_ITEM_BYTES {
        Err(format!("a variable's items may hold {} KiB in all", MAX_ITEM_BYTES >> 10))
    } else {
        Ok(())
    }
}
