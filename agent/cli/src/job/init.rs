use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::api::Api;
use crate::show::Fields;
use crate::{files, var};

const EXAMPLE: &str = include_str!("example.nomad.hcl");

/// Each variable under this path has a job file in its item `template`.
const TEMPLATES: &str = "nomad/job-templates/";

#[derive(clap::Args)]
pub struct Init {
    /// Leave out the comments
    #[arg(long)]
    short: bool,
    /// Write the item `template` of the variable nomad/job-templates/NAME, in place of the example
    #[arg(long, value_name = "NAME", conflicts_with = "short")]
    template: Option<String>,
    /// List the names that -template takes
    #[arg(long)]
    list_templates: bool,
    /// The file to write, which must not exist
    #[arg(default_value = "example.nomad.hcl")]
    path: PathBuf,
}

impl Init {
    pub fn run(self, api: &Api) -> Result<()> {
        if self.list_templates {
            let variables = api.at("/v1/vars").with("prefix", TEMPLATES).get().context("Error listing templates")?;
            variables.items().iter().for_each(|it| println!("{}", it.text("Path").trim_start_matches(TEMPLATES)));
            return Ok(());
        }
        let is_kept = |line: &&str| !self.short || !line.trim_start().starts_with('#');
        let text = match &self.template {
            None => EXAMPLE.split_inclusive('\n').filter(is_kept).collect(),
            Some(name) => {
                let variable = var::at(api, &format!("{TEMPLATES}{name}")).get_if_found()?.unwrap_or_default();
                let text = variable["Items"]["template"].as_str().map(str::to_owned);
                text.with_context(|| format!("There is no template {name:?}. Try -list-templates"))?
            }
        };
        files::write_new(&self.path, &text, 0o666)?;
        println!("Example job file written to {}", self.path.display());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use troupe_model::job::{Job, Report};

    use super::EXAMPLE;

    #[test]
    fn the_example_is_valid_and_tidy() {
        let job = troupe_jobspec::parse("example", EXAMPLE, &Default::default()).unwrap();
        assert_eq!(Job::from_json(job).unwrap().validate(), Report::default());
        assert_eq!(troupe_jobspec::format("example", EXAMPLE).unwrap(), EXAMPLE);
    }
}
