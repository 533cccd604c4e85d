//! The agent's log, on standard output.

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Layer, Registry, fmt, reload};
use troupe_config::{Config, LogLevel};

#[derive(Clone)]
pub struct Logging(reload::Handle<Targets, Registry>);

impl Logging {
    pub fn start(config: &Config) -> Self {
        let (filter, handle) = reload::Layer::new(targets(config.log_level));
        // A log that nobody reads any more is no reason to complain to another.
        let lines = fmt::layer().log_internal_errors(false);
        let lines = if config.log_json { lines.json().flatten_event(true).boxed() } else { lines.boxed() };
        Registry::default().with(filter).with(lines).init();
        Self(handle)
    }

    pub fn set_level(&self, level: LogLevel) {
        self.0.reload(targets(level)).expect("the subscriber lasts as long as the process");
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
