//! The agent's HTTP API, called from one thread with no runtime.

use std::fmt::{Display, Write};
use std::io::Read;

use anyhow::{Context, Result, bail};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use ureq::http::{Method, Response};
use ureq::unversioned::resolver::DefaultResolver;
use ureq::unversioned::transport::{Connector, TcpConnector};

use crate::show::{Fields, Table};
use crate::socket::Socket;
use crate::{https, paint};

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
    /// Whether the flag gave it, and not the variable.
    #[arg(skip)]
    pub is_namespace_typed: bool,
    /// The token to present
    #[arg(long, global = true, env = "NOMAD_TOKEN", hide_env_values = true)]
    pub token: Option<String>,
    #[command(flatten)]
    pub tls: https::Flags,
    #[command(flatten)]
    pub colour: paint::Flags,
}

impl Connection {
    /// For the commands that ask no agent.
    pub fn region_or_global(&self) -> &str {
        self.region.as_deref().unwrap_or("global")
    }

    /// The headers that say who is asking. `NOMAD_HTTP_AUTH` is for a proxy in front of the agent.
    pub fn credentials(&self) -> impl Iterator<Item = (&'static str, String)> {
        let login = std::env::var("NOMAD_HTTP_AUTH").ok().filter(|login| !login.is_empty());
        let login = login.map(|login| if login.contains(':') { login } else { login + ":" });
        let basic = login.map(|login| ("authorization", format!("Basic {}", BASE64_STANDARD.encode(login))));
        self.token.clone().map(|token| ("x-nomad-token", token)).into_iter().chain(basic)
    }

    pub fn is_in_every_namespace(&self) -> bool {
        self.namespace.as_deref() == Some("*")
    }
}

pub struct Api {
    pub connection: Connection,
    pub socket: Socket,
    agent: ureq::Agent,
}

/// An answer that is not a success.
#[derive(Debug, thiserror::Error)]
#[error("Unexpected response code: {status} ({message})")]
pub struct Refused {
    pub status: u16,
    pub message: String,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot reach the agent at {0}")]
pub struct Unreachable(String);

/// What to try next, for the failures that any command can meet.
pub fn advice(error: &anyhow::Error) -> Option<&'static str> {
    let cause = error.root_cause().to_string().to_lowercase();
    Some(match error.downcast_ref() {
        Some(Refused { status: 403, .. }) if cause.contains("token") || cause.contains("permission denied") => {
            "Give a token that allows this, with -token or NOMAD_TOKEN. `troupe acl token self` shows the one in use."
        }
        _ if !error.is::<Unreachable>() => return None,
        _ if cause.contains("certificate") => "Check -ca-cert, -client-cert, -client-key and -tls-server-name.",
        _ if ["refused", "lookup", "no such file"].iter().any(|it| cause.contains(it)) => {
            "Name a running agent with -address or NOMAD_ADDR, or start one with `troupe agent -dev`."
        }
        _ => "Check the address: it begins with https:// if the agent uses TLS, and otherwise with http://.",
    })
}

/// Text as one segment of a path, or as a parameter's value.
pub fn escape(text: &str) -> impl Display {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(text, RESERVED)
}

/// A path in a namespace of its own, if one is given. An agent takes the first that a request names, so this outranks
/// the connection's.
pub fn in_namespace(path: impl Display, namespace: Option<&str>) -> String {
    match namespace.filter(|name| !name.is_empty()) {
        Some(name) => format!("{path}?namespace={}", escape(name)),
        None => path.to_string(),
    }
}

impl Api {
    pub fn new(mut connection: Connection) -> Self {
        // A variable that is set to nothing counts as unset.
        for setting in [&mut connection.region, &mut connection.namespace, &mut connection.token] {
            setting.take_if(|text| text.is_empty());
        }
        let scheme = if connection.tls.are_given() { "https" } else { "http" };
        let address = connection.address.trim_end_matches('/');
        let socket = Socket(address.strip_prefix("unix://").map(Into::into));
        connection.address = match address {
            _ if socket.0.is_some() => "http://127.0.0.1".to_owned(),
            "" => format!("{scheme}://127.0.0.1:4646"),
            _ if address.contains("://") => address.to_owned(),
            _ => format!("{scheme}://{address}"),
        };
        let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).max_redirects(0);
        let connector = socket.clone().chain(TcpConnector::default()).chain(connection.tls.clone());
        Self {
            connection,
            socket,
            agent: ureq::Agent::with_parts(config.build(), connector, DefaultResolver::default()),
        }
    }

    pub fn unreachable(&self) -> Unreachable {
        Unreachable(self.socket.0.as_ref().map_or(self.connection.address.clone(), |path| path.display().to_string()))
    }

    /// Starts a request. Users' text in `path` must have been through [`escape`].
    pub fn at(&self, path: impl Display) -> Request<'_> {
        self.at_url(&path.to_string())
    }

    /// Takes a path on the agent, or a URL with or without its scheme.
    pub fn at_url(&self, target: &str) -> Request<'_> {
        let Connection { address, region, namespace, .. } = &self.connection;
        let url = match target {
            _ if target.starts_with('/') => format!("{address}{target}"),
            _ if target.starts_with("http://") || target.starts_with("https://") => target.to_owned(),
            _ => format!("{}://{target}", address.split_once("://").unwrap_or_default().0),
        };
        let request = Request { api: self, url, patience: None };
        request.maybe("region", region.as_ref()).maybe("namespace", namespace.as_ref())
    }

    /// The one record of a list, such as `/v1/allocations`, whose ID is or begins with `prefix`.
    pub fn find(&self, noun: &str, list: &str, prefix: &str) -> Result<Value> {
        let found = self.at(list).with("prefix", prefix).get().with_context(|| format!("Error querying {noun}"))?;
        let is_exact = |record: &&Value| record.get("ID").unwrap_or(&record["Name"]) == prefix;
        let exact: Vec<_> = found.items().iter().filter(is_exact).cloned().collect();
        match if exact.is_empty() { found.items() } else { &exact } {
            [] => bail!("No {noun}(s) with prefix or id {prefix:?} found"),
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

    /// The answer, whatever its status. `headers` win over the usual ones.
    pub fn exchange(
        &self,
        method: Method,
        headers: &[(String, String)],
        body: Vec<u8>,
    ) -> Result<Response<ureq::Body>> {
        let Api { connection, agent, .. } = self.api;
        let is_given = |name: &str| headers.iter().any(|(given, _)| given.eq_ignore_ascii_case(name));
        let mut request = ureq::http::Request::builder().method(&method).uri(&self.url);
        for (name, value) in connection.credentials().filter(|(name, _)| !is_given(name)) {
            request = request.header(name, value);
        }
        request = headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        let sent = if method == Method::PUT || method == Method::POST || !body.is_empty() {
            agent.run(agent.configure_request(request.body(body)?).timeout_global(self.patience).build())
        } else {
            agent.run(agent.configure_request(request.body(())?).timeout_global(self.patience).build())
        };
        sent.with_context(|| self.api.unreachable())
    }

    fn send(&self, method: Method, body: Vec<u8>) -> Result<Response<ureq::Body>> {
        let mut response = self.exchange(method, &[], body)?;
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
