use std::io;
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use tokio::sync::{Mutex, mpsc};

use crate::{Accepted, Listener, Stream};

const BACKLOG: usize = 256;

/// A listener that is fed from inside the process. It is how HTTP that came over the agents' own port reaches the API.
#[derive(Clone)]
pub struct Handover {
    sender: mpsc::Sender<Stream>,
    receiver: Arc<Mutex<mpsc::Receiver<Stream>>>,
}

impl Handover {
    /// Passes a stream on. When too many wait already, it is closed.
    pub fn give(&self, stream: Stream) {
        if self.sender.try_send(stream).is_err() {
            tracing::warn!("closing a connection, because {BACKLOG} others wait to be served");
        }
    }
}

impl Default for Handover {
    fn default() -> Self {
        let (sender, receiver) = mpsc::channel(BACKLOG);
        Self { sender, receiver: Arc::new(Mutex::new(receiver)) }
    }
}

impl Listener for Handover {
    fn incoming(&self) -> io::Result<BoxStream<'static, Accepted>> {
        let next = |receiver: Arc<Mutex<mpsc::Receiver<Stream>>>| async {
            let stream = receiver.lock().await.recv().await?;
            Some((Accepted { stream, peer: None }, receiver))
        };
        Ok(stream::unfold(self.receiver.clone(), next).boxed())
    }
}
