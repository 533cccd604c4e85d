use serde::Serialize;

use crate::{AllocId, JobKey, NodeId, Stamps, stored};

/// One instance of a service in the built-in catalog.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct ServiceEntry {
    #[serde(rename = "ID")]
    pub id: String,
    #[serde(rename = "ServiceName")]
    pub name: String,
    #[serde(flatten)]
    pub job: JobKey,
    #[serde(rename = "AllocID")]
    pub alloc_id: AllocId,
    #[serde(rename = "NodeID")]
    pub node_id: NodeId,
    pub datacenter: String,
    pub address: String,
    pub port: u16,
    pub tags: Vec<String>,
    /// Set by the servers.
    #[serde(flatten)]
    pub stamps: Stamps,
}
stored!(ServiceEntry {
    1: id,
    2: name,
    3: job,
    4: alloc_id,
    5: node_id,
    6: datacenter,
    7: address,
    8: port,
    9: tags,
    10: stamps,
});
