//! Why the client cannot do what it is asked.

use std::io;

use troupe_drivers::DriverError;
use troupe_model::AllocId;

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("Unknown allocation \"{0}\"")]
    UnknownAlloc(AllocId),
    #[error("unknown task name {0:?}")]
    UnknownTask(String),
    #[error("task {0:?} is not running")]
    NotRunning(String),
    #[error("the allocation is stopping, or has stopped")]
    Stopping,
    #[error("the allocation has not ended")]
    NotEnded,
    #[error("this node has disable_remote_exec set")]
    ExecDisabled,
    #[error(transparent)]
    Driver(#[from] DriverError),
    #[error(transparent)]
    Io(#[from] io::Error),
}
