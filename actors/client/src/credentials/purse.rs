//! A task's tokens and leased secrets. They are kept in memory that the task cannot see, and that outlasts the agent.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use troupe_model::job::{Identity, Task};
use troupe_model::{Stored, Timestamp, stored};
use troupe_template::VaultQuery;

use super::lease::Lease;
use crate::env::variable_name;
use crate::folders::{Content, Layout, PRIVATE};
use crate::node::Crew;
use crate::sources::Data;

#[derive(Clone, Default, PartialEq)]
pub struct Held {
    /// A token, or Vault's reply in JSON.
    pub text: String,
    pub lease: Lease,
}
stored!(Held { 1: text, 2: lease });

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Credential {
    Identity(String),
    VaultToken,
}
stored!(enum Credential { 1: Identity(name), 2: VaultToken });

#[derive(Default)]
pub struct Contents {
    pub tokens: BTreeMap<Credential, Held>,
    /// The variable that holds each token, for those that have one.
    pub variables: BTreeMap<Credential, String>,
    /// Those that would not come out the same if they were asked for again, by their query.
    pub secrets: BTreeMap<String, Held>,
    /// The tokens that have been replaced without the running task being told.
    pub untold: BTreeSet<Credential>,
}
stored!(Contents { 1: tokens, 2: variables, 3: secrets, 4: untold });

impl Contents {
    pub fn valid(&self, credential: &Credential, now: Timestamp) -> Option<&Held> {
        self.tokens.get(credential).filter(|held| held.lease.expires > now)
    }
}

pub type Variables = Vec<(String, String)>;

pub struct Purse {
    pub(super) task: Task,
    pub(super) layout: Layout,
    pub(super) contents: watch::Sender<Contents>,
    /// What the tokens add to the task's environment.
    pub variables: watch::Sender<Variables>,
    /// What the task's templates read from Vault now.
    pub(super) wanted: Mutex<BTreeMap<VaultQuery, watch::Sender<Data>>>,
    pub(super) is_more_wanted: Notify,
    /// Why Vault has just refused to let the task log in.
    pub(super) refusal: watch::Sender<Option<String>>,
    /// Whether a token has been replaced since the task was last launched.
    pub(super) is_newer_than_run: AtomicBool,
    /// Held through each write, so that an older one cannot land last.
    saving: Arc<tokio::sync::Mutex<()>>,
}

fn path(layout: &Layout) -> PathBuf {
    layout.task.join(PRIVATE).join("purse")
}

impl Purse {
    /// With whatever an earlier agent left in it.
    pub async fn open(crew: &Crew, task: Task, layout: Layout) -> Self {
        let (id, file) = (crew.slot.id, path(&layout));
        let bytes = crew.in_folders(move |folders| folders.open(id)?.read(file)).await;
        let contents = bytes.ok().and_then(|bytes| Contents::from_bytes(&bytes).ok()).unwrap_or_default();
        let (variables, wanted, is_more_wanted, refusal, is_newer_than_run, saving) = Default::default();
        let purse = Self {
            task,
            layout,
            contents: watch::Sender::new(contents),
            variables,
            wanted,
            is_more_wanted,
            refusal,
            is_newer_than_run,
            saving,
        };
        purse.change(|_| ());
        purse
    }

    /// What the task must have before it starts.
    pub(super) fn needed(&self) -> impl Iterator<Item = Credential> {
        let shown = self.task.declared_identities().filter(|it| it.env || it.file);
        shown.map(|it| Credential::Identity(it.name.clone())).chain(self.has_vault().then_some(Credential::VaultToken))
    }

    /// The identity for Vault is kept fresh too, so that a new login does not need a server.
    pub(super) fn kept(&self) -> BTreeSet<Credential> {
        self.needed().chain(self.has_vault().then(|| Credential::Identity(Identity::FOR_VAULT.to_owned()))).collect()
    }

    pub(super) fn held(&self, credential: &Credential) -> Option<Held> {
        self.contents.borrow().tokens.get(credential).cloned()
    }

    pub(super) fn change(&self, change: impl FnOnce(&mut Contents)) {
        self.contents.send_modify(change);
        let Contents { tokens, variables, .. } = &*self.contents.borrow();
        let named =
            variables.iter().filter_map(|(token, name)| Some((variable_name(name), tokens.get(token)?.text.clone())));
        let named: Variables = named.collect();
        self.variables.send_if_modified(|variables| std::mem::replace(variables, named) != *variables);
    }

    /// If this fails, all is well until the agent is restarted, and the task is then given new tokens.
    pub(super) async fn save(&self, crew: &Crew) {
        let turn = self.saving.clone().lock_owned().await;
        let content = Content::new(self.contents.borrow().to_bytes(), 0o600);
        let (id, task, file) = (crew.slot.id, self.layout.task.clone(), path(&self.layout));
        let saved: io::Result<()> = crew
            .in_folders(move |folders| {
                let _turn = turn;
                folders.make_private(id, &task).and_then(|()| folders.write(id, &file, &content))
            })
            .await;
        if let Err(why) = saved {
            tracing::warn!(alloc_id = %id, task = self.task.name, "cannot keep a task's tokens for the next agent: {why}");
        }
    }

    pub fn has_new_tokens(&self) -> bool {
        self.is_newer_than_run.load(Ordering::Relaxed)
    }

    pub fn has_vault(&self) -> bool {
        self.task.vault.is_some()
    }

    /// The secret is kept fresh for as long as anyone holds one of these.
    pub fn subscribe(&self, query: &VaultQuery) -> watch::Receiver<Data> {
        let data = self.wanted.lock().entry(query.clone()).or_default().subscribe();
        // Only now: templates render on another thread, so the actor may look at once.
        self.is_more_wanted.notify_one();
        data
    }
}
