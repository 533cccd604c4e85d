//! What many do at once.

use std::io::{BufRead, BufReader};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::json;

use super::tasks::STAY;
use crate::agent::Agent;
use crate::api::{for_each, side_by_side};
use crate::jobs::{service, template, with};
use crate::meter::Doorbell;
use crate::trial::Trial;

pub fn templates(trial: &mut Trial) -> Result<()> {
    let (Agent { api, .. }, bell, tasks) = (Agent::node(trial)?, Doorbell::new()?, 100 * trial.times);
    let set = |value: &str| api.put("/v1/var/nomad/jobs/web", &json!({"Items": {"value": value}}));
    let file = json!({
        "EmbeddedTmpl": r#"{{ with nomadVar "nomad/jobs/web" }}{{ .value }}{{ end }}"#, "DestPath": "local/value",
        "ChangeMode": "restart", "Splay": 0, "Wait": {"Min": 0, "Max": 0},
    });
    set("old")?;
    let job = service("web", tasks, &bell.script(STAY)?);
    api.run(&with(job, "/TaskGroups/0/Tasks/0/Templates", json!([file])))?;
    bell.hear(tasks)?;
    api.await_count("web", &["Running"], tasks)?;
    trial.time(format!("A variable's change to {tasks} templates rendered and their tasks restarted"), || {
        set("new")?;
        bell.hear(tasks)
    })
}

pub fn events(trial: &mut Trial) -> Result<()> {
    let (Agent { api, .. }, subscribers, jobs) = (Agent::server(trial)?, 100 * trial.times, 1000);
    let subscribe =
        |_| api.send("GET", "/v1/event/stream?topic=Job", b"").map(|it| std::sync::Mutex::new(it.into_body()));
    let streams = (0..subscribers).map(subscribe).collect::<Result<Vec<_>>>()?;
    let began = Instant::now();
    let times = side_by_side(subscribers + 1, |number| -> Result<Duration> {
        match streams.get(number).and_then(|stream| stream.lock().ok()) {
            None => for_each(jobs, |number| api.run(&template(&format!("job{number}"), "true")))?,
            Some(mut stream) => {
                let lines = BufReader::new(stream.as_reader()).lines().map_while(Result::ok);
                let events = lines.flat_map(|line| vec![(); line.matches("JobRegistered").count()]);
                ensure!(events.take(jobs).count() == jobs, "a subscriber missed events");
            }
        }
        Ok(began.elapsed())
    })?;
    trial.note_time(
        format!("{jobs} jobs written and seen by {subscribers} subscribers"),
        times.into_iter().max().unwrap_or_default(),
    );
    Ok(())
}
