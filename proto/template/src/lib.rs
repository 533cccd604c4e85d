//! The template language: Go's `text/template`, with the functions of consul-template and Sprig.
//!
//! A template asks its [`World`] for data and fetches nothing. What the world does not have yet is named in the
//! result, and the caller renders again once it has.

mod check;
mod env_file;
mod exec;
mod formats;
mod functions;
mod value;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

pub use env_file::parse_env_file;
use gotmpl::parse::{ListNode, Node, Parser};
use troupe_model::Timestamp;

/// The most that a template may write, or hold in one text.
pub const MAX_OUTPUT: usize = 16 << 20;

/// Data that changes while a task runs.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    Variable { namespace: String, path: String },
    Variables { namespace: String, prefix: String },
    Service { namespace: String, name: String },
    Services { namespace: String },
    Consul(ConsulQuery),
    Vault(VaultQuery),
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct VaultQuery {
    /// A read's may end in parameters, such as `?version=1`.
    pub path: String,
    pub action: VaultAction,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum VaultAction {
    Read,
    List,
    Write(BTreeMap<String, String>),
}

/// Without what is written, which may be secret.
impl fmt::Display for VaultQuery {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let action = match self.action {
            VaultAction::Read => "read",
            VaultAction::List => "list",
            VaultAction::Write(_) => "write",
        };
        write!(out, "vault.{action}({})", self.path)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct ConsulQuery {
    pub subject: ConsulSubject,
    /// Empty for that of the Consul agent.
    pub datacenter: String,
    /// The node to sort by distance from; empty for none.
    pub near: String,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum ConsulSubject {
    Key(String),
    /// All that begin with this.
    Keys(String),
    /// Its instances, whatever their health.
    Service(String),
    Services,
    Node(String),
    Nodes,
    Datacenters,
    /// The Consul agent that is asked.
    Agent,
}

impl fmt::Display for ConsulQuery {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, name) = match &self.subject {
            ConsulSubject::Key(key) => ("kv.block", &**key),
            ConsulSubject::Keys(prefix) => ("kv.list", &**prefix),
            ConsulSubject::Service(name) => ("health.service", &**name),
            ConsulSubject::Services => ("catalog.services", ""),
            ConsulSubject::Node(name) => ("catalog.node", &**name),
            ConsulSubject::Nodes => ("catalog.nodes", ""),
            ConsulSubject::Datacenters => ("catalog.datacenters", ""),
            ConsulSubject::Agent => ("agent.self", ""),
        };
        let marked = |mark, part: &String| if part.is_empty() { String::new() } else { format!("{mark}{part}") };
        write!(out, "{kind}({name}{}{})", marked('@', &self.datacenter), marked('~', &self.near))
    }
}

impl fmt::Display for Source {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Variable { namespace, path } => write!(out, "nomad.var.block({path}@{namespace})"),
            Self::Variables { namespace, prefix } => write!(out, "nomad.var.list({prefix}@{namespace})"),
            Self::Service { name, .. } => write!(out, "nomad.service({name})"),
            Self::Services { .. } => write!(out, "nomad.services"),
            Self::Consul(query) => query.fmt(out),
            Self::Vault(query) => query.fmt(out),
        }
    }
}

/// All that a template can see.
pub trait World {
    /// The namespace of the task's job.
    fn namespace(&self) -> &str;

    fn env(&self, name: &str) -> Option<String>;

    /// What an address template, such as `GetPrivateIP`, gives on the task's machine.
    fn sockaddr(&self, _action: &str) -> Result<String, String> {
        Ok(String::new())
    }

    /// Whether the task has a token to read Vault with.
    fn has_vault(&self) -> bool {
        false
    }

    fn file(&mut self, path: &str) -> Result<String, String>;

    /// What the API answers for a source, with null for a thing that does not exist. `None` if it is not known yet.
    fn data(&mut self, source: &Source) -> Option<Arc<serde_json::Value>>;

    fn now(&self) -> Timestamp;

    fn random(&mut self) -> u64;
}

#[derive(Debug, Clone, PartialEq)]
pub enum Rendered {
    Text(String),
    /// These are not known yet, or must exist and do not.
    Waiting(BTreeSet<Source>),
}

#[derive(Debug, Clone, Copy)]
pub struct Syntax<'a> {
    pub left_delimiter: &'a str,
    pub right_delimiter: &'a str,
    pub error_on_missing_key: bool,
    pub denied_functions: &'a [String],
}

impl Default for Syntax<'_> {
    fn default() -> Self {
        Self { left_delimiter: "{{", right_delimiter: "}}", error_on_missing_key: false, denied_functions: &[] }
    }
}

pub struct Template {
    main: ListNode,
    defined: BTreeMap<String, ListNode>,
    error_on_missing_key: bool,
    denied_functions: Vec<String>,
}

impl Template {
    /// Refuses a function or variable that does not exist, even in a branch that would never be taken.
    pub fn parse(text: &str, syntax: Syntax) -> Result<Self, String> {
        let or = |given: &'_ str, usual: &str| if given.is_empty() { usual } else { given }.to_owned();
        let (left, right) = (or(syntax.left_delimiter, "{{"), or(syntax.right_delimiter, "}}"));
        let parse = |text| Parser::new(text, &left, &right).and_then(Parser::parse).map_err(|why| why.to_string());
        let (main, defines) = parse(text)?;
        // The parser takes the end of the text for any `end` that is missing. An action added there shows if it did.
        let extended = format!("{text} {left}.{right}");
        if !matches!(parse(&extended)?.0.nodes.last(), Some(Node::Action(last)) if last.pos.offset > text.len()) {
            return Err("an if, range, with or define has no end, or an end or else belongs to none".to_owned());
        }
        let defined: BTreeMap<_, _> = defines.into_iter().map(|it| (it.name.to_string(), it.body)).collect();
        defined.values().chain([&main]).try_for_each(check::names)?;
        let denied_functions = syntax.denied_functions.to_vec();
        Ok(Self { main, defined, error_on_missing_key: syntax.error_on_missing_key, denied_functions })
    }

    /// It ends within a budget of steps and of output.
    pub fn render(&self, world: &mut dyn World) -> Result<Rendered, String> {
        self.render_with(world, &serde_json::Value::Null)
    }

    /// Renders with `data` as the dot.
    pub fn render_with(&self, world: &mut dyn World, data: &serde_json::Value) -> Result<Rendered, String> {
        let mut run = exec::Run::new(self, world);
        let text = run.template(&self.main, value::Value::from_record(data));
        // What went wrong without the data may go right with it.
        if run.lacking.is_empty() {
            text.map(Rendered::Text)
        } else {
            Ok(Rendered::Waiting(std::mem::take(&mut run.lacking)))
        }
    }
}

#[cfg(test)]
mod tests;
