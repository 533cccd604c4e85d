//! Tokens, and the first of them.

use actix_web::HttpResponse;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use troupe_model::{AccessorId, Duration, Id, Index, Rfc3339, RoleId, Stored, Timestamp};
use troupe_state::acl::{ANONYMOUS, AclCommand, Bearer, Digest, Token, TokenKind};
use troupe_state::{State, keys};

use super::{MAX_DESCRIPTION, caller, carry_out, disabled, is_manager, write};
use crate::access::{Needs, token_of};
use crate::error::{ApiError, Reply};
use crate::now;
use crate::request::Request;
use crate::router::{Place, Route, delete, get, put};

pub fn routes() -> Vec<Route> {
    vec![
        put("/v1/acl/bootstrap", Needs::Nothing, bootstrap).at(Place::Leader).for_insiders().taking(1 << 20),
        get("/v1/acl/tokens", Needs::Management, list),
        get("/v1/acl/token/self", Needs::Filtering, own),
        // It checks the token itself, with ACLs off too.
        get("/v1/acl/token/self/rights", Needs::Nothing, rights),
        get("/v1/acl/token/*", Needs::Filtering, read),
        put("/v1/acl/token", Needs::Management, create),
        put("/v1/acl/token/*", Needs::Management, update),
        delete("/v1/acl/token/*", Needs::Management, remove),
    ]
}

#[derive(Serialize, Deserialize, Default)]
#[serde(default, rename_all = "PascalCase")]
struct View {
    #[serde(rename = "AccessorID")]
    accessor: String,
    #[serde(rename = "SecretID", skip_serializing_if = "String::is_empty")]
    secret: String,
    name: String,
    #[serde(rename = "Type")]
    kind: String,
    policies: Vec<String>,
    roles: Vec<RoleLink>,
    global: bool,
    create_time: Rfc3339,
    expiration_time: Option<Rfc3339>,
    /// Text, or a number of nanoseconds.
    #[serde(rename = "ExpirationTTL")]
    ttl: Value,
    create_index: Index,
    modify_index: Index,
}

#[derive(Serialize, Deserialize, Default)]
#[serde(default, rename_all = "PascalCase")]
struct RoleLink {
    #[serde(rename = "ID")]
    id: String,
    name: String,
}

impl View {
    /// Without the secret.
    fn of(state: &State, token: &Token) -> Self {
        let roles = token.roles.iter().filter_map(|id| state.roles.get(id));
        Self {
            accessor: token.accessor.to_string(),
            secret: String::new(),
            name: token.name.clone(),
            kind: token.kind.to_string(),
            policies: token.policies.clone(),
            roles: roles.map(|role| RoleLink { id: role.id.to_string(), name: role.name.clone() }).collect(),
            global: token.is_global,
            create_time: token.issued.rfc3339(),
            expiration_time: token.expires.map(Timestamp::rfc3339),
            ttl: token.expires.map(|expires| (expires - token.issued).to_string()).unwrap_or_default().into(),
            create_index: token.stamps.create_index,
            modify_index: token.stamps.modify_index,
        }
    }

    /// What a token may be changed in.
    fn terms(&self, state: &State) -> Result<Token, String> {
        let kind = self.kind.parse().map_err(|error| format!("Type: {error}"))?;
        let find = |RoleLink { id, name }: &RoleLink| {
            let role = if id.is_empty() {
                state.role_named(name)
            } else {
                id.parse().ok().and_then(|id| state.roles.get(&id))
            };
            role.map(|role| role.id)
                .ok_or_else(|| format!("cannot find role {}", if id.is_empty() { name } else { id }))
        };
        let mut roles: Vec<RoleId> = self.roles.iter().map(find).collect::<Result<_, _>>()?;
        roles.sort();
        roles.dedup();
        match (kind, roles.is_empty() && self.policies.is_empty()) {
            _ if self.name.len() > MAX_DESCRIPTION => Err(format!("the name is longer than {MAX_DESCRIPTION} bytes")),
            (TokenKind::Client, true) => Err("a client token needs a policy or a role".to_owned()),
            (TokenKind::Management, false) => Err("a management token can have no policies or roles".to_owned()),
            _ => {
                Ok(Token { name: self.name.clone(), kind, policies: self.policies.clone(), roles, ..Token::default() })
            }
        }
    }

