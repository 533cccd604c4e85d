//! A limit on how many streams are open at once.

use std::sync::Arc;

use tokio::sync::Semaphore;
use tokio_util::io::InspectReader;

use crate::Stream;

#[derive(Clone)]
pub struct Budget(Arc<Semaphore>);

impl Budget {
    pub fn new(most: usize) -> Self {
        Self(Arc::new(Semaphore::new(most)))
    }

    /// The stream, which counts until it is dropped. One too many is closed.
    pub fn admit(&self, stream: Stream) -> Option<Stream> {
        let share = self.0.clone().try_acquire_owned().ok()?;
        // The closure is there only to own the share.
        Some(Box::new(InspectReader::new(stream, move |_| _ = share.num_permits())))
    }
}
