//! The small files that describe a namespace or a node pool, and the examples that `init` commands write.

use anyhow::{Result, bail};
use serde_json::{Value, json};
use troupe_jobspec::hcl1::{self, Item};

/// Reads a `name`, a `description` and a `meta` block into the API's JSON. `lacking` are Nomad's other settings.
pub fn described(kind: &str, settings: Vec<Item>, lacking: &[&str]) -> Result<Value> {
    let mut record = json!({});
    for Item { key, line, value } in settings {
        match (key.as_str(), value) {
            ("name", hcl1::Value::String(text)) => record["Name"] = text.into(),
            ("description", hcl1::Value::String(text)) => record["Description"] = text.into(),
            ("meta", hcl1::Value::Object(items)) => {
                for item in items {
                    let (key, text) = text_of(item)?;
                    record["Meta"][key] = text.into();
                }
            }
            (key, _) if lacking.contains(&key) => bail!("line {line}: Troupe does not support {key}"),
            _ => bail!("line {line}: a {kind} has a `description` and a `meta` block, and no such `{key}`"),
        }
    }
    Ok(record)
}

/// An item's key, and its value as text.
pub fn text_of(Item { key, line, value }: Item) -> Result<(String, String)> {
    let text = match value {
        hcl1::Value::String(text) => text,
        hcl1::Value::Int(number) => number.to_string(),
        hcl1::Value::Bool(flag) => flag.to_string(),
        _ => bail!("line {line}: {key:?} must be text"),
    };
    Ok((key, text))
}

pub fn json(text: &str) -> Result<Value> {
    Ok(serde_json::from_str(text.trim_start_matches('\u{feff}'))?)
}

/// The flags of an `init` command.
#[derive(clap::Args)]
pub struct Init {
    /// The form of the file
    #[arg(long, default_value = "hcl", value_parser = ["hcl", "json"])]
    out: String,
    /// Say nothing unless it fails
    #[arg(long)]
    quiet: bool,
    /// The file to write, which must not exist
    file: Option<std::path::PathBuf>,
}

impl Init {
    /// Unless a file is named, it is `stem` with the form's ending.
    pub fn write(self, what: &str, stem: &str, hcl: &str, json: Value) -> Result<()> {
        let file = self.file.unwrap_or_else(|| format!("{stem}.{}", self.out).into());
        let text = if self.out == "json" { format!("{json:#}\n") } else { hcl.to_owned() };
        crate::files::write_new(&file, &text, 0o666)?;
        if !self.quiet {
            println!("Example {what} specification written to {}", file.display());
        }
        Ok(())
    }
}
