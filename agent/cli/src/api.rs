//! The agent's HTTP API, called from one thread with no runtime.

use std::fmt::{Display, Write};
use std::io::Read;

use anyhow::{Context, Result, bail};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use ureq::http::{Method, Response};
use ureq::unversioned::resolver::DefaultResolver;
use ureq::unversioned::transport::{Connector, TcpConnector};

use crate::https;
use crate::show::{Fields, Table};

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "General options")]
pub struct Connection {
    /// The agent to talk to
    #[arg(long, global = true, env = "NOMAD_ADDR", default_value = "127.0.0.1:4646", hide_env_values = true)]
    pub address: String,
    /// The region to ask
    #[arg(long, global = true, env = "NOMAD_REGION", hide_env_values = true)]
    pub region: Option<String>,
    /// The namespace to work in, or * for all
    #[arg(long, global = true, env = "NOMAD_NAMESPACE", hide_env_values = true)]
    pub namespace: Option<String>,
    /// The token to present
    #[arg(long, global = true, env = "NOMAD_TOKEN", hide_env_values = true)]
    pub token: Option<String>,
    #[command(flatten)]
    pub tls: https::Flags,
    /// Output never has colour
    #[arg(long, global = true, hide = true)]
    pub no_color: bool,
}

pub struct Api {
    pub connection: Connection,
    agent: ureq::Agent,
}

/// An answer that is not a success.
#[derive(Debug, thiserror::Error)]
#[error("Unexpected response code: {status} ({message})")]
pub struct Refused {
    pub status: u16,
    pub message: String,
}

/// Text as one segment of a path, or as a parameter's value.
pub fn escape(text: &str) -> impl Display {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(text, RESERVED)
}

impl Api {
    pub fn new(mut connection: Connection) -> Self {
        let scheme = if connection.tls.are_given() { "https" } else { "http" };
        let address = connection.address.trim_end_matches('/');
        connection.address = match address {
            "" => format!("{scheme}://127.0.0.1:4646"),
            _ if address.contains("://") => address.to_owned(),
            _ => format!("{scheme}://{address}"),
        };
        let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).max_redirects(0);
        let connector = TcpConnector::default().chain(connection.tls.clone());
        Self { connection, agent: ureq::Agent::with_parts(config.build(), connector, DefaultResolver::default()) }
    }

    /// Starts a request. Users' text in `path` must have been through [`escape`].
    pub fn at(&self, path: impl Display) -> Request<'_> {
        let Connection { address, region, namespace, .. } = &self.connection;
        let request = Request { api: self, url: format!("{address}{path}"), patience: None };
        request.maybe("region", region.as_ref()).maybe("namespace", namespace.as_ref())
    }

    /// The one record of a list, such as `/v1/allocations`, whose ID is or begins with `prefix`.
    pub fn find(&self, noun: &str, list: &str, prefix: &str) -> Result<Value> {
        let found = self.at(list).with("prefix", prefix).get().with_context(|| format!("Error querying {noun}"))?;
        let exact: Vec<_> = found.items().iter().filter(|record| record["ID"] == prefix).cloned().collect();
        match if exact.is_empty() { found.items() } else { &exact } {
            [] => bail!("No {noun}(s) with prefix or ID {prefix:?} found"),
            [only] => Ok(only.clone()),
            several => {
                let mut table = Table::new(["ID", "Name"]);
                several.iter().for_each(|record| table.row([record.text("ID"), record.text("Name")]));
                bail!("Prefix {prefix:?} matched multiple {noun}s\n\n{table}")
            }
        }
    }

    /// The whole ID of what [`find`](Self::find) finds.
    pub fn find_id(&self, noun: &str, list: &str, prefix: &str) -> Result<String> {
        Ok(self.find(noun, list, prefix)?.text("ID"))
    }
}

#[derive(Clone)]
pub struct Request<'a> {
    api: &'a Api,
    pub url: String,
    patience: Option<std::time::Duration>,
}

