//! One HTTP/1 connection, driven by whoever uses it: nothing runs in the background.

use std::fs::File;
use std::io;

use bytes::Bytes;
use http::header::HOST;
use http::response::Parts;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncWriteExt, BufWriter};
use troupe_transport::Stream;

pub struct Connection {
    requests: http1::SendRequest<Full<Bytes>>,
    engine: Engine,
}

/// Moves the bytes while it is polled. `None` once the connection has closed.
struct Engine(Option<Box<http1::Connection<TokioIo<Stream>, Full<Bytes>>>>);

impl Engine {
    async fn drive<T>(&mut self, work: impl Future<Output = hyper::Result<T>>) -> io::Result<T> {
        let mut work = std::pin::pin!(work);
        if let Some(engine) = &mut self.0 {
            tokio::select! {
                biased;
                _ = engine => {}
                done = &mut work => return done.map_err(explain),
            }
        }
        self.0 = None;
        work.await.map_err(explain)
    }
}

/// A `GET` of another agent's API.
pub fn agent_request(target: &str, token: &str) -> io::Result<Request<Full<Bytes>>> {
    let request = Request::get(target).header(HOST, "localhost").header("x-nomad-token", token);
    request.body(Full::default()).map_err(io::Error::other)
}

/// Hyper's errors say little without their causes.
fn explain(error: hyper::Error) -> io::Error {
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    io::Error::other(causes.map(ToString::to_string).collect::<Vec<_>>().join(": "))
}

impl Connection {
    pub async fn over(stream: Stream) -> io::Result<Self> {
        let handshake = http1::Builder::new().title_case_headers(true).writev(false).handshake(TokioIo::new(stream));
        let (requests, engine) = handshake.await.map_err(explain)?;
        Ok(Self { requests, engine: Engine(Some(Box::new(engine))) })
    }

    pub fn is_open(&self) -> bool {
        self.engine.0.is_some()
    }

    pub async fn send(&mut self, request: Request<Full<Bytes>>) -> io::Result<Response<Incoming>> {
        let requests = &mut self.requests;
        self.engine
            .drive(async {
                requests.ready().await?;
                requests.send_request(request).await
            })
            .await
    }

    /// The next part of a reply's body, or `None` at its end.
    async fn chunk(&mut self, body: &mut Incoming) -> io::Result<Option<Bytes>> {
        while let Some(frame) = self.engine.drive(async { body.frame().await.transpose() }).await? {
            if let Ok(bytes) = frame.into_data() {
                return Ok(Some(bytes));
            }
        }
        Ok(None)
    }

    /// Writes a whole body to a file. It is an error if it is over `limit`.
    pub async fn save(&mut self, mut body: Incoming, file: File, limit: u64) -> io::Result<()> {
        let (mut file, mut length) = (BufWriter::with_capacity(1 << 20, tokio::fs::File::from_std(file)), 0);
        while let Some(bytes) = self.chunk(&mut body).await? {
            length += bytes.len() as u64;
            if length > limit {
                return Err(io::Error::other(format!("it is larger than the limit of {limit} bytes")));
            }
            file.write_all(&bytes).await?;
        }
        file.flush().await
    }

    /// Sends a request and reads the reply, as far as [`body`](Self::body) does.
    pub async fn exchange(&mut self, request: Request<Full<Bytes>>, limit: usize) -> io::Result<(Parts, Vec<u8>)> {
        let (head, body) = self.send(request).await?.into_parts();
        Ok((head, self.body(body, limit).await?))
    }

    /// Reads a body, and stops soon after `limit` bytes.
    pub async fn body(&mut self, mut body: Incoming, limit: usize) -> io::Result<Vec<u8>> {
        let mut all = Vec::new();
        while all.len() <= limit
            && let Some(bytes) = self.chunk(&mut body).await?
        {
            all.extend_from_slice(&bytes);
        }
        Ok(all)
    }
}
