//! Address templates in the manner of go-sockaddr, such as `{{ GetInterfaceIP "eth0" }}`.

use std::net::IpAddr;

use ipnet::IpNet;
use nix::net::if_::InterfaceFlags;
use regex::Regex;

use crate::interfaces::{self, Address};

#[derive(Debug, thiserror::Error)]
pub enum TemplateError {
    #[error("bad address template: {0}")]
    Malformed(String),
    #[error("no address of this machine matches `{{{{{0}}}}}`")]
    NoMatch(String),
}

const RFC_1918: &str = "10.0.0.0/8|172.16.0.0/12|192.168.0.0/16";
const RFC_4193: &str = "fc00::/7";
const RFC_6598: &str = "100.64.0.0/10";
const RFC_6890: &str = "10.0.0.0/8|172.16.0.0/12|192.168.0.0/16|100.64.0.0/10|192.0.0.0/24|198.18.0.0/15|fc00::/7\
    |127.0.0.0/8|169.254.0.0/16|::1/128|fe80::/10";
const LINK_LOCAL: &str = "169.254.0.0/16|fe80::/10";

pub fn render(text: &str) -> Result<String, TemplateError> {
    if text.contains("{{") {
        render_with(text, &interfaces::addresses().unwrap_or_default())
    } else {
        Ok(text.to_owned())
    }
}

/// What one action, without its braces, gives. That is empty if no address matches.
pub fn pick(action: &str) -> Result<String, String> {
    evaluate(action, &interfaces::addresses().unwrap_or_default())
}

/// The address by which others most likely reach this machine.
pub fn own_address() -> Option<IpAddr> {
    ["{{ GetPrivateIP }}", "{{ GetPublicIP }}"].into_iter().find_map(|template| render(template).ok()?.parse().ok())
}

fn render_with(mut text: &str, machine: &[Address]) -> Result<String, TemplateError> {
    let mut rendered = String::new();
    while let Some((before, rest)) = text.split_once("{{") {
        let (action, after) = rest.split_once("}}").ok_or(TemplateError::Malformed("`{{` is never closed".into()))?;
        let value = evaluate(action.trim_matches('-'), machine).map_err(TemplateError::Malformed)?;
        if value.is_empty() {
            return Err(TemplateError::NoMatch(action.to_owned()));
        }
        rendered = rendered + before + &value;
        text = after;
    }
    Ok((rendered + text).trim().to_owned())
}

