//! Brings what Consul holds in line with what is wanted. It compares and never replays, so it does not matter what
//! Consul has lost, or what came before.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use aws_lc_rs::digest::{SHA256, digest};
use data_encoding::HEXLOWER;
use serde_json::{Value, json};

use super::api::Session;
use super::registration::{CHECK_PREFIX, Registration};
use crate::endpoint::escape;

/// The keys of a service's meta that say who registered it, and what with. Consul does not give back the definitions
/// of checks, so the second is a digest.
pub const OWNER: &str = "troupe-owner";
const REVISION: &str = "troupe-revision";

/// What a Consul agent holds, by id, whoever put it there.
#[derive(Default)]
pub struct Held {
    pub services: Value,
    pub checks: Value,
}

#[derive(Debug, PartialEq)]
enum Step<'a> {
    RemoveService(&'a str),
    RemoveCheck(&'a str),
    Register(&'a Registration),
}

fn entries(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

fn revision(wanted: &Registration) -> String {
    let hash = digest(&SHA256, json!([wanted.service, wanted.checks]).to_string().as_bytes());
    HEXLOWER.encode(&hash.as_ref()[..8])
}

/// Whether nobody has changed or taken away a part of it.
fn is_intact(wanted: &Registration, held: &Held) -> bool {
    let (service, tags) = (&held.services[&wanted.id], |it: &Value| it["Tags"].as_array().cloned().unwrap_or_default());
    service["Meta"][REVISION] == revision(wanted)
        && (wanted.service["EnableTagOverride"] == true || tags(service) == tags(&wanted.service))
        && wanted.checks.keys().all(|id| held.checks[id]["ServiceID"] == wanted.id)
}

/// Keeps the services of one owner.
pub struct Registrar {
    pub session: Session,
    owner: String,
    /// Each check as it was last registered, and its last status.
    known: BTreeMap<String, (Value, Value)>,
}

/// What a round found and did.
#[derive(Default)]
pub struct Round {
    /// The checks as they were before the round, less those that it removed.
    pub checks: Value,
    /// The checks that it registered.
    pub registered: Vec<String>,
    /// Consul's reasons, by the id of the service or check.
    pub refusals: BTreeMap<String, String>,
}

impl Registrar {
    pub fn new(session: Session, owner: String) -> Self {
        Self { session, owner, known: BTreeMap::new() }
    }

    /// A service that is not wanted is left alone if it `is_spared`.
    fn plan<'a>(&self, wanted: &[&'a Registration], held: &'a Held, is_spared: impl Fn(&str) -> bool) -> Vec<Step<'a>> {
        let ids: BTreeSet<&str> = wanted.iter().map(|it| &*it.id).collect();
        let checks: BTreeMap<_, _> = wanted.iter().flat_map(|it| &it.checks).collect();
        let stale_services = entries(&held.services)
            .filter(|(id, service)| service["Meta"][OWNER] == self.owner && !ids.contains(&***id) && !is_spared(id));
        // Consul would carry the status of a check over to its new definition, which has not earned it.
        let is_current = |id| checks.get(id).is_some_and(|now| self.known.get(id).is_none_or(|(was, _)| was == *now));
        let stale_checks = entries(&held.checks).filter(|(id, check)| {
            let is_ours = check["ServiceID"].as_str().is_some_and(|service| ids.contains(service));
            is_ours && id.starts_with(CHECK_PREFIX) && !is_current(*id)
        });
        (stale_services.map(|(id, _)| Step::RemoveService(id)))
            .chain(stale_checks.map(|(id, _)| Step::RemoveCheck(id)))
            .chain(wanted.iter().filter(|it| !is_intact(it, held)).map(|it| Step::Register(it)))
            .collect()
    }

    /// A check that Consul has lost comes back with the status that it had.
    fn body(&self, wanted: &Registration) -> Value {
        let checks = wanted.checks.iter().map(|(id, definition)| {
            let mut check = definition.clone();
            check["CheckID"] = id.as_str().into();
            if let Some((_, status)) = self.known.get(id).filter(|(was, it)| was == definition && it.is_string()) {
                check["Status"] = status.clone();
            }
            check
        });
        let mut body = wanted.service.clone();
        body["ID"] = wanted.id.as_str().into();
        body["Checks"] = checks.collect();
        body["Meta"]["external-source"] = "nomad".into();
        body["Meta"][OWNER] = self.owner.as_str().into();
        body["Meta"][REVISION] = revision(wanted).into();
        body
    }

    /// It fails only if Consul cannot be asked. One service that is refused holds up no other.
    pub async fn converge(&mut self, wanted: &[&Registration], is_spared: impl Fn(&str) -> bool) -> io::Result<Round> {
        let services = self.session.get("/v1/agent/services").await?;
        let mut held = Held { services, checks: self.session.get("/v1/agent/checks").await? };
        let ids: BTreeSet<_> = wanted.iter().flat_map(|it| it.checks.keys()).collect();
        self.known.retain(|id, _| ids.contains(id));
        for (id, definition) in wanted.iter().flat_map(|it| &it.checks) {
            if let Some(check) = held.checks.get(id) {
                self.known.entry(id.clone()).or_insert_with(|| (definition.clone(), Value::Null)).1 =
                    check["Status"].clone();
            }
        }
        let (mut round, mut removed) = (Round::default(), BTreeSet::new());
        for step in self.plan(wanted, &held, is_spared) {
            let (id, target, body) = match step {
                Step::RemoveService(id) => (id, format!("/v1/agent/service/deregister/{}", escape(id)), None),
                Step::RemoveCheck(id) => (id, format!("/v1/agent/check/deregister/{}", escape(id)), None),
                Step::Register(it) => (&*it.id, "/v1/agent/service/register".to_owned(), Some(self.body(it))),
            };
            match (self.session.put(&target, body.as_ref()).await?.refusal(), step) {
                (Some(why), _) => _ = round.refusals.insert(id.to_owned(), why),
                (None, Step::RemoveService(_) | Step::RemoveCheck(_)) => _ = removed.insert(id.to_owned()),
                (None, Step::Register(it)) => {
                    for (id, definition) in &it.checks {
                        if self.known.get(id).is_none_or(|(was, _)| was != definition) {
                            self.known.insert(id.clone(), (definition.clone(), Value::Null));
                        }
                        round.registered.push(id.clone());
                    }
                }
            }
        }
        if let Some(checks) = held.checks.as_object_mut() {
            checks.retain(|id, it| !removed.contains(id) && !removed.contains(it["ServiceID"].as_str().unwrap_or("")));
        }
        Ok(Round { checks: held.checks, ..round })
    }
}

#[cfg(test)]
mod tests {
    use super::super::api::Consul;
    use super::*;
    use crate::Endpoint;

    fn registrar(owner: &str) -> Registrar {
        let (endpoint, timeout) = (Endpoint::Plain(String::new()), Default::default());
        let consul = Consul { endpoint, token: None, lends_token: false, auth: None, timeout };
        Registrar::new(Session::new(consul), owner.to_owned())
    }

    fn service(id: &str, check: &str) -> Registration {
        let checks = [(format!("{CHECK_PREFIX}{check}"), json!({"TCP": "h:1"}))].into();
        Registration { id: id.to_owned(), service: json!({"Name": id, "Tags": ["a"]}), checks }
    }

    fn holding(all: &[(&str, &Registration)]) -> Held {
        let mut held = Held::default();
        for (owner, it) in all {
            held.services[&it.id] = registrar(owner).body(it);
            it.checks.keys().for_each(|id| held.checks[id] = json!({"ServiceID": it.id}));
        }
        held
    }

    #[test]
    fn only_what_is_ours_and_neither_wanted_nor_spared_is_removed() {
        let [web, old, waking, theirs] = ["web", "old", "waking", "theirs"].map(|id| service(id, id));
        let mut held = holding(&[("me", &web), ("me", &old), ("me", &waking), ("other", &theirs)]);
        held.checks["_service_maintenance:web"] = json!({"ServiceID": "web"});
        assert_eq!(registrar("me").plan(&[&web], &held, |id| id == "waking"), [Step::RemoveService("old")]);
    }

    #[test]
    fn what_is_lost_or_changed_is_registered_again() {
        let (web, me) = (service("web", "up"), registrar("me"));
        let spoilers: [fn(&mut Held); 3] = [
            |held| *held = Held::default(),
            |held| held.checks = json!({}),
            |held| held.services["web"]["Tags"] = json!(["b"]),
        ];
        for spoil in spoilers {
            let mut held = holding(&[("me", &web)]);
            spoil(&mut held);
            assert_eq!(me.plan(&[&web], &held, |_| false), [Step::Register(&web)]);
        }
        let (renamed, held) = (service("web", "alive"), holding(&[("me", &web)]));
        let steps = [Step::RemoveCheck("_nomad-check-up"), Step::Register(&renamed)];
        assert_eq!(me.plan(&[&renamed], &held, |_| false), steps);
    }
}
