//! `var`.

mod lock;
mod spec;

use std::io::IsTerminal;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use self::spec::Spec;
use crate::api::{Api, Paging, Refused, Request, escape};
use crate::show::{self, Fields, Table, plain, print_json, section};
use crate::ui::Browser;

const EXAMPLE: &str = r#"# Store this with `troupe var put @FILE`.
path = "nomad/jobs/example"

items {
  user     = "app"
  password = "change me"
}
"#;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show a variable
    Get {
        /// Print only this item's value
        #[arg(long)]
        item: Option<String>,
        #[command(flatten)]
        output: Output,
        path: String,
    },
    /// Write an example of a variable's file
    Init(crate::spec::Init),
    /// List variables
    List {
        #[command(flatten)]
        paging: Paging,
        #[command(flatten)]
        output: Output,
        prefix: Option<String>,
    },
    /// Run a command while holding a variable's lock
    Lock(lock::Lock),
    /// Delete a variable
    Purge {
        /// Only if its modify index is still this
        #[arg(long, value_name = "INDEX")]
        check_index: Option<u64>,
        path: String,
    },
    /// Create a variable or, with -force or -check-index, replace one
    Put(Put),
}

impl Command {
    pub fn run(self, api: &Api) -> Result<()> {
        match self {
            Self::Get { item, output, path } => {
                output.refuse(Form::Terse)?;
                output.browser.visit(api, "variables");
                let variable = at(api, &path).get_if_found()?.context("Variable not found")?;
                let Some(item) = item else { return output.variable(&variable) };
                let value =
                    variable["Items"].get(&item).with_context(|| format!("Variable does not contain {item:?} item"))?;
                print!("{}{}", plain(value), if std::io::stdout().is_terminal() { "\n" } else { "" });
            }
            Self::Init(init) => {
                let same = json!({"Path": "nomad/jobs/example", "Items": {"user": "app", "password": "change me"}});
                init.write("variable", "spec.nv", EXAMPLE, same)?;
            }
            Self::List { paging, output, prefix } => {
                output.refuse(Form::Hcl)?;
                output.browser.visit(api, "variables");
                output.list(&paging.get(api.at("/v1/vars").maybe("prefix", prefix))?)?
            }
            Self::Lock(lock) => lock.run(api)?,
            Self::Purge { check_index, path } => {
                at(api, &path).maybe("cas", check_index).delete().map_err(explain_conflict)?;
                println!("Successfully purged variable {path:?}!");
            }
            Self::Put(put) => put.run(api)?,
        }
        Ok(())
    }
}

pub fn at<'a>(api: &'a Api, path: &str) -> Request<'a> {
    api.at(address_of(path))
}

fn address_of(path: &str) -> String {
    let segments: Vec<_> = path.trim_matches('/').split('/').map(|segment| escape(segment).to_string()).collect();
    format!("/v1/var/{}", segments.join("/"))
}

fn is_conflict(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(|Refused { status, .. }| *status == 409)
}

/// The answer to a conflict holds the variable's items, which do not belong in an error message.
fn explain_conflict(error: anyhow::Error) -> anyhow::Error {
    let Some(Refused { status: 409, message }) = error.downcast_ref() else { return error };
    let current: Value = serde_json::from_str(message).unwrap_or_default();
    match current["Lock"] {
        Value::Null => anyhow::anyhow!(
            "Check-and-set conflict: the variable's modify index is {}. Give that as -check-index, or use -force",
            current.number("ModifyIndex")
        ),
        _ => anyhow::anyhow!("The variable is locked"),
    }
}

#[derive(clap::Args)]
pub struct Put {
    /// Only if its modify index is still this. 0 means that it does not exist
    #[arg(long, value_name = "INDEX", conflicts_with = "force")]
    check_index: Option<u64>,
    /// Replace whatever is there
    #[arg(long)]
    force: bool,
    /// The form of the file. Its text tells that anyway
    #[arg(long = "in", value_parser = ["hcl", "json"], hide = true)]
    _form: Option<String>,
    /// Say on standard error which items are written
    #[arg(long)]
    verbose: bool,
    #[command(flatten)]
    output: Output,
    /// The path, then @FILE or - for a whole variable, then KEY=VALUE, KEY=@FILE or KEY=- for each item
    #[arg(required = true)]
    args: Vec<String>,
}

impl Put {
    fn run(self, api: &Api) -> Result<()> {
        self.output.refuse(Form::Terse)?;
        let spec = Spec::gather(&self.args)?;
        if spec.items.is_empty() {
            bail!("A variable needs at least one item");
        }
        if self.verbose {
            spec.items.keys().for_each(|key| eprintln!("Writing the item {key:?} to {:?}", spec.path));
        }
        let check_index = (!self.force).then(|| self.check_index.unwrap_or(spec.modify_index));
        let variable = spec.at(api).maybe("cas", check_index).put(&spec.body()).map_err(explain_conflict)?;
        self.output.browser.visit(api, "variables");
        let verb = if variable["CreateIndex"] == variable["ModifyIndex"] { "Created" } else { "Updated" };
        eprintln!("{verb} variable {:?} with modify index {}", variable.text("Path"), variable["ModifyIndex"]);
        let is_wanted = self.output.out.is_some() || self.output.template.is_some() || !std::io::stdout().is_terminal();
        if is_wanted { self.output.variable(&variable) } else { Ok(()) }
    }
}

#[derive(clap::Args)]
pub struct Output {
    /// The form of the output. By default it is a table on a terminal, and JSON in a pipe
    #[arg(long, value_enum)]
    out: Option<Form>,
    /// The template for -out=go-template
    #[arg(long, required_if_eq("out", "go-template"))]
    template: Option<String>,
    #[command(flatten)]
    browser: Browser,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Form {
    GoTemplate,
    Hcl,
    Json,
    None,
    Table,
    Terse,
}

impl Output {
    /// For the form that a command does not have.
    fn refuse(&self, form: Form) -> Result<()> {
        ensure!(self.out != Some(form), "-out=terse is for a list only, and -out=hcl for one variable");
        Ok(())
    }

    fn show(&self, data: &Value, for_people: impl FnOnce(Form)) -> Result<()> {
        let usual = if std::io::stdout().is_terminal() { Form::Table } else { Form::Json };
        match (self.out.unwrap_or(usual), &self.template) {
            (_, Some(template)) => show::print_through(template, data)?,
            (Form::Json, _) => print_json(data)?,
            (Form::None, _) => {}
            (form, _) => for_people(form),
        }
        Ok(())
    }

    fn variable(&self, variable: &Value) -> Result<()> {
        self.show(variable, |form| {
            if let Form::Hcl = form {
                return print!("{}", spec::to_hcl(variable));
            }
            let pairs = [
                ("Namespace", variable.text("Namespace")),
                ("Path", variable.text("Path")),
                ("Create Time", show::time(variable.time("CreateTime"))),
                ("Modify Time", show::time(variable.time("ModifyTime"))),
                ("Check Index", variable.text("ModifyIndex")),
            ];
            println!("{}", Table::pairs(pairs));
            section("Items", Table::of_map(&variable["Items"]));
        })
    }

    fn list(&self, variables: &Value) -> Result<()> {
        self.show(variables, |form| {
            if let Form::Terse = form {
                return variables.items().iter().for_each(|variable| println!("{}", variable.text("Path")));
            }
            let row = |it: &Value| [it.text("Namespace"), it.text("Path"), show::time(it.time("ModifyTime"))];
            println!(
                "{}",
                Table::of(["Namespace", "Path", "Last Updated"], variables.items(), row).or("No variables found")
            );
        })
    }
}