/// Runs a pipeline: a source, any filters, and `attr` or `join` unless the source gave text.
fn evaluate(action: &str, machine: &[Address]) -> Result<String, String> {
    let words = Regex::new(r#""(?:[^"\\]|\\.)*"|`[^`]*`|\||[^\s|]+"#).expect("the pattern is valid");
    let words: Vec<_> = words.find_iter(action).map(|word| word.as_str()).collect();
    let mut list = machine.to_vec();
    let mut text = None;
    for stage in words.split(|&word| word == "|") {
        let stage: Vec<_> = stage.iter().map(|word| word.trim_matches(['"', '`']).replace(r"\\", r"\")).collect();
        let stage: Vec<_> = stage.iter().map(String::as_str).collect();
        let count = |text: &str| text.parse::<usize>().map_err(|_| format!("{text:?} is not a count"));
        match stage[..] {
            _ if text.is_some() => return Err(format!("`{}` needs addresses, and is given text", stage.join(" "))),
            ["GetAllInterfaces"] => {}
            ["GetDefaultInterfaces"] => list.retain(|address| address.on_default_route),
            [source @ ("GetPrivateInterfaces" | "GetPrivateIP" | "GetPrivateIPs")]
            | [source @ ("GetPublicInterfaces" | "GetPublicIP" | "GetPublicIPs")] => {
                let private = source.starts_with("GetPrivate");
                list.retain(|address| address.is_usable() && address.is_within(RFC_6890) == private);
                sort(&mut list, "default,type,size")?;
                text = addresses_of(source, &list)?;
            }
            [source @ ("GetInterfaceIP" | "GetInterfaceIPs"), name] => {
                list = filter(list, "name", name, true)?;
                if list.iter().any(Address::is_forwardable) {
                    list.retain(Address::is_forwardable);
                }
                sort(&mut list, "type,size")?;
                text = addresses_of(source, &list)?;
            }
            [verb @ ("include" | "exclude"), by, wanted] => list = filter(list, by, wanted, verb == "include")?,
            ["sort", keys] => sort(&mut list, keys)?,
            ["limit", most] => list.truncate(count(most)?),
            ["offset", skipped] => drop(list.drain(..count(skipped)?.min(list.len()))),
            ["unique", "name"] => list.dedup_by_key(|address| address.interface.clone()),
            ["unique", "address"] => list.dedup_by_key(|address| address.net.addr()),
            ["attr", name] => text = Some(join(&list[..list.len().min(1)], name, "")?),
            ["join", name, between] => text = Some(join(&list, name, between)?),
            _ => return Err(format!("`{}` is not a function that Troupe knows, with its arguments", stage.join(" "))),
        }
    }
    text.ok_or_else(|| "it must end in `attr` or `join`".to_owned())
}

/// The sources that end in `IP` give the first address, and those that end in `IPs` give all.
fn addresses_of(source: &str, list: &[Address]) -> Result<Option<String>, String> {
    let most = if source.ends_with("IP") { 1 } else { list.len() };
    source.contains("IP").then(|| join(&list[..most.min(list.len())], "address", " ")).transpose()
}

fn join(list: &[Address], attribute: &str, between: &str) -> Result<String, String> {
    let of: fn(&Address) -> String = match attribute {
        "address" | "host" => |address| address.net.addr().to_string(),
        "name" => |address| address.interface.clone(),
        "network" => |address| address.net.network().to_string(),
        "netmask" => |address| address.net.netmask().to_string(),
        "mask_bits" => |address| address.net.prefix_len().to_string(),
        "string" => |address| address.net.to_string(),
        _ => return Err(format!("addresses have no attribute {attribute:?}")),
    };
    Ok(list.iter().map(of).collect::<Vec<_>>().join(between))
}

fn filter(mut list: Vec<Address>, by: &str, wanted: &str, keep: bool) -> Result<Vec<Address>, String> {
    type Test = Box<dyn Fn(&Address) -> bool>;
    let within = |networks: &str| -> Test {
        let networks = networks.to_owned();
        Box::new(move |address| address.is_within(&networks))
    };
    let flagged = |flag| -> Test { Box::new(move |address| address.flags.contains(flag)) };
    let test = |word: &str| -> Option<Test> {
        Some(match (by.trim_end_matches('s'), word.trim().to_lowercase().as_str()) {
            ("network", network) => network.parse::<IpNet>().ok().map(|_| within(network))?,
            ("rfc", "1918") => within(RFC_1918),
            ("rfc", "4193") => within(RFC_4193),
            ("rfc", "6598") => within(RFC_6598),
            ("rfc", "6890") => within(RFC_6890),
            ("type", "ip") => Box::new(|_| true),
            ("type", "ipv4") => within("0.0.0.0/0"),
            ("type", "ipv6") => within("::/0"),
            ("size", bits) => {
                let bits: u8 = bits.parse().ok()?;
                Box::new(move |address| address.net.prefix_len() == bits)
            }
            ("flag", "up") => flagged(InterfaceFlags::IFF_UP),
            ("flag", "down") => Box::new(|address| !address.is_up()),
            ("flag", "loopback") => flagged(InterfaceFlags::IFF_LOOPBACK),
            ("flag", "broadcast") => flagged(InterfaceFlags::IFF_BROADCAST),
            ("flag", "multicast") => flagged(InterfaceFlags::IFF_MULTICAST),
            ("flag", "point-to-point") => flagged(InterfaceFlags::IFF_POINTOPOINT),
            ("flag", "link-local unicast") => within(LINK_LOCAL),
            ("flag", "forwardable" | "global unicast") => Box::new(Address::is_forwardable),
            _ => return None,
        })
    };
    if let "name" | "address" = by {
        let pattern = Regex::new(wanted).map_err(|why| why.to_string())?;
        let text =
            |address: &Address| if by == "name" { address.interface.clone() } else { address.net.addr().to_string() };
        list.retain(|address| pattern.is_match(&text(address)) == keep);
    } else {
        let tests: Option<Vec<_>> = wanted.split('|').map(test).collect();
        let tests = tests.ok_or_else(|| format!("cannot select addresses by {by:?} {wanted:?}"))?;
        // Flags must all hold. Of anything else, one is enough.
        let needed = if by.starts_with("flag") { tests.len() } else { 1 };
        list.retain(|address| (tests.iter().filter(|test| test(address)).count() >= needed) == keep);
    }
    Ok(list)
}

fn sort(list: &mut [Address], keys: &str) -> Result<(), String> {
    for key in keys.rsplit(',').map(str::trim) {
        let order: fn(&Address, &Address) -> std::cmp::Ordering = match key.trim_start_matches(['+', '-']) {
            "address" => |a, b| a.net.addr().cmp(&b.net.addr()),
            "name" => |a, b| a.interface.cmp(&b.interface),
            "size" => |a, b| a.net.prefix_len().cmp(&b.net.prefix_len()),
            "type" => |a, b| a.net.addr().is_ipv6().cmp(&b.net.addr().is_ipv6()),
            "default" => |a, b| b.on_default_route.cmp(&a.on_default_route),
            "private" => |a, b| b.is_within(RFC_6890).cmp(&a.is_within(RFC_6890)),
            _ => return Err(format!("cannot sort addresses by {key:?}")),
        };
        list.sort_by(|a, b| if key.starts_with('-') { order(b, a) } else { order(a, b) });
    }
    Ok(())
}

impl Address {
    fn is_within(&self, networks: &str) -> bool {
        networks.split('|').any(|network| network.parse::<IpNet>().is_ok_and(|net| net.contains(&self.net.addr())))
    }

    fn is_forwardable(&self) -> bool {
        !self.net.addr().is_loopback() && !self.is_within(LINK_LOCAL)
    }

    fn is_usable(&self) -> bool {
        self.is_forwardable() && self.is_up()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn address_templates_pick_from_the_machine() {
        let machine = [
            ("lo", "127.0.0.1/8"),
            ("docker0", "172.17.0.1/16"),
            ("eth0", "fe80::1/64"),
            ("eth0", "10.1.2.3/24"),
            ("eth1", "8.1.1.1/24"),
        ]
        .map(|(name, net)| Address {
            interface: name.into(),
            net: net.parse().unwrap(),
            flags: InterfaceFlags::IFF_UP,
            on_default_route: name == "eth0",
        });
        let render = |text| render_with(text, &machine).unwrap_or_else(|error| error.to_string());
        for (template, expected) in [
            ("{{ GetPrivateIP }}:80", "10.1.2.3:80"),
            ("{{GetPrivateIPs}} {{ GetPublicIP }}", "10.1.2.3 172.17.0.1 8.1.1.1"),
            (r#"{{ GetInterfaceIP "eth0" }}"#, "10.1.2.3"),
            (r#"{{ GetPrivateInterfaces | include "network" "172.16.0.0/12" | attr "name" }}"#, "docker0"),
            (
                r#"{{ GetAllInterfaces | exclude "name" "^(lo|docker)" | sort "type,-address" | limit 2 | join "address" "," }}"#,
                "10.1.2.3,8.1.1.1",
            ),
            (r#"{{ GetInterfaceIP "tun0" }}"#, r#"no address of this machine matches `{{ GetInterfaceIP "tun0" }}`"#),
            ("{{ GetAllInterfaces }}", "bad address template: it must end in `attr` or `join`"),
        ] {
            assert_eq!(render(template), expected);
        }
    }
}
