//! Reading the address of a socket call from its thread's memory.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use nix::errno::Errno;

use crate::sys::notify::Trap;

/// The IPv4 or IPv6 address that a call names. To all but `bind`, an unspecified address means loopback.
pub(super) fn address_argument(trap: &Trap) -> io::Result<Option<SocketAddr>> {
    let [_, second, third, _, fifth, sixth] = trap.args;
    let (pointer, length) = match trap.nr {
        libc::SYS_connect | libc::SYS_bind => (second, third as u32),
        libc::SYS_sendto => (fifth, sixth as u32),
        libc::SYS_sendmmsg if third as u32 == 0 => return Ok(None),
        libc::SYS_sendmsg | libc::SYS_sendmmsg => {
            // A `msghdr` starts with a pointer to the address, and its length.
            let mut header = [0; 12];
            read_exactly(trap, second, &mut header)?;
            let [name @ .., a, b, c, d] = header;
            match u64::from_ne_bytes(name) {
                0 => return Ok(None),
                name => (name, u32::from_ne_bytes([a, b, c, d])),
            }
        }
        _ => return Ok(None),
    };
    let mut bytes = [0; size_of::<libc::sockaddr_in6>()];
    let length = (length as usize).min(bytes.len());
    read_exactly(trap, pointer, &mut bytes[..length])?;
    Ok(parse(&bytes[..length]).map(|address| {
        if address.ip().is_unspecified() && trap.nr != libc::SYS_bind {
            SocketAddr::new(Ipv4Addr::LOCALHOST.into(), address.port())
        } else {
            address
        }
    }))
}

fn read_exactly(trap: &Trap, pointer: u64, buffer: &mut [u8]) -> io::Result<()> {
    if trap.read(pointer, buffer)? == buffer.len() { Ok(()) } else { Err(Errno::EFAULT.into()) }
}

fn parse(sockaddr: &[u8]) -> Option<SocketAddr> {
    let (&[family @ .., high, low], rest) = sockaddr.split_first_chunk::<4>()?;
    let address = match i32::from(u16::from_ne_bytes(family)) {
        libc::AF_INET => IpAddr::from(*rest.first_chunk::<4>()?),
        libc::AF_INET6 => IpAddr::from(*rest.get(4..)?.first_chunk::<16>()?).to_canonical(),
        _ => return None,
    };
    Some(SocketAddr::new(address, u16::from_be_bytes([high, low])))
}
