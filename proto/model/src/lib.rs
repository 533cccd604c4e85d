//! Jobs, allocations, nodes and the other records, with their stored encoding.
