//! Who a task is, as far as access goes, and how its node speaks for it.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;

use crate::{Allocation, NodeId, NodeSecret, Stored, stored};

/// One task of a job, in whichever allocation.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Workload {
    pub namespace: String,
    /// A periodic or dispatched job goes by its parent's id.
    pub job: String,
    pub group: String,
    pub task: String,
}
stored!(Workload { 1: namespace, 2: job, 3: group, 4: task });

impl Allocation {
    pub fn workload(&self, task: &str) -> Workload {
        let job = if self.job.parent_id.is_empty() { &self.job.id } else { &self.job.parent_id };
        Workload {
            namespace: self.job.namespace.clone(),
            job: job.clone(),
            group: self.group.clone(),
            task: task.to_owned(),
        }
    }
}

/// What a client shows a server in place of a token. It is good for what the node's allocations are due, and no more.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct NodePass {
    pub node: NodeId,
    pub secret: NodeSecret,
    /// The task that the node asks for, if it does not ask for itself.
    pub acting_for: Option<Workload>,
}
stored!(NodePass { 1: node, 2: secret, 3: acting_for });

impl NodePass {
    const PREFIX: &str = "node:";

    pub fn to_token(&self) -> String {
        format!("{}{}", Self::PREFIX, BASE64_URL_SAFE_NO_PAD.encode(self.to_bytes()))
    }

    pub fn from_token(token: &str) -> Option<Self> {
        Self::from_bytes(&BASE64_URL_SAFE_NO_PAD.decode(token.strip_prefix(Self::PREFIX)?).ok()?).ok()
    }
}
