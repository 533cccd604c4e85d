use serde::Serialize;

use crate::{Index, Timestamp, stored};

/// When a record was made and last changed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Stamps {
    pub create_index: Index,
    pub modify_index: Index,
    pub create_time: Timestamp,
    pub modify_time: Timestamp,
}
stored!(Stamps { 1: create_index, 2: modify_index, 3: create_time, 4: modify_time });
