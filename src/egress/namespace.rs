//! Making sockets, addresses and routes inside a sandbox's network namespace.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::sync::Arc;

use nix::sched::{CloneFlags, setns};
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, sockopt};

/// Loopback's index in every namespace.
const LOOPBACK: u32 = 1;
/// glibc's `AI_ADDRCONFIG` finds no IPv4 address for any name unless the machine has one other than 127.0.0.1.
const SECOND_ADDRESS: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 2);

/// A sandbox's network namespace.
pub struct Namespace {
    /// A pidfd of the sandbox's init.
    init: Arc<OwnedFd>,
}

impl Namespace {
    /// Where the sandbox's `/etc/resolv.conf` points.
    pub const RESOLVER: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 53);

    pub fn new(init: Arc<OwnedFd>) -> Namespace {
        Namespace { init }
    }

    /// Brings loopback up and gives it its second address.
    pub fn bring_up(&self) -> io::Result<()> {
        let up = (libc::IFF_UP as u32).to_ne_bytes();
        let link = [[0; 4], LOOPBACK.to_ne_bytes(), up, up].concat();
        let mut address =
            [[libc::AF_INET as u8, 8, 0, libc::RT_SCOPE_HOST], LOOPBACK.to_ne_bytes()].concat();
        attribute(&mut address, libc::IFA_LOCAL, &SECOND_ADDRESS.octets());
        self.inside(|| {
            request(libc::RTM_SETLINK, 0, &link)?;
            request(libc::RTM_NEWADDR, libc::NLM_F_CREATE, &address)
        })
    }

    /// Makes `address` reach loopback.
    pub fn route(&self, address: IpAddr) -> io::Result<()> {
        self.inside(|| route(address))
    }

    /// The socket on which the stub resolver answers.
    pub fn resolver(&self) -> io::Result<OwnedFd> {
        self.inside(|| bound(Namespace::RESOLVER, SocketType::DGRAM))
    }

    /// A socket that takes the sandbox's connections to `address`.
    pub fn listener(&self, address: SocketAddr) -> io::Result<OwnedFd> {
        self.inside(|| {
            route(address.ip())?;
            let socket = bound(address, SocketType::STREAM)?;
            net::listen(&socket, libc::SOMAXCONN)?;
            Ok(socket)
        })
    }

    /// Runs `work` on a thread that ends with it, so that no thread of the supervisor can be left in a sandbox.
    fn inside<T: Send>(&self, work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().spawn_scoped(scope, || {
                setns(&*self.init, CloneFlags::CLONE_NEWNET)?;
                work()
            })?;
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }
}

fn bound(address: SocketAddr, kind: SocketType) -> io::Result<OwnedFd> {
    let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let socket =
        net::socket_with(family, kind, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK, None)?;
    // A dying worker may still hold the previous one. Only sockets of one user can share a port this way.
    sockopt::set_socket_reuseport(&socket, true)?;
    if kind == SocketType::STREAM {
        sockopt::set_socket_reuseaddr(&socket, true)?;
    }
    // To IPv6, an address with only a local route is not one of the machine's.
    sockopt::set_ip_freebind(&socket, true)?;
    net::bind(&socket, &address)?;
    Ok(socket)
}

/// `ip route add local ADDRESS dev lo table local`.
fn route(address: IpAddr) -> io::Result<()> {
    let (family, octets) = match address {
        _ if address.is_loopback() => return Ok(()),
        IpAddr::V4(address) => (libc::AF_INET, address.octets().to_vec()),
        IpAddr::V6(address) => (libc::AF_INET6, address.octets().to_vec()),
    };
    let mut route = vec![family as u8, 8 * octets.len() as u8, 0, 0];
    route.extend([
        libc::RT_TABLE_LOCAL,
        libc::RTPROT_STATIC,
        libc::RT_SCOPE_HOST,
        libc::RTN_LOCAL,
        0,
        0,
        0,
        0,
    ]);
    attribute(&mut route, libc::RTA_DST, &octets);
    attribute(&mut route, libc::RTA_OIF, &LOOPBACK.to_ne_bytes());
    if address.is_ipv4() {
        attribute(&mut route, libc::RTA_PREFSRC, &Ipv4Addr::LOCALHOST.octets());
    }
    request(libc::RTM_NEWROUTE, libc::NLM_F_CREATE, &route)
}

/// Appends a netlink attribute, whose length is a multiple of four.
fn attribute(message: &mut Vec<u8>, kind: u16, value: &[u8]) {
    message.extend((4 + value.len() as u16).to_ne_bytes());
    message.extend(kind.to_ne_bytes());
    message.extend(value);
}

/// Sends one routing request. What it would create may exist already.
fn request(kind: u16, flags: i32, body: &[u8]) -> io::Result<()> {
    const HEADER: usize = size_of::<libc::nlmsghdr>();
    let socket =
        net::socket_with(AddressFamily::NETLINK, SocketType::RAW, SocketFlags::CLOEXEC, None)?;
    let length = ((HEADER + body.len()) as u32).to_ne_bytes();
    let flags = ((flags | libc::NLM_F_REQUEST | libc::NLM_F_ACK) as u16).to_ne_bytes();
    net::send(
        &socket,
        &[&length[..], &kind.to_ne_bytes(), &flags, &[0; 8], body].concat(),
        SendFlags::empty(),
    )?;
    let mut reply = [0; HEADER + 4];
    net::recv(&socket, &mut reply, RecvFlags::empty())?;
    let [.., a, b, c, d] = reply;
    match -i32::from_ne_bytes([a, b, c, d]) {
        0 | libc::EEXIST => Ok(()),
        errno => Err(io::Error::from_raw_os_error(errno)),
    }
}
