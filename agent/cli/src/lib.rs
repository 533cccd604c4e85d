//! The commands that talk to an agent. Each noun has a module, with a clap `Command` that has a `run`.

mod acl;
mod agent;
mod alloc;
mod api;
mod complete;
mod deployment;
mod eval;
mod files;
mod flags;
mod fmt;
mod help;
mod https;
mod job;
mod monitor;
mod namespace;
mod node;
mod operator;
mod paint;
mod scaling;
mod server;
mod service;
mod session;
mod setup;
mod show;
mod socket;
mod spec;
mod status;
mod supervisor;
mod system;
mod template;
mod tls;
mod ui;
mod var;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{ArgMatches, Args, FromArgMatches, Subcommand};

use crate::api::{Api, Connection};
use crate::paint::Ink;

#[derive(Subcommand)]
enum Noun {
    /// Manage who may do what
    #[command(subcommand)]
    Acl(acl::Command),
    /// Show an agent's state
    AgentInfo(show::Format),
    /// Look at and act on allocations
    #[command(subcommand)]
    Alloc(alloc::Command),
    /// Have your shell complete verbs, flags and IDs
    Completion(complete::Completion),
    /// Look at and steer deployments
    #[command(subcommand)]
    Deployment(deployment::Command),
    /// Look at evaluations
    #[command(subcommand)]
    Eval(eval::Command),
    /// Give job and variable files the standard layout
    Fmt(fmt::Command),
    /// Run and manage jobs
    #[command(subcommand)]
    Job(job::Command),
    /// Follow an agent's log
    Monitor(agent::Monitor),
    /// Manage namespaces
    #[command(subcommand)]
    Namespace(namespace::Command),
    /// Look at and act on client nodes
    #[command(subcommand)]
    Node(node::Command),
    /// Tune the cluster
    #[command(subcommand)]
    Operator(operator::Command),
    /// Look at scaling policies
    #[command(subcommand)]
    Scaling(scaling::Command),
    /// Look at and join servers
    #[command(subcommand)]
    Server(server::Command),
    /// Look at the service catalog
    #[command(subcommand)]
    Service(service::Command),
    /// Prepare hosts to run Troupe
    #[command(subcommand)]
    Setup(setup::Command),
    /// Show whatever has this ID or prefix
    Status(status::Command),
    /// Look at and restart an agent's actors
    #[command(subcommand)]
    Supervisor(supervisor::Command),
    /// Maintain the cluster's state
    #[command(subcommand)]
    System(system::Command),
    /// Make certificates
    #[command(subcommand)]
    Tls(tls::Command),
    /// Open the web UI
    Ui(ui::Command),
    /// Keep secrets and settings for tasks
    #[command(subcommand)]
    Var(var::Command),
    /// Show the version
    Version,
    #[command(hide = true)]
    Check(agent::Check),
}

impl Noun {
    fn run(self, api: &Api) -> Result<()> {
        match self {
            Self::Acl(command) => command.run(api),
            Self::Setup(command) => command.run(api.connection.region_or_global()),
            Self::AgentInfo(format) => agent::info(api, &format),
            Self::Completion(command) => command.run(),
            Self::Monitor(command) => command.run(api),
            Self::Ui(command) => command.run(api),
            Self::Alloc(command) => command.run(api),
            Self::Deployment(command) => command.run(api),
            Self::Eval(command) => command.run(api),
            Self::Fmt(command) => command.run(),
            Self::Job(command) => command.run(api),
            Self::Namespace(command) => command.run(api),
            Self::Node(command) => command.run(api),
            Self::Operator(command) => command.run(api),
            Self::Scaling(command) => command.run(api),
            Self::Server(command) => command.run(api),
            Self::Service(command) => command.run(api),
            Self::Status(command) => command.run(api),
            Self::Supervisor(command) => command.run(api),
            Self::System(command) => command.run(api),
            Self::Tls(command) => command.run(api.connection.region_or_global()),
            Self::Var(command) => command.run(api),
            Self::Check(command) => command.run(api),
            Self::Version => {
                println!("Troupe v{}", env!("CARGO_PKG_VERSION"));
                Ok(())
            }
        }
    }
}

