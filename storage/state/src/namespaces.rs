//! Namespaces, which keep jobs and variables of the same name apart.

use std::collections::BTreeMap;

use serde::Serialize;
use troupe_model::{DEFAULT_NAMESPACE, JobKey, Stamps, stored};

use crate::command::Transaction;
use crate::jobs::JobStatus;
use crate::table::stamped;
use crate::variables::VariableKey;
use crate::{Record, Refusal, State};

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Namespace {
    pub name: String,
    pub description: String,
    pub meta: BTreeMap<String, String>,
    #[serde(flatten)]
    pub stamps: Stamps,
}
stored!(Namespace { 1: name, 2: description, 3: meta, 4: stamps });

impl Record for Namespace {
    type Key = String;
    stamped!();

    fn key(&self) -> String {
        self.name.clone()
    }
}

impl Namespace {
    /// The one that every cluster has.
    pub(crate) fn built_in() -> Self {
        Self {
            name: DEFAULT_NAMESPACE.to_owned(),
            description: "Default shared namespace".to_owned(),
            ..Self::default()
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum NamespaceCommand {
    Put(Namespace),
    Delete(String),
}
stored!(enum NamespaceCommand { 1: Put(namespace), 2: Delete(name) });

impl NamespaceCommand {
    pub(crate) fn apply(self, tx: &mut Transaction<'_>) -> Result<(), Refusal> {
        match self {
            Self::Put(namespace) => tx.state.namespaces.put(namespace, tx.at),
            Self::Delete(name) => {
                if let Some(user) = tx.state.user_of(&name) {
                    return Err(Refusal::Invalid(format!("the namespace {name:?} is needed by {user}")));
                }
                tx.state.namespaces.remove(&name, tx.at).ok_or(Refusal::NotFound("namespace"))?;
            }
        }
        Ok(())
    }
}

impl State {
    pub fn require_namespace(&self, name: &str) -> Result<(), Refusal> {
        let exists = name == DEFAULT_NAMESPACE || self.namespaces.get(&name.to_owned()).is_some();
        exists.then_some(()).ok_or_else(|| Refusal::Invalid(format!("nonexistent namespace {name:?}")))
    }

    /// Something that keeps a namespace from being deleted.
    fn user_of(&self, name: &str) -> Option<String> {
        let mut jobs = self.jobs.range(JobKey::new(name, "")..).take_while(|head| head.job.namespace == name);
        let job = jobs.find(|head| head.status != JobStatus::Dead).map(|head| format!("the job {:?}", head.job.id));
        let first = self.variables.range(VariableKey { namespace: name.into(), path: "".into() }..).next();
        let variable =
            first.filter(|it| *it.key.namespace == *name).map(|it| format!("the variable {:?}", it.key.path));
        (name == DEFAULT_NAMESPACE).then(|| "the cluster".to_owned()).or(job).or(variable)
    }
}
