//! The agent's log: on standard output, and for each monitor at a level of its own.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::Arc;

use futures_util::stream::{self, BoxStream, StreamExt};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::writer::{BoxMakeWriter, MakeWriterExt};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Layer, Registry, fmt, reload};
use troupe_api::{Log, LogFormat};
use troupe_config::{Config, LogLevel};

/// A monitor that is further behind than this many lines is cut off.
const LONGEST_LAG: usize = 8192;
const CUT_OFF: &str = "{\"level\":\"ERROR\",\"message\":\"this monitor was read too slowly, and is cut off\"}\n";

type Layers = Box<dyn Layer<Registry> + Send + Sync>;

#[derive(Clone)]
pub struct Logging {
    outputs: Arc<Mutex<Outputs>>,
    handle: reload::Handle<Layers, Registry>,
}

struct Outputs {
    standard: LogFormat,
    /// By a number that none of the others has.
    monitors: BTreeMap<u64, (LogFormat, Tap)>,
}

impl Logging {
    pub fn start(config: &Config) -> Self {
        let standard =
            LogFormat { level: config.log_level, is_json: config.log_json, has_location: config.log_include_location };
        let outputs = Outputs { standard, monitors: BTreeMap::new() };
        let (layers, handle) = reload::Layer::new(outputs.layers());
        Registry::default().with(layers).init();
        Self { outputs: Arc::new(outputs.into()), handle }
    }

    pub fn set_level(&self, level: LogLevel) {
        self.change(|outputs| outputs.standard.level = level);
    }

    fn change<T>(&self, change: impl FnOnce(&mut Outputs) -> T) -> T {
        let mut outputs = self.outputs.lock();
        let result = change(&mut outputs);
        self.handle.reload(outputs.layers()).expect("the subscriber lasts as long as the process");
        result
    }
}

impl Outputs {
    /// A message that no output wants is never made.
    fn layers(&self) -> Layers {
        let mut lines = vec![layer(self.standard, BoxMakeWriter::new(io::stdout))];
        for (format, tap) in self.monitors.values().cloned() {
            lines.push(layer(format, BoxMakeWriter::new(move || tap.clone())));
        }
        let levels = self.monitors.values().map(|(format, _)| format.level);
        // With the filter outermost, each place that logs asks only once whether it is wanted.
        lines.and_then(targets(levels.fold(self.standard.level, Ord::min))).boxed()
    }
}

fn layer(format: LogFormat, writer: BoxMakeWriter) -> Layers {
    let wanted = targets(format.level);
    let writer = writer.with_filter(move |message| wanted.would_enable(message.target(), message.level()));
    // A log that nobody reads any more is no reason to complain to another.
    let lines = fmt::layer().log_internal_errors(false).with_writer(writer);
    let lines = lines.with_file(format.has_location).with_line_number(format.has_location);
    match format.is_json {
        true => lines.json().flatten_event(true).with_current_span(false).with_span_list(false).boxed(),
        false => lines.boxed(),
    }
}

/// Libraries, raft among them, say much at levels that suit their authors, so they are turned down.
fn targets(level: LogLevel) -> Targets {
    let (ours, libraries) = match level {
        LogLevel::Trace => (LevelFilter::TRACE, LevelFilter::DEBUG),
        LogLevel::Debug => (LevelFilter::DEBUG, LevelFilter::INFO),
        LogLevel::Info => (LevelFilter::INFO, LevelFilter::ERROR),
        LogLevel::Warn => (LevelFilter::WARN, LevelFilter::ERROR),
        LogLevel::Error => (LevelFilter::ERROR, LevelFilter::ERROR),
        LogLevel::Off => (LevelFilter::OFF, LevelFilter::OFF),
    };
    Targets::new().with_target("troupe", ours).with_default(libraries)
}

/// A monitor's queue. Writing never waits: when the queue is full, it is closed.
#[derive(Clone)]
struct Tap(Arc<Mutex<Option<mpsc::Sender<Vec<u8>>>>>);

impl Tap {
    fn open() -> (Self, BoxStream<'static, Vec<u8>>) {
        let (sender, mut queue) = mpsc::channel(LONGEST_LAG);
        let lines = stream::poll_fn(move |task| queue.poll_recv(task)).chain(stream::iter([CUT_OFF.into()]));
        (Self(Arc::new(Mutex::new(Some(sender)))), lines.boxed())
    }
}

impl Write for Tap {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.0.lock().take_if(|queue| queue.try_send(line.to_vec()).is_err());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A monitor is an output for as long as this lives.
struct Registration(Logging, u64);

impl Drop for Registration {
    fn drop(&mut self) {
        self.0.change(|outputs| outputs.monitors.remove(&self.1));
    }
}

impl Log for Logging {
    fn follow(&self, format: LogFormat) -> BoxStream<'static, Vec<u8>> {
        let (tap, lines) = Tap::open();
        let number = self.change(|outputs| {
            let number = outputs.monitors.keys().next_back().map_or(0, |last| last + 1);
            outputs.monitors.insert(number, (format, tap));
            number
        });
        let registration = Registration(self.clone(), number);
        lines
            .inspect(move |_| {
                let _kept = &registration;
            })
            .boxed()
    }
}

#[test]
fn a_monitor_that_falls_behind_gets_what_was_queued_and_is_told() {
    let (mut tap, lines) = Tap::open();
    (0..LONGEST_LAG + 5).for_each(|_| tap.write_all(b"line\n").unwrap());
    let lines = futures_util::FutureExt::now_or_never(lines.collect::<Vec<_>>()).unwrap();
    assert_eq!((lines.len(), &lines[LONGEST_LAG][..]), (LONGEST_LAG + 1, CUT_OFF.as_bytes()));
}
