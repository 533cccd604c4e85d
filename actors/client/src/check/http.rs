//! HTTP checks. The connection is kept from probe to probe, if the other end allows.

use std::io;

use bytes::Bytes;
use futures_util::future::LocalBoxFuture;
use http::header::{HOST, LOCATION, USER_AGENT};
use http::{HeaderName, HeaderValue, Method, Request, Response, StatusCode, Uri};
use http_body_util::Full;
use hyper::body::Incoming;

use super::probe::connect;
use super::{CheckStatus, HttpTarget, Probe, Verdict};
use crate::http_client::Connection;
use crate::task::OUTPUT_LIMIT;

const MOST_REDIRECTS: usize = 10;

pub struct HttpProbe {
    target: HttpTarget,
    request: Result<Request<Full<Bytes>>, http::Error>,
    /// Taken while it is in use, so that a probe that times out closes it.
    idle: Option<Connection>,
}

impl Probe for HttpProbe {
    fn probe(&mut self) -> LocalBoxFuture<'_, Verdict> {
        Box::pin(async { self.ask().await.unwrap_or_else(Verdict::failure) })
    }
}

impl HttpProbe {
    pub fn new(target: HttpTarget) -> Self {
        Self { request: request(&target), target, idle: None }
    }

    async fn ask(&mut self) -> io::Result<Verdict> {
        let mut request = self.request.as_ref().map_err(|why| io::Error::other(why.to_string()))?.clone();
        for _ in 0..=MOST_REDIRECTS {
            let (mut connection, reply) = self.send(&request).await?;
            let (status, next) = (reply.status(), self.redirect(&reply));
            let mut body = connection.body(reply.into_body(), OUTPUT_LIMIT).await?;
            self.idle = Some(connection).filter(|connection| connection.is_open() && body.len() <= OUTPUT_LIMIT);
            let Some(path) = next else {
                body.truncate(OUTPUT_LIMIT);
                let verdict = match status.as_u16() {
                    ..400 => Verdict::new(CheckStatus::Success, "nomad: http ok"),
                    _ => Verdict::new(CheckStatus::Failure, String::from_utf8_lossy(&body).into_owned()),
                };
                return Ok(Verdict { status_code: Some(status.as_u16()), ..verdict });
            };
            *request.uri_mut() = path;
            if ![StatusCode::TEMPORARY_REDIRECT, StatusCode::PERMANENT_REDIRECT].contains(&status) {
                (*request.method_mut(), *request.body_mut()) = (Method::GET, Full::default());
            }
        }
        Err(io::Error::other(format!("stopped after {MOST_REDIRECTS} redirects")))
    }

    async fn send(&mut self, request: &Request<Full<Bytes>>) -> io::Result<(Connection, Response<Incoming>)> {
        // The other end may have closed an idle connection, which says nothing about its health.
        if let Some(mut connection) = self.idle.take()
            && let Ok(reply) = connection.send(request.clone()).await
        {
            return Ok((connection, reply));
        }
        let HttpTarget { address, tls, .. } = &self.target;
        let mut connection =
            Box::pin(async { Connection::over(connect(address, tls.as_ref(), b"http/1.1").await?).await }).await?;
        let reply = connection.send(request.clone()).await?;
        Ok((connection, reply))
    }

    /// A redirect is followed only on the same server. One that leads elsewhere shows that this server answers.
    fn redirect(&self, reply: &Response<Incoming>) -> Option<Uri> {
        let location = reply.headers().get(LOCATION).filter(|_| reply.status().is_redirection())?.to_str().ok()?;
        let origin = format!("{}://{}", if self.target.tls.is_some() { "https" } else { "http" }, self.target.address);
        let path = location.strip_prefix(&origin).unwrap_or(location);
        path.parse().ok().filter(|_| path.starts_with('/') && !path.starts_with("//"))
    }
}

fn request(target: &HttpTarget) -> Result<Request<Full<Bytes>>, http::Error> {
    let path = format!("/{}", target.path.strip_prefix('/').unwrap_or(&target.path)).replace(' ', "%20");
    let body = Full::from(target.body.clone());
    let mut request = Request::builder().method(target.method.as_str()).uri(path).body(body)?;
    let headers = request.headers_mut();
    for (name, value) in &target.headers {
        headers.append(HeaderName::try_from(name)?, HeaderValue::try_from(value)?);
    }
    headers.entry(HOST).or_insert(HeaderValue::try_from(&target.address)?);
    headers.entry(USER_AGENT).or_insert(HeaderValue::from_static("Troupe"));
    Ok(request)
}
