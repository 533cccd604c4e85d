//! The data folder, and RocksDB inside it.

mod folder;
mod rocks;

pub use folder::{DataFolder, FolderError};
pub use rocks::RocksDisk;