    fn lifetime(&self, now: Timestamp) -> Result<Option<Duration>, String> {
        let ttl = match &self.ttl {
            Value::String(text) if !text.is_empty() => {
                text.parse().map_err(|error| format!("ExpirationTTL: {error}"))?
            }
            Value::String(_) | Value::Null => Duration::ZERO,
            nanos => Duration(nanos.as_i64().ok_or("ExpirationTTL must be a duration")?),
        };
        let until = self.expiration_time.filter(|time| *time != Rfc3339::default()).map(|time| time.0 - now);
        Ok(until.or(Some(ttl).filter(|ttl| !ttl.is_zero())))
    }
}

async fn list(request: Request) -> Reply {
    caller(&request)?;
    let (only_global, seen) = (request.flag("global")?, request.table::<Token>().await?);
    let tokens = seen.tokens.with_prefix(request.prefix()).filter(|token| token.is_global || !only_global);
    seen.list_by_age(tokens, |token| View::of(&seen, token))
}

/// While ACLs are off, the caller is as good as a manager, and is told so.
async fn own(request: Request) -> Reply {
    let seen = request.table::<Token>().await?;
    let stand_in = |accessor: &str, name: &str, kind: TokenKind, policies| {
        let (accessor, name, kind) = (accessor.to_owned(), name.to_owned(), kind.to_string());
        View { accessor, name, kind, policies, ttl: json!(""), ..View::default() }
    };
    let view = match request.bearer() {
        None => Some(stand_in("acls-disabled", "ACLs disabled token", TokenKind::Client, Vec::new())),
        Some(Bearer::Anonymous) => {
            Some(stand_in(ANONYMOUS, "Anonymous Token", TokenKind::Client, vec![ANONYMOUS.into()]))
        }
        Some(Bearer::Token(digest)) => {
            let secret = token_of(&request.http).unwrap_or_default();
            seen.token_with(*digest).map(|token| View { secret, ..View::of(&seen, token) })
        }
        Some(Bearer::Task { .. } | Bearer::Node(_)) => None,
    };
    seen.found("ACL token", view)
}

async fn rights(request: Request) -> Reply {
    let server = request.server();
    let state = if server.has_leader() { server.read().await? } else { server.store().snapshot() };
    Ok(HttpResponse::Ok().body(request.api.rights_of_caller(&request.http, &state)?.to_bytes()))
}

async fn read(request: Request) -> Reply {
    let (caller, seen) = (caller(&request)?, request.table::<Token>().await?);
    let token = request.id().ok().and_then(|accessor| seen.tokens.get(&accessor));
    if !is_manager(&request) && !token.is_some_and(|token| *caller == Bearer::Token(token.digest)) {
        return Err(ApiError::denied("a management token, or the token itself"));
    }
    let Some(token) = token else { return seen.found("ACL token", None::<()>) };
    seen.reply(&whole(&request, &seen, token).await?)
}

async fn whole(request: &Request, state: &State, token: &Token) -> Result<View, ApiError> {
    let secret = request.keyring().unseal(state, &keys::Place::Token(token.accessor), &token.secret).await?;
    Ok(View { secret, ..View::of(state, token) })
}

/// Gives a token its ids, and writes it.
async fn issue(request: &Request, terms: Token, secret: String, command: impl FnOnce(Token) -> AclCommand) -> Reply {
    let secret = if secret.is_empty() { AccessorId::random(&mut rand::rng()).to_string() } else { secret };
    let accessor = AccessorId::random(&mut rand::rng());
    let sealed = request.keyring().seal(&keys::Place::Token(accessor), &secret).await?;
    let mut token = Token { accessor, digest: Digest::of(&secret), secret: sealed, ..terms };
    let index = write(request, command(token.clone())).await?;
    (token.stamps.create_index, token.stamps.modify_index) = (index, index);
    request.written(index, &View { secret, ..View::of(&request.server().store().snapshot(), &token) })
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "PascalCase")]
struct Bootstrap {
    bootstrap_secret: String,
}

