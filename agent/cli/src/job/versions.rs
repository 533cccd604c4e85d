//! `job history`, `inspect`, `revert` and `tag`.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{diff, find, path};
use crate::api::{Api, escape};
use crate::monitor::Follow;
use crate::show::{self, Detail, Fields, Format, Table, plain, print_json};

#[derive(clap::Args)]
pub struct History {
    /// Show how each version differs from the one before
    #[arg(long = "p", conflicts_with_all = ["json", "template"])]
    diffs: bool,
    /// Compare each with this version
    #[arg(long, requires = "diffs", conflicts_with = "diff_tag")]
    diff_version: Option<u64>,
    /// Compare each with the version that has this tag
    #[arg(long, requires = "diffs")]
    diff_tag: Option<String>,
    /// Print each version in full
    #[arg(long, conflicts_with_all = ["diffs", "json", "template"])]
    full: bool,
    /// Show only this version
    #[arg(long)]
    version: Option<u64>,
    #[command(flatten)]
    format: Format,
    job: String,
}

impl History {
    pub fn run(self, api: &Api) -> Result<()> {
        let request = api.at(path(&find(api, &self.job)?, "/versions")).with("diffs", self.diffs);
        let request = request.maybe("diff_version", self.diff_version).maybe("diff_tag", self.diff_tag.as_ref());
        let history = request.get().context("Error retrieving job versions")?;
        let (versions, only) = (&history["Versions"], self.version.map(|it| version(&history, it)).transpose()?);
        self.format.show(only.unwrap_or(versions), || {
            let shown = versions.items().iter().enumerate().filter(|(_, job)| only.is_none_or(|only| only == *job));
            let texts: Vec<_> = shown.map(|(index, job)| self.describe(job, &history["Diffs"][index])).collect();
            println!("{}", texts.join("\n\n"));
            Ok(())
        })
    }

    fn describe(&self, job: &Value, diff: &Value) -> String {
        let mut pairs = Table::pairs([
            ("Version", job.text("Version")),
            ("Stable", job.text("Stable")),
            ("Submit Date", show::time(job.time("SubmitTime"))),
        ]);
        for (label, key) in [("Tag Name", "Name"), ("Tag Description", "Description")] {
            if !job["VersionTag"].text(key).is_empty() {
                pairs.pair(label, job["VersionTag"].text(key));
            }
        }
        match diff {
            Value::Object(_) => format!("{pairs}\nDiff        =\n{}", diff::render(diff, Detail::default()).trim_end()),
            _ if self.full => format!("{pairs}\nFull        = JSON Job:\n{job:#}"),
            _ => pairs.to_string(),
        }
    }
}

fn version(history: &Value, number: u64) -> Result<&Value> {
    let found = history["Versions"].items().iter().find(|job| job["Version"] == number);
    found.with_context(|| format!("The job has no version {number}"))
}

#[derive(clap::Args)]
pub struct Inspect {
    /// An earlier version
    #[arg(long)]
    version: Option<u64>,
    /// Print the file that was submitted
    #[arg(long, conflicts_with_all = ["json", "template"])]
    hcl: bool,
    /// With -hcl, also print its variables, to standard error
    #[arg(long, requires = "hcl")]
    with_vars: bool,
    #[command(flatten)]
    format: Format,
    /// With none, -json prints the list of jobs
    #[arg(required_unless_present_any = ["json", "template"])]
    job: Option<String>,
}

impl Inspect {
    pub fn run(self, api: &Api) -> Result<()> {
        let Some(prefix) = &self.job else { return self.format.show(&api.at("/v1/jobs").get()?, || Ok(())) };
        let mut job = find(api, prefix)?;
        if let Some(number) = self.version {
            job = version(&api.at(path(&job, "/versions")).get()?, number)?.clone();
        }
        if !self.hcl {
            return self.format.show(&job, || print_json(&json!({ "Job": job })));
        }
        let request = api.at(path(&job, "/submission")).with("version", job.number("Version"));
        let submission = request.get_if_found()?.context("This version was not submitted with its source")?;
        println!("{}", submission.text("Source").trim_end_matches('\n'));
        if self.with_vars {
            eprintln!("{}", submission.text("Variables"));
            submission["VariableFlags"].entries().for_each(|(name, value)| eprintln!("-var {name}={}", plain(value)));
        }
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct Revert {
    #[command(flatten)]
    follow: Follow,
    job: String,
    /// A version's number, or its tag
    version: String,
}

impl Revert {
    pub fn run(self, api: &Api) -> Result<()> {
        let job = find(api, &self.job)?;
        let number = match self.version.parse::<i64>() {
            Ok(number) => number,
            Err(_) => {
                let history = api.at(path(&job, "/versions")).get()?;
                let tagged = history["Versions"].items().iter().find(|it| it["VersionTag"]["Name"] == self.version);
                tagged.with_context(|| format!("No version has the tag {:?}", self.version))?.number("Version")
            }
        };
        let reply = api.at(path(&job, "/revert")).put(&json!({"JobID": job["ID"], "JobVersion": number}));
        self.follow.reply(api, &reply.context("Error reverting job")?, "Job revert successful")
    }
}

#[derive(clap::Subcommand)]
pub enum Tag {
    /// Tag a version
    Apply {
        /// The tag, which no other version of the job may have
        #[arg(long)]
        name: String,
        /// What is special about the version
        #[arg(long)]
        description: Option<String>,
        /// The version, if not the current one
        #[arg(long)]
        version: Option<i64>,
        job: String,
    },
    /// Remove a tag
    Unset {
        /// The tag
        #[arg(long)]
        name: String,
        job: String,
    },
}

impl Tag {
    pub fn run(self, api: &Api) -> Result<()> {
        let (Self::Apply { name, job, .. } | Self::Unset { name, job }) = &self;
        let job = find(api, job)?;
        let request = api.at(path(&job, &format!("/versions/{}/tag", escape(name))));
        if let Self::Apply { description, version, .. } = &self {
            let version = version.unwrap_or(job.number("Version"));
            request
                .put(&json!({"Version": version, "Description": description}))
                .context("Error tagging job version")?;
            println!("Job version {version} tagged with name {name:?}");
        } else {
            request.delete().context("Error removing tag")?;
            println!("Tag {name:?} removed from job {:?}", job.text("ID"));
        }
        Ok(())
    }
}
