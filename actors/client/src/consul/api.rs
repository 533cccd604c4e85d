//! The HTTP API of the Consul agent next to this one.

use std::io;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use http::header::{AUTHORIZATION, HOST};
use http::{Method, Request, StatusCode};
use http_body_util::Full;
use serde_json::Value;
use tokio::time::timeout;

use crate::endpoint::Endpoint;
use crate::http_client::Connection;

const MAX_REPLY: usize = 64 << 20;

/// How to reach Consul, and as whom.
#[derive(Clone)]
pub struct Consul {
    pub endpoint: Endpoint,
    pub token: Option<String>,
    /// Whether templates read with the token too. If not, they are anonymous.
    pub lends_token: bool,
    /// `user:password`, for a proxy in front of Consul.
    pub auth: Option<String>,
    /// For any call that is not meant to block.
    pub timeout: Duration,
}

pub struct Reply {
    pub status: StatusCode,
    /// What a blocking query goes on from.
    pub index: Option<u64>,
    body: Vec<u8>,
}

impl Reply {
    /// Consul's own words, if it has refused.
    pub fn refusal(&self) -> Option<String> {
        (!self.status.is_success()).then(|| format!("{}: {}", self.status, String::from_utf8_lossy(&self.body).trim()))
    }

    pub fn json(&self) -> io::Result<Value> {
        self.refusal().map_or_else(|| Ok(serde_json::from_slice(&self.body)?), |why| Err(io::Error::other(why)))
    }
}

/// Calls that follow each other, on one connection for as long as that lasts.
pub struct Session {
    consul: Consul,
    connection: Option<Connection>,
}

impl Session {
    pub fn new(consul: Consul) -> Self {
        Self { consul, connection: None }
    }

    pub async fn get(&mut self, target: &str) -> io::Result<Value> {
        self.hold(target, Duration::ZERO).await?.json()
    }

    /// For a query that Consul may hold for this long.
    pub async fn hold(&mut self, target: &str, hold: Duration) -> io::Result<Reply> {
        timeout(self.consul.timeout + hold, self.call(Method::GET, target, Bytes::new())).await?
    }

    pub async fn put(&mut self, target: &str, body: Option<&Value>) -> io::Result<Reply> {
        let body = body.map(Value::to_string).unwrap_or_default();
        timeout(self.consul.timeout, self.call(Method::PUT, target, body.into())).await?
    }

    /// Consul may have closed an idle connection, and every call made here can safely be made twice.
    async fn call(&mut self, method: Method, target: &str, body: Bytes) -> io::Result<Reply> {
        if let Some(used) = self.connection.take().filter(Connection::is_open)
            && let Ok(reply) = self.exchange(used, method.clone(), target, body.clone()).await
        {
            return Ok(reply);
        }
        let fresh = self.consul.endpoint.connect().await?;
        self.exchange(fresh, method, target, body).await
    }

    async fn exchange(&mut self, mut over: Connection, method: Method, target: &str, body: Bytes) -> io::Result<Reply> {
        let Consul { endpoint, token, auth, .. } = &self.consul;
        let mut request = Request::builder().method(method).uri(target).header(HOST, endpoint.host());
        if let Some(token) = token {
            request = request.header("x-consul-token", token);
        }
        if let Some(auth) = auth {
            request = request.header(AUTHORIZATION, format!("Basic {}", BASE64_STANDARD.encode(auth)));
        }
        let (head, body) = over.exchange(request.body(Full::new(body)).map_err(io::Error::other)?, MAX_REPLY).await?;
        if body.len() > MAX_REPLY {
            return Err(io::Error::other(format!("Consul's reply is larger than {} MiB", MAX_REPLY >> 20)));
        }
        self.connection = Some(over);
        let index = head.headers.get("x-consul-index").and_then(|index| index.to_str().ok()?.parse().ok());
        Ok(Reply { status: head.status, index, body })
    }
}
