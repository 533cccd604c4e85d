//! The addresses that this machine has.

use std::io;
use std::net::IpAddr;

use ipnet::IpNet;
use nix::net::if_::InterfaceFlags;
use nix::sys::socket::SockaddrStorage;

/// One address of one interface.
#[derive(Clone, Debug)]
pub struct Address {
    pub interface: String,
    pub net: IpNet,
    pub flags: InterfaceFlags,
    pub on_default_route: bool,
}

impl Address {
    pub fn is_up(&self) -> bool {
        self.flags.contains(InterfaceFlags::IFF_UP)
    }
}

pub fn addresses() -> io::Result<Vec<Address>> {
    let default_route = default_route(&std::fs::read_to_string("/proc/net/route").unwrap_or_default());
    let ip = |socket: SockaddrStorage| {
        let v4 = socket.as_sockaddr_in().map(|socket| IpAddr::V4(socket.ip()));
        v4.or(socket.as_sockaddr_in6().map(|socket| IpAddr::V6(socket.ip())))
    };
    let describe = |found: nix::ifaddrs::InterfaceAddress| {
        Some(Address {
            net: IpNet::with_netmask(ip(found.address?)?, ip(found.netmask?)?).ok()?,
            flags: found.flags,
            on_default_route: default_route.as_ref() == Some(&found.interface_name),
            interface: found.interface_name,
        })
    };
    Ok(nix::ifaddrs::getifaddrs()?.filter_map(describe).collect())
}

fn default_route(table: &str) -> Option<String> {
    let defaults = table.lines().filter_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [device, "00000000", _, _, _, _, metric, "00000000", ..] => Some((metric.parse::<u32>().ok()?, device)),
        _ => None,
    });
    defaults.min().map(|(_, device)| device.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_route_is_the_one_with_the_lowest_metric() {
        let table = "Iface Destination Gateway Flags RefCnt Use Metric Mask\n\
                     wlan0 00000000 0101A8C0 0003 0 0 600 00000000\n\
                     tun0 00000000 00000000 0001 0 0 0 00000080\n\
                     docker0 000011AC 00000000 0001 0 0 0 0000FFFF\n\
                     eth0 00000000 0101A8C0 0003 0 0 100 00000000\n";
        assert_eq!(default_route(table).as_deref(), Some("eth0"));
    }
}
