//! The drivers whose tasks are children of the keeper.

use std::sync::Arc;

use futures_util::{FutureExt, StreamExt, sink, stream};
use troupe_model::Timestamp;
use troupe_wire::keeper::{Launch, Reply, Request};

use crate::{
    Answer, Driver, DriverError, Exit, Input, KeeperLink, RunId, RunSpec, Signal, Traits, Usage, Visit, frames,
};

/// What sets one such driver apart.
pub trait Launcher: Send + Sync {
    const TRAITS: Traits;

    fn health(&self) -> Result<(), DriverError>;

    fn launch(&self, spec: &RunSpec) -> Result<Launch, DriverError>;
}

/// The parts of a launch that come straight from the task.
pub(crate) fn plain_launch(spec: &RunSpec) -> Launch {
    Launch {
        run: spec.id,
        env: spec.env.clone(),
        user: spec.user.clone(),
        task_folder: spec.task_folder.clone(),
        logs: spec.logs.clone(),
        limits: spec.limits.clone(),
        network: spec.network.clone(),
        hostname: spec.hostname.clone(),
        ..Launch::default()
    }
}

/// Makes a [`Driver`] of [`RawExec`](crate::RawExec) or [`Exec`](crate::Exec).
pub struct ProcessDriver<L> {
    pub launcher: L,
    pub keeper: Arc<KeeperLink>,
}

impl<L: Launcher> ProcessDriver<L> {
    fn ask<T: 'static>(&self, request: Request, read: fn(&Reply) -> Option<T>) -> Answer<'_, T> {
        Box::pin(async move {
            let (reply, _) = self.keeper.ask(&request).await?;
            read(&reply).ok_or_else(|| unexpected(&reply))
        })
    }
}

fn unexpected(reply: &Reply) -> DriverError {
    DriverError::Refused(match reply {
        Reply::Unknown | Reply::Ended(_) => "the task is not running".to_owned(),
        other => format!("the keeper answered {other:?}"),
    })
}

impl<L: Launcher> Driver for ProcessDriver<L> {
    fn traits(&self) -> Traits {
        L::TRAITS
    }

    fn health(&self) -> Answer<'_, ()> {
        async { self.launcher.health() }.boxed()
    }

    fn start<'a>(&'a self, spec: &'a RunSpec) -> Answer<'a, Timestamp> {
        Box::pin(async {
            self.launcher.health()?;
            let started = |reply: &Reply| if let Reply::Started(at) = reply { Some(*at) } else { None };
            self.ask(Request::Start(self.launcher.launch(spec)?), started).await
        })
    }

    fn find(&self, run: RunId) -> Answer<'_, Option<Timestamp>> {
        self.ask(Request::Find(run), |reply| match reply {
            Reply::Started(at) => Some(Some(*at)),
            Reply::Unknown => Some(None),
            _ => None,
        })
    }

    fn wait(&self, run: RunId) -> Answer<'_, Exit> {
        self.ask(Request::Wait(run), |reply| if let Reply::Ended(exit) = reply { Some(*exit) } else { None })
    }

    fn signal(&self, run: RunId, signal: Signal) -> Answer<'_, ()> {
        self.ask(Request::Signal { run, signal: signal as i32 }, |_| Some(()))
    }

    fn forget(&self, run: RunId) -> Answer<'_, ()> {
        self.ask(Request::Forget(run), |_| Some(()))
    }

    fn usage(&self, run: RunId) -> Answer<'_, Usage> {
        self.ask(Request::Usage(run), |reply| if let Reply::Usage(usage) = reply { Some(*usage) } else { None })
    }

    fn visit<'a>(&'a self, spec: &'a RunSpec, command: Vec<String>, terminal: bool) -> Answer<'a, Visit> {
        Box::pin(async move {
            let launch = Launch { command, ..self.launcher.launch(spec)? };
            let (reader, writer) = match self.keeper.ask(&Request::Visit { launch, terminal }).await? {
                (Reply::Done, stream) => stream.into_split(),
                (other, _) => return Err(unexpected(&other)),
            };
            // Dropping a bare write half would shut it down, which the keeper takes for the caller's going away.
            let writer = KeptOpen(Some(writer));
            let input = sink::unfold(writer, |mut writer, input: Input| async move {
                let sent = frames::send(writer.0.as_mut().expect("only a drop takes it"), &input).await;
                sent.map(|()| writer).map_err(|cause| DriverError::Unreachable(cause.to_string()))
            });
            let output = stream::unfold(reader, |mut reader| async {
                frames::receive(&mut reader).await.ok().map(|output| (output, reader))
            });
            Ok(Visit { input: Box::pin(input), output: output.boxed() })
        })
    }
}

struct KeptOpen(Option<tokio::net::unix::OwnedWriteHalf>);

impl Drop for KeptOpen {
    fn drop(&mut self) {
        if let Some(writer) = self.0.take() {
            writer.forget();
        }
    }
}
