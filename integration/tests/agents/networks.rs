//! Allocations' own networks. Each agent has a network and a `/run` of its own, so the machine's are not touched.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::harness::*;

/// Set for a test that has been started again inside namespaces of its own.
const INSIDE: &str = "TROUPE_TEST_INSIDE";

/// Whether the test should go on here. If not, it has run in a private host, or cannot run.
fn is_on_private_host() -> bool {
    if std::env::var_os(INSIDE).is_some() {
        return true;
    }
    if is_root() {
        let script = "ip link set lo up && mount -t tmpfs tmpfs /run && exec \"$@\"";
        let mut command = Command::new("unshare");
        command.args(["--net", "--mount", "sh", "-c", script, "sh"]).arg(std::env::current_exe().unwrap());
        let done = command.args(["--exact", std::thread::current().name().unwrap()]).env(INSIDE, "1").output().unwrap();
        let said = String::from_utf8_lossy(&done.stdout);
        assert!(said.contains("1 passed"), "{said}{}", String::from_utf8_lossy(&done.stderr));
    }
    false
}

fn shell(script: &str) -> String {
    String::from_utf8(Command::new("sh").args(["-c", script]).output().unwrap().stdout).unwrap()
}

/// Links, namespaces, leases, and rules that name an allocation's address.
fn traces() -> String {
    shell(
        "ip -o link show type veth; ls /run/netns; ls /run/cni/* | grep '^[0-9]'; iptables-save | grep -E '172.26.64.[1-9]'",
    )
}

#[test]
fn a_group_on_the_bridge_has_its_own_address_names_and_mapped_port() {
    if !is_on_private_host() {
        return;
    }
    let agent = Agent::ready();
    let network = "network {\n mode = \"bridge\"\n hostname = \"web-${NOMAD_ALLOC_INDEX}\"\n\
                   port \"http\" {\n static = 1234\n to = 80\n }\n dns {\n servers = [\"192.0.2.1\"]\n }\n}\n\
                   service {\n name = \"web\"\n provider = \"nomad\"\n port = \"http\"\n address_mode = \"alloc\"\n}\n";
    let look =
        "uname -n; echo $NOMAD_ALLOC_ADDR_http; tail -1 /etc/hosts; grep nameserver /etc/resolv.conf; trap exit INT";
    let jailed = shell_task("jailed", &format!("{look}; {IDLE}"), "").replace("raw_exec", "exec");
    let raw = shell_task("raw", &format!("ip -o -4 address show eth0 > OUT/address; {IDLE}"), "");
    let job = Job::run(&agent, "web", "service", &format!("{network}{jailed}{raw}"));

    let address = job.is(&agent, "running")["NetworkStatus"]["Address"].as_str().unwrap().to_owned();
    until_equal(
        || job.stdout(&agent, "jailed"),
        format!("web-0\n{address}:80\n{address} web-0\nnameserver 192.0.2.1\n"),
    );
    assert!(job.lines("address", 1)[0].contains(&format!(" {address}/20 ")));
    let entry = &agent.get("/v1/service/web")[0];
    assert_eq!((&entry["Address"], &entry["Port"]), (&json!(address), &json!(80)));
    assert!(traces().contains(&format!("--dport 1234 -j DNAT --to-destination {address}:80")));

    agent.delete("/v1/job/web");
    job.is(&agent, "complete");
    assert_eq!(traces(), "");
}

#[test]
fn an_agent_that_is_killed_at_any_step_of_a_set_up_leaves_nothing_behind() {
    if !is_on_private_host() {
        return;
    }
    let mut agent = Agent::new("agent", Role::Both);
    let (plugins, trap) = (agent.path("plugins"), agent.path("trap"));
    fs::create_dir(&plugins).unwrap();
    for name in ["bridge", "host-local", "firewall", "portmap"] {
        // Each kills the agent if it is told to, and then does its work all the same.
        let script = format!(
            "#!/bin/sh\nrm {}-{name}-$CNI_COMMAND 2>/dev/null && kill -9 $PPID\n\
             PATH=/opt/cni/bin:/usr/lib/cni:/usr/libexec/cni:$PATH exec {name}\n",
            trap.display()
        );
        fs::write(plugins.join(name), script).unwrap();
        fs::set_permissions(plugins.join(name), fs::Permissions::from_mode(0o755)).unwrap();
    }
    agent.configure("50-cni", &format!("client {{ cni_path = {plugins:?} }}"));
    agent.start();

    for plugin in ["bridge", "firewall", "portmap"] {
        let set_trap = |verb| fs::write(format!("{}-{plugin}-{verb}", trap.display()), "").unwrap();
        let group = shell_task("t", IDLE, "") + "network {\n mode = \"bridge\"\n port \"p\" {}\n}";
        set_trap("ADD");
        agent.submit(&format!("job \"{plugin}\" {{\n group \"g\" {{\n{group}\n}}\n}}"));
        agent.wait();
        agent.start();
        agent.allocs(plugin, "running", 1);
        assert_eq!(shell("ip -o link show type veth").lines().count(), 1, "{plugin}");

        set_trap("DEL");
        agent.delete(&format!("/v1/job/{plugin}"));
        agent.wait();
        agent.start();
        agent.allocs(plugin, "complete", 1);
        assert_eq!(traces(), "", "{plugin}");
    }
}

#[test]
fn a_named_network_gets_its_arguments_and_an_unknown_one_is_not_placed() {
    if !is_on_private_host() {
        return;
    }
    let mut agent = Agent::new("agent", Role::Both);
    let ipam = json!({"type": "host-local", "subnet": "10.77.0.0/24", "dataDir": "/run/cni"});
    fs::create_dir(agent.path("cni")).unwrap();
    let config = json!({"cniVersion": "0.4.0", "name": "direct", "type": "ptp", "ipam": ipam});
    fs::write(agent.path("cni/direct.conf"), config.to_string()).unwrap();
    agent.configure("50-cni", &format!("client {{ cni_config_dir = {:?} }}", agent.path("cni")));
    agent.start();
    let group = |mode, more| {
        shell_task("t", "ip -o -4 address > OUT/addresses", "")
            + &format!("network {{\n mode = \"{mode}\"\n {more}\n}}")
    };

    let direct = Job::run(&agent, "direct", "batch", &group("cni/direct", "cni {\n args = { IP = \"10.77.0.42\" }\n}"));
    let alone = Job::run(&agent, "alone", "batch", &group("none", ""));
    let unplaced = agent.submit(&format!("job \"other\" {{\n group \"g\" {{\n{}\n}}\n}}", group("cni/other", "")));

    assert!(direct.lines("addresses", 2)[1].contains("10.77.0.42"));
    [&direct, &alone].iter().for_each(|job| drop(job.is(&agent, "complete")));
    assert_eq!(alone.lines("addresses", 1).len(), 1);
    let evaluation = format!("/v1/evaluation/{}", unplaced["EvalID"].as_str().unwrap());
    until_equal(|| agent.get(&evaluation)["FailedTGAllocs"].to_string().contains("missing network mode"), true);
    assert_eq!(traces(), "");
}
