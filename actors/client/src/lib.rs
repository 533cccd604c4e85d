//! The actors that run allocations, tasks and checks on a node.
