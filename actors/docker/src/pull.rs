//! Downloads of images. Tasks that want the same image with the same credentials share one.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;

use bollard::Docker as Api;
use bollard::auth::DockerCredentials;
use bollard::models::CreateImageInfo;
use bollard::query_parameters::CreateImageOptions;
use futures_util::future::{BoxFuture, Shared, WeakShared};
use futures_util::{FutureExt, StreamExt};
use parking_lot::Mutex;
use tokio::time::timeout;
use troupe_drivers::DriverError;
use troupe_model::Duration;

use crate::daemon::failure;

type Download = BoxFuture<'static, Result<(), DriverError>>;

/// A registry that says one of these would say it again.
const FINAL_WORDS: [&str; 6] =
    ["not found", "manifest unknown", "unauthorized", "denied", "no basic auth credentials", "invalid reference"];

/// The bytes that have come and that are due, for each layer.
#[derive(Default)]
pub struct Progress(Mutex<BTreeMap<String, (i64, i64)>>);

impl Progress {
    fn note(&self, CreateImageInfo { id, status, progress_detail, .. }: CreateImageInfo) {
        let (Some(layer), Some(detail)) = (id, progress_detail) else { return };
        let mut layers = self.0.lock();
        let (come, due) = layers.entry(layer).or_default();
        match status.as_deref() {
            Some("Downloading") => (*come, *due) = (detail.current.unwrap_or(0), detail.total.unwrap_or(0)),
            Some("Download complete") => *come = *due,
            _ => {}
        }
    }

    pub fn describe(&self) -> String {
        let layers = self.0.lock();
        let (come, due) = layers.values().fold((0, 0), |sum, layer| (sum.0 + layer.0, sum.1 + layer.1));
        format!("Docker image pull progress: {} of {} MiB, in {} layers", come >> 20, due >> 20, layers.len())
    }
}

struct Pull {
    image: String,
    credentials: Option<DockerCredentials>,
    /// The download stops when the last task that waits for it gives up.
    download: WeakShared<Download>,
    progress: Arc<Progress>,
}

#[derive(Default)]
pub struct Pulls(Mutex<Vec<Pull>>);

impl Pulls {
    /// Joins the download that is under way, or begins one.
    pub fn join(
        &self,
        api: Api,
        image: &str,
        credentials: Option<DockerCredentials>,
        silence: Duration,
    ) -> (Shared<Download>, Arc<Progress>) {
        let mut pulls = self.0.lock();
        pulls.retain(|pull| pull.download.upgrade().is_some_and(|download| download.peek().is_none()));
        let same = pulls.iter().find(|pull| pull.image == image && pull.credentials == credentials);
        same.and_then(|pull| Some((pull.download.upgrade()?, pull.progress.clone()))).unwrap_or_else(|| {
            let (image, progress) = (image.to_owned(), Arc::<Progress>::default());
            let shared = download(api, image.clone(), credentials.clone(), silence, progress.clone()).boxed().shared();
            pulls.extend(shared.downgrade().map(|download| Pull {
                image,
                credentials,
                download,
                progress: progress.clone(),
            }));
            (shared, progress)
        })
    }
}

async fn download(
    api: Api,
    image: String,
    credentials: Option<DockerCredentials>,
    silence: Duration,
    progress: Arc<Progress>,
) -> Result<(), DriverError> {
    let options = CreateImageOptions { from_image: Some(image.clone()), ..CreateImageOptions::default() };
    let mut news = pin!(api.create_image(Some(options), None, credentials));
    let why = loop {
        match timeout(silence.to_std(), news.next()).await {
            Ok(Some(Ok(info))) => progress.note(info),
            Ok(None) => return Ok(()),
            Ok(Some(Err(error))) => break failure(error),
            Err(_) => break DriverError::Unreachable(format!("nothing came for {silence}")),
        }
    };
    let message = format!("cannot pull {image}: {why}");
    let is_final = |why: &str| FINAL_WORDS.iter().any(|words| why.to_lowercase().contains(words));
    Err(match why {
        DriverError::Refused(why) if is_final(&why) => DriverError::Refused(message),
        _ => DriverError::Unreachable(message),
    })
}
