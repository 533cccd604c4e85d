//! Agents under mutual TLS.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::harness::*;

fn troupe(folder: &Path, args: &str) -> std::process::Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_troupe"));
    command.args(args.split(' ')).current_dir(folder).output().unwrap()
}

/// Gives the agent a new certificate with this role, from the authority in `folder`.
fn certify(agent: &Agent, folder: &Path, role: &str) {
    assert!(
        troupe(folder, &format!("tls cert create -{role} -additional-ipaddress {}", agent.address)).status.success()
    );
    for (made, used) in [("nomad.pem", "cert.pem"), ("nomad-key.pem", "key.pem")] {
        fs::rename(folder.join(format!("global-{role}-{made}")), agent.path(used)).unwrap();
    }
    let (ca, cert, key) = (folder.join("nomad-agent-ca.pem"), agent.path("cert.pem"), agent.path("key.pem"));
    let files = format!("ca_file = {ca:?} cert_file = {cert:?} key_file = {key:?}");
    agent.configure("60-tls", &format!("tls {{ http = true rpc = true verify_https_client = true {files} }}"));
}

#[test]
fn only_certificates_of_the_right_role_get_in_and_renewed_ones_are_picked_up() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    assert!(
        troupe(folder, "tls ca create").status.success() && troupe(folder, "tls cert create -cli").status.success()
    );
    assert!(!troupe(folder, "tls ca create").status.success(), "an authority's key was overwritten");
    let mut agents = [("server", Role::Server), ("client", Role::Client), ("impostor", Role::Server)]
        .map(|(name, role)| Agent::new(name, role));
    let address = agents[0].address;
    agents[1].configure("70-join", &format!("client {{ servers = [\"{address}\"] }}"));
    agents[2].configure(
        "70-join",
        &format!("log_level = \"DEBUG\" server {{ bootstrap_expect = 3 retry_join = [\"{address}\"] }}"),
    );
    for (agent, role) in agents.iter_mut().zip(["server", "client", "client"]) {
        certify(agent, folder, role);
        agent.spawn();
    }
    let [server, client, impostor] = &agents;
    let ask = |agent: &Agent, command: &str, identity: &str| {
        let output =
            troupe(folder, &format!("{command} -address {}:4646 -ca-cert nomad-agent-ca.pem{identity}", agent.address));
        output.status.success().then(|| String::from_utf8(output.stdout).unwrap())
    };
    let operator = " -client-cert global-cli-nomad.pem -client-key global-cli-nomad-key.pem";

    until("the node is ready", || ask(client, "node status", operator).filter(|nodes| nodes.contains("ready")));
    until("the impostor is refused", || impostor.log().contains("may act as a server").then_some(()));
    assert!(!ask(server, "server members", operator).unwrap().contains("impostor"));
    assert_eq!(ask(server, "node status", ""), None);
    assert_eq!(server.call("GET", "/v1/jobs", Value::Null).0, 0);
    assert!(ask(server, "node status -tls-server-name server.global.nomad", operator).is_some());
    assert_eq!(ask(client, "node status -tls-server-name server.global.nomad", operator), None);

    certify(server, folder, "server");

    until("the new certificate is loaded", || server.log().contains("loaded new TLS certificates").then_some(()));
    assert!(
        ask(client, "node status", operator).unwrap().contains("ready")
            && !client.log().contains("lost the connection")
    );
}
