//! Fetches a task's artifacts. Each is whole and checked before any of it reaches the task's folder.

mod address;
mod checksum;
mod download;
mod git;

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek};
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;
use nix::unistd::User;
use troupe_model::Duration;
use troupe_model::job::{Artifact, ArtifactMode, Task};
use url::Url;

use self::address::{Address, Origin};
use self::download::Download;
use self::git::Git;
use crate::ArtifactSettings;
use crate::env::Env;
use crate::folders::Layout;
use crate::folders::archive::{self, Compression, Format, Owner, Unpacker};
use crate::node::Crew;

const MAX_CHECKSUM_LIST: u64 = 16 << 20;

pub async fn fetch_all(crew: &Crew, task: &Task, layout: &Layout, env: &Env) -> Result<(), String> {
    let settings = crew.node.settings.borrow().artifacts.clone();
    for artifact in &task.artifacts {
        let fetch = Fetch { crew, task, layout, env, artifact, settings: &settings };
        fetch.run().await.map_err(|why| format!("failed to download artifact {:?}: {why}", shown(&artifact.source)))?;
    }
    Ok(())
}

/// A source without what may be a credential.
fn shown(source: &str) -> String {
    let source = source.split('?').next().unwrap_or_default();
    let Some((scheme, rest)) = source.split_once("://") else { return source.to_owned() };
    let login = rest.split('/').next().and_then(|authority| authority.rfind('@'));
    format!("{scheme}://{}", &rest[login.map_or(0, |end| end + 1)..])
}

fn or_unlimited(limit: u64) -> u64 {
    if limit == 0 { u64::MAX } else { limit }
}

async fn within<T>(limit: Duration, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    let patience = if limit.is_zero() { std::time::Duration::MAX } else { limit.to_std() };
    tokio::time::timeout(patience, work).await.map_err(|_| io::Error::other(format!("it took more than {limit}")))?
}

struct Fetch<'a> {
    crew: &'a Crew,
    task: &'a Task,
    layout: &'a Layout,
    env: &'a Env,
    artifact: &'a Artifact,
    settings: &'a ArtifactSettings,
}

/// What has been fetched, in a file with no name.
struct Fetched {
    file: File,
    format: Format,
    name: PathBuf,
    max_files: u64,
}

