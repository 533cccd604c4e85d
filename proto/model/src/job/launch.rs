//! Jobs that launch other jobs.

use serde::{Deserialize, Serialize};

use crate::{named, stored};

/// Launches a copy of the job on a schedule.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Periodic {
    pub enabled: bool,
    /// The older way to give a single schedule: see [`Periodic::schedules`].
    #[serde(rename = "Spec")]
    pub cron: String,
    #[serde(rename = "Specs")]
    pub crons: Vec<String>,
    pub spec_type: ScheduleKind,
    pub prohibit_overlap: bool,
    pub time_zone: String,
}

stored!(Periodic { 1: enabled, 2: cron, 3: crons, 4: spec_type, 5: prohibit_overlap, 6: time_zone });

impl Default for Periodic {
    fn default() -> Self {
        Self {
            enabled: true,
            cron: String::new(),
            crons: Vec::new(),
            spec_type: ScheduleKind::default(),
            prohibit_overlap: false,
            time_zone: "UTC".into(),
        }
    }
}

impl Periodic {
    /// Every cron expression, however it was given.
    pub fn schedules(&self) -> impl Iterator<Item = &str> {
        std::iter::once(&self.cron).filter(|cron| !cron.is_empty()).chain(&self.crons).map(String::as_str)
    }
}

named! {
    pub enum ScheduleKind {
        1: Cron = "cron",
    }
}

/// Launches a copy of the job each time it is dispatched.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Parameterized {
    pub payload: PayloadRule,
    pub meta_required: Vec<String>,
    pub meta_optional: Vec<String>,
}

stored!(Parameterized { 1: payload, 2: meta_required, 3: meta_optional });

named! {
    pub enum PayloadRule {
        1: Optional = "optional",
        2: Required = "required",
        3: Forbidden = "forbidden",
    }
}

/// Bytes as Go writes them in JSON: base64, or null when there are none.
pub mod base64_text {
    use base64::Engine;
    use base64::engine::general_purpose::STANDARD;
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

    pub fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        (!bytes.is_empty()).then(|| STANDARD.encode(bytes)).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
        let text = Option::<String>::deserialize(deserializer)?;
        STANDARD.decode(text.unwrap_or_default()).map_err(de::Error::custom)
    }
}
