//! The `http` subtree. It takes connections itself, in place of actix-web's own server, so that its workers are
//! supervised like everything else, and so that it can serve streams that other agents hand over.

use std::io;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use actix_http::{HttpService, KeepAlive};
use actix_service::{Service, ServiceFactory, map_config};
use actix_web::dev::AppConfig;
use actix_web::{App, HttpRequest, HttpResponse, web};
use futures_util::future::try_join_all;
use futures_util::{FutureExt, StreamExt};
use percent_encoding::percent_decode_str;
use tokio::io::AsyncWriteExt;
use troupe_supervision::{Child, Scope, Spec};
use troupe_transport::{Accepted, Listener, Quota};

use crate::error::{ApiError, Reply};
use crate::forward::Way;
use crate::reads::{crowd, shelf};
use crate::request::Request;
use crate::share::Share;
use crate::{Api, Door, compress, forward, origin, router};

const MOST_WORKERS: usize = 8;
const HEAD_PATIENCE: Duration = Duration::from_secs(10);
const IDLE_PATIENCE: Duration = Duration::from_secs(600);
const TOO_MANY: &[u8] = b"HTTP/1.1 429 Too Many Requests\r\nConnection: close\r\n\r\n\
    This address has as many connections open as limits.http_max_conns_per_client allows.";

impl Api {
    pub fn start(self: &Arc<Self>, parent: &Scope, listeners: Vec<(Door, Arc<dyn Listener>)>) -> Child {
        let api = self.clone();
        let quota = Quota::new(self.config().limits.http_max_conns_per_client.map(|most| most as usize));
        let workers = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_WORKERS);
        parent.run(Spec::new("http"), move |scope| {
            for (number, share) in (1..).zip(Share::for_each_of(workers)) {
                let (api, listeners, quota) = (api.clone(), listeners.clone(), quota.clone());
                let spec = Spec::named("worker", number).on_own_thread().side_by_side();
                scope.run(spec, move |_| work(api.clone(), listeners.clone(), quota.clone(), share.clone()));
            }
            std::future::pending::<io::Result<()>>()
        })
    }
}

async fn work(api: Arc<Api>, listeners: Vec<(Door, Arc<dyn Listener>)>, quota: Quota, share: Share) -> io::Result<()> {
    let doors = try_join_all(listeners.iter().map(|(door, listener)| attend(&api, *door, &**listener, &quota, &share)));
    tokio::select! {
        biased;
        ended = doors => ended.map(drop),
        never = shelf::keep_tidy() => never,
        never = forward::close_unused() => never,
    }
}

async fn attend(api: &Arc<Api>, door: Door, listener: &dyn Listener, quota: &Quota, share: &Share) -> io::Result<()> {
    // What comes through another door has been through the agents' own port and its checks, or is from this machine.
    let (tls, api) = (api.tls.as_ref().filter(|_| door == Door::Port), api.clone());
    let app = App::new().default_service(web::to(move |http, payload| respond(api.clone(), door, http, payload)));
    let factory = HttpService::build()
        .keep_alive(KeepAlive::Timeout(IDLE_PATIENCE))
        .client_request_timeout(HEAD_PATIENCE)
        // So that a caller that hangs up ends its blocking query.
        .h1_allow_half_closed(false)
        .h1(map_config(app, |()| AppConfig::default()));
    let service = factory.new_service(()).await.map_err(|()| io::Error::other("cannot set up the HTTP service"))?;

    let serve = async |Accepted { mut stream, peer }| -> Result<(), Box<dyn std::error::Error>> {
        let Some(_permit) = quota.admit(peer) else {
            return Ok(stream.write_all(if tls.is_none() { TOO_MANY } else { b"" }).await?);
        };
        if let Some(tls) = tls {
            stream = tls.accept_api_caller(stream).await?;
        }
        Ok(service.call((stream, peer)).await?)
    };
    let note = |ended: Result<_, _>| ended.unwrap_or_else(|why| tracing::debug!("an HTTP connection ended: {why}"));
    let counted = |(accepted, ticket)| serve(accepted).map(note).map(move |()| drop(ticket));
    share.of(listener.incoming()?).for_each_concurrent(None, counted).await;
    Ok(())
}

async fn respond(api: Arc<Api>, door: Door, http: HttpRequest, payload: web::Payload) -> HttpResponse {
    let takes_gzip = compress::takes_gzip(&http);
    // A fault in one handler must not take the worker's other connections with it.
    let reply = AssertUnwindSafe(dispatch(api, door, http.clone(), payload)).catch_unwind().await;
    let reply = reply.unwrap_or_else(|_| Err(ApiError::internal("the handler failed: see the agent's log")));
    let (method, path) = (http.method().as_str(), http.path());
    let response = reply.unwrap_or_else(|error| {
        if error.status.is_server_error() {
            tracing::warn!(method, path, "a request failed: {}", error.message);
        }
        error.into_response()
    });
    tracing::debug!(method, path, status = response.status().as_u16(), "answered a request");
    compress::if_wanted(takes_gzip, response)
}

async fn dispatch(api: Arc<Api>, door: Door, http: HttpRequest, payload: web::Payload) -> Reply {
    let (route, name) = router::find(http.method(), http.uri().path())?;
    let name = percent_decode_str(name).decode_utf8().map_err(|_| ApiError::bad_request("the path is not UTF-8"))?;
    let mut request = Request::new(api, door, http.clone(), route, name.into_owned(), payload);
    origin::check(&request)?;
    if let Some(region) = request.param("region").filter(|&region| region != request.api.config().region) {
        return Err(ApiError::bad_request(format!("No path to region {region:?}: Troupe serves one region")));
    }
    if route.is_for_insiders && !origin::is_insider(&request) {
        return Err(ApiError::denied("a caller on loopback, or one with a client certificate"));
    }
    if door == Door::Task {
        request.admit_task().await?;
    }
    // A client leaves the decision to the server that it passes the request to.
    let is_server = request.api.server.is_some();
    if is_server {
        request.admit().await?;
    }
    let way = Way::of(&mut request).await?;
    if !is_server && way.is_none() {
        request.admit().await?;
    }
    let guard = request.access.clone().map(|access| (access, request.api.clone()));
    let response = match way {
        // Boxed, or every request would have to make room for it.
        Some(way) => Box::pin(forward::pass_on(request, way)).await?,
        None => crowd::answer(request).await?,
    };
    Ok(match guard {
        Some((access, api)) => access.watch_over(api, response),
        None => response,
    })
}
