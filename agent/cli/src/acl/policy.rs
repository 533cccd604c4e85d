//! `acl policy`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::json;

use crate::api::{Api, Request, escape};
use crate::files::read_text;
use crate::show::{Fields, Format, Table, harmless, section};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create or change a policy. With -namespace, the tasks there have it by their identity
    Apply {
        /// What the policy is for
        #[arg(long, default_value = "")]
        description: String,
        /// Give it to the tasks of this job only
        #[arg(long)]
        job: Option<String>,
        /// Give it to the tasks of this group of the job only
        #[arg(long, requires = "job")]
        group: Option<String>,
        /// Give it to this task of the group only
        #[arg(long, requires = "group")]
        task: Option<String>,
        name: String,
        /// Its rules, or - for standard input
        file: PathBuf,
    },
    /// Delete a policy
    Delete { name: String },
    /// Show a policy
    Info {
        #[command(flatten)]
        format: Format,
        name: String,
    },
    /// List the policies
    List(Format),
    /// List the policies of your own token
    #[command(name = "self")]
    Own(Format),
}

fn at<'a>(api: &'a Api, name: &str) -> Request<'a> {
    api.at(format_args!("/v1/acl/policy/{}", escape(name)))
}

impl Command {
    pub fn run(self, api: &Api) -> Result<()> {
        match self {
            Self::Apply { description, job, group, task, name, file } => {
                // `NOMAD_NAMESPACE` alone must not hand a policy to every task there.
                let is_meant = api.connection.is_namespace_typed || job.is_some();
                let namespace = api.connection.namespace.as_ref().filter(|_| is_meant);
                let workloads = json!({"Namespace": namespace, "JobID": job, "Group": group, "Task": task});
                let policy = json!({"Description": description, "Rules": read_text(&file)?, "JobACL": workloads});
                at(api, &name).put(&policy).context("Error writing ACL policy")?;
                println!("Successfully wrote {name:?} ACL policy!");
            }
            Self::Delete { name } => {
                at(api, &name).delete().context("Error deleting ACL policy")?;
                println!("Successfully deleted {name} policy!");
            }
            Self::Info { format, name } => {
                let policy = at(api, &name).get().context("Error fetching info on ACL policy")?;
                format.show(&policy, || {
                    println!("{}", Table::of_record(&["Name", "Description", "CreateIndex", "ModifyIndex"], &policy));
                    if policy["JobACL"].is_object() {
                        let parts = Table::of_record(&["Namespace", "JobID", "Group", "Task"], &policy["JobACL"]);
                        section("Associated Workload", parts);
                    }
                    section(
                        "Rules",
                        policy.text("Rules").lines().fold(String::new(), |all, line| all + "\n" + &harmless(line)),
                    );
                    Ok(())
                })?;
            }
            Self::List(format) => {
                let all = api.at("/v1/acl/policies").get().context("Error listing ACL policies")?;
                format
                    .print(&all, || Table::of_fields(&["Name", "Description"], all.items()).or("No policies found"))?;
            }
            Self::Own(format) => {
                let own = at(api, "self").get().context("Error fetching your policies")?;
                let table = Table::of(["Name", "Job ID", "Group Name", "Task Name"], own.items(), |it| {
                    [it.text("Name"), it["JobACL"].text("JobID"), it["JobACL"].text("Group"), it["JobACL"].text("Task")]
                });
                format.print(&own, || table.or("This token has no policies. A management token needs none."))?;
            }
        }
        Ok(())
    }
}
