use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;

use super::{Call, Function, MANY, Outcome};
use crate::value::Value;

pub(super) const FUNCTIONS: &[Function] = &[
    Function("cidrhost", 2..=2, cidrhost),
    Function("cidrnetmask", 1..=1, |call| Ok(prefix(call)?.netmask().to_string().into())),
    Function("cidrsubnet", 3..=3, |call| subnet(prefix(call)?, call.size(1)?, call.size(2)? as u128)),
    Function("cidrsubnets", 1..=MANY, cidrsubnets),
];

fn prefix(call: &Call<'_>) -> Result<IpNet, String> {
    let text = call.text(0)?;
    text.parse().map_err(|_| format!("{text:?} is not a prefix such as \"10.0.0.0/16\""))
}

fn bits(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => address.to_bits().into(),
        IpAddr::V6(address) => address.to_bits(),
    }
}

fn address_at(prefix: IpNet, offset: u128) -> Result<IpAddr, String> {
    match prefix.network() {
        _ if offset > bits(prefix.hostmask()) => Err(format!("{prefix} has no room for that")),
        IpAddr::V4(first) => Ok(Ipv4Addr::from_bits(first.to_bits() + offset as u32).into()),
        IpAddr::V6(first) => Ok(Ipv6Addr::from_bits(first.to_bits() + offset).into()),
    }
}

/// A negative number counts from the end.
fn cidrhost(call: &Call<'_>) -> Outcome {
    let (prefix, number) = (prefix(call)?, call.integer(1)?);
    let from_end = |_| bits(prefix.hostmask()).wrapping_sub(u128::from(number.unsigned_abs()) - 1);
    Ok(address_at(prefix, number.try_into().unwrap_or_else(from_end))?.to_string().into())
}

/// How many addresses a subnet has, when it is `extra` bits longer than `prefix`.
fn subnet_size(prefix: IpNet, extra: usize) -> Result<u128, String> {
    let free = usize::from(prefix.max_prefix_len() - prefix.prefix_len()).checked_sub(extra);
    free.and_then(|free| 1u128.checked_shl(free as u32)).ok_or_else(|| format!("{prefix} cannot grow by {extra} bits"))
}

fn subnet(prefix: IpNet, extra: usize, number: u128) -> Outcome {
    let first = address_at(prefix, subnet_size(prefix, extra)?.saturating_mul(number))?;
    Ok(format!("{first}/{}", usize::from(prefix.prefix_len()) + extra).into())
}

fn cidrsubnets(call: &Call<'_>) -> Outcome {
    let (prefix, mut used) = (prefix(call)?, 0u128);
    let next = |index| {
        let extra = call.size(index)?;
        let size = subnet_size(prefix, extra)?;
        let number = used.div_ceil(size);
        used = size.saturating_mul(number.saturating_add(1));
        subnet(prefix, extra, number)
    };
    (1..call.args.len()).map(next).collect::<Result<Vec<_>, _>>().map(Value::list)
}
