//! Reading a job file, for the commands that take one.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail};
use clap::ArgAction::Set;
use serde_json::{Value, json};
use troupe_jobspec::{JobFile, MAX_FILE_SIZE, Options};
use ureq::unversioned::resolver::DefaultResolver;
use ureq::unversioned::transport::{ConnectProxyConnector, Connector, TcpConnector};

use crate::api::Refused;
use crate::files::read_text;
use crate::flags::key_and_value;
use crate::https;
use crate::show::shell_word;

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
    /// The job's Consul namespace, in place of the file's
    #[arg(long, hide = true)]
    consul_namespace: Option<String>,
    /// The job's Vault namespace, in place of the file's
    #[arg(long, hide = true)]
    vault_namespace: Option<String>,
    /// Go ahead against soft Sentinel policies, of which there are none
    #[arg(long = "policy-override", hide = true)]
    _policy_override: bool,
    /// The job file, its http or https URL, or - for standard input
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
        values.chain(files).chain([self.path.display().to_string()]).map(shell_word).collect::<Vec<_>>().join(" ")
    }

    pub fn load(&self) -> Result<Loaded> {
        let url = self.path.to_str().filter(|path| path.starts_with("http://") || path.starts_with("https://"));
        let is_remote = |path: &&str| path.contains("::") || path.contains("://");
        if let Some(source) = self.path.to_str().filter(is_remote).filter(|_| url.is_none() && !self.path.exists()) {
            bail!("cannot fetch {source}: Troupe fetches job files over http and https only");
        }
        let text = url.map_or_else(|| read_text(&self.path), download)?;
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
            // One from elsewhere gets to read none.
            folder: url.is_none().then(PathBuf::new),
            ..Options::default()
        };
        let mut file = JobFile::read(&self.path.to_string_lossy(), &text, &options)?;
        if self.json && !file.is_json() {
            bail!("{} is not a job in the API's JSON", self.path.display());
        }
        for (key, given) in [("ConsulNamespace", &self.consul_namespace), ("VaultNamespace", &self.vault_namespace)] {
            if let Some((job, name)) = file.job.as_object_mut().zip(given.clone()) {
                job.insert(key.to_owned(), name.into());
            }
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

/// The agent's token and certificates are not sent along.
fn download(url: &str) -> Result<String> {
    let config = ureq::Agent::config_builder().timeout_global(Some(std::time::Duration::from_secs(60))).build();
    let connector = ConnectProxyConnector::default().chain(TcpConnector::default()).chain(https::Flags::default());
    let reply = ureq::Agent::with_parts(config, connector, DefaultResolver::default()).get(url).call();
    let bytes = reply.and_then(|reply| reply.into_body().into_with_config().limit(MAX_FILE_SIZE as u64).read_to_vec());
    String::from_utf8(bytes.with_context(|| format!("cannot fetch {url}"))?)
        .with_context(|| format!("{url} is not UTF-8 text"))
}
