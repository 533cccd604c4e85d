//! The limits that keep a small submission from growing into a large job, as settings and names are handed down.

use serde_json::{Map, Value};

use crate::json::is_set;

/// Groups, tasks, services, checks and placement rules, together.
const MAX_PARTS: usize = 10_000;
const MAX_NAME: usize = 1024;
const MAX_INHERITED_BLOCK: usize = 2048;

const PARTS: [&str; 6] = ["TaskGroups", "Tasks", "Services", "Checks", "Constraints", "Affinities"];
const NAMES: [&str; 6] = ["ID", "Name", "Namespace", "TaskName", "OnUpdate", "Type"];
const INHERITED_BLOCKS: [&str; 5] = ["Update", "Migrate", "Reschedule", "RestartPolicy", "CheckRestart"];

pub(super) fn check(job: &Map<String, Value>) -> Result<(), String> {
    let (mut waiting, mut count) = (vec![job], 0);
    while let Some(part) = waiting.pop() {
        for (key, value) in part.iter().filter(|(_, value)| is_set(value)) {
            let is_among = |keys: &[&str]| keys.iter().any(|listed| listed.eq_ignore_ascii_case(key));
            match value {
                Value::String(name) if name.len() > MAX_NAME && is_among(&NAMES) => {
                    return Err(format!("{key}: it is longer than the limit of {MAX_NAME} bytes"));
                }
                Value::Object(_) if is_among(&INHERITED_BLOCKS) && size(value) > MAX_INHERITED_BLOCK => {
                    return Err(format!("{key}: it is larger than any such block can be"));
                }
                Value::Array(items) if is_among(&PARTS) => {
                    count += items.len();
                    waiting.extend(items.iter().filter_map(Value::as_object));
                }
                Value::Array(_) | Value::Object(_) if is_among(&NAMES) => {
                    return Err(format!("{key}: expected a string"));
                }
                _ => {}
            }
        }
        if count > MAX_PARTS {
            return Err(format!("a job may have {MAX_PARTS} groups, tasks, services, checks and constraints in all"));
        }
    }
    Ok(())
}

/// Roughly, in bytes of memory.
fn size(value: &Value) -> usize {
    32 + match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(size).sum(),
        Value::Object(entries) => entries.iter().map(|(key, item)| key.len() + size(item)).sum(),
        _ => 0,
    }
}
