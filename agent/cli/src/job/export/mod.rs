//! `job export`: a cluster's jobs as files. The cluster may be Nomad's.

mod portable;

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde_json::Value;
use troupe_model::DEFAULT_NAMESPACE;

use self::portable::Portable;
use super::path;
use crate::api::{Api, in_namespace};
use crate::show::{Fields, Table, harmless, section, shell_word};

#[derive(clap::Args)]
pub struct Export {
    /// Replace files that are there and differ
    #[arg(long)]
    force: bool,
    /// The folder to write to, which is made if it does not exist
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

impl Export {
    pub fn run(self, api: &Api) -> Result<()> {
        let jobs = fetch(api).context("Error reading the jobs")?;
        self.write(&jobs)?;
        report(&jobs, &self.folder);
        Ok(())
    }

    /// Nothing is written if anything would be lost.
    fn write(&self, jobs: &[Portable]) -> Result<()> {
        let file = |job: &Portable| self.folder.join(&job.file_name);
        let differs = |job: &&Portable| fs::read(file(job)).is_ok_and(|old| old != job.text.as_bytes());
        if let Some(job) = jobs.iter().find(differs).filter(|_| !self.force) {
            bail!("{} exists and differs. Name another folder, or use -force", file(job).display());
        }
        fs::create_dir_all(&self.folder).with_context(|| format!("cannot make {}", self.folder.display()))?;
        for job in jobs {
            // A job may hold secrets, and such a file is its owner's alone.
            let mut draft = tempfile::NamedTempFile::new_in(&self.folder)?;
            draft.write_all(job.text.as_bytes())?;
            draft.persist(file(job)).with_context(|| format!("cannot write {}", file(job).display()))?;
        }
        Ok(())
    }
}

/// The jobs of every namespace, unless one is named. Those that other jobs have launched are left out.
fn fetch(api: &Api) -> Result<Vec<Portable>> {
    let namespace = api.connection.namespace.as_deref().unwrap_or("*");
    let listed = api.at(in_namespace("/v1/jobs", Some(namespace))).get()?;
    let mut jobs = Vec::new();
    for stub in listed.items().iter().filter(|stub| stub.text("ParentID").is_empty()) {
        // It may have been purged since.
        let Some(job) = api.at(path(stub, "")).get_if_found()? else { continue };
        let source = api.at(path(stub, "/submission")).with("version", job.number("Version")).get_if_found()?;
        jobs.push(Portable::new(job, source.as_ref().and_then(|it| it["Source"].as_str())));
    }
    Ok(jobs)
}

fn report(jobs: &[Portable], folder: &Path) {
    let mut table = Table::new(["Job", "Namespace", "Status", "File", "Runs on Troupe"]);
    for Portable { stored, file_name, lacks, .. } in jobs {
        let (file, runs) = (folder.join(file_name).display().to_string(), if lacks.is_empty() { "yes" } else { "no" });
        table.row([stored.text("ID"), stored.text("Namespace"), super::status::status(stored), file, runs.to_owned()]);
    }
    println!("{}", table.or("There are no jobs to export"));

    for job in jobs.iter().filter(|job| !job.lacks.is_empty()) {
        let lines: Vec<_> = job.lacks.iter().map(|line| format!("  * {}", harmless(line))).collect();
        section(&format!("{:?} needs changes before it runs on Troupe:", job.stored.text("ID")), lines.join("\n"));
    }

    let named = |key: &str| jobs.iter().map(|job| job.stored.text(key)).collect::<BTreeSet<_>>();
    let namespaces = named("Namespace").into_iter().filter(|name| name != DEFAULT_NAMESPACE);
    let pools = named("NodePool").into_iter().filter(|name| !["", "default", "all"].contains(&name.as_str()));
    let steps: Vec<_> = namespaces
        .map(|name| format!("  * Make the namespace: troupe namespace apply {}", shell_word(name)))
        .chain(pools.map(|name| format!("  * Start a client with node_pool = {name:?}")))
        .collect();
    if !steps.is_empty() {
        section("In the new cluster, first:", steps.join("\n"));
    }
    if jobs.iter().any(|job| has_finished(&job.stored)) {
        println!("\nA batch job that is dead has done its work. Running its file does that work again.");
    }
}

fn has_finished(job: &Value) -> bool {
    job["Status"] == "dead" && job["Stop"] != true && job.text("Type").ends_with("batch")
}
