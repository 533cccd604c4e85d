use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};

const EXAMPLE: &str = include_str!("example.nomad.hcl");

#[derive(clap::Args)]
pub struct Init {
    /// Leave out the comments
    #[arg(long)]
    short: bool,
    /// The file to write, which must not exist
    #[arg(default_value = "example.nomad.hcl")]
    path: PathBuf,
}

impl Init {
    pub fn run(self) -> Result<()> {
        let is_kept = |line: &&str| !self.short || !line.trim_start().starts_with('#');
        let text: String = EXAMPLE.split_inclusive('\n').filter(is_kept).collect();
        let written = std::fs::File::create_new(&self.path).and_then(|mut file| file.write_all(text.as_bytes()));
        written.with_context(|| format!("Failed to write {}", self.path.display()))?;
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
