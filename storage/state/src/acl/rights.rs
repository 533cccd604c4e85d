//! What a caller may do, as a pure function of the state and of what it has shown.

use std::sync::Arc;

use troupe_model::{AllocId, Allocation, KeyId, NodePass, Timestamp, Workload, stored};

use super::rules::{Capability, Object, Realm, Rule, fits};
use super::{ANONYMOUS, Digest, Policy, Token, TokenKind};
use crate::{State, Subject};

/// What a caller has shown.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Bearer {
    Anonymous,
    Token(Digest),
    /// A workload identity whose signature has been checked.
    Task {
        alloc: AllocId,
        task: String,
        key: KeyId,
        expires: Option<Timestamp>,
    },
    Node(NodePass),
}

/// Why what a caller has shown counts for nothing.
#[derive(Debug, Clone, Copy, PartialEq, thiserror::Error)]
pub enum Denial {
    #[error("ACL token not found")]
    Unknown,
    #[error("ACL token expired")]
    Expired,
    #[error("the allocation has ended, and its identity with it")]
    Ended,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Rights {
    pub is_management: bool,
    /// Whether the caller has shown something that is valid.
    pub is_known: bool,
    pub expires: Option<Timestamp>,
    /// Those of each policy.
    granted: Vec<Arc<Vec<Rule>>>,
    /// What a task or a node is due by being one, unless a policy denies it. These hold names, and not patterns.
    implied: Vec<Rule>,
}
stored!(Rights { 1: is_management, 2: is_known, 3: expires, 4: granted, 5: implied });

impl Rights {
    /// Of everyone, while ACLs are off.
    pub fn unlimited(is_known: bool) -> Self {
        Self { is_management: true, is_known, ..Self::default() }
    }

    pub fn of_rules(policies: impl IntoIterator<Item = Arc<Vec<Rule>>>) -> Self {
        Self { is_known: true, granted: policies.into_iter().collect(), ..Self::default() }
    }

    fn of_policies<'a>(policies: impl Iterator<Item = &'a Arc<Policy>>) -> Self {
        Self::of_rules(policies.map(|policy| policy.rules.clone()))
    }

    fn granted(&self) -> impl Iterator<Item = &Rule> {
        self.granted.iter().flat_map(|rules| rules.iter())
    }

    /// Whether the caller has any one of these capabilities. The closest rules decide, and among them a deny wins.
    pub fn allow(&self, object: Object<'_>, wanted: &[Capability]) -> bool {
        if self.is_management {
            return true;
        }
        let (mut closest, mut is_granted, mut is_denied) = (None, false, false);
        for rule in self.granted() {
            let closeness = rule.closeness(object);
            if closeness > closest {
                (closest, is_granted, is_denied) = (closeness, false, false);
            }
            if closeness.is_some() && closeness == closest {
                is_granted |= rule.has_any(wanted);
                is_denied |= rule.has_any(&[Capability::Deny]);
            }
        }
        !is_denied && (is_granted || self.implied.iter().any(|rule| rule.object() == object && rule.has_any(wanted)))
    }

    /// Whether there may be something in the realm on which the caller has one of these.
    pub fn allow_somewhere(&self, realm: Realm, wanted: &[Capability]) -> bool {
        self.is_management || self.granted().chain(&self.implied).any(|it| it.realm == realm && it.has_any(wanted))
    }

    /// Whether the caller has any business in a namespace, and so may know of it.
    pub fn know_of(&self, namespace: &str) -> bool {
        let has_variables = |rule: &Rule| {
            rule.realm == Realm::Variables && fits(&rule.name, namespace) && !rule.has_any(&[Capability::Deny])
        };
        self.allow(Object::namespace(namespace), Capability::ALL) || self.granted().any(has_variables)
    }
}

