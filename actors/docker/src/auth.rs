//! Whom to be at a registry: what the task says, else the operator's Docker config file, else a credential helper.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bollard::auth::DockerCredentials;
use serde::Deserialize;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use troupe_drivers::Context;
use troupe_model::docker::{Auth, Plugin};

const HUB: &str = "docker.io";
/// What `docker login` files Docker Hub under.
const HUB_ADDRESS: &str = "https://index.docker.io/v1/";
const HELPER_PATIENCE: Duration = Duration::from_secs(60);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ConfigFile {
    auths: BTreeMap<String, DockerCredentials>,
    cred_helpers: BTreeMap<String, String>,
    creds_store: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct HelperReply {
    username: String,
    secret: String,
}

fn registry_of(image: &str) -> &str {
    match image.split_once('/') {
        Some((first, _)) if first.contains(['.', ':']) || first == "localhost" => host_of(first),
        _ => HUB,
    }
}

/// A config file may name a registry by a URL.
fn host_of(address: &str) -> &str {
    let rest = address.split_once("://").map_or(address, |(_, rest)| rest);
    match rest.split_once('/').map_or(rest, |(host, _)| host) {
        "index.docker.io" | "registry-1.docker.io" => HUB,
        host => host,
    }
}

pub async fn credentials(image: &str, own: Option<&Auth>, plugin: &Plugin) -> io::Result<Option<DockerCredentials>> {
    if let Some(Auth { username, password, email, server_address }) = own.filter(|own| own.username.is_some()).cloned()
    {
        return Ok(Some(DockerCredentials {
            username,
            password,
            email,
            serveraddress: server_address,
            ..Default::default()
        }));
    }
    let registry = registry_of(image);
    let mut file = ConfigFile::default();
    if let Some(path) = &plugin.auth_config {
        let text = tokio::fs::read(path).await.cannot(format_args!("read {path:?}"))?;
        // The parser's own words could quote a password.
        let unreadable = |why: serde_json::Error| format!("{path:?} is no Docker config file: see line {}", why.line());
        file = serde_json::from_slice(&text).map_err(|why| io::Error::other(unreadable(why)))?;
    }
    let named = file.cred_helpers.iter().find(|(address, _)| host_of(address) == registry).map(|(_, helper)| helper);
    if let Some(helper) = named.or(file.creds_store.as_ref())
        && let Some(found) = ask(helper, registry).await?
    {
        return Ok(Some(found));
    }
    let mut stored = file.auths.into_iter().filter(|(address, _)| host_of(address) == registry);
    match (stored.find_map(|(address, entry)| unpack(address, entry)), &plugin.auth_helper) {
        (None, Some(helper)) => ask(helper, registry).await,
        (found, _) => Ok(found),
    }
}

fn unpack(address: String, mut entry: DockerCredentials) -> Option<DockerCredentials> {
    if let Some(packed) = entry.auth.take().filter(|packed| !packed.is_empty()) {
        let login = String::from_utf8(BASE64_STANDARD.decode(packed).ok()?).ok()?;
        let (username, password) = login.split_once(':')?;
        (entry.username, entry.password) = (Some(username.to_owned()), Some(password.to_owned()));
    }
    (entry != DockerCredentials::default()).then_some(DockerCredentials { serveraddress: Some(address), ..entry })
}

struct Helper(Child);

impl Drop for Helper {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

async fn ask(helper: &str, registry: &str) -> io::Result<Option<DockerCredentials>> {
    let (program, address) =
        (format!("docker-credential-{helper}"), if registry == HUB { HUB_ADDRESS } else { registry });
    let child =
        Command::new(&program).arg("get").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn();
    let mut child = Helper(child.cannot(format_args!("run {program}"))?);
    // A helper need not read its question.
    let _ = child.0.stdin.take().expect("it was piped").write_all(address.as_bytes());
    let mut output = pipe::Receiver::from_owned_fd(child.0.stdout.take().expect("it was piped").into())?;
    let mut said = String::new();
    tokio::time::timeout(HELPER_PATIENCE, output.read_to_string(&mut said))
        .await
        .cannot(format_args!("run {program}"))??;

    let serveraddress = Some(address.to_owned());
    match serde_json::from_str(&said) {
        Ok(HelperReply { username, secret }) if username == "<token>" => {
            Ok(Some(DockerCredentials { identitytoken: Some(secret), serveraddress, ..Default::default() }))
        }
        Ok(HelperReply { username, secret }) => {
            let (username, password) = (Some(username), Some(secret));
            Ok(Some(DockerCredentials { username, password, serveraddress, ..Default::default() }))
        }
        Err(_) if said.contains("credentials not found") => Ok(None),
        Err(_) => Err(io::Error::other(format!("{program} gave no credentials for {address}"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_login_goes_only_to_its_own_registry() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let login = |text: &str| serde_json::json!({"auth": BASE64_STANDARD.encode(text)});
        let auths = serde_json::json!({"auths": {HUB_ADDRESS: login("hub:a:b"), "images.test:5000": login("own:c")}});
        std::fs::write(&file, auths.to_string()).unwrap();
        let plugin = Plugin { auth_config: Some(file.path().into()), ..Plugin::default() };
        for (image, password) in [
            ("redis:7", Some("a:b")),
            ("team/app", Some("a:b")),
            ("images.test:5000/app:1", Some("c")),
            ("images.test/app", None),
        ] {
            let found = credentials(image, None, &plugin).await.unwrap();
            assert_eq!(found.and_then(|found| found.password).as_deref(), password, "{image}");
        }
    }
}
