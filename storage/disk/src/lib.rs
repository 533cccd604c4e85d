//! The data folder, and RocksDB inside it.

mod baton;
mod folder;
mod rocks;
mod witness;

pub use folder::{DataFolder, FolderError};
pub use rocks::{Contents, RocksDisk};
