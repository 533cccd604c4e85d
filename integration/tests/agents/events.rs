//! The event stream.

use std::io::{BufRead, BufReader};

use crate::harness::*;

#[test]
fn a_stream_resumes_at_its_index_follows_one_job_and_comes_through_a_client() {
    let cluster = Cluster::start(1, 1, "");
    let job = |name: &str| {
        format!("job \"{name}\" {{\n type = \"batch\"\n group \"g\" {{\n{}}}\n}}", shell_task("t", "true", ""))
    };
    cluster.servers[0].submit(&job("earlier"));
    let index = cluster.servers[0].submit(&job("story"))["Index"].clone();
    cluster.servers[0].submit(&job("bystander"));

    let url = format!("{}/v1/event/stream?index={index}&topic=*:story&topic=Job:earlier", cluster.clients[0].url());
    let body = ureq::get(url).config().proxy(None).build().call().unwrap().into_body().into_reader();
    let frames =
        BufReader::new(body).lines().take(100).map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    let mut story = frames.flat_map(|frame| items(&frame["Events"]).to_vec()).inspect(|event| {
        assert!(event["Index"].as_u64() >= index.as_u64() && !event.to_string().contains("bystander"), "{event}");
    });

    let first = story.find(|event| event["Key"] == "story").unwrap();
    assert_eq!((&first["Type"], &first["Index"]), (&json!("JobRegistered"), &index));
    assert!(story.any(|event| event["Payload"]["Allocation"]["ClientStatus"] == "complete"));
    cluster.servers[0].delete("/v1/job/story?purge=true");
    assert!(story.any(|event| event["Type"] == "JobDeregistered" && event["Payload"]["Deleted"] == true));
}
