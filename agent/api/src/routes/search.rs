//! Finding things by the start of their ID, or by a part of their name.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;
use troupe_model::job::Job;
use troupe_model::{JobKey, named};
use troupe_state::acl::Capability::*;
use troupe_state::acl::{Object, Realm};
use troupe_state::{State, Topic};

use crate::access::Needs;
use crate::error::{ApiError, Reply};
use crate::reads::Seen;
use crate::request::Request;
use crate::router::{Route, put};
use crate::views::job::PolicyView;

/// It is read before the caller's rights are looked at.
const MAX_BODY: usize = 1 << 20;
const MAX_BY_PREFIX: usize = 20;
const MAX_BY_NAME: usize = 100;

pub fn routes() -> Vec<Route> {
    vec![
        put("/v1/search", Needs::Filtering, by_prefix).taking(MAX_BODY),
        put("/v1/search/fuzzy", Needs::Filtering, by_name).taking(MAX_BODY),
    ]
}

named! {
    enum Context {
        1: All = "all",
        2: Jobs = "jobs",
        3: Allocs = "allocs",
        4: Evals = "evals",
        5: Deployments = "deployment",
        6: Nodes = "nodes",
        7: NodePools = "node_pools",
        8: ScalingPolicies = "scaling_policy",
        9: Variables = "vars",
        10: Namespaces = "namespaces",
    }
}

impl Context {
    fn expand(self) -> impl Iterator<Item = Self> {
        Self::ALL.iter().copied().filter(move |each| *each != Self::All && [Self::All, *each].contains(&self))
    }
}

/// The kinds that are asked for and that the caller may see some of. To see none is a refusal.
fn permitted(request: &Request, asked: Context) -> Result<Vec<Context>, ApiError> {
    let is_permitted = |context: &Context| {
        request.has_rights(|rights| match (context, request.namespace()) {
            (Context::Nodes, _) => rights.allow(Object::whole(Realm::Node), &[Read]),
            (Context::NodePools, _) => rights.allow_somewhere(Realm::NodePool, &[Read]),
            (Context::Variables, _) => rights.allow_somewhere(Realm::Variables, &[List]),
            (Context::Namespaces, _) => rights.allow_somewhere(Realm::Namespace, &[ReadJob, ListJobs]),
            (Context::Jobs, "*") => rights.allow_somewhere(Realm::Namespace, &[ReadJob, ListJobs]),
            (Context::Jobs, namespace) => rights.allow(Object::namespace(namespace), &[ReadJob, ListJobs]),
            (_, "*") => rights.allow_somewhere(Realm::Namespace, &[ReadJob]),
            (_, namespace) => rights.allow(Object::namespace(namespace), &[ReadJob]),
        })
    };
    let contexts: Vec<_> = asked.expand().filter(is_permitted).collect();
    if contexts.is_empty() { Err(ApiError::denied("leave to read what is searched")) } else { Ok(contexts) }
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "PascalCase")]
struct Search {
    prefix: String,
    text: String,
    context: Context,
}

async fn by_prefix(mut request: Request) -> Reply {
    let Search { prefix, context, .. } = request.body().await?;
    let state = request.wait(&[Topic::ANYTHING], |state| state.index).await?;
    let found = permitted(&request, context)?
        .into_iter()
        .map(|it| (it.as_str(), ids(&request, &state, it, &prefix).take(MAX_BY_PREFIX + 1).collect()));
    answer(&state, found.collect(), MAX_BY_PREFIX)
}

fn ids<'a>(
    request: &'a Request,
    state: &'a State,
    context: Context,
    prefix: &'a str,
) -> Box<dyn Iterator<Item = String> + 'a> {
    let ours = move |job: &JobKey| request.covers(&job.namespace);
    let all: Box<dyn Iterator<Item = String>> = match context {
        Context::All => Box::new(std::iter::empty()),
        Context::Jobs => {
            let is_listed =
                |name: &str| request.asks_for(name) && request.may(Object::namespace(name), &[ListJobs, ReadJob]);
            let jobs = state.jobs.iter().map(|head| &head.job).filter(move |job| job.id.starts_with(prefix));
            Box::new(jobs.filter(move |job| is_listed(&job.namespace)).map(|job| job.id.clone()))
        }
        Context::Allocs => {
            Box::new(state.allocs.with_prefix(prefix).filter(move |it| ours(&it.job.key())).map(|it| it.id.to_string()))
        }
        Context::Evals => {
            Box::new(state.evals.with_prefix(prefix).filter(move |it| ours(&it.job)).map(|it| it.id.to_string()))
        }
        Context::Deployments => {
            Box::new(state.deployments.with_prefix(prefix).filter(move |it| ours(&it.job)).map(|it| it.id.to_string()))
        }
        Context::Nodes => Box::new(state.nodes.with_prefix(prefix).map(|node| node.info.id.to_string())),
        Context::NodePools => {
            let names = state.all_node_pools().into_iter().map(|pool| pool.name);
            Box::new(names.filter(|name| request.may(Object::named(Realm::NodePool, name), &[Read])))
        }
        Context::ScalingPolicies => {
            Box::new(jobs(request, state).flat_map(PolicyView::all_of).map(|it| it.id.to_string()))
        }
        Context::Variables => {
            let keys = state.variables.iter().map(|variable| &variable.key);
            Box::new(keys.filter(|key| super::variables::is_listed(request, key)).map(|key| key.path.to_string()))
        }
        Context::Namespaces => {
            let names = state.namespaces.iter().map(|namespace| namespace.name.clone());
            Box::new(names.filter(|name| request.has_rights(|rights| rights.know_of(name))))
        }
    };
    Box::new(all.filter(move |id| id.starts_with(prefix)))
}

