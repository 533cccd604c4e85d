use std::fs;

use serde_json::json;
use troupe_model::Duration;

use super::*;

const BASE: &str = "data_dir = \"/data\"\nserver { enabled = true }\n";

/// Loads a folder that holds `BASE` and then the given files.
fn load_with(flags: AgentFlags, files: &[&str]) -> Result<Loaded, String> {
    let folder = tempfile::tempdir().unwrap();
    for (number, text) in [BASE].iter().chain(files).enumerate() {
        fs::write(folder.path().join(format!("{number}.hcl")), text).unwrap();
    }
    fs::write(folder.path().join("notes.txt"), "not config").unwrap();
    load(&AgentFlags { config: vec![folder.path().into()], ..flags })
        .map_err(|error| error.to_string().replace(&format!("{}/", folder.path().display()), ""))
}

fn config(files: &[&str]) -> Config {
    load_with(AgentFlags::default(), files).unwrap().config
}

fn refusal(file: &str) -> String {
    load_with(AgentFlags::default(), &[file]).unwrap_err()
}

#[test]
fn defaults_are_safe() {
    let config = config(&[]);
    assert_eq!(config.network.bind.http, ["127.0.0.1:4646".parse().unwrap()]);
    assert_eq!(config.network.advertise.serf, "127.0.0.1:4648".parse().unwrap());
    assert!(!config.plugins.raw_exec.enabled);
}

#[test]
fn dev_needs_nothing_else() {
    let Loaded { config, notices } = load(&AgentFlags { dev: true, ..AgentFlags::default() }).unwrap();
    assert!(config.server.enabled && config.client.enabled && config.plugins.raw_exec.enabled && notices.is_empty());
    assert_eq!((config.data_dir, config.server.bootstrap_expect), (None, 1));
}

#[test]
fn later_files_and_then_flags_win() {
    let first = r#"
        region = "one"  datacenter = "one"  name = "one"
        client { servers = ["a"]  meta { a.b = 1, c = "kept" }  host_volume "v" { path = "/a"  read_only = true } }"#;
    let second = r#"{
        "region": "two", "datacenter": "two", "name": "", "server": {"enabled": false},
        "client": [{"servers": ["::1"], "meta": {"a.b": ""}, "host_volume": [{"v": [{"path": "/b"}]}]}]}"#;
    let flags = AgentFlags { dc: Some("three".into()), servers: vec!["c:1".into()], ..AgentFlags::default() };
    let config = load_with(flags, &[first, second]).unwrap().config;
    assert_eq!([config.name, config.region, config.datacenter], ["one", "two", "three"]);
    assert!(config.server.enabled);
    assert_eq!(config.client.servers, ["a:4647", "[::1]:4647", "c:1"]);
    assert_eq!(json!(config.client.meta), json!({"a.b": "", "c": "kept"}));
    assert_eq!(config.client.host_volumes["v"], HostVolume { path: "/b".into(), read_only: false });
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let clean = "client {\n  meta {\n    motto = <<E\nçà\nE\n  }\n}\n";
    assert_eq!(config(&[&format!("\u{feff}{}", clean.trim_end().replace('\n', "\r\n"))]), config(&[clean]));
}

#[test]
fn every_mistake_is_named_with_its_place() {
    assert_eq!(
        refusal(
            "client {\n  node_clas = \"x\"\n  gc_interval = 5\n}\nports { http = 70000 }\nconsul { adress = \"x\" }"
        ),
        "1.hcl:3: client.gc_interval: \"5\" is not a duration: write numbers with units (ns, us, ms, s, m, h), as in \"1m30s\"\n\
         1.hcl:2: client.node_clas: there is no such setting; did you mean `node_class`?\n\
         1.hcl:5: ports.http: must be a whole number from 0 to 65535\n\
         1.hcl:6: consul.adress: there is no such setting; did you mean `address`?"
    );
    assert_eq!(refusal("client {\n  enabled = "), "1.hcl:2: expected a value, found the end of the file");
}

