//! The /v1 HTTP API.
//!
//! Each route says where it is answered: on any agent, on a server, or on one particular node. A request that arrives
//! elsewhere is passed there whole, over the agents' own connections, so every handler is written once and runs beside
//! its data.

mod error;
mod forward;
mod origin;
mod reads;
mod request;
mod router;
mod routes;
mod sealing;
mod serve;
mod views;

use std::sync::Arc;

use tokio::sync::watch;
use troupe_client::Client;
use troupe_config::Config;
use troupe_server::Server;
use troupe_supervision::Tree;
use troupe_transport::tls::Credentials;

/// The parts of the agent that the API answers for.
pub struct Api {
    pub config: watch::Receiver<Arc<Config>>,
    pub server: Option<Server>,
    pub client: Option<Client>,
    pub tree: Tree,
    /// With these, the API is served over TLS.
    pub tls: Option<Credentials>,
}

impl Api {
    fn config(&self) -> Arc<Config> {
        self.config.borrow().clone()
    }
}
