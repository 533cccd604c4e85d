//! The permission that a route declares, and whether a caller has it.

use std::sync::Arc;

use troupe_model::Allocation;
use troupe_state::State;
use troupe_state::acl::Capability::{self, AllocExec, AllocNodeExec, Host, Inherit, ReadFs};
use troupe_state::acl::{Object, Realm, Rights};

use crate::request::Request;

/// Any one of them is enough.
pub type AnyOf = &'static [Capability];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Needs {
    /// It is public, and no token is looked at.
    Nothing,
    /// Anyone may ask. The handler shows only what is the caller's, and refuses the rest.
    Filtering,
    Management,
    Node(Capability),
    Agent(Capability),
    Operator(Capability),
    /// In the namespace that `?namespace=` names.
    Namespace(AnyOf),
    /// The same or, for `*`, in some namespace. [`Request::covers`] then leaves out the others.
    Listing(AnyOf),
    /// In some namespace. The handler learns which, from the body say, and calls [`Request::require`].
    SomeNamespace(AnyOf),
    /// In the namespace of the allocation that the request names, as the next two are of the record in the path.
    Alloc(AnyOf),
    Eval(AnyOf),
    Deployment(AnyOf),
    /// `alloc-exec` and, for a task that has no isolation, `alloc-node-exec` too.
    Exec,
    /// `read-fs`, or to be the node that takes the allocation's data over.
    AllocData,
    /// To be the node that runs the allocation.
    AllocHost,
    /// On the variable that the path names.
    Variable(Capability),
    /// On some variable. The handler learns which, and calls [`Request::require`].
    SomeVariable(Capability),
    /// On the node pool that the path names.
    Pool(Capability),
    /// On some node pool. The handler learns which, and calls [`Request::require`].
    SomePool(Capability),
}

impl Needs {
    /// `state` is a server's. A client knows only its own allocations.
    pub(super) fn is_met(self, rights: &Rights, request: &Request, state: Option<&State>) -> bool {
        let on = |object, wanted| rights.allow(object, &[wanted]);
        // For a record that does not exist, the handler says so to anyone who might have owned it.
        let within = |namespace: Option<&str>, wanted| match namespace {
            Some(namespace) => rights.allow(Object::namespace(namespace), wanted),
            None => rights.allow_somewhere(Realm::Namespace, wanted),
        };
        let of_alloc = |wanted| within(alloc(request, state).as_ref().map(|it| &*it.job.namespace), wanted);
        let as_node = |wanted| {
            let id = request.alloc_id().map(|id| id.to_string());
            id.is_ok_and(|id| rights.allow(Object::named(Realm::Allocation, &id), &[wanted]))
        };
        match self {
            _ if rights.is_management => self != Self::AllocHost,
            Self::Nothing | Self::Filtering => true,
            Self::Management => false,
            Self::Node(wanted) => on(Object::whole(Realm::Node), wanted),
            Self::Agent(wanted) => on(Object::whole(Realm::Agent), wanted),
            Self::Operator(wanted) => on(Object::whole(Realm::Operator), wanted),
            Self::Namespace(wanted) => within(Some(request.namespace()), wanted),
            Self::Listing(wanted) => within(Some(request.namespace()).filter(|name| *name != "*"), wanted),
            Self::SomeNamespace(wanted) => within(None, wanted),
            Self::Alloc(wanted) => of_alloc(wanted),
            Self::Eval(wanted) => {
                within(state.and_then(|it| it.evals.get(&request.id().ok()?)).map(|it| &*it.job.namespace), wanted)
            }
            Self::Deployment(wanted) => {
                let deployment = state.and_then(|it| it.deployments.get(&request.id().ok()?));
                within(deployment.map(|it| &*it.job.namespace), wanted)
            }
            Self::Exec => {
                let is_bare = alloc(request, state).is_some_and(|alloc| {
                    let task = request.param("task").and_then(|name| alloc.task_group().task(name));
                    task.is_some_and(|task| task.driver == "raw_exec")
                });
                of_alloc(&[AllocExec]) && (!is_bare || of_alloc(&[AllocNodeExec]))
            }
            Self::AllocData => of_alloc(&[ReadFs]) || as_node(Inherit),
            Self::AllocHost => as_node(Host),
            Self::Variable(wanted) => on(Object::variable(request.namespace(), &request.name), wanted),
            Self::SomeVariable(wanted) => rights.allow_somewhere(Realm::Variables, &[wanted]),
            Self::Pool(wanted) => on(Object::named(Realm::NodePool, &request.name), wanted),
            Self::SomePool(wanted) => rights.allow_somewhere(Realm::NodePool, &[wanted]),
        }
    }

    /// For a refusal, and for the description of the API.
    pub fn describe(self) -> String {
        match self {
            Self::Nothing | Self::Filtering | Self::Management => "a management token".to_owned(),
            Self::Node(wanted) => format!("node:{wanted}"),
            Self::Agent(wanted) => format!("agent:{wanted}"),
            Self::Operator(wanted) => format!("operator:{wanted}"),
            Self::Variable(wanted) | Self::SomeVariable(wanted) => format!("variables:{wanted}"),
            Self::Pool(wanted) | Self::SomePool(wanted) => format!("node_pool:{wanted}"),
            Self::Exec => format!("namespace:{AllocExec} and, for raw_exec, {AllocNodeExec}"),
            Self::AllocData => format!("namespace:{ReadFs}"),
            Self::AllocHost => "to come from the allocation's node".to_owned(),
            Self::Namespace(wanted)
            | Self::Listing(wanted)
            | Self::SomeNamespace(wanted)
            | Self::Alloc(wanted)
            | Self::Eval(wanted)
            | Self::Deployment(wanted) => format!("namespace:{}", wanted[0]),
        }
    }
}

fn alloc(request: &Request, state: Option<&State>) -> Option<Arc<Allocation>> {
    let id = request.alloc_id().ok()?;
    state.and_then(|state| state.allocs.get(&id).cloned()).or_else(|| request.api.client.as_ref()?.alloc(id).ok())
}