impl Request<'_> {
    pub fn with(mut self, name: &str, value: impl Display) -> Self {
        let separator = if self.url.contains('?') { '&' } else { '?' };
        let _ = write!(self.url, "{separator}{name}={}", escape(&value.to_string()));
        self
    }

    /// Adds the parameter if it has a value.
    pub fn maybe(self, name: &str, value: Option<impl Display>) -> Self {
        match value.map(|value| value.to_string()).filter(|value| !value.is_empty()) {
            Some(value) => self.with(name, value),
            None => self,
        }
    }

    /// Gives up after this long. Otherwise a request waits for as long as the agent takes.
    pub fn within(self, patience: std::time::Duration) -> Self {
        Self { patience: Some(patience), ..self }
    }

    pub fn get(&self) -> Result<Value> {
        json(self.send(Method::GET, Vec::new())?)
    }

    /// `None` for a 404.
    pub fn get_if_found(&self) -> Result<Option<Value>> {
        match self.get() {
            Err(error) if error.downcast_ref().is_some_and(|Refused { status, .. }| *status == 404) => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    pub fn put(&self, body: &Value) -> Result<Value> {
        self.put_bytes(serde_json::to_vec(body)?)
    }

    pub fn put_bytes(&self, body: Vec<u8>) -> Result<Value> {
        json(self.send(Method::PUT, body)?)
    }

    pub fn delete(&self) -> Result<Value> {
        json(self.send(Method::DELETE, Vec::new())?)
    }

    pub fn delete_with(&self, body: &Value) -> Result<Value> {
        json(self.send(Method::DELETE, serde_json::to_vec(body)?)?)
    }

    /// The body, as it arrives.
    pub fn stream(&self) -> Result<impl Read + use<>> {
        Ok(self.send(Method::GET, Vec::new())?.into_body().into_reader())
    }

    /// One page of a list, and the token of the next if there is more.
    pub fn page(&self) -> Result<(Value, Option<String>)> {
        let response = self.send(Method::GET, Vec::new())?;
        let next = header(&response, "x-nomad-nexttoken").map(str::to_owned);
        Ok((json(response)?, next))
    }

    /// Shows `look` the value now and after each change, through blocking queries, until it gives an answer.
    pub fn watch<T>(&self, mut look: impl FnMut(Value) -> Result<Option<T>>) -> Result<T> {
        let mut index = String::from("0");
        loop {
            let response = self.clone().with("index", &index).send(Method::GET, Vec::new())?;
            index = header(&response, "x-nomad-index").context("the agent's answer has no index")?.to_owned();
            if let Some(answer) = look(json(response)?)? {
                return Ok(answer);
            }
        }
    }

    fn send(&self, method: Method, body: Vec<u8>) -> Result<Response<ureq::Body>> {
        let Api { connection, agent } = self.api;
        let mut request = ureq::http::Request::builder().method(&method).uri(&self.url);
        if let Some(token) = connection.token.as_ref().filter(|token| !token.is_empty()) {
            request = request.header("x-nomad-token", token);
        }
        let sent = if method == Method::PUT || !body.is_empty() {
            agent.run(agent.configure_request(request.body(body)?).timeout_global(self.patience).build())
        } else {
            agent.run(agent.configure_request(request.body(())?).timeout_global(self.patience).build())
        };
        let mut response = sent.with_context(|| format!("cannot reach the agent at {}", connection.address))?;
        if response.status().is_success() {
            return Ok(response);
        }
        let message = response.body_mut().read_to_string().unwrap_or_default().trim().to_owned();
        Err(Refused { status: response.status().as_u16(), message }.into())
    }
}

fn header<'a>(response: &'a Response<ureq::Body>, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

/// An empty body is null.
fn json(response: Response<ureq::Body>) -> Result<Value> {
    let mut bytes = Vec::new();
    response.into_body().into_reader().read_to_end(&mut bytes)?;
    serde_json::from_slice(if bytes.is_empty() { b"null" } else { &bytes }).context("the agent's answer is not JSON")
}

/// The flags of a list that comes in pages.
#[derive(Default, clap::Args)]
pub struct Paging {
    /// How many to show at once
    #[arg(long)]
    per_page: Option<u32>,
    /// Where an earlier page left off
    #[arg(long)]
    page_token: Option<String>,
    /// An expression that the results must match
    #[arg(long)]
    filter: Option<String>,
}

impl Paging {
    pub fn get(&self, request: Request<'_>) -> Result<Value> {
        let request = request.maybe("per_page", self.per_page).maybe("next_token", self.page_token.as_ref());
        let (page, next) = request.maybe("filter", self.filter.as_ref()).page()?;
        if let Some(token) = next {
            eprintln!("There are more results. To see them, add: -page-token {token}");
        }
        Ok(page)
    }
}
