//! A program that runs beside a task: a script check, or an operator's shell.

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::ptr::{null, null_mut};
use std::time::Duration;

use rustix::io::FdFlags;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::net::UnixStream;
use tokio::net::unix::{ReadHalf, WriteHalf};
use troupe_wire::keeper::{End, Input, Launch, Output, Reply};

use super::cgroups::Cgroup;
use super::children::Process;
use super::launch::{Held, Role};
use super::run::Run;
use super::{Keeper, now, watched};
use crate::frames;

/// How often to look whether the caller has gone, while the program does not read its input.
const LOOK_FOR_CALLER: Duration = Duration::from_secs(1);

/// How long to wait for the end of the output once the program and its descendants are gone.
const LAST_OUTPUT: Duration = Duration::from_secs(60);

/// Runs the program for as long as it and its caller last. Its descendants end with it.
pub async fn host(
    keeper: &Keeper,
    run: &Run,
    launch: Launch,
    terminal: bool,
    mut caller: UnixStream,
) -> io::Result<()> {
    let Some(task) = run.process() else { return frames::send(&mut caller, &Reply::Unknown).await };
    let (place, own_cgroup) = run.cgroup.nest(&format!("visit-{}", now().0))?;
    let outcome = match start(keeper, &task, &launch, terminal, &place) {
        Ok((held, ends)) => attend(keeper, held, ends, &own_cgroup, &mut caller).await,
        Err(cause) => frames::send(&mut caller, &Reply::Failed(cause.to_string())).await,
    };
    keeper.kill_descendants(&own_cgroup).await;
    outcome
}

fn start(keeper: &Keeper, task: &Process, launch: &Launch, terminal: bool, place: &Cgroup) -> io::Result<(Held, Ends)> {
    let (ends, stdio) = if terminal { Ends::terminal()? } else { Ends::pipes()? };
    Ok((Held::fork(keeper, launch, Role::Visitor { of: task, terminal }, place, stdio)?, ends))
}

async fn attend(keeper: &Keeper, held: Held, ends: Ends, cgroup: &Cgroup, caller: &mut UnixStream) -> io::Result<()> {
    let process = held.process.clone();
    let (launched, ended) = held.release();
    if let Err(why) = launched.await {
        return frames::send(caller, &Reply::Failed(why)).await;
    }
    // If the caller has gone, that shows below.
    let _ = frames::send(caller, &Reply::Done).await;

    let (mut reader, mut writer) = caller.split();
    let Ends { stdin, stdout, stderr } = ends;
    let life = async {
        let mut ended = std::pin::pin!(ended);
        let end: End = tokio::select! {
            biased;
            end = &mut ended => end,
            () = pass_input(&mut reader, stdin, stderr.is_none()) => {
                process.signal(libc::SIGKILL);
                ended.await
            }
        };
        keeper.kill_descendants(cgroup).await;
        end
    };
    let end = {
        let mut life = std::pin::pin!(life);
        let mut output = std::pin::pin!(pass_output(&mut writer, &stdout, stderr.as_ref()));
        tokio::select! {
            biased;
            () = &mut output => life.await,
            end = &mut life => {
                tokio::time::timeout(LAST_OUTPUT, output).await?;
                end
            }
        }
    };
    frames::send(&mut writer, &Output::Ended(end)).await
}

/// Returns when the caller has gone.
async fn pass_input(caller: &mut ReadHalf<'_>, stdin: Port, is_terminal: bool) {
    let mut stdin = Some(stdin);
    while let Ok(input) = frames::receive(caller).await {
        let bytes = match input {
            Input::Stdin(bytes) => bytes,
            // A terminal has no end to close. This is Ctrl-D.
            Input::CloseStdin if is_terminal => vec![4],
            Input::CloseStdin => {
                stdin = None;
                continue;
            }
            Input::Resize { rows, columns } => {
                stdin.iter().for_each(|terminal| terminal.resize(rows, columns));
                continue;
            }
        };
        if let Some(stdin) = &stdin {
            tokio::select! {
                biased;
                _ = stdin.write_all(&bytes) => {}
                () = hangs_up(caller) => return,
            }
        }
    }
}

