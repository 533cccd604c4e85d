//! gRPC checks: one call of `grpc.health.v1.Health/Check`, whose two messages have one field each.

use std::error::Error;

use bytes::Bytes;
use futures_util::future::LocalBoxFuture;
use http::Request;

use super::probe::connect;
use super::{CheckStatus, Probe, Tls, Verdict};
use crate::task::OUTPUT_LIMIT;

/// Not compressed, two bytes long, and field 1 holds `SERVING`.
const SERVING: [u8; 7] = [0, 0, 0, 0, 2, 0x08, 1];

pub struct GrpcProbe {
    pub address: String,
    pub tls: Option<Tls>,
    pub service: String,
}

impl Probe for GrpcProbe {
    fn probe(&mut self) -> LocalBoxFuture<'_, Verdict> {
        let passed = |()| Verdict::new(CheckStatus::Success, "nomad: grpc ok");
        Box::pin(async move { self.ask().await.map_or_else(Verdict::failure, passed) })
    }
}

impl GrpcProbe {
    async fn ask(&self) -> Result<(), Box<dyn Error>> {
        let (client, connection) =
            h2::client::handshake(connect(&self.address, self.tls.as_ref(), b"h2").await?).await?;
        tokio::select! {
            biased;
            answer = self.call(client) => answer,
            // The call then fails by itself, or has all it needs.
            () = async { drop(connection.await); std::future::pending().await } => unreachable!(),
        }
    }

    async fn call(&self, client: h2::client::SendRequest<Bytes>) -> Result<(), Box<dyn Error>> {
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        let request = Request::post(format!("{scheme}://{}/grpc.health.v1.Health/Check", self.address));
        let request = request.header("content-type", "application/grpc").header("te", "trailers").body(())?;
        let mut client = client.ready().await?;
        let (reply, mut sending) = client.send_request(request, false)?;
        sending.send_data(question(&self.service), true)?;

        let (head, mut body) = reply.await?.into_parts();
        let mut answer = Vec::new();
        while answer.len() < OUTPUT_LIMIT
            && let Some(bytes) = body.data().await
        {
            answer.extend_from_slice(&bytes?);
        }
        // A call that fails at once has its status in the headers.
        let trailers = body.trailers().await?.unwrap_or(head.headers);
        let text = |name| trailers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        match text("grpc-status") {
            "0" if answer == SERVING => Ok(()),
            "0" => Err(format!("service {:?} is not serving", self.service).into()),
            "" => Err(format!("the answer is not gRPC: HTTP {}", head.status).into()),
            code => Err(format!("gRPC status {code} {}", text("grpc-message")).into()),
        }
    }
}

fn question(service: &str) -> Bytes {
    let (mut message, mut length) = (vec![0x0a], service.len());
    while length >= 0x80 {
        message.push(length as u8 | 0x80);
        length >>= 7;
    }
    message.push(length as u8);
    message.extend_from_slice(service.as_bytes());
    [&[0], &(message.len() as u32).to_be_bytes()[..], &message].concat().into()
}
