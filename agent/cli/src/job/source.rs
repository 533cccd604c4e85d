//! Reading a job file, for the commands that take one.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use clap::ArgAction::Set;
use serde_json::{Value, json};
use troupe_jobspec::{JobFile, MAX_FILE_SIZE, Options};

use crate::api::Refused;
use crate::flags::key_and_value;

#[derive(clap::Args)]
pub struct Source {
    /// Insist that the file is in the API's JSON
    #[arg(long)]
    json: bool,
    /// Refuse a value for a variable that the job does not declare
    #[arg(long, action = Set, default_value_t = true)]
    hcl2_strict: bool,
    /// A variable's value. May be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = key_and_value)]
    var: Vec<(String, String)>,
    /// A file of variables' values. May be repeated
    #[arg(long, value_name = "PATH")]
    var_file: Vec<PathBuf>,
    /// The job file, or - for standard input
    path: PathBuf,
}

pub struct Loaded {
    pub file: JobFile,
    text: String,
    options: Options,
}

impl Source {
    /// These arguments, as they would be typed again.
    pub fn arguments(&self) -> String {
        let values = self.var.iter().map(|(name, value)| format!("-var={name}={value}"));
        let files = self.var_file.iter().map(|path| format!("-var-file={}", path.display()));
        let quote = |word: String| match word.chars().all(|it| it.is_alphanumeric() || "-_=./:".contains(it)) {
            true => word,
            false => format!("'{}'", word.replace('\'', r"'\''")),
        };
        values.chain(files).chain([self.path.display().to_string()]).map(quote).collect::<Vec<_>>().join(" ")
    }

    pub fn load(&self) -> Result<Loaded> {
        let text = read_text(&self.path)?;
        let from_environment = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            Some((name.to_str()?.strip_prefix("NOMAD_VAR_")?.to_owned(), value.into_string().ok()?))
        };
        let variable_file = |path: &PathBuf| Ok((path.display().to_string(), read_text(path)?));
        let options = Options {
            variable_files: self.var_file.iter().map(variable_file).collect::<Result<_>>()?,
            flags: self.var.clone(),
            environment: std::env::vars_os().filter_map(from_environment).collect(),
            allow_undeclared: !self.hcl2_strict,
            // Paths in a job file start from where the command is run, as they do in Nomad.
            folder: Some(PathBuf::new()),
            ..Options::default()
        };
        let file = JobFile::read(&self.path.to_string_lossy(), &text, &options)?;
        if self.json && !file.is_json() {
            bail!("{} is not a job in the API's JSON", self.path.display());
        }
        if !file.warnings.is_empty() {
            eprintln!("{}\n", file.warnings);
        }
        Ok(Loaded { file, text, options })
    }
}

impl Loaded {
    /// What the server keeps beside the job, so that people can see what was written.
    pub fn submission(&self) -> Value {
        let Options { environment, flags, variable_files, .. } = &self.options;
        let is_used = |(name, _): &&(String, String)| self.text.contains(name);
        let flags: BTreeMap<_, _> = environment.iter().filter(is_used).chain(flags).cloned().collect();
        let files: Vec<_> = variable_files.iter().map(|(_, text)| text.trim_start_matches('\u{feff}')).collect();
        let format = if self.file.is_json() { "json" } else { "hcl2" };
        json!({"Source": self.text, "Format": format, "VariableFlags": flags, "Variables": files.join("\n")})
    }

    /// If the server refused the job itself, shows each reason at its place in the file.
    pub fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        match error.downcast_ref() {
            Some(Refused { status: 400, message }) => anyhow!("\n{}", self.file.explain(message.lines())),
            _ => error,
        }
    }
}

/// A file, or standard input for `-`.
pub fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut read = |from: &mut dyn Read| from.take(MAX_FILE_SIZE as u64 + 1).read_to_end(&mut bytes);
    let done =
        if path == "-" { read(&mut std::io::stdin()) } else { File::open(path).and_then(|mut it| read(&mut it)) };
    if done.with_context(|| format!("cannot read {}", path.display()))? > MAX_FILE_SIZE {
        bail!("{} is larger than the limit of {} MiB", path.display(), MAX_FILE_SIZE >> 20);
    }
    Ok(bytes)
}

pub fn read_text(path: &Path) -> Result<String> {
    String::from_utf8(read_bytes(path)?)
        .with_context(|| format!("{} is not UTF-8 text: save it as UTF-8", path.display()))
}
