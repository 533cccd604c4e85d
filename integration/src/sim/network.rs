//! A network in memory, with delays and partitions. Like TCP, it keeps each connection's bytes in order.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Instant, Sleep, sleep, sleep_until};
use troupe_transport::{Handover, Network, Stream};

/// Hosts are known by name, and each has one port.
#[derive(Clone)]
pub struct Fabric(Arc<Mutex<Wires>>);

struct Wires {
    rng: StdRng,
    longest_delay: Duration,
    listening: BTreeMap<String, Handover>,
    /// From and to.
    cuts: BTreeSet<(String, String)>,
    /// Readers whose bytes wait behind a cut.
    stalled: Vec<Waker>,
}

impl Fabric {
    pub fn new(seed: u64) -> Self {
        let (rng, longest_delay) = (StdRng::seed_from_u64(seed), Duration::from_millis(3));
        let wires =
            Wires { rng, longest_delay, listening: BTreeMap::new(), cuts: BTreeSet::new(), stalled: Vec::new() };
        Self(Arc::new(Mutex::new(wires)))
    }

    /// The network as one host sees it.
    pub fn interface(&self, host: &str) -> Arc<dyn Network> {
        Arc::new(Interface { fabric: self.clone(), host: host.to_owned() })
    }

    pub fn listen(&self, host: &str) -> Handover {
        self.0.lock().listening.entry(host.to_owned()).or_default().clone()
    }

    pub fn stop_listening(&self, host: &str) {
        let port = self.0.lock().listening.remove(host);
        drop(port);
    }

    /// Each write takes between half of this and all of it to arrive.
    pub fn set_delay(&self, longest: Duration) {
        self.0.lock().longest_delay = longest;
    }

    /// Holds up all that `from` sends to `to`.
    pub fn cut(&self, from: &str, to: &str) {
        self.0.lock().cuts.insert((from.to_owned(), to.to_owned()));
    }

    pub fn heal(&self) {
        let mut wires = self.0.lock();
        wires.cuts.clear();
        wires.stalled.drain(..).for_each(Waker::wake);
    }

    fn delay(&self) -> Duration {
        let Wires { rng, longest_delay, .. } = &mut *self.0.lock();
        rng.random_range(*longest_delay / 2..=*longest_delay)
    }

    fn poll_open(&self, route: &(String, String), task: &Context<'_>) -> Poll<()> {
        let mut wires = self.0.lock();
        if !wires.cuts.contains(route) {
            return Poll::Ready(());
        }
        wires.stalled.push(task.waker().clone());
        Poll::Pending
    }
}

struct Interface {
    fabric: Fabric,
    host: String,
}

impl Network for Interface {
    fn connect<'a>(&'a self, address: &'a str) -> BoxFuture<'a, io::Result<Stream>> {
        Box::pin(async move {
            let (out, back) = ((self.host.clone(), address.to_owned()), (address.to_owned(), self.host.clone()));
            for route in [&out, &back] {
                std::future::poll_fn(|task| self.fabric.poll_open(route, task)).await;
                sleep(self.fabric.delay()).await;
            }
            let port = self.fabric.0.lock().listening.get(address).cloned().ok_or(io::ErrorKind::ConnectionRefused)?;
            let (there, here) = (Arc::<Mutex<Pipe>>::default(), Arc::<Mutex<Pipe>>::default());
            let end = |inward, incoming, outgoing| {
                let timer = Box::pin(sleep(Duration::ZERO));
                Box::new(End { fabric: self.fabric.clone(), inward, incoming, outgoing, timer }) as Stream
            };
            port.give(end(out, there.clone(), here.clone()));
            Ok(end(back, here, there))
        })
    }
}

/// One direction of a connection.
#[derive(Default)]
struct Pipe {
    /// With when each arrives. An empty one is the end.
    chunks: VecDeque<(Instant, Vec<u8>)>,
    reader: Option<Waker>,
}

struct End {
    fabric: Fabric,
    inward: (String, String),
    incoming: Arc<Mutex<Pipe>>,
    outgoing: Arc<Mutex<Pipe>>,
    timer: Pin<Box<Sleep>>,
}

impl End {
    fn send(&self, bytes: &[u8]) {
        let mut pipe = self.outgoing.lock();
        pipe.chunks.push_back((Instant::now() + self.fabric.delay(), bytes.to_vec()));
        pipe.reader.take().into_iter().for_each(Waker::wake);
    }
}

impl AsyncRead for End {
    fn poll_read(self: Pin<&mut Self>, task: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        let mut pipe = this.incoming.lock();
        let Some((due, bytes)) = pipe.chunks.front_mut() else {
            pipe.reader = Some(task.waker().clone());
            return Poll::Pending;
        };
        if *due > Instant::now() {
            this.timer.set(sleep_until(*due));
            ready!(this.timer.as_mut().poll(task));
        }
        ready!(this.fabric.poll_open(&this.inward, task));
        let count = bytes.len().min(buffer.remaining());
        buffer.put_slice(bytes.drain(..count).as_slice());
        if count > 0 && bytes.is_empty() {
            pipe.chunks.pop_front();
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for End {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        if !bytes.is_empty() {
            self.send(bytes);
        }
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.send(&[]);
        Poll::Ready(Ok(()))
    }
}

impl Drop for End {
    fn drop(&mut self) {
        self.send(&[]);
    }
}
