use crate::{ServerId, stored};

/// A server, as it describes itself.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Member {
    pub id: ServerId,
    pub name: String,
    pub datacenter: String,
    /// Where other agents reach it, as `host:port`.
    pub rpc_address: String,
    /// The second place where it listens, which `retry_join` and the list of members use by convention.
    pub serf_address: String,
    pub http_address: String,
    pub version: String,
    /// How many servers it waits for before a new cluster is founded. With 0 it only joins.
    pub bootstrap_expect: u32,
}
stored!(Member {
    1: id,
    2: name,
    3: datacenter,
    4: rpc_address,
    5: serf_address,
    6: http_address,
    7: version,
    8: bootstrap_expect,
});