#[test]
fn listening_beyond_loopback_needs_consent() {
    for exposed in
        [r#"bind_addr = "0.0.0.0""#, r#"addresses { http = "127.0.0.1 10.0.0.1" }"#, r#"addresses { serf = "::" }"#]
    {
        assert!(refusal(exposed).contains("allow_unauthenticated_network"), "{exposed}");
        assert!(
            !config(&[exposed, "allow_unauthenticated_network = true"]).network.advertise.serf.ip().is_unspecified()
        );
    }
}

#[test]
fn what_we_lack_is_refused_or_noted_and_validates_with_a_warning() {
    assert_eq!(refusal("audit { enabled = true }"), "1.hcl:1: audit.enabled: Troupe keeps no audit log");
    assert!(refusal(r#"server { retry_join = ["provider=aws tag_key=a"] }"#).contains("cloud auto-join"));
    let lacking = "audit { enabled = false }\nserver { encrypt = \"secret\" }";
    let notices = load_with(AgentFlags::default(), &[lacking]).unwrap().notices;
    assert!(matches!(&notices[..], [one] if one.contains("server.encrypt: has no effect") && !one.contains("secret")));

    let file = tempfile::NamedTempFile::new().unwrap();
    let elsewhere = r#"bind_addr = "{{ GetInterfaceIP \"absent0\" }}"  tls { rpc_upgrade_mode = true }"#;
    fs::write(&file, format!("{BASE}{elsewhere}")).unwrap();
    assert_eq!(validate(&[file.path().into()]).unwrap().len(), 2);
}

#[test]
fn a_setting_that_does_nothing_is_named_even_if_it_is_off() {
    assert!(refusal("client { drain_on_shutdown {} }").contains("does not drain a node"));
    for (file, setting) in [
        ("server { enable_event_broker = false }", "server.enable_event_broker"),
        ("server { job_max_source_size = 0 }", "server.job_max_source_size"),
        ("tls { verify_https_client = true }", "tls.verify_https_client"),
        (r#"client { options { "fingerprint.denylist" = "bridge" } }"#, "fingerprint.denylist"),
    ] {
        let notices = load_with(AgentFlags::default(), &[file]).unwrap().notices;
        assert!(matches!(&notices[..], [one] if one.contains(&format!("{setting}: has no effect"))), "{notices:?}");
    }
    let (client, data_dir, retry_join) = (Some(true), Some("/data".into()), vec!["a".into()]);
    let notices = load(&AgentFlags { client, data_dir, retry_join, ..AgentFlags::default() }).unwrap().notices;
    assert!(notices[0].starts_with("-retry-join: server.retry_join: has no effect"), "{notices:?}");
}

#[test]
fn a_wait_of_zero_is_no_wait_and_an_empty_flag_is_no_flag() {
    let flags = AgentFlags { node_pool: Some(String::new()), ..AgentFlags::default() };
    assert_eq!(load_with(flags, &[]).unwrap().config.client.node_pool, "default");
    let template =
        config(&[r#"client { template { wait { min = "0s" }  wait_bounds { min = "0s" } } }"#]).client.template;
    assert_eq!((template.wait, template.wait_bounds), (Some(Wait { min: Duration::ZERO, max: Duration::ZERO }), None));
}

#[test]
fn a_reload_applies_what_it_can_and_names_the_rest() {
    let old = config(&[]);
    let new = config(&[r#"
        log_level = "warn"  datacenter = "dc1"  ports { http = 1 }  server { heartbeat_grace = "1s" }
        client { meta { a = "b" }  host_volume "v" { path = "/v" } }"#]);
    assert_eq!(Config::needs_restart(&old, &new), ["ports.http", "server.heartbeat_grace"]);
    let in_force = old.reloaded(&new);
    assert_eq!((&in_force.client, in_force.server.heartbeat_grace), (&new.client, Duration::seconds(10)));
    let shown = json!(in_force);
    assert_eq!(
        [&shown["LogLevel"], &shown["Ports"]["HTTP"], &shown["ACL"]["Enabled"]],
        [&json!("WARN"), &json!(4646), &json!(false)]
    );
}
