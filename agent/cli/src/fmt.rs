//! `fmt`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::ArgAction::Set;
use walkdir::WalkDir;

use crate::Exit;
use crate::files::{read_text, replace};

#[derive(clap::Args)]
pub struct Command {
    /// Change nothing, and exit with 1 if a file is not laid out as it should be
    #[arg(long)]
    check: bool,
    /// Name the files that differ
    #[arg(long, action = Set, default_value_t = true)]
    list: bool,
    /// Look in folders within folders
    #[arg(long)]
    recursive: bool,
    /// Rewrite the files that differ
    #[arg(long, action = Set, default_value_t = true)]
    write: bool,
    /// Files, folders of .nomad and .hcl files, or - for standard input
    #[arg(default_value = ".")]
    paths: Vec<PathBuf>,
}

impl Command {
    pub fn run(self) -> Result<()> {
        let mut has_failed = false;
        for path in &self.paths {
            for file in self.files_in(path)? {
                match self.format(&file) {
                    Ok(differs) => has_failed |= differs && self.check,
                    Err(error) => {
                        eprintln!("{error:#}");
                        has_failed = true;
                    }
                }
            }
        }
        if has_failed { Err(Exit(1).into()) } else { Ok(()) }
    }

    fn files_in(&self, path: &Path) -> Result<Vec<PathBuf>> {
        if !path.is_dir() {
            return Ok(vec![path.to_owned()]);
        }
        let walk = WalkDir::new(path).max_depth(if self.recursive { usize::MAX } else { 1 }).sort_by_file_name();
        let is_hcl = |path: &PathBuf| path.is_file() && path.extension().is_some_and(|it| it == "nomad" || it == "hcl");
        let entries = walk.into_iter().collect::<Result<Vec<_>, _>>()?;
        let paths = entries.iter().map(|entry| entry.path().strip_prefix(".").unwrap_or(entry.path()).to_owned());
        Ok(paths.filter(is_hcl).collect())
    }

    /// Whether the file differs from its standard layout.
    fn format(&self, path: &Path) -> Result<bool> {
        let (before, is_piped) = (read_text(path)?, path == "-");
        let after = troupe_jobspec::format(&path.to_string_lossy(), &before)?;
        if !self.check && (is_piped || !(self.write || self.list)) {
            print!("{after}");
        } else if after != before {
            if self.list && !is_piped {
                println!("{}", path.display());
            }
            if self.write && !self.check {
                replace(path, &after).with_context(|| format!("cannot write {}", path.display()))?;
            }
        }
        Ok(after != before)
    }
}
