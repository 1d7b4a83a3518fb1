//! Sorts IP addresses by who is behind them.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use super::hosts::HOST_LOOPBACK;

/// The metadata services of clouds that do not lie at a link-local address: Alibaba, Azure, AWS and Google.
const METADATA: [IpAddr; 4] = [
    IpAddr::V4(Ipv4Addr::new(100, 100, 100, 200)),
    IpAddr::V4(Ipv4Addr::new(168, 63, 129, 16)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254)),
    IpAddr::V6(Ipv6Addr::new(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254)),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum AddressKind {
    Public,
    /// This machine, or a network that is not the internet.
    Private,
    /// A cloud hands out its machine's credentials at such an address.
    LinkLocal,
}

impl AddressKind {
    pub(crate) fn of(address: IpAddr) -> Self {
        let address = embedded_v4(address).map_or(address, IpAddr::V4);
        match address {
            _ if METADATA.contains(&address) => Self::LinkLocal,
            IpAddr::V4(address) => match address.octets() {
                [169, 254, ..] => Self::LinkLocal,
                [0 | 10 | 127 | 224.., ..]
                | [100, 64..128, ..]
                | [172, 16..32, ..]
                | [192, 168, ..]
                | [192, 0, 0, _]
                | [198, 18 | 19, ..] => Self::Private,
                _ => Self::Public,
            },
            IpAddr::V6(address) => match address.segments() {
                [0xfe80..0xfec0, ..] => Self::LinkLocal,
                [0x2000..0x4000, ..] => Self::Public,
                _ => Self::Private,
            },
        }
    }

    /// Drops the link-local ones among the addresses of a name. It is link-local if it had no other, and private if any
    /// of the others is.
    pub(crate) fn of_usable(addresses: &mut Vec<SocketAddr>) -> Self {
        let had_any = !addresses.is_empty();
        addresses.retain(|address| Self::of(address.ip()) != Self::LinkLocal);
        match addresses.iter().any(|address| Self::of(address.ip()) == Self::Private) {
            true => Self::Private,
            false if had_any && addresses.is_empty() => Self::LinkLocal,
            false => Self::Public,
        }
    }

    /// What can be told without resolving `name`.
    pub(crate) fn of_name(name: &str) -> Self {
        match name.parse() {
            Ok(address) => Self::of(address),
            Err(_) if name == HOST_LOOPBACK => Self::Private,
            Err(_) => Self::Public,
        }
    }
}

/// Whether a command means its own loopback by `name`.
pub(crate) fn is_loopback_name(name: &str) -> bool {
    let is_loopback = |address: IpAddr| address.is_loopback() || address.is_unspecified();
    name == "localhost" || name.ends_with(".localhost") || name.parse().is_ok_and(is_loopback)
}

/// The address that a mapped, NAT64 or 6to4 address leads to.
fn embedded_v4(address: IpAddr) -> Option<Ipv4Addr> {
    let IpAddr::V6(address) = address else { return None };
    match address.segments() {
        [0, 0, 0, 0, 0, 0xffff, high, low] | [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            Some(Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_keeps_no_link_local_address_and_is_as_private_as_any_other() {
        for (given, kind, left) in [
            ("169.254.169.254:80 [fe80::1]:80", AddressKind::LinkLocal, 0),
            ("169.254.169.254:80 203.0.113.7:80", AddressKind::Public, 1),
            ("203.0.113.7:80 10.0.0.1:80", AddressKind::Private, 2),
        ] {
            let mut addresses = Vec::from_iter(given.split(' ').map(|address| address.parse().unwrap()));
            assert_eq!((AddressKind::of_usable(&mut addresses), addresses.len()), (kind, left));
        }
    }

    #[test]
    fn an_address_is_sorted_by_where_it_leads() {
        for (kind, addresses) in [
            (
                AddressKind::LinkLocal,
                "169.254.169.254 ::ffff:169.254.0.1 64:ff9b::a9fe:a9fe 2002:a9fe:a9fe:: fe80::1 febf::1 fd00:ec2::254",
            ),
            (
                AddressKind::Private,
                "127.0.0.1 0.0.0.0 10.1.2.3 172.31.0.1 192.168.0.1 100.64.0.1 255.255.255.255 ::1 :: fd12::1 \
                 ::ffff:127.0.0.1 64:ff9b::a00:1 host.fsgate.internal",
            ),
            (
                AddressKind::Public,
                "203.0.113.7 172.32.0.1 100.128.0.1 2001:db8::1 64:ff9b::cb00:7107 pypi.org",
            ),
        ] {
            for address in addresses.split(' ') {
                assert_eq!(AddressKind::of_name(address), kind, "{address}");
            }
        }
    }
}
