//! `make bench`. Each workload runs on Nomad and then on Troupe, each time with a network and a process table of its
//! own, so that nothing can reach another machine or be left behind. It needs root.

mod agent;
mod api;
mod jobs;
mod meter;
mod nodes;
mod trial;
mod workloads;

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use clap::Parser;

use crate::trial::{Figure, Product, Trial};
use crate::workloads::WORKLOADS;

#[derive(Parser)]
struct Options {
    /// The workloads to run. By default, all
    #[arg(value_parser = clap::builder::PossibleValuesParser::new(WORKLOADS.iter().map(|(name, _)| *name)))]
    workloads: Vec<String>,
    #[arg(long, default_value = "target/release/troupe")]
    troupe: PathBuf,
    /// Leave Nomad out, even if it is on PATH
    #[arg(long)]
    alone: bool,
    /// Multiply the numbers of jobs, nodes and tasks by this
    #[arg(long, default_value_t = 1)]
    times: usize,
    /// Run with TLS and ACLs. Troupe only
    #[arg(long, requires = "alone")]
    secure: bool,
    /// Another config file for every agent
    #[arg(long)]
    config: Option<PathBuf>,
    /// Set by the benchmark for itself, inside the namespaces
    #[arg(long, hide = true, num_args = 2, value_names = ["WORKLOAD", "BINARY"])]
    trial: Vec<PathBuf>,
}

fn main() -> Result<()> {
    let options = Options::parse();
    if let [workload, binary] = &options.trial[..] {
        return run_inside(&options, workload, binary);
    }
    let on_path = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect::<Vec<_>>();
    let nomad = on_path.iter().map(|folder| folder.join("nomad")).find(|it| it.exists() && !options.alone);
    let is_wanted = |name: &str| options.workloads.is_empty() || options.workloads.iter().any(|it| it == name);

    println!("| | Nomad | Troupe | Ratio |\n|---|--:|--:|--:|");
    for (workload, _) in WORKLOADS.iter().filter(|(name, _)| is_wanted(name)) {
        let theirs = nomad.as_ref().map(|nomad| run_apart(workload, nomad)).transpose()?.unwrap_or_default();
        for ours in run_apart(workload, &options.troupe)? {
            match theirs.iter().find(|theirs| theirs.name == ours.name) {
                Some(theirs) => {
                    println!("| {} | {theirs} | {ours} | {:.1} |", ours.name, ours.times_better_than(theirs))
                }
                None => println!("| {} | | {ours} | |", ours.name),
            }
        }
    }
    Ok(())
}

fn run_apart(workload: &str, binary: &Path) -> Result<Vec<Figure>> {
    let binary = binary.canonicalize().with_context(|| format!("cannot find {}", binary.display()))?;
    // Tasks run as another user.
    let home = tempfile::Builder::new().permissions(std::fs::Permissions::from_mode(0o755)).tempdir()?;
    // What the last trial left to write would slow this one's syncs.
    nix::unistd::sync();
    let output = Command::new("unshare")
        .args(["--net", "--pid", "--fork", "--mount-proc", "--kill-child"])
        .arg(std::env::current_exe()?)
        .args(std::env::args_os().skip(1))
        .args(["--trial", workload])
        .arg(&binary)
        .env("TMPDIR", home.path())
        .stderr(Stdio::inherit())
        .output()?;
    ensure!(output.status.success(), "{workload} failed on {}", binary.display());
    Ok(serde_json::from_slice(&output.stdout)?)
}

fn run_inside(options: &Options, workload: &Path, binary: &Path) -> Result<()> {
    ensure!(Command::new("ip").args(["link", "set", "lo", "up"]).status()?.success(), "cannot bring up loopback");
    let (_, run) = WORKLOADS.iter().find(|(name, _)| workload == *name).context("no such workload")?;
    let mut trial = Trial::new(Product::at(binary)?, options.times, options.secure, options.config.clone())?;
    run(&mut trial)?;
    Ok(serde_json::to_writer(std::io::stdout(), &trial.figures)?)
}