async fn bootstrap(mut request: Request) -> Reply {
    request.api.has_acls().then_some(()).ok_or_else(disabled)?;
    let Bootstrap { bootstrap_secret: secret } = request.body().await?;
    if !secret.is_empty() && secret.parse::<AccessorId>().is_err() {
        return Err(ApiError::bad_request("BootstrapSecret must be a UUID"));
    }
    let reset_file = request.api.config().data_dir.as_ref().map(|folder| folder.join("server/acl-bootstrap-reset"));
    let reset = reset_file.and_then(|file| std::fs::read_to_string(file).ok()?.trim().parse().ok());
    request.state().await?.allows_bootstrap(reset)?;
    let (name, kind) = ("Bootstrap Token".to_owned(), TokenKind::Management);
    let terms = Token { name, kind, is_global: true, issued: now(), ..Token::default() };
    issue(&request, terms, secret, |token| AclCommand::Bootstrap { token, reset }).await
}

async fn create(mut request: Request) -> Reply {
    caller(&request)?;
    let (given, issued, acl): (View, _, _) = (request.body().await?, now(), request.api.config().acl.clone());
    if !given.accessor.is_empty() || !given.secret.is_empty() {
        return Err(ApiError::bad_request("a new token's AccessorID and SecretID are not for the caller to choose"));
    }
    let terms = given.terms(&*request.state().await?).map_err(ApiError::bad_request)?;
    let lifetime = given.lifetime(issued).map_err(ApiError::bad_request)?;
    let (least, most) = (acl.token_min_expiration_ttl, acl.token_max_expiration_ttl);
    if let Some(lifetime) = lifetime.filter(|lifetime| !(least..=most).contains(lifetime)) {
        return Err(ApiError::bad_request(format!("a token must expire in {least} to {most}, and not in {lifetime}")));
    }
    let terms = Token { is_global: given.global, issued, expires: lifetime.map(|it| issued + it), ..terms };
    issue(&request, terms, String::new(), AclCommand::AddToken).await
}

async fn update(mut request: Request) -> Reply {
    caller(&request)?;
    let (given, accessor, state): (View, _, _) = (request.body().await?, request.id()?, request.state().await?);
    let old = state.tokens.get(&accessor).ok_or_else(|| ApiError::not_found("ACL token"))?;
    let old_lifetime = old.expires.map(|expires| expires - old.issued);
    if !given.accessor.is_empty() && given.accessor != request.name {
        return Err(ApiError::bad_request("the token's AccessorID does not match the path"));
    }
    if given.lifetime(old.issued).map_err(ApiError::bad_request)?.is_some_and(|it| Some(it) != old_lifetime) {
        return Err(ApiError::bad_request("a token's expiry cannot be changed"));
    }
    if given.global && !old.is_global {
        return Err(ApiError::bad_request("a token cannot be made Global once it exists"));
    }
    let terms = Token { accessor, ..given.terms(&state).map_err(ApiError::bad_request)? };
    let (index, state) = (write(&request, AclCommand::ChangeToken(terms)).await?, request.server().store().snapshot());
    let token = state.tokens.get(&accessor).ok_or_else(|| ApiError::not_found("ACL token"))?;
    request.written(index, &whole(&request, &state, token).await?)
}

async fn remove(request: Request) -> Reply {
    caller(&request)?;
    let accessor = request.id()?;
    if request.state().await?.tokens.get(&accessor).is_none() {
        return Err(ApiError::bad_request(format!("Cannot delete nonexistent tokens: {accessor}")));
    }
    carry_out(&request, AclCommand::DeleteTokens(vec![accessor])).await
}
