use serde_json::json;

use super::*;

fn read(config: serde_json::Value, stage: Stage) -> Result<Config, Vec<String>> {
    Config::read(&serde_json::from_value(config).unwrap(), stage)
}

#[test]
fn a_block_may_be_written_as_a_map_or_a_list() {
    for port_map in [json!({"a": 80, "b": "81"}), json!([{"a": 80}, {"b": 81}])] {
        let config = read(json!({"image": "x", "port_map": port_map}), Stage::Interpolated).unwrap();
        assert_eq!(config.port_map, [("a".into(), 80), ("b".into(), 81)].into());
    }
}

#[test]
fn every_fault_is_named() {
    let config = json!({"args": "-v", "mount": [{"type": "bind", "target": "/x", "read_only": true}], "prts": []});
    let wanted = [
        "image is required",
        "args must be a list of strings",
        "mount.source is required",
        "docker has no setting \"mount.read_only\"; did you mean \"readonly\"?",
        "docker has no setting \"prts\"; did you mean \"ports\"?",
    ];
    assert_eq!(read(config, Stage::Submitted).unwrap_err(), wanted);
}

#[test]
fn a_reference_is_judged_once_it_is_filled_in() {
    let config = json!({"image": "x", "dns_servers": ["${attr.unique.network.ip-address}"]});
    assert!(read(config.clone(), Stage::Submitted).is_ok());
    assert!(read(config, Stage::Interpolated).is_err());
}

#[test]
fn options_for_another_type_of_mount_are_refused() {
    let config = json!({"image": "x", "mount": [{"type": "tmpfs", "target": "/x", "volume_options": {}}]});
    assert_eq!(read(config, Stage::Submitted).unwrap_err(), ["mount.volume_options needs the type volume"]);
}
