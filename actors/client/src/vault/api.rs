//! Vault's HTTP API.

use std::io;
use std::time::Duration;

use http::header::HOST;
use http::response::Parts;
use http::{Method, Request, StatusCode};
use http_body_util::Full;
use serde_json::Value;
use tokio::time::timeout;

use crate::endpoint::Endpoint;

const PATIENCE: Duration = Duration::from_secs(60);
const MAX_REPLY: usize = 4 << 20;

/// How to reach Vault. The node has no token of its own.
#[derive(Clone)]
pub struct Vault {
    pub endpoint: Endpoint,
    /// For tasks that name none, as is `role`.
    pub namespace: String,
    pub role: String,
    /// Where the JWT auth method is mounted.
    pub auth_path: String,
}

#[derive(Debug, thiserror::Error)]
pub enum VaultError {
    /// Asking again will not help unless something is changed.
    #[error("Vault answered {0}: {1}")]
    Refused(StatusCode, String),
    #[error("cannot reach Vault: {0}")]
    Unavailable(#[from] io::Error),
}

/// Calls in one namespace, with one token. Either may be empty.
#[derive(Clone)]
pub struct Caller {
    pub endpoint: Endpoint,
    pub namespace: String,
    pub token: String,
}

impl Caller {
    pub async fn get(&self, path: &str) -> Result<Value, VaultError> {
        self.call(Method::GET, path, String::new()).await
    }

    pub async fn put(&self, path: &str, body: Value) -> Result<Value, VaultError> {
        self.call(Method::PUT, path, body.to_string()).await
    }

    async fn call(&self, method: Method, path: &str, body: String) -> Result<Value, VaultError> {
        let mut request =
            Request::builder().method(method).uri(format!("/v1/{path}")).header(HOST, self.endpoint.host());
        let headers =
            [("x-vault-request", "true"), ("x-vault-namespace", &self.namespace), ("x-vault-token", &self.token)];
        for (name, value) in headers.into_iter().filter(|(_, value)| !value.is_empty()) {
            request = request.header(name, value);
        }
        let request = request.body(Full::new(body.into())).map_err(io::Error::other)?;
        let exchange = async { self.endpoint.connect().await?.exchange(request, MAX_REPLY).await };
        let (Parts { status, .. }, body) = timeout(PATIENCE, Box::pin(exchange)).await.map_err(io::Error::from)??;
        let reply = serde_json::from_slice::<Value>(&body).ok().filter(|_| body.len() <= MAX_REPLY);
        let complaints = reply.iter().flat_map(|reply| reply["errors"].as_array()).flatten().filter_map(Value::as_str);
        let complaint = complaints.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ");
        // 412 and 429 ask for patience.
        match (status.as_u16(), reply) {
            (204, _) => Ok(Value::Object(Default::default())),
            (200, Some(reply)) => Ok(reply),
            (200, None) => {
                Err(io::Error::other(format!("its reply is not JSON of at most {} MiB", MAX_REPLY >> 20)).into())
            }
            (400..=411, _) => Err(VaultError::Refused(status, complaint)),
            _ => Err(io::Error::other(format!("{status} {complaint}")).into()),
        }
    }
}
