use std::io::{Read, Write};

use anyhow::{Context, Result};

use crate::api::{Api, Request};
use crate::files::pass_on;
use crate::show::{Detail, Fields};

#[derive(clap::Args)]
pub struct Logs {
    /// Print standard output, which is the default
    #[arg(long)]
    stdout: bool,
    /// Print standard error
    #[arg(long)]
    stderr: bool,
    /// The task, if the allocation has several
    #[arg(long)]
    task: Option<String>,
    #[command(flatten)]
    portion: Portion,
    #[command(flatten)]
    detail: Detail,
    #[command(flatten)]
    which: super::Which,
    #[arg(value_name = "TASK")]
    task_name: Option<String>,
}

impl Logs {
    pub fn run(self, api: &Api) -> Result<()> {
        let alloc = self.which.find(api)?;
        let task = super::choose_task(&alloc, self.task.clone().or(self.task_name.clone()))?;
        let logs =
            api.at(format_args!("/v1/client/fs/logs/{}", alloc.text("ID"))).with("task", task).with("plain", true);
        let stream = |name: &str| logs.clone().with("type", name);
        let printed = match (self.stdout, self.stderr, self.portion.follow) {
            (false, true, _) => self.portion.print(stream("stderr"), std::io::stdout()),
            (true, false, _) | (false, false, false) => self.portion.print(stream("stdout"), std::io::stdout()),
            _ => std::thread::scope(|threads| {
                let errors = threads.spawn(|| self.portion.print(stream("stderr"), std::io::stderr()));
                let output = self.portion.print(stream("stdout"), std::io::stdout());
                output.and(errors.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            }),
        };
        printed.with_context(|| format!("Failed to read the logs of {:?}", self.detail.id(&alloc, "ID")))
    }
}

/// Which part of a file or log to print.
#[derive(clap::Args)]
pub struct Portion {
    /// Keep printing what is added; for logs, to both streams unless one is named
    #[arg(long = "f")]
    follow: bool,
    /// Begin near the end: 10 lines before it, unless -n or -c says otherwise
    #[arg(long)]
    tail: bool,
    /// Begin this many lines before the end
    #[arg(long = "n", conflicts_with = "bytes")]
    lines: Option<usize>,
    /// Begin this many bytes before the end
    #[arg(long = "c")]
    bytes: Option<usize>,
}

impl Portion {
    pub fn print(&self, log: Request<'_>, mut out: impl Write) -> Result<()> {
        let from_end = match (self.bytes, self.lines.or(self.tail.then_some(10))) {
            (None, Some(lines)) => {
                let tail = last_lines(&log, lines)?;
                if !self.follow {
                    return Ok(out.write_all(&tail).and_then(|()| out.flush())?);
                }
                Some(tail.len())
            }
            (bytes, _) => bytes,
        };
        let origin = if from_end.is_some() { "end" } else { "start" };
        pass_on(log.with("origin", origin).maybe("offset", from_end).with("follow", self.follow).stream()?, out)
    }
}

/// Lines may be of any length, so this asks for more and more until it has enough of them.
fn last_lines(log: &Request<'_>, count: usize) -> Result<Vec<u8>> {
    let mut wanted = count.saturating_mul(128).clamp(4096, 1 << 30);
    loop {
        let mut text = Vec::new();
        log.clone()
            .with("origin", "end")
            .with("offset", wanted)
            .with("follow", false)
            .stream()?
            .read_to_end(&mut text)?;
        let length: usize = text.split_inclusive(|byte| *byte == b'\n').rev().take(count).map(<[u8]>::len).sum();
        if length < text.len() || text.len() < wanted {
            return Ok(text.split_off(text.len() - length));
        }
        wanted = wanted.saturating_mul(8);
    }
}
