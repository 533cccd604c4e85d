//! Keeping web pages from driving the agent. A browser can be made to send a request to loopback, but not to lie about
//! which page sent it, or which name it dialled.

use std::net::IpAddr;

use actix_web::http::header::{HOST, ORIGIN};
use actix_web::http::uri::Authority;
use actix_web::http::{StatusCode, Uri};

use crate::error::ApiError;
use crate::request::Request;

pub fn check(request: &Request) -> Result<(), ApiError> {
    let header = |name| request.http.headers().get(name).map(|value| value.to_str().unwrap_or_default());
    // Under TLS, a browser would not take our certificate for a stranger's name.
    let is_private = request.api.tls.is_none()
        && request.api.config.borrow().network.bind.http.iter().all(|bound| bound.ip().is_loopback());
    match objection(header(HOST), header(ORIGIN), is_private) {
        Some(objection) if !request.is_forwarded() => Err(ApiError::new(StatusCode::FORBIDDEN, objection)),
        _ => Ok(()),
    }
}

fn objection(host: Option<&str>, origin: Option<&str>, is_private: bool) -> Option<String> {
    let authority = host.and_then(|host| host.parse::<Authority>().ok());
    // Anyone can point a name of their own at loopback, and their page is then of the same origin as we are.
    let is_ours =
        |name: &str| name.eq_ignore_ascii_case("localhost") || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
    if let Some(host) = host.filter(|_| is_private && !authority.as_ref().is_some_and(|it| is_ours(it.host()))) {
        return Some(format!("an agent on loopback answers to localhost or its address, and not to the Host {host:?}"));
    }
    let is_same = |origin: &&str| {
        authority.is_some() && origin.parse::<Uri>().is_ok_and(|it| it.authority() == authority.as_ref())
    };
    origin.filter(|origin| !is_same(origin)).map(|origin| format!("requests from the Origin {origin:?} are refused"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_agents_own_pages_and_plain_clients_pass() {
        for host in ["127.0.0.1:4646", "localhost", "[::1]:4646"] {
            assert_eq!(objection(Some(host), None, true), None);
            assert_eq!(objection(Some(host), Some(&format!("http://{host}")), true), None);
            for origin in ["http://other.example", "null", "http://localhost:8000"] {
                assert!(objection(Some(host), Some(origin), true).is_some());
            }
        }
        assert!(objection(Some("rebound.example:4646"), Some("http://rebound.example:4646"), true).is_some());
        assert_eq!(objection(Some("troupe.example:4646"), None, false), None);
    }
}
