//! One workload on one product.

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use crate::api::Api;

#[derive(Clone)]
pub struct Product {
    pub binary: PathBuf,
    pub is_nomad: bool,
}

impl Product {
    pub fn at(binary: &Path) -> Result<Self> {
        let is_nomad = Command::new(binary).arg("version").output()?.stdout.starts_with(b"Nomad");
        Ok(Self { binary: binary.to_owned(), is_nomad })
    }
}

#[derive(Serialize, Deserialize)]
pub struct Figure {
    pub name: String,
    value: f64,
    unit: String,
}

impl Figure {
    pub fn times_better_than(&self, other: &Self) -> f64 {
        if self.unit == "a second" { self.value / other.value } else { other.value / self.value }
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let decimals = [1.0, 30.0].iter().filter(|&&limit| self.value < limit).count();
        write!(out, "{:.decimals$} {}", self.value, self.unit)
    }
}

pub struct Trial {
    pub product: Product,
    /// What the usual sizes are multiplied by.
    pub times: usize,
    pub is_secure: bool,
    pub extra_config: Option<PathBuf>,
    pub home: PathBuf,
    pub figures: Vec<Figure>,
}

impl Trial {
    pub fn new(product: Product, times: usize, is_secure: bool, extra_config: Option<PathBuf>) -> Result<Self> {
        let trial = Self { product, times, is_secure, extra_config, home: std::env::temp_dir(), figures: Vec::new() };
        if is_secure {
            for what in [&["ca", "create"][..], &["cert", "create", "-server"], &["cert", "create", "-client"]] {
                let made =
                    Command::new(&trial.product.binary).arg("tls").args(what).current_dir(&trial.home).output()?;
                ensure!(made.status.success(), "tls {what:?}: {made:?}");
            }
        }
        Ok(trial)
    }

    pub fn note(&mut self, name: impl Into<String>, value: f64, unit: &str) {
        self.figures.push(Figure { name: name.into(), value, unit: unit.to_owned() });
    }

    pub fn note_time(&mut self, name: impl Into<String>, time: Duration) {
        self.note(name, time.as_secs_f64() * 1e3, "ms");
    }

    pub fn note_rate(&mut self, name: impl Into<String>, count: usize, time: Duration) {
        self.note(name, count as f64 / time.as_secs_f64(), "a second");
    }

    /// Notes how long something takes.
    pub fn time<T>(&mut self, name: impl Into<String>, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let began = Instant::now();
        work().inspect(|_| self.note_time(name, began.elapsed()))
    }

    /// Notes the median time of some rounds.
    pub fn time_median<T>(
        &mut self,
        name: impl Into<String>,
        rounds: usize,
        work: impl Fn(usize) -> Result<T>,
    ) -> Result<()> {
        let timed = |round| {
            let began = Instant::now();
            work(round).map(|_| began.elapsed())
        };
        median((0..rounds).map(timed)).map(|time| self.note_time(name, time))
    }

    /// Runs a command of the product's own CLI, and gives its output.
    pub fn cli(&self, api: &Api) -> impl Fn(&str) -> Result<String> + use<> {
        let (binary, mut variables) =
            (self.product.binary.clone(), vec![("NOMAD_ADDR", api.url.clone()), ("NOMAD_TOKEN", api.token.clone())]);
        variables.extend(
            self.is_secure.then(|| ("NOMAD_CACERT", self.home.join("nomad-agent-ca.pem").display().to_string())),
        );
        move |words| {
            let output = Command::new(&binary).args(words.split(' ')).envs(variables.clone()).output()?;
            ensure!(output.status.success(), "{words}: {output:?}");
            Ok(String::from_utf8(output.stdout)?)
        }
    }
}

pub fn median(samples: impl IntoIterator<Item = Result<Duration>>) -> Result<Duration> {
    let mut samples = samples.into_iter().collect::<Result<Vec<_>>>()?;
    samples.sort();
    Ok(samples[samples.len() / 2])
}

/// Polls, ever less often, so that the error is a few percent of the wait.
pub fn until(what: &str, patience: Duration, mut is_so: impl FnMut() -> bool) -> Result<()> {
    let began = Instant::now();
    while !is_so() {
        ensure!(began.elapsed() < patience, "it never came true that {what}");
        std::thread::sleep(began.elapsed() / 30 + Duration::from_micros(300));
    }
    Ok(())
}

pub const PATIENCE: Duration = Duration::from_secs(600);
