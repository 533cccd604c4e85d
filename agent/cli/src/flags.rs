//! Go's spelling of flags, on clap.
//!
//! Declare every flag as `long`, one of a single letter too. A switch that is on by default, or that must tell "off"
//! from "not given", is a `bool` with `action = Set` or an `Option<bool>`.

use std::any::TypeId;
use std::ffi::OsString;

use clap::{Arg, Command};

/// The verbs that also work without their noun.
const SHORTCUTS: [(&str, &str); 2] =
    [("job", "action init inspect plan run start stop validate"), ("alloc", "exec fs logs")];

/// Commands under the names that older scripts know, with a dash after the noun.
const HYPHENATED: &str =
    "alloc-status eval-status node-drain node-status server-force-leave server-join server-members";

/// The noun and the verb that one word stands for.
fn spelled_out(word: &str) -> Option<[String; 2]> {
    let is_in = |words: &str| words.split(' ').any(|listed| listed == word);
    let (noun, verb) = match word {
        "client-config" => ("node", "config"),
        _ if is_in(HYPHENATED) => word.split_once('-')?,
        _ => (SHORTCUTS.iter().find(|(_, verbs)| is_in(verbs))?.0, word),
    };
    Some([noun, verb].map(str::to_owned))
}

pub struct Rewritten {
    pub args: Vec<OsString>,
    /// As much of a command's name as they hold, such as `job run`.
    pub command: String,
}

/// Turns `-name value` into `--name=value` and `-switch=false` into nothing, up to where a task's own command begins.
pub fn rewrite(root: &Command, mut args: Vec<OsString>) -> Rewritten {
    if let Some(words) = args.get(1).and_then(|first| spelled_out(first.to_str()?)) {
        args.splice(1..2, words.map(Into::into));
    }
    let mut args = args.into_iter();
    let mut rewritten: Vec<OsString> = vec![args.next().unwrap_or_default()];
    let (mut command, mut flags, mut names, mut is_named) = (root, Vec::new(), Vec::new(), false);
    while let Some(arg) = args.next() {
        let text = arg.to_str().unwrap_or_default();
        let Some(flag) = text.strip_prefix("--").or(text.strip_prefix('-')).filter(|_| !matches!(text, "-" | "--"))
        else {
            let is_last = text == "--" || command.get_positionals().any(Arg::is_trailing_var_arg_set);
            match command.find_subcommand(text).filter(|_| !is_named) {
                Some(inner) => {
                    command = inner;
                    names.push(inner.get_name());
                    flags.extend(inner.get_arguments());
                }
                None => is_named = true,
            }
            if is_last && text != "--" {
                rewritten.push("--".into());
            }
            rewritten.push(arg);
            if is_last {
                break;
            }
            continue;
        };
        let (name, value) = flag.split_once('=').map_or((flag, None), |(name, value)| (name, Some(value)));
        let known = flags.iter().rfind(|flag| flag.get_long() == Some(name));
        let switch = value.map_or(Some(true), parse_switch);
        match (known, switch) {
            (None, _) if name == "h" => rewritten.push("--help".into()),
            (None, _) if matches!(name, "v" | "version") && rewritten.len() == 1 => rewritten.push("version".into()),
            (None, _) if matches!(name, "autocomplete-install" | "autocomplete-uninstall") && rewritten.len() == 1 => {
                rewritten.extend(["completion".into(), name.replace("autocomplete", "-").into()]);
            }
            (Some(known), Some(on)) if !known.get_action().takes_values() => {
                rewritten.extend(on.then(|| format!("--{name}").into()));
            }
            (Some(known), Some(on)) if !takes_word(known) => {
                rewritten.push(format!("--{name}={on}").into());
            }
            (Some(_), _) if value.is_none() => {
                let mut joined = OsString::from(format!("--{name}"));
                args.next().into_iter().flat_map(|value| ["=".into(), value]).for_each(|part| joined.push(part));
                rewritten.push(joined);
            }
            _ => rewritten.push(format!("--{flag}").into()),
        }
    }
    rewritten.extend(args);
    Rewritten { args: rewritten, command: names.join(" ") }
}

/// Whether the next word is this flag's value. That of a switch must follow an `=`.
pub fn takes_word(flag: &Arg) -> bool {
    flag.get_action().takes_values() && flag.get_value_parser().type_id() != TypeId::of::<bool>()
}

fn parse_switch(value: &str) -> Option<bool> {
    match value.to_ascii_lowercase().as_str() {
        "1" | "t" | "true" => Some(true),
        "0" | "f" | "false" => Some(false),
        _ => None,
    }
}

/// Reads `KEY=VALUE`.
pub fn key_and_value(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.to_owned(), value.to_owned())).ok_or("expected KEY=VALUE")
}

#[cfg(test)]
mod tests {
    use clap::{Args, Parser};

    use super::*;

    #[derive(Debug, Default, PartialEq, Parser)]
    struct Exec {
        #[arg(long)]
        json: bool,
        #[arg(long)]
        t: Option<bool>,
        #[arg(long)]
        task: Option<String>,
        alloc: String,
        #[arg(trailing_var_arg = true)]
        command: Vec<String>,
    }

    fn rewritten(line: &str) -> String {
        let root = Command::new("troupe").subcommand(Exec::augment_args(Command::new("x")).name("do"));
        rewrite(&root, line.split(' ').map(Into::into).collect()).args.join(" ".as_ref()).into_string().unwrap()
    }

    #[test]
    fn go_flags_become_clap_flags_until_the_command_begins() {
        assert_eq!(rewritten("t do -json -t -task -x a"), "t do --json --t=true --task=-x -- a");
        assert_eq!(rewritten("t do -json=false --t=0 a ls -t"), "t do --t=false -- a ls -t");
        assert_eq!(rewritten("t do -nope=1 -h"), "t do --nope=1 --help");
        assert_eq!(rewritten("t node-status"), "t node status");
        assert_eq!(rewritten("t logs"), "t alloc logs");
        assert_eq!(rewritten("t -v"), "t version");
    }
}