/// Ends the program with this code. All that there is to say has been said.
#[derive(Debug, thiserror::Error)]
#[error("exit code {0}")]
struct Exit(u8);

/// Runs the command that `args` name; the first is the program's own name.
///
/// `L` holds the binary's own commands, which go to `local`. They may add verbs to a noun that exists here.
pub fn run<L: Subcommand>(args: Vec<OsString>, local: impl FnOnce(L) -> Result<ExitCode>) -> ExitCode {
    let own = L::augment_subcommands(clap::Command::new("troupe"));
    if let Ok(line) = std::env::var("COMP_LINE") {
        complete::answer(&root_command(nouns(), &own), &line);
        return ExitCode::SUCCESS;
    }
    // An agent would keep in memory all that it takes to describe the other commands.
    let first = args.get(1).and_then(|word| word.to_str()).unwrap_or_default();
    let is_only_own = L::has_subcommand(first) && !Noun::has_subcommand(first);
    let root = root_command(if is_only_own { clap::Command::new("troupe") } else { nouns() }, &own);
    let flags::Rewritten { args, command } = flags::rewrite(&root, args);
    if !matches!(&*command, "agent" | "keeper" | "operator simulate") {
        // SAFETY: the default action needs no handler. With it, a closed pipe ends the program quietly.
        unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
    }
    // A plan uses 1 to say that there are changes.
    let failure = ExitCode::from(if command == "job plan" { 255 } else { 1 });
    let outcome = match root.try_get_matches_from(&args) {
        Ok(matches) if is_own(&own, &matches) => L::from_arg_matches(&matches).map_err(Into::into).and_then(local),
        Ok(matches) => run_remote(&matches).map(|()| ExitCode::SUCCESS),
        Err(error) => {
            help::report(&error, &command, &args);
            return match error.kind() {
                ErrorKind::DisplayHelp => ExitCode::SUCCESS,
                // As a shell says that there is no such command.
                _ if command.is_empty() => 127.into(),
                _ => failure,
            };
        }
    };
    match outcome.map_err(|error| error.downcast::<Exit>()) {
        Ok(code) => code,
        Err(Ok(Exit(code))) => code.into(),
        Err(Err(error)) => {
            eprintln!("{}", Ink::Red.on(format_args!("{error:#}")));
            api::advice(&error).inspect(|advice| eprintln!("{advice}"));
            failure
        }
    }
}

/// The name that the program was started under, which may be `nomad`.
fn program() -> String {
    let path = std::path::PathBuf::from(std::env::args_os().next().unwrap_or_default());
    path.file_name().map_or("troupe".into(), |name| name.to_string_lossy().into_owned())
}

fn nouns() -> clap::Command {
    Noun::augment_subcommands(clap::Command::new("troupe")).mut_subcommands(|noun| {
        let about = noun.get_about().cloned().unwrap_or_default();
        Connection::augment_args(noun).about(about)
    })
}

fn root_command(nouns: clap::Command, own: &clap::Command) -> clap::Command {
    let root = nouns
        .about("Runs jobs on a cluster of machines")
        .bin_name("troupe")
        .args_override_self(true)
        .disable_help_subcommand(true)
        .arg_required_else_help(true);
    own.get_subcommands().fold(root, |root, noun| match root.find_subcommand(noun.get_name()) {
        Some(_) => root.mut_subcommand(noun.get_name(), |shared| shared.subcommands(noun.get_subcommands().cloned())),
        None => root.subcommand(noun.clone()),
    })
}

fn is_own(own: &clap::Command, matches: &ArgMatches) -> bool {
    match matches.subcommand() {
        Some((name, inner)) => own.find_subcommand(name).is_some_and(|own| is_own(own, inner)),
        None => true,
    }
}

fn run_remote(matches: &ArgMatches) -> Result<()> {
    let noun = Noun::from_arg_matches(matches)?;
    let general = matches.subcommand().map_or(matches, |(_, inner)| inner);
    let is_namespace_typed = general.value_source("namespace") == Some(ValueSource::CommandLine);
    let connection = Connection { is_namespace_typed, ..Connection::from_arg_matches(general)? };
    connection.colour.apply();
    noun.run(&Api::new(connection))
}
