//! What is said in place of running a command: help, and complaints about the command line.

use std::ffi::OsString;

use clap::error::ErrorKind;

/// A command line on each line. The help of a command shows those that begin with it.
const EXAMPLES: &str = include_str!("examples.txt");
const MOST_EXAMPLES: usize = 8;

/// Nomad's verbs and flags for what Troupe lacks: the command, the words after it, and what to say.
#[rustfmt::skip]
const LACKING: &[(&str, &str, &str)] = &[
    ("", "volume plugin", "Troupe has no CSI and no dynamic volumes. Declare a host_volume in the client's config"),
    ("", "license quota recommendation sentinel", "it belongs to Nomad Enterprise"),
    ("", "debug", "try `troupe supervisor tree`, `troupe monitor` and `troupe operator metrics`"),
    ("", "login", "Troupe has no auth methods. Give a token with -token or NOMAD_TOKEN"),
    ("acl", "auth-method binding-rule", "Troupe has no auth methods. Make tokens with `troupe acl token create`"),
    ("agent", "-dev-connect", "Troupe does not support Consul Connect"),
    ("agent", "-dev-consul -dev-vault", "use -dev with -consul-address, or with -vault-enabled and -vault-address"),
    ("agent", "-eventlog -eventlog-level", "it is for Windows"),
    ("agent", "-client-intro-token", "a node is known by its secret and its certificate"),
    ("alloc", "pause", "Troupe has no task schedules"),
    ("deployment", "unblock", "only a multiregion deployment is ever blocked, and a Troupe cluster is one region"),
    ("job init", "-connect", "Troupe does not support Consul Connect"),
    ("monitor", "export", "the agent logs to its standard output. Under systemd, try `journalctl -u troupe`"),
    ("namespace apply", "-quota", "Troupe has no quotas"),
    ("node", "identity intro", "a node is known by its secret and its certificate"),
    ("operator", "gossip", "Troupe has no gossip. TLS protects all that agents say to each other"),
    ("operator", "debug client-state", "try `troupe supervisor tree`, `troupe monitor` and `troupe operator metrics`"),
    ("operator", "utilization", "it belongs to Nomad Enterprise"),
    ("operator autopilot set-config", "-disable-upgrade-migration -redundancy-zone-tag -upgrade-version-tag", "it belongs to Nomad Enterprise"),
    ("operator raft", "info logs state", "it reads Nomad's own data folder. Try `troupe operator snapshot inspect`"),
    ("operator snapshot", "redact state", "try `troupe operator snapshot inspect`, or `save -redact`"),
    ("ui", "-authenticate", "Troupe has no one-time tokens. Sign in on the page"),
    ("tls ca create", "-domain", "agents know each other by names under nomad"),
    ("tls cert create", "-domain", "agents know each other by names under nomad"),
    ("setup", "consul vault", "Troupe does not change the settings of other systems"),
];

/// Prints what clap has to say about `command`, such as `job run`, with single dashes.
pub fn report(error: &clap::Error, command: &str, args: &[OsString]) {
    if let Some(refusal) = lacking(command, args).filter(|_| error.use_stderr()) {
        return eprintln!("{refusal}");
    }
    let text = error.to_string().replace("  -h, --help", "      --help").replace("      --", "   -");
    let text = text.replace(" --", " -").replace("'--", "'-").replace("<--", "<-").replace("|--", "|-");
    let mut text: String = text.split_inclusive('\n').filter(|line| !line.contains("tip: to pass")).collect();
    let examples = examples(command);
    if matches!(error.kind(), ErrorKind::DisplayHelp | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand)
        && !examples.is_empty()
    {
        text += &format!("\nExamples:\n  {}\n", examples.join("\n  "));
    }
    if error.use_stderr() { eprint!("{text}") } else { print!("{text}") }
}

fn lacking(command: &str, args: &[OsString]) -> Option<String> {
    let typed = |word: &&str| {
        let mut names = args.iter().filter_map(|arg| arg.to_str()?.split('=').next());
        names.any(|name| name.strip_prefix('-').unwrap_or(name) == *word)
    };
    LACKING.iter().filter(|(of, ..)| *of == command).find_map(|(_, words, why)| {
        let whole = format!("{command} {}", words.split(' ').find(typed)?);
        Some(format!("Troupe does not support `{}`: {why}.", whole.trim_start()))
    })
}

/// A command's own examples, or one for each of its verbs.
fn examples(command: &str) -> Vec<&'static str> {
    let start = format!("troupe {command}");
    let rest = |line: &'static str| {
        line.strip_prefix(start.trim_end()).filter(|rest| rest.is_empty() || rest.starts_with(' '))
    };
    let mut lines: Vec<_> = EXAMPLES.lines().filter(|line| rest(line).is_some()).collect();
    if lines.len() > MOST_EXAMPLES {
        lines.dedup_by_key(|line| rest(line)?.split_whitespace().next());
        lines.truncate(MOST_EXAMPLES);
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{flags, nouns, root_command};

    fn root() -> clap::Command {
        root_command(nouns(), &clap::Command::new("troupe"))
    }

    #[test]
    fn every_example_parses() {
        // The binary declares these itself.
        let is_own =
            |line: &&str| ["agent ", "config ", "operator simulate"].iter().any(|it| line[7..].starts_with(it));
        for line in EXAMPLES.lines().filter(|line| !is_own(line)) {
            let command = line.split(['#', '|', '>']).next().unwrap_or_default();
            let quoted = command.split('\'').enumerate();
            let words =
                quoted.flat_map(|(at, part)| if at % 2 == 1 { vec![part] } else { part.split_whitespace().collect() });
            let args = flags::rewrite(&root(), words.map(Into::into).collect()).args;
            root().try_get_matches_from(args).unwrap_or_else(|error| panic!("{line}\n{error}"));
        }
    }

    #[test]
    fn every_command_has_an_example_and_every_flag_says_what_it_does() {
        fn faults(command: &clap::Command, path: &str, found: &mut Vec<String>) {
            found.extend(examples(path).is_empty().then(|| format!("{path} has no example")));
            let silent = command.get_arguments().filter(|it| it.get_help().is_none() && !it.is_hide_set());
            found.extend(silent.filter_map(|flag| Some(format!("{path} -{} has no help", flag.get_long()?))));
            for verb in command.get_subcommands() {
                faults(verb, format!("{path} {}", verb.get_name()).trim_start(), found);
            }
        }
        let mut found = Vec::new();
        faults(&root(), "", &mut found);
        assert_eq!(found, [""; 0]);
    }

    #[test]
    fn what_is_lacking_is_named() {
        let said = |command, line: &str| lacking(command, &line.split(' ').map(Into::into).collect::<Vec<_>>());
        assert!(said("", "troupe volume status").unwrap().starts_with("Troupe does not support `volume`: "));
        assert!(said("namespace apply", "troupe namespace apply --quota=q a").unwrap().contains("apply -quota`"));
        assert_eq!(said("job", "troupe job volume"), None);
    }
}