fn jobs<'a>(request: &'a Request, state: &'a State) -> impl Iterator<Item = &'a Job> {
    state.jobs.iter().map(|head| &*head.job).filter(|job| request.covers(&job.namespace))
}

/// Matches sort by how early in the name the text comes, and then by how short the name is.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "PascalCase")]
struct Match {
    #[serde(skip)]
    rank: (usize, usize),
    #[serde(rename = "ID")]
    name: String,
    /// The IDs of what it is part of, outermost first.
    scope: Vec<String>,
}

struct Matches {
    text: String,
    by_kind: BTreeMap<&'static str, Vec<Match>>,
}

impl Matches {
    fn offer(&mut self, kind: &'static str, name: &str, scope: &[&dyn ToString]) {
        if let Some(position) = name.to_lowercase().find(&self.text) {
            let scope = scope.iter().map(|part| part.to_string()).collect();
            self.by_kind.entry(kind).or_default().push(Match {
                rank: (position, name.len()),
                name: name.to_owned(),
                scope,
            });
        }
    }

    fn offer_job(&mut self, job: &Job) {
        let (namespace, id) = (&job.namespace, &job.id);
        self.offer("jobs", &job.name, &[namespace, id]);
        for group in &job.groups {
            self.offer("groups", &group.name, &[namespace, id]);
            group
                .services
                .iter()
                .for_each(|service| self.offer("services", &service.name, &[namespace, id, &group.name]));
            for task in &group.tasks {
                let scope: [&dyn ToString; 4] = [namespace, id, &group.name, &task.name];
                self.offer("tasks", &task.name, &scope[..3]);
                task.services.iter().for_each(|service| self.offer("services", &service.name, &scope));
                for (kind, key) in [("commands", "command"), ("images", "image")] {
                    if let Some(text) = task.config.get(key).and_then(|value| value.as_str()) {
                        self.offer(kind, text, &scope);
                    }
                }
            }
        }
    }
}

async fn by_name(mut request: Request) -> Reply {
    let Search { text, context, .. } = request.body().await?;
    if text.chars().count() < 2 {
        return Err(ApiError::bad_request("the Text to search for must be at least 2 characters long"));
    }
    let state = request.wait(&[Topic::ANYTHING], |state| state.index).await?;
    let mut matches = Matches { text: text.to_lowercase(), by_kind: BTreeMap::new() };
    for context in permitted(&request, context)? {
        let kind = context.as_str();
        match context {
            Context::Jobs => jobs(&request, &state).for_each(|job| matches.offer_job(job)),
            Context::Nodes => {
                state.nodes.iter().for_each(|node| matches.offer(kind, &node.info.name, &[&node.info.id]))
            }
            Context::Allocs => {
                let allocs = state.allocs.iter().filter(|alloc| request.covers(&alloc.job.namespace));
                allocs.for_each(|alloc| matches.offer(kind, &alloc.name(), &[&alloc.job.namespace, &alloc.id]));
            }
            Context::NodePools | Context::Variables | Context::Namespaces => {
                ids(&request, &state, context, "").for_each(|name| matches.offer(kind, &name, &[]));
            }
            // These have no names.
            _ => ids(&request, &state, context, &text).for_each(|id| matches.offer(kind, &id, &[])),
        }
    }
    matches.by_kind.values_mut().for_each(|found| found.sort());
    answer(&state, matches.by_kind, MAX_BY_NAME)
}

fn answer(seen: &Seen<'_>, mut found: BTreeMap<&str, Vec<impl Serialize>>, most: usize) -> Reply {
    let truncations: BTreeMap<_, _> = found.iter().map(|(kind, matches)| (*kind, matches.len() > most)).collect();
    found.values_mut().for_each(|matches| matches.truncate(most));
    seen.reply(&json!({"Matches": found, "Truncations": truncations}))
}
