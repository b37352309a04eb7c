//! What kind of place an address is.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::LazyLock;

use ipnet::IpNet;

/// Every class but `Public` is closed unless the policy opens it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AddressClass {
    Public,
    Loopback,
    LinkLocal,
    /// A cloud's instance metadata service.
    Metadata,
    Private,
    /// Unspecified, multicast, broadcast, or set aside by IANA.
    Reserved,
}

/// Narrower blocks come before those that hold them. The documentation ranges lead nowhere and count as public.
static BLOCKS: LazyLock<Vec<(IpNet, AddressClass)>> = LazyLock::new(|| {
    use AddressClass::*;
    let blocks = [
        ("169.254.169.254/32", Metadata),
        ("100.100.100.200/32", Metadata),
        ("168.63.129.16/32", Metadata),
        ("192.0.0.192/32", Metadata),
        ("fd00:ec2::254/128", Metadata),
        ("127.0.0.0/8", Loopback),
        ("::1/128", Loopback),
        ("169.254.0.0/16", LinkLocal),
        ("fe80::/10", LinkLocal),
        ("10.0.0.0/8", Private),
        ("100.64.0.0/10", Private),
        ("172.16.0.0/12", Private),
        ("192.168.0.0/16", Private),
        ("198.18.0.0/15", Private),
        ("fc00::/7", Private),
        ("fec0::/10", Private),
        ("0.0.0.0/8", Reserved),
        ("192.0.0.0/24", Reserved),
        ("224.0.0.0/3", Reserved),
        ("2001::/23", Reserved),
        ("::/3", Reserved),
        ("4000::/2", Reserved),
        ("8000::/1", Reserved),
    ];
    blocks.map(|(block, class)| (block.parse().expect("a CIDR"), class)).into()
});

impl AddressClass {
    /// The class of `address`. An IPv6 address that carries an IPv4 one has that one's class.
    pub fn of(address: IpAddr) -> AddressClass {
        let address = carried(address);
        let block = BLOCKS.iter().find(|(block, _)| block.contains(&address));
        block.map_or(AddressClass::Public, |(_, class)| *class)
    }

    /// The class in words, with its article.
    pub fn describe(self) -> &'static str {
        match self {
            AddressClass::Public => "a public address",
            AddressClass::Loopback => "a loopback address",
            AddressClass::LinkLocal => "a link-local address",
            AddressClass::Metadata => "a cloud metadata address",
            AddressClass::Private => "a private address",
            AddressClass::Reserved => "a reserved address",
        }
    }
}

/// Whether `range` was written for closed addresses, unlike `0.0.0.0/0`, which merely includes some.
pub(crate) fn within_closed_block(range: IpNet) -> bool {
    BLOCKS.iter().any(|(block, _)| block.contains(&range))
}

/// The IPv4 address that a mapped, NAT64 or 6to4 address leads to; any other address as it is.
pub(super) fn carried(address: IpAddr) -> IpAddr {
    let IpAddr::V6(v6) = address else { return address };
    let v4 = |high: u16, low: u16| Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into();
    match Ipv6Addr::segments(&v6) {
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => v4(high, low),
        _ => address.to_canonical(),
    }
}
