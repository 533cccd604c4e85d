//! The `troupe` binary.

mod agent;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use troupe_config::AgentFlags;

#[derive(Parser)]
enum Local {
    /// Run an agent
    Agent(Box<AgentFlags>),
    #[command(hide = true)]
    Keeper { folder: PathBuf },
}

fn main() -> ExitCode {
    agent::signals::hold();
    let is_long = |arg: &str| arg.len() > 2 && arg.starts_with('-') && !arg.starts_with("--");
    match Local::parse_from(std::env::args().map(|arg| if is_long(&arg) { format!("-{arg}") } else { arg })) {
        Local::Agent(flags) => agent::run(*flags).map_or_else(report, |()| ExitCode::SUCCESS),
        Local::Keeper { folder } => {
            agent::signals::release();
            troupe_drivers::keeper::main(&folder)
        }
    }
}

fn report(error: anyhow::Error) -> ExitCode {
    eprintln!("{error:#}");
    ExitCode::FAILURE
}
