//! Which addresses are not on the public internet.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// `allowed` are the private addresses that a request may go to.
pub fn is_forbidden(address: IpAddr, allowed: &[IpAddr]) -> bool {
    is_private(address) && !allowed.contains(&address)
}

/// Whether an address is loopback, private, link-local, or otherwise no public host's.
pub fn is_private(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => is_private_v4(address),
        IpAddr::V6(address) => match embedded_v4(address) {
            Some(inner) => is_private_v4(inner),
            // All public addresses are in 2000::/3.
            None => address.segments()[0] >> 13 != 1,
        },
    }
}

fn is_private_v4(address: Ipv4Addr) -> bool {
    // This network, carrier-grade NAT, protocol assignments, benchmarking, multicast and reserved.
    let is_special = matches!(
        address.octets(),
        [0, ..] | [100, 64..128, ..] | [192, 0, 0, _] | [198, 18..20, ..] | [224..=255, ..]
    );
    is_special || address.is_loopback() || address.is_private() || address.is_link_local()
}

/// The IPv4 address to which a mapped, NAT64 or 6to4 address leads.
fn embedded_v4(address: Ipv6Addr) -> Option<Ipv4Addr> {
    match address.segments() {
        [0, 0, 0, 0, 0, 0xffff, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => Some((u32::from(high) << 16 | u32::from(low)).into()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_private_address_is_known() {
        let private = "127.0.0.1 127.9.9.9 0.0.0.0 10.1.2.3 172.16.0.1 172.31.255.255 192.168.0.1 \
                       169.254.0.7 100.64.0.1 198.19.0.1 224.0.0.1 255.255.255.255 :: ::1 fe80::1 \
                       fd00::1 ff02::1 ::ffff:127.0.0.1 ::127.0.0.1 64:ff9b::10.0.0.1 2002:c0a8:1::";
        let public =
            "192.0.2.1 172.32.0.1 100.128.0.1 2001:db8::1 ::ffff:192.0.2.1 64:ff9b::192.0.2.1";
        for (addresses, expected) in [(private, true), (public, false)] {
            for address in addresses.split(' ') {
                assert_eq!(is_private(address.parse().unwrap()), expected, "{address}");
            }
        }
    }
}
