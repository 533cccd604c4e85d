//! Another program in a running container.

use std::time::Duration;

use bollard::Docker as Api;
use bollard::container::LogOutput;
use bollard::exec::{StartExecOptions, StartExecResults};
use bollard::models::{ExecConfig, ExecInspectResponse};
use bollard::query_parameters::ResizeExecOptions;
use futures_util::{StreamExt, sink, stream};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::io::AsyncWriteExt;
use troupe_drivers::{DriverError, End, Input, Output, Visit};

use crate::daemon::failure;
use crate::refused;

/// The daemon answers a start before the program runs, and closes its output before it knows how that ended.
const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

pub async fn begin(api: Api, container: String, command: Vec<String>, terminal: bool) -> Result<Visit, DriverError> {
    let config = ExecConfig {
        cmd: Some(command),
        tty: Some(terminal),
        attach_stdin: Some(true),
        attach_stdout: Some(true),
        attach_stderr: Some(true),
        ..ExecConfig::default()
    };
    let id = api.create_exec(&container, config).await.map_err(failure)?.id;
    let options = StartExecOptions { tty: terminal, ..StartExecOptions::default() };
    let StartExecResults::Attached { input, output } = api.start_exec(&id, Some(options)).await.map_err(failure)?
    else {
        return Err(refused("the daemon did not attach to the program"));
    };
    let pid = until(&api, &id, |exec| exec.pid.filter(|pid| *pid > 0).or(exec.exit_code.map(|_| 0))).await;
    let leash = Leash { pid: pid.and_then(|pid| pid.try_into().ok()).filter(|pid| *pid > 1), container };

    let input = sink::unfold((input, api.clone(), id.clone()), |(mut stdin, api, id), input| async move {
        let sent = match input {
            Input::Stdin(bytes) => stdin.write_all(&bytes).await,
            Input::CloseStdin => stdin.shutdown().await,
            Input::Resize { rows, columns } => {
                // A program that has no terminal, or has just ended, has nothing to resize.
                let _ = api.resize_exec(&id, ResizeExecOptions { h: rows.into(), w: columns.into() }).await;
                Ok(())
            }
        };
        sent.map(|()| (stdin, api, id)).map_err(|why| DriverError::Unreachable(why.to_string()))
    });
    let said = output.take_while(|frame| std::future::ready(frame.is_ok())).flat_map(stream::iter);
    let said = said.map(|frame| match frame {
        LogOutput::StdErr { message } => Output::Stderr(message.into()),
        other => Output::Stdout(other.into_bytes().into()),
    });
    let end = stream::once(async move {
        let code = until(&api, &id, |exec| exec.exit_code.filter(|_| exec.running != Some(true))).await;
        drop(leash);
        Output::Ended(code.and_then(|code| code.try_into().ok()).map_or(End::Lost, End::Exited))
    });
    Ok(Visit { input: Box::pin(input), output: said.chain(end).boxed() })
}

/// `None` if the daemon has lost the program.
async fn until(api: &Api, id: &str, read: impl Fn(&ExecInspectResponse) -> Option<i64>) -> Option<i64> {
    let mut pause = FIRST_PAUSE;
    loop {
        if let Some(value) = read(&api.inspect_exec(id).await.ok()?) {
            return Some(value);
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}

/// Kills a program that is given up, such as a check past its timeout. The daemon has no call for that.
struct Leash {
    pid: Option<i32>,
    container: String,
}

impl Drop for Leash {
    fn drop(&mut self) {
        // The pid may have been reused, or be of another machine.
        let is_inside = |pid: &i32| {
            std::fs::read_to_string(format!("/proc/{pid}/cgroup"))
                .is_ok_and(|cgroups| cgroups.contains(&self.container))
        };
        if let Some(pid) = self.pid.filter(is_inside) {
            let _ = killpg(Pid::from_raw(pid), Signal::SIGKILL);
        }
    }
}
