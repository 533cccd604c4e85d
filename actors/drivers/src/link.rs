//! The agent's way to its keeper.

use std::fs::File;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;
use tokio::sync::Mutex;
use troupe_wire::keeper::{Reply, Request};

use crate::descriptor::path_of;
use crate::{Context, DriverError, frames, keeper};

/// A keeper that is leaving holds its lock for a moment after it has stopped listening.
const ATTEMPTS: u32 = 20;
const PAUSE: Duration = Duration::from_millis(10);

/// Reaches the keeper of one folder, and starts it when it is first needed or has died.
pub struct KeeperLink {
    folder: PathBuf,
    /// An idle connection, which tells the keeper that its agent is still there.
    presence: Mutex<Option<std::os::unix::net::UnixStream>>,
}

impl KeeperLink {
    /// The running program must call [`keeper::main`] when it is started as `PROGRAM keeper FOLDER`.
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, presence: Mutex::default() }
    }

    /// Returns the reply, and the connection on which a visit goes on.
    pub(crate) async fn ask(&self, request: &Request) -> Result<(Reply, UnixStream), DriverError> {
        // The keeper would hang up halfway, which would look like a reason to ask again.
        let too_large = |why| DriverError::Refused(format!("the task's command and environment are too large: {why}"));
        let frame = frames::encode(request).map_err(too_large)?;
        let exchange = async {
            let mut stream = self.connect().await?;
            stream.write_all(&frame).await?;

            io::Result::Ok((frames::receive(&mut stream).await?, stream))
        };
        match exchange.await {
            Ok((Reply::Failed(why), _)) => Err(DriverError::Refused(why)),
            Ok(answer) => Ok(answer),
            Err(cause) => Err(DriverError::Unreachable(format!("the keeper does not answer: {cause}"))),
        }
    }

    async fn connect(&self) -> io::Result<UnixStream> {
        let mut presence = self.presence.lock().await;
        let mut attempt = 0;
        loop {
            match self.dial().await {
                Ok(stream) if presence.is_some() => return Ok(stream),
                Ok(stream) => *presence = Some(stream.into_std()?),
                Err(cause) if attempt == ATTEMPTS => return Err(cause),
                Err(cause) => {
                    tokio::time::sleep(PAUSE * attempt).await;
                    attempt += 1;
                    if matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused) {
                        *presence = None;
                        self.start().await?;
                    }
                }
            }
        }
    }

    async fn dial(&self) -> io::Result<UnixStream> {
        // A socket's address holds only about a hundred bytes, and a data folder's path may be longer.
        let folder = File::open(&self.folder)?;
        UnixStream::connect(path_of(&folder).join(keeper::SOCKET)).await
    }

    /// Returns once a keeper listens, or another holds the folder.
    async fn start(&self) -> io::Result<()> {
        // This path is right even after the program's file has been replaced.
        let mut child = Command::new("/proc/self/exe")
            .arg0("troupe")
            .arg("keeper")
            .arg(&self.folder)
            .env_clear()
            .envs(std::env::var_os("LD_LIBRARY_PATH").map(|path| ("LD_LIBRARY_PATH", path)))
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .cannot("start the keeper")?;
        let stderr = child.stderr.take().expect("it was piped");
        let mut complaint = String::new();
        pipe::Receiver::from_owned_fd(stderr.into())?.read_to_string(&mut complaint).await?;
        child.wait()?;
        if complaint.is_empty() { Ok(()) } else { Err(io::Error::other(complaint.trim_end())) }
    }
}

#[cfg(test)]
mod tests {
    use troupe_wire::keeper::Launch;

    use super::*;

    #[tokio::test]
    async fn a_launch_that_no_keeper_would_read_is_refused_for_good() {
        let home = tempfile::tempdir().unwrap();
        let launch = Launch { env: [("LARGE".into(), "x".repeat(17 << 20))].into(), ..Launch::default() };
        let answer = KeeperLink::new(home.path().join("keeper")).ask(&Request::Start(launch)).await;
        assert!(matches!(answer, Err(DriverError::Refused(why)) if why.contains("too large")));
    }
}