impl State {
    pub fn rights_of(&self, bearer: &Bearer, now: Timestamp) -> Result<Rights, Denial> {
        let rights = match bearer {
            Bearer::Anonymous => {
                Rights { is_known: false, ..Rights::of_policies(self.policies_of(bearer).into_iter()) }
            }
            Bearer::Token(digest) => {
                let token = self.token_with(*digest).ok_or(Denial::Unknown)?;
                let is_management = token.kind == TokenKind::Management;
                Rights { is_management, expires: token.expires, ..Rights::of_policies(self.policies_of_token(token)) }
            }
            Bearer::Task { alloc, task, key, expires } => {
                self.keys.get(key).ok_or(Denial::Unknown)?;
                let alloc = self.allocs.get(alloc).filter(|alloc| !alloc.client_status.has_ended());
                Rights { expires: *expires, ..self.rights_of_workload(&alloc.ok_or(Denial::Ended)?.workload(task)) }
            }
            Bearer::Node(pass) => self.rights_of_node(pass)?,
        };
        if rights.expires.is_some_and(|expires| expires <= now) { Err(Denial::Expired) } else { Ok(rights) }
    }

    pub fn token_with(&self, secret: Digest) -> Option<&Arc<Token>> {
        self.tokens.about(Subject::Secret(secret)).next()
    }

    pub fn policies_of(&self, bearer: &Bearer) -> Vec<&Arc<Policy>> {
        match bearer {
            Bearer::Anonymous => self.policies.get(&ANONYMOUS.to_owned()).into_iter().collect(),
            Bearer::Token(secret) => {
                self.token_with(*secret).into_iter().flat_map(|it| self.policies_of_token(it)).collect()
            }
            Bearer::Task { alloc, task, .. } => {
                let workload = self.allocs.get(alloc).map(|alloc| alloc.workload(task));
                self.policies.iter().filter(|it| workload.as_ref().is_some_and(|task| it.applies_to(task))).collect()
            }
            Bearer::Node(_) => Vec::new(),
        }
    }

    fn policies_of_token<'a>(&'a self, token: &'a Token) -> impl Iterator<Item = &'a Arc<Policy>> {
        let through_roles = token.roles.iter().filter_map(|id| self.roles.get(id)).flat_map(|role| &role.policies);
        token.policies.iter().chain(through_roles).filter_map(|name| self.policies.get(name))
    }

    fn rights_of_workload(&self, workload: &Workload) -> Rights {
        let Workload { namespace, job, group, task } = workload;
        let mut implied = vec![Rule::about(Object::namespace(namespace), &[Capability::ReadServices])];
        let parts = ["nomad/jobs", job, group, task];
        for path in (1..=parts.len()).map(|depth| parts[..depth].join("/")) {
            implied.push(Rule::about(Object::variable(namespace, &path), &[Capability::Read, Capability::List]));
        }
        Rights { implied, ..Rights::of_policies(self.policies.iter().filter(|policy| policy.applies_to(workload))) }
    }

    fn rights_of_node(&self, NodePass { node, secret, acting_for }: &NodePass) -> Result<Rights, Denial> {
        let known = self.nodes.get(node).ok_or(Denial::Unknown)?;
        if known.secret != self.node_secret_as_stored(*node, *secret) {
            return Err(Denial::Unknown);
        }
        let mut allocs = self.allocs.about(Subject::Node(*node)).filter(|alloc| !alloc.client_status.has_ended());
        let Some(workload) = acting_for else {
            return Ok(Rights { implied: allocs.flat_map(|alloc| due_for(alloc)).collect(), ..Rights::of_rules([]) });
        };
        let runs_it = |alloc: &Arc<Allocation>| {
            alloc.task_group().task(&workload.task).is_some() && alloc.workload(&workload.task) == *workload
        };
        if allocs.any(runs_it) { Ok(self.rights_of_workload(workload)) } else { Err(Denial::Ended) }
    }
}

/// What a node needs in order to run an allocation.
fn due_for(alloc: &Allocation) -> impl Iterator<Item = Rule> {
    let over = |id: AllocId, capability| Rule::about(Object::named(Realm::Allocation, &id.to_string()), &[capability]);
    let previous = alloc.previous.filter(|_| alloc.task_group().ephemeral_disk.migrate);
    [
        Rule::about(Object::namespace(&alloc.job.namespace), &[Capability::ReadServices]),
        over(alloc.id, Capability::Host),
    ]
    .into_iter()
    .chain(previous.map(|previous| over(previous, Capability::Inherit)))
}
