//! Shell completion. The shell runs the program with the line so far in `COMP_LINE`, and it prints the words that
//! may come next: verbs, flags, and the IDs that the agent knows.

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Arg, Command, FromArgMatches};
use serde_json::json;

use crate::api::{Api, Connection};
use crate::flags;
use crate::show::{Fields, plain};

/// A shell that waits for longer seems stuck.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, clap::ValueEnum)]
enum Shell {
    Bash,
    Fish,
    Zsh,
}

#[derive(clap::Args)]
pub struct Completion {
    /// Add it to the start-up files of your shells
    #[arg(long, conflicts_with_all = ["shell", "uninstall"])]
    install: bool,
    /// Take it out of them again
    #[arg(long, conflicts_with = "shell")]
    uninstall: bool,
    /// The shell to print it for
    #[arg(required_unless_present_any = ["install", "uninstall"])]
    shell: Option<Shell>,
}

impl Shell {
    fn script(self) -> String {
        let name = crate::program();
        match self {
            Self::Bash => format!("complete -o default -C {name} {name}\n"),
            Self::Zsh => {
                format!("autoload -U +X bashcompinit && bashcompinit && complete -o default -C {name} {name}\n")
            }
            Self::Fish => format!("complete -c {name} -a '(env COMP_LINE=(commandline -cp) {name})'\n"),
        }
    }
}

impl Completion {
    pub fn run(self) -> Result<()> {
        if let Some(shell) = self.shell {
            print!("{}", shell.script());
            return Ok(());
        }
        let home = PathBuf::from(std::env::var_os("HOME").context("HOME is not set")?);
        let files = [(Shell::Bash, ".bashrc"), (Shell::Zsh, ".zshrc"), (Shell::Fish, ".config/fish/config.fish")];
        let found: Vec<_> = files.iter().map(|(it, file)| (it, home.join(file))).filter(|it| it.1.exists()).collect();
        anyhow::ensure!(
            !found.is_empty(),
            "You have no start-up file for bash, zsh or fish. Try `troupe completion bash`"
        );
        for (shell, file) in found {
            let (script, text) = (shell.script(), std::fs::read_to_string(&file)?);
            match (self.install, text.contains(&script)) {
                (true, false) => write!(std::fs::File::options().append(true).open(&file)?, "\n{script}")?,
                (false, true) => crate::files::replace(&file, &text.replace(&format!("\n{script}"), ""))?,
                _ => continue,
            }
            println!("Changed {}", file.display());
        }
        Ok(())
    }
}

/// Prints what the last word of `line` could become.
pub fn answer(root: &Command, line: &str) {
    let cursor = std::env::var("COMP_POINT").ok().and_then(|point| point.parse().ok()).unwrap_or(usize::MAX);
    let line: String = line.chars().take(cursor).collect();
    candidates(root, &line, known_ids).iter().for_each(|word| println!("{word}"));
}

/// `look_up` is given the command line so far, a kind of record as `/v1/search` names it, and a prefix.
fn candidates(
    root: &Command,
    line: &str,
    look_up: impl Fn(&Command, &[&str], &str, &str) -> Option<Vec<String>>,
) -> Vec<String> {
    let (before, begun) = line.rsplit_once(' ').unwrap_or((line, ""));
    let words: Vec<_> = before.split_whitespace().collect();
    let path = flags::rewrite(root, words.iter().map(Into::into).collect()).command;
    let mut commands = vec![root];
    for name in path.split_whitespace() {
        commands.extend(commands[commands.len() - 1].find_subcommand(name));
    }
    let command = commands[commands.len() - 1];
    let flags = || commands.iter().flat_map(|command| command.get_arguments()).filter(|flag| !flag.is_hide_set());
    let last_flag = words.last().and_then(|word| word.strip_prefix('-')).map(|name| name.trim_start_matches('-'));
    let is_filled = |flag: &&Arg| last_flag.is_some() && flag.get_long() == last_flag && flags::takes_word(flag);

    let mut found: Vec<String> = if begun.starts_with('-') {
        flags().filter_map(Arg::get_long).chain(["help"]).map(|name| format!("-{name}")).collect()
    } else if command.has_subcommands() && flags().find(is_filled).is_none() {
        command.get_subcommands().filter(|it| !it.is_hide_set()).map(|it| it.get_name().to_owned()).collect()
    } else if let Some(argument) = flags().find(is_filled).or(command.get_positionals().next()) {
        let fixed = argument.get_possible_values().iter().map(|value| value.get_name().to_owned()).collect();
        kind_of(&path, argument).and_then(|kind| look_up(root, &words, kind, begun)).unwrap_or(fixed)
    } else {
        Vec::new()
    };
    found.retain(|word| word.starts_with(begun));
    found
}

fn kind_of(command: &str, argument: &Arg) -> Option<&'static str> {
    Some(match argument.get_id().as_str() {
        "job" | "jobs" | "id" => "jobs",
        "allocation" | "alloc" => "allocs",
        "node" | "node_id" => "nodes",
        "evaluation" | "evaluations" => "evals",
        "deployment" => "deployment",
        "pool" => "node_pools",
        "namespace" => "namespaces",
        "name" if command.starts_with("namespace ") => "namespaces",
        "path" | "prefix" if command.starts_with("var ") => "vars",
        _ => return None,
    })
}

/// Asks the agent that the line or the environment names.
fn known_ids(root: &Command, words: &[&str], kind: &str, prefix: &str) -> Option<Vec<String>> {
    let args = flags::rewrite(root, words.iter().map(Into::into).collect()).args;
    let matches = root.clone().ignore_errors(true).try_get_matches_from(args).ok()?;
    let api = Api::new(Connection::from_arg_matches(matches.subcommand()?.1).ok()?);
    let found = api.at("/v1/search").within(PATIENCE).put(&json!({"Prefix": prefix, "Context": kind})).ok()?;
    // Others chose these names, and the shell puts them on the command line as they are.
    let is_plain = |id: &String| id.chars().all(|letter| letter.is_alphanumeric() || "-_./@".contains(letter));
    Some(found["Matches"][kind].items().iter().map(plain).filter(is_plain).collect())
}

#[test]
fn verbs_flags_values_and_ids_are_completed() {
    let root = crate::root_command(crate::nouns(), &Command::new("troupe"));
    let cases = [
        ("troupe jo", "job"),
        ("troupe job sta", "start status"),
        ("troupe job status -ev", "-evals"),
        ("troupe job status -addr", "-address"),
        ("troupe job status -verbose w", "w-of-jobs"),
        ("troupe job status -namespace p", "p-of-namespaces"),
        ("troupe alloc logs ", "-of-allocs"),
        ("troupe var get -out t", "table terse"),
        ("troupe job run ", ""),
    ];
    for (line, expected) in cases {
        let found = candidates(&root, line, |_, _, kind, prefix| Some(vec![format!("{prefix}-of-{kind}")]));
        assert_eq!(found.join(" "), expected, "{line}");
    }
}
