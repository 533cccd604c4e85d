//! The functions that read Vault.

use serde_json::Value as Json;

use super::world::{ask, items, number, text};
use super::{ANY, Call, Function};
use crate::exec::Outcome;
use crate::value::Value;
use crate::{Source, VaultAction, VaultQuery};

pub const ALL: &[Function] = &[
    Function("secret", 1..=ANY, |call| {
        let action = if call.args.len() == 1 { VaultAction::Read } else { write(call)? };
        Ok(required(call, action)?.map(|reply| secret(&reply)).unwrap_or_default())
    }),
    Function("secrets", 1..=1, |call| {
        let reply = ask(call, source(call, VaultAction::List)?)?;
        let mut names: Vec<_> = items(&reply["data"]["keys"]).filter_map(Json::as_str).collect();
        names.sort_unstable();
        Ok(names.into_iter().collect())
    }),
    Function("pkiCert", 1..=ANY, |call| {
        Ok(required(call, write(call)?)?.map(|reply| certificate(&reply["data"])).unwrap_or_default())
    }),
];

fn source(call: &Call, action: VaultAction) -> Outcome<Source> {
    if !call.run.world.has_vault() {
        return Err("the task has no vault block".to_owned());
    }
    match call.text(0)?.trim().trim_matches('/') {
        "" => Err("the path is empty".to_owned()),
        path => Ok(Source::Vault(VaultQuery { path: path.to_owned(), action })),
    }
}

/// The arguments after the path are `name=value`, or empty.
fn write(call: &Call) -> Outcome<VaultAction> {
    let given = (1..call.args.len()).map(|place| call.text(place)).collect::<Outcome<Vec<_>>>()?;
    let pair = |text: &str| text.split_once('=').map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned()));
    let pairs: Option<_> = given.into_iter().filter(|text| !text.is_empty()).map(pair).collect();
    pairs.map(VaultAction::Write).ok_or_else(|| "each argument after the path must be name=value".to_owned())
}

/// A secret that does not exist is waited for.
fn required(call: &mut Call, action: VaultAction) -> Outcome<Option<std::sync::Arc<Json>>> {
    let source = source(call, action)?;
    let reply = Some(ask(call, source.clone())?).filter(|reply| !reply.is_null());
    call.run.lacking.extend(reply.is_none().then_some(source));
    Ok(reply)
}

/// Whole numbers stay whole, as they do in Vault's own client.
fn secret(reply: &Json) -> Value {
    let auth = Some(&reply["auth"]).filter(|auth| auth.is_object()).map(|auth| {
        Value::record([
            ("ClientToken", text(auth, "client_token")),
            ("Accessor", text(auth, "accessor")),
            ("Policies", Value::from_record(&auth["policies"])),
            ("Metadata", Value::from_record(&auth["metadata"])),
            ("LeaseDuration", number(auth, "lease_duration").into()),
            ("Renewable", (auth["renewable"] == true).into()),
        ])
    });
    Value::record([
        ("RequestID", text(reply, "request_id")),
        ("LeaseID", text(reply, "lease_id")),
        ("LeaseDuration", number(reply, "lease_duration").into()),
        ("Renewable", (reply["renewable"] == true).into()),
        ("Data", Value::from_record(&reply["data"])),
        ("Warnings", Value::from_record(&reply["warnings"])),
        ("Auth", auth.unwrap_or_default()),
        ("WrapInfo", Value::Nil),
    ])
}

fn certificate(data: &Json) -> Value {
    let pem = |json: &Json| json.as_str().map(|text| format!("{}\n", text.trim_end())).unwrap_or_default();
    let [cert, key, authority] = ["certificate", "private_key", "issuing_ca"].map(|field| pem(&data[field]));
    let chain: Value = items(&data["ca_chain"]).map(|link| Value::from(pem(link))).collect();
    let whole = [&*cert, &key, &authority].concat();
    let parts = [("Cert", cert.into()), ("Key", key.into()), ("CA", authority.into()), ("CAChain", chain)];
    let data = Value::record(parts.clone());
    Value::object(whole, parts.into_iter().chain([("Data", data)]))
}
