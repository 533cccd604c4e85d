//! Getting a task's tokens, renewing them, and replacing those that cannot be.

use std::convert::Infallible;
use std::io;
use std::sync::atomic::Ordering;

use serde_json::json;
use tokio::time::timeout;
use troupe_model::job::Identity;
use troupe_model::{Duration, Stored};

use super::lease::Lease;
use super::purse::{Credential, Held};
use super::{Renewer, Setbacks};
use crate::endpoint::escape;
use crate::folders::Content;
use crate::progress::Step;
use crate::vault::{Caller, VaultError};

/// A server may have to make its first signing key, or wait for an election.
const SERVER_PATIENCE: Duration = Duration::seconds(30);

/// A new token, and where the task is to find it.
struct Issued {
    held: Held,
    variable: Option<String>,
    path: Option<String>,
}

impl Renewer {
    pub(super) async fn keep_token(&self, credential: Credential) -> Infallible {
        let mut setbacks = Setbacks::default();
        loop {
            let held = self.purse.held(&credential);
            if let Some(held) = &held {
                self.await_due(&credential, held).await;
            }
            let outcome = match &credential {
                Credential::Identity(name) => {
                    self.have_signed(name).await.map_err(|why| format!("Cannot get the identity {name:?}: {why}"))
                }
                Credential::VaultToken => self.tend_vault_token(held).await.map_err(|why| format!("Vault: {why}")),
            };
            match outcome {
                Ok(()) => setbacks = Setbacks::default(),
                Err(why) => self.bear(&mut setbacks, Some(why)).await,
            }
        }
    }

    async fn await_due(&self, credential: &Credential, held: &Held) {
        let (task, slot) = (&self.purse.task, &self.crew.slot);
        if *credential == Credential::VaultToken {
            slot.vault_tokens.lock().extend(self.caller(&held.text).ok().map(|caller| (task.name.clone(), caller)));
        }
        self.crew.sleep_until(held.lease.due).await;
        if held.lease.is_left_to_run_out() {
            slot.until(|state| state.task(&task.name).1.step == Step::Launching).await;
        }
    }

    async fn have_signed(&self, name: &str) -> io::Result<()> {
        let (node, id) = (&self.crew.node, self.crew.slot.id);
        let target =
            format!("/v1/allocation/{id}/identity?task={}&name={}", escape(&self.purse.task.name), escape(name));
        let (status, body) = timeout(SERVER_PATIENCE.to_std(), node.ask_server(&target, &node.pass(None))).await??;
        if !status.is_success() {
            return Err(io::Error::other(String::from_utf8_lossy(&body)));
        }
        let (identity, text) = <(Identity, String)>::from_bytes(&body).map_err(io::Error::other)?;
        let held = Held { text, lease: Lease::new(self.crew.now(), identity.ttl, true, self.jitter()) };
        let issued = Issued { held, variable: identity.variable(), path: identity.path() };
        self.install(Credential::Identity(name.to_owned()), issued).await
    }

    /// For calls to Vault with this token, in the task's namespace.
    pub(super) fn caller(&self, token: &str) -> io::Result<Caller> {
        let vault =
            self.crew.node.seams.vault.as_ref().ok_or_else(|| io::Error::other("this node has no vault block"))?;
        let own = self.purse.task.vault.as_ref().map(|it| &it.namespace).filter(|name| !name.is_empty());
        let namespace = own.unwrap_or(&vault.namespace).clone();
        Ok(Caller { endpoint: vault.endpoint.clone(), namespace, token: token.to_owned() })
    }

    /// While Vault is away the task keeps its token, since nobody can say that it is no good.
    async fn tend_vault_token(&self, held: Option<Held>) -> Result<(), VaultError> {
        if let Some(Held { text, lease }) = held.filter(|held| held.lease.is_renewable) {
            match self.caller(&text)?.put("auth/token/renew-self", json!({})).await {
                Ok(reply) => {
                    let held = Held { text, lease: lease.renewed(&reply, self.crew.now(), self.jitter()) };
                    self.purse.change(|contents| _ = contents.tokens.insert(Credential::VaultToken, held));
                    self.purse.save(&self.crew).await;
                    return Ok(());
                }
                Err(VaultError::Refused(..)) => {}
                Err(why) => return Err(why),
            }
        }
        let logged_in = self.log_in().await;
        let refusal = logged_in.as_ref().err().filter(|why| matches!(why, VaultError::Refused(..)));
        self.purse.refusal.send_replace(refusal.map(|why| format!("Cannot log in to Vault: {why}")));
        logged_in
    }

    async fn log_in(&self) -> Result<(), VaultError> {
        let caller = self.caller("")?;
        let Some((block, vault)) = self.purse.task.vault.as_ref().zip(self.crew.node.seams.vault.as_ref()) else {
            return Ok(());
        };
        let identity = Credential::Identity(Identity::FOR_VAULT.to_owned());
        let _ = self.purse.contents.subscribe().wait_for(|has| has.valid(&identity, self.crew.now()).is_some()).await;
        let role = if block.role.is_empty() { &vault.role } else { &block.role };
        let body = json!({"role": role, "jwt": self.purse.held(&identity).unwrap_or_default().text});
        let asked = self.crew.now();
        let reply = caller.put(&format!("auth/{}/login", escape(vault.auth_path.trim_matches('/'))), body).await?;
        let text = reply["auth"]["client_token"].as_str().ok_or_else(|| io::Error::other("the login gave no token"))?;
        let issued = Issued {
            held: Held {
                text: text.to_owned(),
                lease: Lease::of_token(&reply, block.allow_token_expiration, asked, self.jitter()),
            },
            variable: block.env.then(|| "VAULT_TOKEN".to_owned()),
            path: (!block.disable_file).then(|| "secrets/vault_token".to_owned()),
        };
        Ok(self.install(Credential::VaultToken, issued).await?)
    }

    /// The file comes first. After a crash in between, the old token is due still, and all is done again.
    async fn install(&self, credential: Credential, Issued { held, variable, path }: Issued) -> io::Result<()> {
        if let Some(path) = path {
            let (id, path) = (self.crew.slot.id, self.purse.layout.resolve(&path).map_err(io::Error::other)?);
            let content = Content::new(held.text.clone(), 0o644);
            self.crew.in_folders(move |folders| folders.write(id, &path, &content)).await?;
        }
        // Leases end with the token that they were granted to.
        let ends_leases = credential == Credential::VaultToken;
        if ends_leases {
            self.purse.wanted.lock().values().for_each(|data| _ = data.send_replace(None));
        }
        self.purse.is_newer_than_run.fetch_or(ends_leases || variable.is_some(), Ordering::Relaxed);
        self.purse.change(|contents| {
            contents.secrets.retain(|_, _| !ends_leases);
            contents.variables.extend(variable.map(|name| (credential.clone(), name)));
            contents.untold.insert(credential.clone());
            contents.tokens.insert(credential, held);
        });
        self.purse.save(&self.crew).await;
        Ok(())
    }
}
