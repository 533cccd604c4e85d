//! Checks out repositories with the machine's `git`.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rustix::process::{Pid, Signal};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;

/// The folder in the scratch folder that the files end up in.
pub const CHECKOUT: &str = "checkout";

/// Never the machine's own files, and no helper program that an address could name.
const PROTOCOLS: &str = "http:https:ssh:git";

const MAX_COMPLAINT: u64 = 4 << 10;

pub struct Git<'a> {
    /// A private folder to work in.
    pub scratch: &'a Path,
    pub env: BTreeMap<String, String>,
}

impl Git<'_> {
    pub fn use_key(&mut self, encoded: &str) -> io::Result<()> {
        let key = BASE64_STANDARD.decode(encoded.trim()).map_err(|_| io::Error::other("sshkey is not base64"))?;
        let path = self.scratch.join("key");
        std::fs::File::options().write(true).create_new(true).mode(0o600).open(&path)?.write_all(&key)?;
        self.env.insert("TROUPE_SSH_KEY".into(), path.display().to_string());
        self.env.insert("GIT_SSH_COMMAND".into(), "ssh -o BatchMode=yes -i \"$TROUPE_SSH_KEY\"".into());
        Ok(())
    }

    pub async fn check_out(&self, remote: &str, reference: Option<&str>, depth: Option<&str>) -> io::Result<()> {
        if reference.is_some_and(|name| name.starts_with('-')) {
            return Err(io::Error::other("a ref cannot begin with a dash"));
        }
        let mut clone = vec!["clone".to_owned(), "--quiet".to_owned()];
        clone.extend(depth.map(|depth| format!("--depth={depth}")));
        // A shallow clone holds only the branch or tag that it is told of.
        clone.extend(depth.and(reference).map(|name| format!("--branch={name}")));
        self.run(clone.iter().map(String::as_str).chain(["--", remote, CHECKOUT])).await?;
        if let Some(name) = reference {
            self.run(["-C", CHECKOUT, "checkout", "--quiet", name, "--"]).await?;
        }
        self.run(["-C", CHECKOUT, "submodule", "--quiet", "update", "--init", "--recursive"]).await
    }

    /// Dropping this kills the program with its helpers.
    async fn run(&self, arguments: impl IntoIterator<Item = &str>) -> io::Result<()> {
        let mut command = Command::new("git");
        command.args(arguments).current_dir(self.scratch).process_group(0).env_clear().envs(&self.env);
        command.env("GIT_ALLOW_PROTOCOL", PROTOCOLS).env("GIT_TERMINAL_PROMPT", "0");
        let spawned = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn();
        let mut group = Group(spawned.map_err(|why| io::Error::other(format!("cannot run git: {why}")))?);

        let mut stderr = pipe::Receiver::from_owned_fd(group.0.stderr.take().expect("it was piped").into())?;
        let mut complaint = Vec::new();
        (&mut stderr).take(MAX_COMPLAINT).read_to_end(&mut complaint).await?;
        tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await?;
        match group.0.wait()?.success() {
            true => Ok(()),
            false => Err(io::Error::other(format!("git: {}", String::from_utf8_lossy(&complaint).trim()))),
        }
    }
}

struct Group(Child);

impl Drop for Group {
    fn drop(&mut self) {
        if let Ok(None) = self.0.try_wait() {
            let _ = rustix::process::kill_process_group(Pid::from_child(&self.0), Signal::KILL);
            let _ = self.0.wait();
        }
    }
}
