//! The data folder, and RocksDB inside it.
