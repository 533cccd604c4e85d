//! Periodic jobs and garbage collection, over hours and through changes of leader.

use rand::RngExt;
use tokio::time::sleep;
use troupe_integration::sim::{SECOND, for_seeds};
use troupe_model::JobKey;
use troupe_state::jobs::JobCommand;

fn periodic(cron: &str) -> String {
    format!(
        r#"job "tick" {{
          type = "batch"
          periodic {{ crons = ["{cron}"] }}
          group "main" {{
            count = 0
            task "work" {{
              driver = "raw_exec"
              config {{ command = "work" }}
            }}
          }}
        }}"#
    )
}

#[test]
fn no_launch_is_lost_or_doubled_when_leaders_crash() {
    for_seeds(3, async |mut sim| {
        sim.add_servers(3).await;
        assert!(sim.submit(&periodic("*/2 * * * * * *")).await);
        for _ in 0..5 {
            sleep(SECOND * sim.rng.random_range(1000..5000) / 1000).await;
            let leader = sim.leader().await;
            sim.crash_server(leader).await;
            sleep(SECOND * sim.rng.random_range(0..8)).await;
            sim.start_server(leader);
        }
        sleep(10 * SECOND).await;

        let state = sim.state().await;
        let seconds = state.jobs.iter().filter_map(|head| head.job.id.strip_prefix("tick/periodic-")?.parse().ok());
        let seconds: Vec<i64> = seconds.collect();
        let first = state.job(&JobKey::new("default", "tick")).unwrap().submit_time.seconds() / 2 * 2 + 2;
        assert!(seconds.len() >= 7);
        assert_eq!(seconds, Vec::from_iter((first..).step_by(2).take(seconds.len())));
    });
}

#[test]
fn what_a_periodic_job_leaves_behind_stays_bounded() {
    for_seeds(1, async |mut sim| {
        sim.add_servers(1).await;
        assert!(sim.submit(&periodic("0 * * * *")).await);
        sleep(7 * 3600 * SECOND).await;
        let (state, key) = (sim.state().await, JobKey::new("default", "tick"));
        assert!(state.summaries.get(&key).unwrap().children.dead >= 6);
        assert!((5..=6).contains(&state.jobs.len()), "{} jobs are kept", state.jobs.len());

        assert!(sim.write(JobCommand::stop(key)).await);
        sleep(5 * 3600 * SECOND).await;
        let state = sim.state().await;
        assert_eq!([state.jobs.len(), state.job_versions.len(), state.summaries.len(), state.evals.len()], [0; 4]);
    });
}
