//! Short programs that run as their task would: script checks, and templates' change scripts.

use std::sync::Arc;

use futures_util::{SinkExt, StreamExt};
use troupe_drivers::{Driver, End, Input, Output, RunSpec};

use crate::ClientError;
use crate::node::Node;
use crate::slot::Slot;

/// How much of a check's or script's output is kept.
pub const OUTPUT_LIMIT: usize = 4 << 10;

pub fn current_run(node: &Node, slot: &Slot, task: &str) -> Result<(Arc<dyn Driver>, Arc<RunSpec>), ClientError> {
    let spec = slot.runs.lock().get(task).cloned().ok_or_else(|| ClientError::NotRunning(task.to_owned()))?;
    Ok((node.driver(&slot.read().task(task).0.driver)?, spec))
}

/// Returns how the program ended, and the start of its output. Dropping this kills it with its children.
pub async fn run_script(
    driver: &dyn Driver,
    spec: &RunSpec,
    command: Vec<String>,
) -> Result<(End, String), ClientError> {
    let mut visit = driver.visit(spec, command, false).await?;
    // It may have ended already.
    let _ = visit.input.send(Input::CloseStdin).await;
    let mut said = Vec::new();
    let end = loop {
        match visit.output.next().await {
            Some(Output::Stdout(bytes) | Output::Stderr(bytes)) => {
                said.extend(bytes.iter().take(OUTPUT_LIMIT - said.len()))
            }
            Some(Output::Ended(end)) => break end,
            None => break End::Lost,
        }
    };
    Ok((end, String::from_utf8_lossy(&said).into_owned()))
}