async fn hangs_up(caller: &ReadHalf<'_>) {
    while caller.ready(Interest::READABLE).await.is_ok_and(|ready| !ready.is_read_closed()) {
        tokio::time::sleep(LOOK_FOR_CALLER).await;
    }
}

/// Returns when both streams have ended, or the caller has gone.
async fn pass_output(caller: &mut WriteHalf<'_>, stdout: &Port, mut stderr: Option<&Port>) {
    let mut stdout = Some(stdout);
    loop {
        let output = tokio::select! {
            biased;
            Some(bytes) = next(&mut stdout) => Output::Stdout(bytes),
            Some(bytes) = next(&mut stderr) => Output::Stderr(bytes),
            else => return,
        };
        if frames::send(caller, &output).await.is_err() {
            return;
        }
    }
}

async fn next(port: &mut Option<&Port>) -> Option<Vec<u8>> {
    let bytes = (*port)?.read().await.ok().filter(|bytes| !bytes.is_empty());
    port.take_if(|_| bytes.is_none());
    bytes
}

/// The keeper's ends of the program's standard streams. A terminal has one for all output.
struct Ends {
    stdin: Port,
    stdout: Port,
    stderr: Option<Port>,
}

impl Ends {
    fn pipes() -> io::Result<(Self, [OwnedFd; 3])> {
        let ((stdin, to_stdin), (from_stdout, stdout), (from_stderr, stderr)) = (io::pipe()?, io::pipe()?, io::pipe()?);
        let ends = Self {
            stdin: Port::new(to_stdin)?,
            stdout: Port::new(from_stdout)?,
            stderr: Some(Port::new(from_stderr)?),
        };
        Ok((ends, [stdin.into(), stdout.into(), stderr.into()]))
    }

    fn terminal() -> io::Result<(Self, [OwnedFd; 3])> {
        let (mut ours, mut theirs) = (0, 0);
        // SAFETY: on success both numbers are new descriptors that nothing else owns.
        let (ours, theirs) = unsafe {
            if libc::openpty(&mut ours, &mut theirs, null_mut(), null(), null()) != 0 {
                return Err(io::Error::last_os_error());
            }
            (OwnedFd::from_raw_fd(ours), OwnedFd::from_raw_fd(theirs))
        };
        [&ours, &theirs].into_iter().try_for_each(|end| rustix::io::fcntl_setfd(end, FdFlags::CLOEXEC))?;
        let ends = Self { stdin: Port::new(ours.try_clone()?)?, stdout: Port::new(ours)?, stderr: None };
        Ok((ends, [theirs.try_clone()?, theirs.try_clone()?, theirs]))
    }
}

/// One end of a pipe or terminal.
struct Port(AsyncFd<OwnedFd>);

impl Port {
    fn new(end: impl Into<OwnedFd>) -> io::Result<Self> {
        let end = end.into();
        rustix::io::ioctl_fionbio(&end, true)?;
        watched(end, Interest::READABLE | Interest::WRITABLE).map(Self)
    }

    async fn read(&self) -> io::Result<Vec<u8>> {
        let read = |end: &OwnedFd| {
            let mut bytes = Vec::with_capacity(32 << 10);
            rustix::io::read(end, rustix::buffer::spare_capacity(&mut bytes))?;
            Ok(bytes)
        };
        self.0.async_io(Interest::READABLE, read).await
    }

    async fn write_all(&self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            bytes = &bytes[self.0.async_io(Interest::WRITABLE, |end| Ok(rustix::io::write(end, bytes)?)).await?..];
        }
        Ok(())
    }

    fn resize(&self, rows: u16, columns: u16) {
        let size = libc::winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
        // SAFETY: the request reads one `winsize`, and a pipe refuses it.
        unsafe { libc::ioctl(self.0.as_raw_fd(), libc::TIOCSWINSZ, &size) };
    }
}