impl Fetch<'_> {
    async fn run(&self) -> io::Result<()> {
        let (Self { crew, artifact, env, .. }, id) = (self, self.crew.slot.id);
        let destination = self.layout.resolve(&env.fill(&artifact.destination)).map_err(io::Error::other)?;
        let options = artifact.options.iter().map(|(name, value)| (name.clone(), env.fill(value))).collect();
        let Address { origin, part } =
            address::parse(&env.fill(&artifact.source), options).map_err(io::Error::other)?;
        let root = crew.in_folders(move |folders| folders.open(id)).await?;

        let Fetched { mut file, format, name, max_files } = match origin {
            Origin::Http { url, name, format, checksum } => {
                let file = within(self.settings.http_timeout, self.download(&url, checksum)).await?;
                Fetched { file, format, name: name.into(), max_files: or_unlimited(self.settings.max_unpacked_files) }
            }
            Origin::Git { remote, reference, depth, ssh_key } => {
                let checking_out = self.check_out(&remote, reference.as_deref(), depth.as_deref(), ssh_key.as_deref());
                let file = within(self.settings.git_timeout, checking_out).await?;
                Fetched { file, format: Format::Tar(Compression::None), name: PathBuf::new(), max_files: u64::MAX }
            }
        };

        let default_user = if self.layout.own_root { "nobody" } else { "" };
        let user = Some(env.fill(&self.task.user)).filter(|name| !name.is_empty()).unwrap_or(default_user.to_owned());
        let user = Some(user).filter(|name| artifact.chown && !name.is_empty());
        let (is_one_file, bytes_left) =
            (artifact.mode == ArtifactMode::File, or_unlimited(self.settings.max_unpacked_bytes));
        let unpack = move || {
            let (folder, as_one_file) = match (destination.parent(), destination.file_name()) {
                (Some(parent), Some(name)) if is_one_file => (parent, Some(Path::new(name))),
                _ if matches!(format, Format::Single(_)) && name.file_name().is_none() => {
                    return Err(io::Error::other("its address names no file: set mode = \"file\" and a destination"));
                }
                _ => (destination.as_path(), None),
            };
            let owner = user.as_deref().map_or(Ok(Owner::Agent), owner)?;
            let into = open_destination(&root, folder, owner)?;
            file.rewind()?;
            Unpacker { into, owner, part: part.as_ref(), as_one_file, bytes_left, files_left: max_files }
                .unpack(file, format, &name)
        };
        crew.node.compute(&crew.scope, unpack).await
    }

    async fn download(&self, url: &Url, checksum: Option<String>) -> io::Result<File> {
        let headers: Vec<_> =
            self.artifact.headers.iter().map(|(name, value)| (name.clone(), self.env.fill(value))).collect();
        let get = async |from: &Url, max_bytes| {
            let headers = if from.origin() == url.origin() { &headers[..] } else { &[] };
            let mut file = tempfile::tempfile_in(&self.layout.root)?;
            Download { headers, insecure: self.artifact.insecure, max_bytes }.save(from, file.try_clone()?).await?;
            file.rewind().map(|()| file)
        };
        let file = get(url, or_unlimited(self.settings.max_download_bytes)).await?;
        let Some(mut wanted) = checksum else { return Ok(file) };
        if let Some(list_url) = wanted.strip_prefix("file:") {
            let (mut list, name) = (String::new(), url.path().rsplit('/').next().unwrap_or_default());
            get(&list_url.parse().map_err(io::Error::other)?, MAX_CHECKSUM_LIST).await?.read_to_string(&mut list)?;
            let found = checksum::find(&list, name)
                .ok_or_else(|| io::Error::other(format!("no checksum is listed for {name}")));
            wanted = found?.to_owned();
        }
        self.crew.node.compute(&self.crew.scope, move || checksum::verify(&file, &wanted).map(|()| file)).await
    }

    /// Returns the checkout as a tar file, so that it enters the task's folder as any archive does.
    async fn check_out(
        &self,
        remote: &str,
        reference: Option<&str>,
        depth: Option<&str>,
        key: Option<&str>,
    ) -> io::Result<File> {
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let scratch = tempfile::Builder::new().prefix(".git-").permissions(private).tempdir_in(&self.layout.root)?;
        let mut git = Git { scratch: scratch.path(), env: self.settings.env.clone() };
        git.env.extend(self.artifact.insecure.then(|| ("GIT_SSL_NO_VERIFY".to_owned(), "1".to_owned())));
        key.map_or(Ok(()), |key| git.use_key(key))?;
        git.check_out(remote, reference, depth).await?;
        let pack = move || {
            let checkout = Dir::open_ambient_dir(scratch.path().join(git::CHECKOUT), cap_std::ambient_authority())?;
            let mut tar = tar::Builder::new(BufWriter::new(tempfile::tempfile_in(scratch.path())?));
            archive::pack(&checkout, Path::new(""), &mut tar)?;
            Ok(tar.into_inner()?.into_inner()?)
        };
        self.crew.node.compute(&self.crew.scope, pack).await
    }
}

fn owner(name: &str) -> io::Result<Owner> {
    let user =
        User::from_name(name)?.ok_or_else(|| io::Error::other(format!("there is no user {name:?} on this node")))?;
    Ok(Owner::User(user.uid.as_raw(), user.gid.as_raw()))
}

/// A folder that is made here belongs to `owner`, as all that goes into it does.
fn open_destination(root: &Dir, folder: &Path, owner: Owner) -> io::Result<Dir> {
    let (folder, is_new) = (Path::new(".").join(folder), !root.exists(folder));
    root.create_dir_all(&folder)?;
    if let (Owner::User(uid, gid), true) = (owner, is_new) {
        std::os::unix::fs::fchown(root.open(&folder)?, Some(uid), Some(gid))?;
    }
    root.open_dir(folder)
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_event_shows_no_credential() {
        assert_eq!(super::shown("git::https://me:p@ss@host/a@b?token=1"), "git::https://host/a@b");
    }
}
