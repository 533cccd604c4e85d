//! A variable as the command line and its files give it.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use troupe_jobspec::hcl1::{self, Item};

use crate::api::{Api, Request, in_namespace};
use crate::files::read_text;
use crate::show::{Fields, plain};

#[derive(Debug, Default, PartialEq)]
pub struct Spec {
    pub path: String,
    namespace: Option<String>,
    pub modify_index: u64,
    pub items: BTreeMap<String, String>,
}

impl Spec {
    /// What comes later on the command line wins, but a path there wins over one in a file.
    pub fn gather(args: &[String]) -> Result<Self> {
        let mut spec = Self::default();
        for (position, arg) in args.iter().enumerate() {
            match (file_named_by(arg), arg.split_once('=')) {
                (Some(file), _) => spec.read(&read_text(file)?).with_context(|| format!("in {}", file.display()))?,
                (None, None) if position == 0 => spec.path.clone_from(arg),
                (None, None) => bail!("Argument {} is not KEY=VALUE", position + 1),
                (None, Some((key, ""))) => _ = spec.items.remove(key),
                (None, Some((key, value))) => {
                    let typed =
                        || Ok(value.strip_prefix('\\').filter(|it| it.starts_with('@')).unwrap_or(value).to_owned());
                    spec.items.insert(key.to_owned(), file_named_by(value).map_or_else(typed, read_text)?);
                }
            }
        }
        if spec.path.is_empty() {
            bail!("The variable has no path");
        }
        Ok(spec)
    }

    /// Reads HCL, or the JSON that `var get` prints.
    fn read(&mut self, text: &str) -> Result<()> {
        for Item { key, line, value } in hcl1::parse(text)? {
            match (key.to_ascii_lowercase().replace('_', "").as_str(), value) {
                ("path", hcl1::Value::String(path)) if self.path.is_empty() => self.path = path,
                ("namespace", hcl1::Value::String(name)) => self.namespace = Some(name),
                ("modifyindex", hcl1::Value::Int(index)) => self.modify_index = index.try_into()?,
                ("items", hcl1::Value::Object(items)) => {
                    self.items.extend(items.into_iter().map(crate::spec::text_of).collect::<Result<Vec<_>>>()?);
                }
                ("path" | "createindex" | "createtime" | "modifytime" | "lock", _) => {}
                _ => bail!("line {line}: a variable has path, namespace and items, and no such {key:?}"),
            }
        }
        Ok(())
    }

    /// The file's namespace gives way to `-namespace`, and outranks `NOMAD_NAMESPACE`.
    pub fn at<'a>(&self, api: &'a Api) -> Request<'a> {
        let namespace = self.namespace.as_deref().filter(|_| !api.connection.is_namespace_typed);
        api.at(in_namespace(super::address_of(&self.path), namespace))
    }

    pub fn body(&self) -> Value {
        json!({"Path": self.path, "Items": self.items})
    }
}

fn file_named_by(arg: &str) -> Option<&Path> {
    arg.strip_prefix('@').or((arg == "-").then_some(arg)).map(Path::new)
}

pub fn to_hcl(variable: &Value) -> String {
    let (namespace, path, index) = (&variable["Namespace"], &variable["Path"], &variable["ModifyIndex"]);
    let mut text = format!("namespace    = {namespace}\npath         = {path}\nmodify_index = {index}\n\nitems = {{\n");
    for (name, value) in variable["Items"].entries() {
        // HCL1 would read on to the brace that closes a `${`.
        let _ = writeln!(text, "  {} = {}", json!(name), json!(plain(value)).to_string().replace("${", "\\u0024{"));
    }
    text + "}\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_reads_back_from_both_forms_of_its_output() {
        let items = json!({"a b": "line\n\"${x", "é": ""});
        let variable =
            json!({"Namespace": "default", "Path": "team/db", "ModifyIndex": 7, "CreateTime": 1, "Items": items});
        for text in [to_hcl(&variable), variable.to_string()] {
            let mut spec = Spec::default();
            spec.read(&text).unwrap();
            assert_eq!((spec.body(), spec.modify_index), (json!({"Path": "team/db", "Items": items}), 7), "{text}");
        }
    }
}
