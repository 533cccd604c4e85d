//! The built-in catalog.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde_json::json;
use troupe_model::ServiceEntry;
use troupe_state::acl::Capability::*;
use troupe_state::services::Unlisting;
use troupe_state::{Command, Subject};

use crate::access::Needs;
use crate::error::{ApiError, Reply};
use crate::request::Request;
use crate::router::{Route, delete, get};

pub fn routes() -> Vec<Route> {
    vec![
        get("/v1/services", Needs::Listing(&[ReadJob, ReadServices]), list),
        get("/v1/service/*", Needs::Namespace(&[ReadJob, ReadServices]), read),
        delete("/v1/service/*", Needs::Namespace(&[SubmitJob, DeleteService]), remove),
        get("/v1/job/*/services", Needs::Namespace(&[ReadJob]), async |request| {
            entries(&request, Subject::Job(request.job_key())).await
        }),
        get("/v1/allocation/*/services", Needs::Alloc(&[ReadJob]), async |request| {
            entries(&request, Subject::Alloc(request.id()?)).await
        }),
    ]
}

async fn list(request: Request) -> Reply {
    let seen = request.table::<ServiceEntry>().await?;
    let mut namespaces = BTreeMap::<&str, BTreeMap<&str, BTreeSet<&String>>>::new();
    for entry in seen.services.iter().filter(|entry| request.covers(&entry.job.namespace)) {
        namespaces.entry(&entry.job.namespace).or_default().entry(&entry.name).or_default().extend(&entry.tags);
    }
    let view = |(namespace, services): (&str, BTreeMap<_, _>)| {
        let services = services.into_iter().map(|(name, tags)| json!({"ServiceName": name, "Tags": tags}));
        json!({"Namespace": namespace, "Services": services.collect::<Vec<_>>()})
    };
    seen.list(namespaces, |(namespace, _)| (*namespace).to_owned(), view)
}

async fn read(request: Request) -> Reply {
    let subject = Subject::Service(request.namespace().into(), request.name.as_str().into());
    let Some(choice) = request.param("choose") else { return entries(&request, subject).await };
    let (count, key) = choice
        .split_once('|')
        .and_then(|(count, key)| Some((count.parse().ok()?, key)))
        .ok_or_else(|| ApiError::bad_request("choose must be a number and a key, as in 2|some-key"))?;
    let seen = request.about::<ServiceEntry>(&subject).await?;
    // Each key ranks the instances its own way, so its choice moves only when one of the chosen goes.
    let mut ranked =
        super::matching(seen.services.about(subject).collect(), request.param("filter").unwrap_or_default())?;
    ranked.sort_by_cached_key(|entry| BuildHasherDefault::<DefaultHasher>::new().hash_one((key, &entry.id)));
    ranked.truncate(count);
    seen.reply(&ranked)
}

async fn remove(request: Request) -> Reply {
    let (name, id) = request.name.split_once('/').ok_or_else(|| ApiError::bad_request("give the path SERVICE/ID"))?;
    let state = request.state().await?;
    let entry = state.services.about(Subject::Service(request.namespace().into(), name.into())).find(|it| it.id == id);
    let alloc = entry.ok_or_else(|| ApiError::not_found("service registration"))?.alloc_id;
    let applied = request.write(Command::Unlist(Unlisting { alloc, id: id.to_owned() })).await?;
    request.written(applied.index, &())
}

async fn entries(request: &Request, subject: Subject) -> Reply {
    let seen = request.about::<ServiceEntry>(&subject).await?;
    seen.list(seen.services.about(subject), |entry| format!("{} {}", entry.alloc_id, entry.id), |entry| entry)
}
