//! What a record can be looked up and watched by, besides its key.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, LazyLock};

use troupe_model::{AllocId, DeploymentId, Index, JobKey, Name, NodeId};

use crate::acl::Digest;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Subject {
    Job(JobKey),
    Node(NodeId),
    Alloc(AllocId),
    Deployment(DeploymentId),
    /// A service, by namespace and name.
    Service(Name, Name),
    /// The index that the row was made at, for tables that are too large to sort for each page of a list.
    Created(Index),
    /// Work that is not finished, such as a pending evaluation or an active deployment.
    Open,
    /// A parameterized job, and an idempotency token that it was dispatched with.
    Dispatch(Arc<(JobKey, String)>),
    /// An ACL token's secret.
    Secret(Digest),
}

impl Subject {
    pub(crate) fn dispatch(parent: JobKey, token: &str) -> Self {
        Self::Dispatch(Arc::new((parent, token.to_owned())))
    }

    pub(crate) fn heading(&self) -> Heading {
        static HASHERS: LazyLock<[RandomState; 2]> = LazyLock::new(Default::default);
        match self {
            Self::Created(index) => Heading(0, *index),
            other => Heading(HASHERS[0].hash_one(other) | 1, HASHERS[1].hash_one(other)),
        }
    }
}

/// A subject as an index holds it: small, and compared without following a pointer. Ages keep their order. Any other
/// is 127 bits of a hash with a secret key, so no two meet by chance or by design.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Heading(u64, u64);
