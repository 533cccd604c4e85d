//! The handlers, one file for each noun.

mod acl;
mod agent;
mod allocations;
mod client;
mod deployments;
mod evaluations;
mod events;
mod identities;
mod jobs;
mod keyring;
mod metrics;
pub mod monitor;
mod namespaces;
mod node_pools;
mod nodes;
mod operator;
mod overviews;
mod scheduler;
mod search;
mod services;
mod snapshots;
mod supervisors;
mod system;
mod ui;
mod variables;

use serde::Serialize;
use troupe_model::filter::Filter;

use crate::error::ApiError;
use crate::router::Route;

pub fn all() -> Vec<Route> {
    let nouns = [
        acl::routes,
        agent::routes,
        allocations::routes,
        client::routes,
        deployments::routes,
        evaluations::routes,
        events::routes,
        identities::routes,
        jobs::routes,
        keyring::routes,
        metrics::routes,
        monitor::routes,
        crate::openapi::routes,
        node_pools::routes,
        namespaces::routes,
        nodes::routes,
        operator::routes,
        scheduler::routes,
        search::routes,
        services::routes,
        snapshots::routes,
        supervisors::routes,
        system::routes,
        overviews::routes,
        ui::routes,
        variables::routes,
    ];
    nouns.into_iter().flat_map(|routes| routes()).collect()
}

/// The rows that pass a filter, for the routes that do something other than list them.
fn matching<'a, R: Serialize>(rows: Vec<&'a R>, filter: &str) -> Result<Vec<&'a R>, ApiError> {
    match Filter::parse(filter)? {
        Some(filter) => Ok(filter.select(rows, |row| row).collect::<Result<_, _>>()?),
        None => Ok(rows),
    }
}
