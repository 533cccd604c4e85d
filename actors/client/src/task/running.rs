//! What others do to a running task: signal it, or run a script as it would.

use std::sync::Arc;

use futures_util::{SinkExt, StreamExt};
use troupe_drivers::{Driver, End, Input, Output, RunSpec, Signal};
use troupe_model::{TaskEventKind, Timestamp};

use crate::ClientError;
use crate::node::Node;
use crate::slot::Slot;

/// How much of a check's or script's output is kept.
pub const OUTPUT_LIMIT: usize = 4 << 10;

pub fn current_run(node: &Node, slot: &Slot, task: &str) -> Result<(Arc<dyn Driver>, Arc<RunSpec>), ClientError> {
    let spec = slot.runs.lock().get(task).cloned().ok_or_else(|| ClientError::NotRunning(task.to_owned()))?;
    Ok((node.driver(&slot.read().task(task).0.driver)?, spec))
}

/// Tells the task's events of it too, with the `reason` if it is not an operator's doing.
pub async fn signal(
    node: &Node,
    slot: &Arc<Slot>,
    task: &str,
    signal: Signal,
    reason: Option<&str>,
    now: Timestamp,
) -> Result<(), ClientError> {
    let (driver, spec) = current_run(node, slot, task)?;
    driver.signal(spec.id, signal).await?;
    let mut message = format!("Task being sent signal {signal}");
    message.extend(reason.map(|reason| format!(": {reason}")));
    slot.update_task(task, |task| task.note(TaskEventKind::Signaling, now, message));
    Ok(())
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
