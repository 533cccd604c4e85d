//! The way to the daemon, and what is known of its health.

use std::collections::BTreeMap;
use std::time::Duration;

use bollard::errors::Error;
use bollard::{API_DEFAULT_VERSION, Docker as Api};
use parking_lot::Mutex;
use tokio::time::timeout;
use troupe_drivers::DriverError;

const USUAL_SOCKET: &str = "unix:///var/run/docker.sock";

/// How long the daemon may take to begin an answer, in seconds.
const ANSWER_PATIENCE: u64 = 300;
/// A busy daemon is not a sick one, and calling it so would stop the node's system jobs.
const LOOK_PATIENCE: Duration = Duration::from_secs(60);
/// How long the agent's start waits for a daemon that hangs: on a node that has run containers, and on any other.
const START_PATIENCE: Duration = Duration::from_secs(10);
const GLANCE: Duration = Duration::from_millis(250);

type Facts = BTreeMap<&'static str, String>;

pub struct Daemon {
    endpoint: String,
    /// Speaks the version of the API that was agreed on. It is dropped when the daemon goes, which may be upgraded.
    api: tokio::sync::Mutex<Option<Api>>,
    /// `None` before the first look.
    condition: Mutex<Option<Result<Facts, DriverError>>>,
}

/// The daemon's refusal, or else the lack of an answer.
pub fn failure(error: Error) -> DriverError {
    match error {
        Error::DockerResponseServerError { message, .. } | Error::DockerStreamError { error: message } => {
            DriverError::Refused(message)
        }
        Error::InvalidRequestPathError { .. } | Error::InvalidURIError { .. } | Error::HttpClientError { .. } => {
            DriverError::Refused(error.to_string())
        }
        _ => {
            let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
            DriverError::Unreachable(format!("the Docker daemon does not answer: {}", causes.last().unwrap_or(&error)))
        }
    }
}

pub fn status(error: &Error) -> Option<u16> {
    if let Error::DockerResponseServerError { status_code, .. } = error { Some(*status_code) } else { None }
}

/// `None` if the daemon has no such thing. Any other fault leaves that unknown.
pub fn found<T>(answer: Result<T, Error>) -> Result<Option<T>, DriverError> {
    match answer {
        Ok(thing) => Ok(Some(thing)),
        Err(error) if status(&error) == Some(404) => Ok(None),
        Err(error) => Err(unknown(error)),
    }
}

/// For a question whose failure says nothing about the container.
pub fn unknown(error: Error) -> DriverError {
    DriverError::Unreachable(failure(error).to_string())
}

fn too_slow<E>(_: E) -> DriverError {
    DriverError::Unreachable("the Docker daemon does not answer in time".to_owned())
}

impl Daemon {
    pub fn new(endpoint: Option<String>) -> Self {
        let endpoint = endpoint.or_else(|| std::env::var("DOCKER_HOST").ok()).filter(|endpoint| !endpoint.is_empty());
        let endpoint = endpoint.unwrap_or_else(|| USUAL_SOCKET.to_owned());
        Self { endpoint, api: tokio::sync::Mutex::default(), condition: Mutex::default() }
    }

    fn connect(&self) -> Result<Api, DriverError> {
        let connect =
            if self.endpoint.starts_with("unix://") { Api::connect_with_unix } else { Api::connect_with_http };
        connect(&self.endpoint, ANSWER_PATIENCE, API_DEFAULT_VERSION).map_err(unknown)
    }

    pub async fn api(&self) -> Result<Api, DriverError> {
        let mut agreed = self.api.lock().await;
        match &*agreed {
            Some(api) => Ok(api.clone()),
            None => Ok(agreed.insert(self.connect()?.negotiate_version().await.map_err(unknown)?).clone()),
        }
    }

    /// What the last look found. Before the first, a ping must do unless `needs_facts`: it is far quicker.
    pub async fn health(&self, needs_facts: bool) -> Result<(), DriverError> {
        if needs_facts && self.condition.lock().is_none() {
            timeout(START_PATIENCE, self.look()).await.map_err(too_slow)?;
        }
        if let Some(condition) = self.condition.lock().clone() {
            return condition.map(drop);
        }
        // No version has been agreed on, and a complaint about that is a sign of life too.
        match timeout(GLANCE, self.connect()?.ping()).await.map_err(too_slow)? {
            Err(error) if status(&error).is_none() => Err(failure(error)),
            _ => Ok(()),
        }
    }

    pub fn facts(&self) -> Facts {
        self.condition.lock().clone().and_then(Result::ok).unwrap_or_default()
    }

    /// Returns whether anything has changed.
    pub async fn look(&self) -> bool {
        let seen = timeout(LOOK_PATIENCE, self.examine()).await.map_err(too_slow).flatten();
        if seen.is_err() {
            *self.api.lock().await = None;
        }
        self.condition.lock().replace(seen.clone()) != Some(seen)
    }

    async fn examine(&self) -> Result<Facts, DriverError> {
        let (api, known) = (self.api().await?, self.facts());
        if !known.is_empty() {
            return api.ping().await.map(|_| known).map_err(failure);
        }
        let (info, bridge) = tokio::join!(api.info(), api.inspect_network("bridge", None));
        let info = info.map_err(failure)?;
        let mut runtimes: Vec<_> = info.runtimes.unwrap_or_default().into_keys().collect();
        runtimes.sort();
        let gateway = bridge.ok().and_then(|bridge| bridge.ipam?.config?.into_iter().find_map(|subnet| subnet.gateway));
        let facts = [
            ("version", info.server_version),
            ("os_type", info.os_type),
            ("runtimes", Some(runtimes.join(","))),
            ("bridge_ip", gateway),
        ];
        Ok(facts.into_iter().filter_map(|(name, value)| Some((name, value?))).collect())
    }
}
