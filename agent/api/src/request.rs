//! What a handler is given, and the plain replies that it gives.

use std::fmt::Display;
use std::rc::Rc;
use std::str::FromStr;
use std::sync::Arc;

use actix_web::http::StatusCode;
use actix_web::http::header::{CONTENT_LENGTH, ContentType};
use actix_web::web::{Bytes, Payload};
use actix_web::{HttpRequest, HttpResponse, HttpResponseBuilder};
use serde::Serialize;
use serde::de::DeserializeOwned;
use troupe_client::Client;
use troupe_keyring::Keyring;
use troupe_model::{AllocId, DEFAULT_NAMESPACE, Id, Index, JobKey};
use troupe_server::Server;
use troupe_state::{Applied, Command};

use crate::access::Access;
use crate::body::{self, Body};
use crate::error::{ApiError, Reply};
use crate::reads::crowd::Gathering;
use crate::router::Route;
use crate::{Api, Door};

pub struct Request {
    pub api: Arc<Api>,
    pub door: Door,
    pub http: HttpRequest,
    pub takes_gzip: bool,
    pub route: &'static Route,
    /// `None` if there is nothing to decide: ACLs are off, the route is public, or a server has decided.
    pub access: Option<Rc<Access>>,
    /// Of a query that others may wait with.
    pub gathering: Option<Gathering>,
    /// What the route's `*` stands for.
    pub name: String,
    /// Until the body is read.
    pub payload: Option<Payload>,
    /// Once it is read.
    body: Body,
    query: Vec<(String, String)>,
}

impl Request {
    pub fn new(
        api: Arc<Api>,
        door: Door,
        http: HttpRequest,
        route: &'static Route,
        name: String,
        payload: Payload,
    ) -> Self {
        let query = form_urlencoded::parse(http.query_string().as_bytes()).into_owned().collect();
        let takes_gzip = crate::compress::takes_gzip(&http);
        Self {
            api,
            door,
            http,
            takes_gzip,
            route,
            access: None,
            gathering: None,
            name,
            payload: Some(payload),
            body: Body::default(),
            query,
        }
    }

    /// For routes that are answered on a server.
    pub fn server(&self) -> &Server {
        self.api.server.as_ref().expect("the route's place is a server")
    }

    pub fn keyring(&self) -> &Keyring {
        self.api.keyring.as_ref().expect("the route's place is a server")
    }

    pub fn client(&self) -> Result<&Client, ApiError> {
        self.api
            .client
            .as_ref()
            .ok_or_else(|| ApiError::bad_request("this agent runs no client: name one with node_id"))
    }

    /// Whether it came from another agent.
    pub fn is_forwarded(&self) -> bool {
        matches!(self.door, Door::Agent | Door::Server)
    }

    /// The path and the query, as they were sent.
    pub fn address(&self) -> &str {
        self.http.uri().path_and_query().map_or("", |it| it.as_str())
    }

    /// Every value of a parameter, empty ones too.
    pub fn params(&self, name: &str) -> impl Iterator<Item = &str> {
        self.query.iter().filter(move |(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// A parameter that is empty counts as absent.
    pub fn param(&self, name: &str) -> Option<&str> {
        self.params(name).next().filter(|value| !value.is_empty())
    }

    pub fn parsed<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>, ApiError> {
        let invalid = |error| ApiError::bad_request(format!("invalid parameter {name}: {error}"));
        self.param(name).map(|value| value.parse().map_err(invalid)).transpose()
    }

    /// A switch, which is on when it has no value.
    pub fn flag(&self, name: &str) -> Result<bool, ApiError> {
        match self.params(name).next() {
            Some("" | "1" | "t" | "T" | "true" | "True" | "TRUE") => Ok(true),
            None | Some("0" | "f" | "F" | "false" | "False" | "FALSE") => Ok(false),
            Some(other) => Err(ApiError::bad_request(format!("{name} must be true or false, not {other:?}"))),
        }
    }

    pub fn namespace(&self) -> &str {
        self.param("namespace").unwrap_or(DEFAULT_NAMESPACE)
    }

    /// Whether `?namespace=` takes this one in. A list wants [`covers`](Self::covers).
    pub fn asks_for(&self, namespace: &str) -> bool {
        ["*", namespace].contains(&self.namespace())
    }

    pub fn prefix(&self) -> &str {
        self.param("prefix").unwrap_or_default()
    }

    /// The job that the path names.
    pub fn job_key(&self) -> JobKey {
        JobKey::new(self.namespace(), &self.name)
    }

    /// The id that the path gives.
    pub fn id<I: Id>(&self) -> Result<I, ApiError> {
        self.name.parse().map_err(|error| ApiError::new(StatusCode::NOT_FOUND, format!("not found: {error}")))
    }

    /// The allocation that the request is about. One for a job's action has the job in its path.
    pub fn alloc_id(&self) -> Result<AllocId, ApiError> {
        match self.http.path().starts_with("/v1/job/") {
            true => self.parsed("allocID")?.ok_or_else(|| ApiError::bad_request("the parameter allocID is required")),
            false => self.id(),
        }
    }

    pub async fn bytes(&mut self) -> Result<Bytes, ApiError> {
        let limit = self.route.body_limit;
        let announced = self.http.headers().get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
        if announced.is_some_and(|length: usize| length > limit) {
            return Err(body::too_large(limit));
        }
        if let Some(payload) = self.payload.take() {
            self.body = body::read(payload, limit).await?;
        }
        Ok(self.body.bytes.clone())
    }

    /// A write may name its node in the body, which then counts as `?node_id=`.
    pub async fn take_node_from_body(&mut self) -> Result<(), ApiError> {
        let body = self.json().await?;
        let named = body.as_object().and_then(|body| troupe_model::json::get(body, "NodeID")?.as_str());
        self.query.extend(named.map(|node| ("node_id".to_owned(), node.to_owned())));
        Ok(())
    }

    /// The body as a tree. An empty body is an empty object.
    pub async fn json(&mut self) -> Result<serde_json::Value, ApiError> {
        let bytes = self.bytes().await?;
        body::check_weight(&bytes)?;
        match bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii() {
            b"" | b"null" => Ok(serde_json::Map::new().into()),
            text => serde_json::from_slice(text)
                .map_err(|error| ApiError::bad_request(format!("the body is not JSON: {error}"))),
        }
    }

    /// The body, read as Go would: `null` is unset, and keys match in any case.
    pub async fn body<T: DeserializeOwned>(&mut self) -> Result<T, ApiError> {
        troupe_model::json::from_value(self.json().await?).map_err(ApiError::bad_request)
    }

    pub async fn write(&self, command: Command) -> Result<Applied, ApiError> {
        Ok(self.server().write(command).await?)
    }

    pub fn reply(&self, value: &impl Serialize) -> Reply {
        self.finish(HttpResponse::Ok(), value)
    }

    /// The reply to a write that took effect at `index`.
    pub fn written(&self, index: Index, value: &impl Serialize) -> Reply {
        let mut response = HttpResponse::Ok();
        response.insert_header(("x-nomad-index", index));
        self.finish(response, value)
    }

    pub fn finish(&self, mut response: HttpResponseBuilder, value: &impl Serialize) -> Reply {
        let mut body = Vec::with_capacity(2048);
        match self.flag("pretty")? {
            true => serde_json::to_writer_pretty(&mut body, value).map(|()| body.push(b'\n')),
            false => serde_json::to_writer(&mut body, value),
        }
        .map_err(ApiError::internal)?;
        Ok(response.insert_header(ContentType::json()).body(body))
    }
}
