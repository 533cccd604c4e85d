//! `tls`: a certificate authority for a cluster, and certificates from it. The files are named as Nomad names them.

mod info;
pub mod issue;

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use anyhow::Result;

use self::issue::{Owner, Pair, authority};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Certificate authorities
    #[command(subcommand)]
    Ca(CaCommand),
    /// Certificates of agents and operators
    #[command(subcommand)]
    Cert(CertCommand),
}

#[derive(clap::Subcommand)]
pub enum CaCommand {
    /// Write a new authority's certificate and key in this folder
    Create {
        /// Its name
        #[arg(long, default_value = "Troupe Agent CA")]
        common_name: String,
        /// How long it is valid
        #[arg(long, default_value_t = CA_DAYS, value_parser = clap::value_parser!(u16).range(1..))]
        days: u16,
        /// Let it vouch only for names under nomad, localhost and -additional-domain
        #[arg(long)]
        name_constraint: bool,
        /// Another domain that it may vouch for. May be repeated
        #[arg(long, requires = "name_constraint")]
        additional_domain: Vec<String>,
        #[command(flatten)]
        owner: Owner,
    },
    /// Show an authority's certificate
    Info { file: PathBuf },
}

#[derive(clap::Subcommand)]
pub enum CertCommand {
    /// Write a new certificate and key in this folder. The region is that of -region, or global
    #[command(group = clap::ArgGroup::new("role").required(true))]
    Create {
        /// For a server agent
        #[arg(long, group = "role")]
        server: bool,
        /// For a client agent
        #[arg(long, group = "role")]
        client: bool,
        /// For an operator
        #[arg(long, group = "role")]
        cli: bool,
        /// The authority's certificate
        #[arg(long, default_value = "nomad-agent-ca.pem")]
        ca: PathBuf,
        /// The authority's key
        #[arg(long, default_value = "nomad-agent-ca-key.pem")]
        key: PathBuf,
        /// How long it is valid
        #[arg(long, default_value_t = CERT_DAYS, value_parser = clap::value_parser!(u16).range(1..))]
        days: u16,
        /// A name besides localhost. May be repeated
        #[arg(long)]
        additional_dnsname: Vec<String>,
        /// An address besides 127.0.0.1. May be repeated
        #[arg(long)]
        additional_ipaddress: Vec<IpAddr>,
    },
    /// Show a certificate
    Info { file: PathBuf },
}

pub const CA_DAYS: u16 = 1825;
pub const CERT_DAYS: u16 = 365;

impl Command {
    pub fn run(self, region: &str) -> Result<()> {
        let (made, stem) = match self {
            Self::Ca(CaCommand::Info { file }) | Self::Cert(CertCommand::Info { file }) => {
                return info::print(&file);
            }
            Self::Ca(CaCommand::Create { common_name, days, name_constraint, additional_domain, owner }) => {
                let domains = ["nomad", "localhost"].map(str::to_owned).into_iter().chain(additional_domain);
                (
                    authority(owner, &common_name, days, name_constraint.then(|| domains.collect()))?,
                    "nomad-agent-ca".to_owned(),
                )
            }
            Self::Cert(CertCommand::Create {
                server,
                client,
                ca,
                key,
                days,
                additional_dnsname,
                additional_ipaddress,
                ..
            }) => {
                let role = if server {
                    "server"
                } else if client {
                    "client"
                } else {
                    "cli"
                };
                let names = additional_dnsname.into_iter().chain(additional_ipaddress.iter().map(IpAddr::to_string));
                (Pair::read(&ca, &key)?.issue(role, region, names, days)?, format!("{region}-{role}-nomad"))
            }
        };
        made.save(Path::new("."), &stem)?;
        println!("==> Certificate saved to {stem}.pem\n==> Key saved to {stem}-key.pem");
        Ok(())
    }
}
