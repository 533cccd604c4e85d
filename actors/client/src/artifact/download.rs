//! Downloads over HTTP and HTTPS, through the proxy that the agent's environment names.

use std::fs::File;
use std::io;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::Request;
use http::header::{AUTHORIZATION, HOST, LOCATION, PROXY_AUTHORIZATION, USER_AGENT};
use http_body_util::Full;
use hyper_util::client::proxy::matcher::Matcher;
use percent_encoding::percent_decode_str;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use troupe_transport::Stream;
use url::{Position, Url};

use crate::http_client::Connection;
use crate::tls;

const MOST_REDIRECTS: usize = 10;
const MAX_PROXY_REPLY: usize = 16 << 10;

pub struct Download<'a> {
    /// They may hold credentials, so a redirect to another server does not get them.
    pub headers: &'a [(String, String)],
    pub insecure: bool,
    pub max_bytes: u64,
}

impl Download<'_> {
    pub async fn save(&self, first: &Url, file: File) -> io::Result<()> {
        let mut url = first.clone();
        for _ in 0..=MOST_REDIRECTS {
            let headers = if url.origin() == first.origin() { self.headers } else { &[] };
            let (mut connection, request) = self.open(&url, headers).await?;
            let (head, body) = connection.send(request).await?.into_parts();
            url = match head.headers.get(LOCATION).and_then(|location| location.to_str().ok()) {
                _ if head.status.is_success() => return connection.save(body, file, self.max_bytes).await,
                Some(location) if head.status.is_redirection() => url.join(location).map_err(io::Error::other)?,
                _ => return Err(io::Error::other(format!("bad response code: {}", head.status))),
            };
        }
        Err(io::Error::other(format!("stopped after {MOST_REDIRECTS} redirects")))
    }

    async fn open(
        &self,
        url: &Url,
        headers: &[(String, String)],
    ) -> io::Result<(Connection, Request<Full<bytes::Bytes>>)> {
        let (Some(host), Some(port), "http" | "https") = (url.host_str(), url.port_or_known_default(), url.scheme())
        else {
            return Err(io::Error::other("a redirect leads to something other than HTTP"));
        };
        let (authority, path) =
            (&url[Position::BeforeHost..Position::AfterPort], &url[Position::BeforePath..Position::AfterQuery]);
        let (whole, address) = (format!("{}://{authority}{path}", url.scheme()), format!("{host}:{port}"));
        let host = host.trim_matches(['[', ']']);
        let is_local = host == "localhost" || host.parse().is_ok_and(|address: std::net::IpAddr| address.is_loopback());
        let proxy = Matcher::from_env().intercept(&whole.parse().map_err(io::Error::other)?).filter(|_| !is_local);
        let proxy_address =
            proxy.as_ref().map(|it| format!("{}:{}", it.uri().host().unwrap_or(""), it.uri().port_u16().unwrap_or(80)));
        let proxy_login = proxy.as_ref().and_then(|proxy| proxy.basic_auth()?.to_str().ok());

        let mut stream = TcpStream::connect(proxy_address.as_ref().unwrap_or(&address)).await?;
        let mut request = Request::get(path).header(HOST, authority).header(USER_AGENT, "Troupe");
        let stream: Stream = if url.scheme() == "https" {
            if proxy.is_some() {
                tunnel(&mut stream, &address, proxy_login).await?;
            }
            Box::new(tls::connect(stream, host, self.insecure, b"http/1.1").await?)
        } else {
            request = if proxy.is_some() { request.uri(whole) } else { request };
            request =
                proxy_login.into_iter().fold(request, |request, login| request.header(PROXY_AUTHORIZATION, login));
            Box::new(stream)
        };
        if !url.username().is_empty() {
            let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
            let login = BASE64_STANDARD.encode(percent_decode_str(&login).collect::<Vec<_>>());
            request = request.header(AUTHORIZATION, format!("Basic {login}"));
        }
        let mut request = request.body(Full::default()).map_err(io::Error::other)?;
        for (name, value) in headers {
            let name = http::HeaderName::try_from(name).map_err(io::Error::other)?;
            request.headers_mut().insert(name, value.parse().map_err(io::Error::other)?);
        }
        Ok((Connection::over(stream).await?, request))
    }
}

async fn tunnel(proxy: &mut TcpStream, address: &str, login: Option<&str>) -> io::Result<()> {
    let login = login.map(|login| format!("Proxy-Authorization: {login}\r\n")).unwrap_or_default();
    proxy.write_all(format!("CONNECT {address} HTTP/1.1\r\nHost: {address}\r\n{login}\r\n").as_bytes()).await?;
    let mut reply = Vec::new();
    while !reply.ends_with(b"\r\n\r\n") && reply.len() < MAX_PROXY_REPLY {
        reply.push(proxy.read_u8().await?);
    }
    let reply = String::from_utf8_lossy(&reply);
    match reply.split_whitespace().nth(1) {
        Some("200") => Ok(()),
        _ => Err(io::Error::other(format!("the proxy answered {:?}", reply.lines().next().unwrap_or_default()))),
    }
}
