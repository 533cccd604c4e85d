//! `operator snapshot`.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::json;

use crate::api::{Api, Request};
use crate::show::{Fields, Format, Table};

#[derive(clap::Subcommand)]
pub enum Snapshot {
    /// Write the cluster's whole state, secrets included, to a file
    Save {
        /// Take it from the server that is asked, even without a leader
        #[arg(long)]
        stale: bool,
        /// Leave the keys out, so that its variables and tokens can be read only where those are
        #[arg(long)]
        redact: bool,
        file: PathBuf,
    },
    /// Replace the cluster's whole state with that of a file
    Restore { file: PathBuf },
    /// Check a file, and count what it holds
    Inspect {
        #[command(flatten)]
        format: Format,
        file: PathBuf,
    },
}

impl Snapshot {
    pub fn run(self, api: &Api) -> Result<()> {
        let endpoint = api.at("/v1/operator/snapshot");
        let read = |file: &Path| std::fs::read(file).with_context(|| format!("cannot read {}", file.display()));
        match self {
            Self::Save { stale, redact, file } => {
                save(endpoint.with("stale", stale).with("redact", redact), &file)
                    .with_context(|| format!("Error saving {}", file.display()))?;
                println!("State file written to {}", file.display());
            }
            Self::Restore { file } => {
                endpoint.put_bytes(read(&file)?).context("Error restoring the snapshot")?;
                println!("Snapshot Restored");
            }
            Self::Inspect { format, file } => {
                let state = troupe_state::backup::read(&read(&file)?)?.state;
                let sizes = state.sizes().into_iter().filter(|&(_, rows)| rows > 0);
                let tables: Vec<_> = sizes.map(|(name, rows)| json!({"Name": name, "Count": rows})).collect();
                let table = Table::of(["Table", "Rows"], &tables, |it| [it.text("Name"), it.text("Count")]);
                let data = json!({"Meta": {"Index": state.index}, "Stats": tables});
                format.print(&data, || format!("Index = {}\n\n{table}", state.index))?;
            }
        }
        Ok(())
    }
}

/// An earlier file of that name is replaced only by one that is whole, and on disk.
fn save(request: Request<'_>, file: &Path) -> Result<()> {
    let folder = std::path::absolute(file)?.parent().context("that is not a file's name")?.to_owned();
    let mut draft = tempfile::NamedTempFile::new_in(&folder)?;
    std::io::copy(&mut request.stream()?, &mut draft)?;
    draft.flush()?;
    troupe_state::backup::read(&std::fs::read(&draft)?)?;
    draft.as_file().sync_all()?;
    draft.persist(file)?;
    Ok(File::open(folder)?.sync_all()?)
}
