//! `operator api` and `operator metrics`, which print replies as they come.

use std::io::{IsTerminal, Read};

use anyhow::{Context, Result};
use ureq::http::Method;

use crate::api::Api;
use crate::files::pass_on;
use crate::show::{Format, shell_word};

#[derive(clap::Args)]
pub struct Call {
    /// The method [default: POST if standard input has a body, and otherwise GET]
    #[arg(long = "X", value_name = "METHOD")]
    method: Option<String>,
    /// A header to add. May be repeated
    #[arg(long = "H", value_name = "NAME: VALUE", value_parser = name_and_value)]
    headers: Vec<(String, String)>,
    /// An expression that the results must match
    #[arg(long)]
    filter: Option<String>,
    /// Print the same request as a curl command, and send nothing
    #[arg(long)]
    dryrun: bool,
    /// Print the reply's status and headers to standard error
    #[arg(long)]
    verbose: bool,
    /// A path such as /v1/jobs, or a whole URL
    path: String,
}

fn name_and_value(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once(':').ok_or("expected NAME: VALUE")?;
    Ok((name.trim().to_owned(), value.trim().to_owned()))
}

impl Call {
    /// As with curl, any answer is a success, whatever its status.
    pub fn run(self, api: &Api) -> Result<()> {
        let mut body = Vec::new();
        if !std::io::stdin().is_terminal() {
            std::io::stdin().read_to_end(&mut body)?;
        }
        let usual = if body.is_empty() { "GET" } else { "POST" };
        let method: Method = self.method.as_deref().unwrap_or(usual).to_uppercase().parse()?;
        let request = api.at_url(&self.path).maybe("filter", self.filter.as_ref());
        if self.dryrun {
            println!("{}", self.as_curl(api, &method, &request.url, !body.is_empty()).join(" \\\n  "));
            return Ok(());
        }
        let response = request.exchange(method, &self.headers, body)?;
        if self.verbose {
            eprintln!("< {:?} {}", response.version(), response.status());
            for (name, value) in response.headers() {
                eprintln!("< {name}: {}", String::from_utf8_lossy(value.as_bytes()));
            }
        }
        pass_on(response.into_body().into_reader(), std::io::stdout())
    }

    /// The token is named, and not shown.
    fn as_curl(&self, api: &Api, method: &Method, url: &str, has_body: bool) -> Vec<String> {
        let mut words = vec!["curl".to_owned()];
        words.extend(self.verbose.then(|| "--verbose".to_owned()));
        words.extend((method != Method::GET).then(|| format!("-X {method}")));
        words.extend(has_body.then(|| "--data-binary @-".to_owned()));
        words.extend(
            api.socket.0.iter().map(|path| format!("--unix-socket {}", shell_word(path.display().to_string()))),
        );
        words.extend(api.connection.tls.for_curl());
        words.extend(self.headers.iter().map(|(name, value)| format!("-H {}", shell_word(format!("{name}: {value}")))));
        words.extend(api.connection.token.as_ref().map(|_| r#"-H "X-Nomad-Token: ${NOMAD_TOKEN}""#.to_owned()));
        words.push(shell_word(url.to_owned()));
        words
    }
}

#[derive(clap::Args)]
pub struct Metrics {
    /// Indent the JSON
    #[arg(long)]
    pretty: bool,
    /// "prometheus", for that form
    #[arg(long = "format", value_name = "FORMAT", conflicts_with_all = ["json", "template"])]
    form: Option<String>,
    #[command(flatten)]
    format: Format,
}

impl Metrics {
    pub fn run(self, api: &Api) -> Result<()> {
        let request = api.at("/v1/metrics").maybe("format", self.form).maybe("pretty", self.pretty.then_some(true));
        match self.format.is_data() {
            true => self.format.show(&request.get().context("Error getting metrics")?, || Ok(())),
            false => pass_on(request.stream().context("Error getting metrics")?, std::io::stdout()),
        }
    }
}
