//! A tool's socket calls: setting its network up on first use, and naming what is refused.
//!
//! A tool can change an address after it was read here. That gains it nothing: its namespace has only loopback, and
//! every listener there leads to one destination that the egress worker has checked.

use std::collections::HashSet;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use nix::errno::Errno;
use rustix::net::sockopt::{socket_domain, socket_type};
use rustix::net::{AddressFamily, SocketType};

use super::addresses::address_argument;
use super::notification::Notification;
use crate::absence::is_shortage;
#[doc(hidden)]
pub use crate::compat::sockets::*;
use crate::decide::network as decide;
use crate::denial::{Denial, NetworkDenial};
use crate::egress::{Broker, Egress, History, Link, Namespace, Report, Transport, Verdict, limits};
use crate::policy::network::NetworkPlan;
use crate::sys::notify::Trap;
use crate::wire::{Contact, Violation};

/// The calls that [`Sockets::on_call`] needs, besides each permitted `socket` of family INET, INET6 or NETLINK.
pub const TRAPPED: &[i64] =
    &[libc::SYS_connect, libc::SYS_listen, libc::SYS_bind, libc::SYS_sendmmsg];
/// Calls that it needs only when the argument at this index is not zero.
pub const TRAPPED_WITH_ADDRESS: &[(i64, u8)] = &[(libc::SYS_sendto, 4)];

/// Programs connect a UDP socket to these, and send nothing, to learn their own address or to sort a host's.
const PROBE_PORTS: [u16; 6] = [0, 1, 7, 9, 80, 65_535];

/// One call's network. It costs nothing until the tool makes a socket.
pub struct Sockets {
    egress: Arc<Egress>,
    plan: Arc<NetworkPlan>,
    namespace: Namespace,
    report: Report,
    loopback_up: bool,
    link: Option<Link>,
    history: History,
    /// Where the worker has a listener.
    relayed: HashSet<SocketAddr>,
    probed: HashSet<IpAddr>,
    broker: Option<Arc<dyn Broker>>,
    /// The worker has the ssh-agent's socket.
    serves_ssh_agent: bool,
    failure_logged: bool,
    /// The host and port outside that a trap has just reached for. A lookup counts, with no host.
    pub(super) reached: Option<(String, u16)>,
}

impl Sockets {
    /// `init` is a pidfd of the sandbox's PID 1.
    pub(crate) fn start(
        egress: Arc<Egress>,
        plan: Arc<NetworkPlan>,
        init: Arc<OwnedFd>,
        report: Arc<dyn Fn(Violation) + Send + Sync>,
    ) -> Sockets {
        Sockets {
            egress,
            plan,
            namespace: Namespace::new(init),
            report,
            loopback_up: false,
            link: None,
            history: History::default(),
            relayed: HashSet::new(),
            probed: HashSet::new(),
            broker: None,
            serves_ssh_agent: false,
            failure_logged: false,
            reached: None,
        }
    }

    /// Without one, all that needs it is refused.
    pub(crate) fn with_broker(self, broker: Option<Arc<dyn Broker>>) -> Sockets {
        Sockets { broker, ..self }
    }

    /// The tool is about to connect to the ssh-agent's socket in `scratch`. After a failure, nothing listens there.
    pub(super) fn on_ssh_agent(&mut self, scratch: &OwnedFd) {
        let mut serve = || {
            self.link()?;
            if !self.serves_ssh_agent {
                self.link()?.serve_ssh_agent(scratch.as_fd())?;
            }
            io::Result::Ok(())
        };
        let served = serve()
            .inspect_err(|error| tracing::error!("cannot give a call its ssh-agent: {error}"));
        self.serves_ssh_agent = served.is_ok();
    }

    /// The error that a trapped call fails with, or None to let it run. Its thread is taken to be waiting throughout.
    pub fn on_call(&mut self, trap: &Trap) -> Option<Errno> {
        self.respond(&Notification::new(*trap, &|| true))
    }

    /// The same for a thread that may die meanwhile.
    pub(super) fn respond(&mut self, trap: &Notification) -> Option<Errno> {
        let address = match trap.nr {
            libc::SYS_socket | libc::SYS_listen => None,
            _ => match trap.look(address_argument) {
                Ok(address) => address,
                Err(errno) => return Some(errno),
            },
        };
        let outcome = match (trap.nr, address) {
            (libc::SYS_socket, _) if trap.args[0] as i32 == libc::AF_NETLINK => {
                self.bring_up().map(|()| None)
            }
            (libc::SYS_socket, _) => self.link().map(|_| None),
            (libc::SYS_listen, _) => self.on_listen(trap),
            (libc::SYS_bind, Some(at)) => {
                return decide::bind(&self.plan, at).map(|denial| self.deny(denial));
            }
            (_, Some(to)) => self.on_address(trap, to),
            _ => return None,
        };
        outcome.unwrap_or_else(|error| {
            if !std::mem::replace(&mut self.failure_logged, true) {
                tracing::error!("cannot give a call its network: {error}");
            }
            Some(Errno::ENETDOWN)
        })
    }

    /// Call it once the tool is gone. Every violation has been reported when it returns.
    pub fn finish(mut self) -> Vec<Contact> {
        self.close()
    }

    pub(crate) fn close(&mut self) -> Vec<Contact> {
        self.link.take().map_or(std::mem::take(&mut self.history), Link::finish).into_contacts()
    }

    /// For a command of a session that has ended: has its violations reported, and takes the traffic with the hosts that
    /// it `reached`.
    pub(crate) fn settle(&mut self, reached: &HashSet<(String, u16)>) -> Vec<Contact> {
        let link = self.link.as_ref().filter(|_| !reached.is_empty());
        link.map(|link| link.settle(reached)).unwrap_or_default()
    }

    pub(crate) fn is_set_up(&self) -> bool {
        self.loopback_up
    }

    fn bring_up(&mut self) -> io::Result<()> {
        if !self.loopback_up {
            self.namespace.bring_up()?;
            self.loopback_up = true;
        }
        Ok(())
    }

    /// The agent's own worker, or else the one that all share.
    fn egress(&self) -> &Egress {
        self.broker.as_ref().and_then(|broker| broker.worker()).unwrap_or(&self.egress)
    }

    /// The link to a living worker.
    fn link(&mut self) -> io::Result<&Link> {
        if let Some(broken) = self.link.take_if(|link| link.is_broken()) {
            self.history = broken.finish();
            self.relayed.clear();
            self.serves_ssh_agent = false;
        }
        let link = match self.link.take() {
            Some(link) => link,
            None => {
                // A worker takes longer to start than the network to set up.
                self.egress().start_worker()?;
                self.bring_up()?;
                let resolver = self.namespace.resolver()?;
                let (report, broker) = (self.report.clone(), self.broker.as_ref());
                Link::open(self.egress(), &self.plan, resolver, &self.history, report, broker)?
            }
        };
        Ok(self.link.insert(link))
    }

    /// A connection, or a datagram, to `to`.
    fn on_address(&mut self, trap: &Notification, to: SocketAddr) -> io::Result<Option<Errno>> {
        let stays_inside = to.ip().is_loopback();
        if to == Namespace::RESOLVER {
            self.reached = Some((String::new(), to.port()));
        }
        // An allowed loopback address means the host's; any other is the sandbox's own.
        if stays_inside && decide::connect(&self.plan, &to.into()).is_err() {
            return Ok(None);
        }
        let socket = match internet_socket(trap) {
            Ok(socket) => socket,
            Err(outcome) => return outcome,
        };
        if socket_type(socket)? == SocketType::STREAM {
            let connects = trap.nr == libc::SYS_connect || asks_fast_open(trap);
            return if connects { self.connect(to, stays_inside) } else { Ok(None) };
        }
        if stays_inside {
            return Ok(None);
        }
        if trap.nr == libc::SYS_connect && PROBE_PORTS.contains(&to.port()) {
            if self.probed.len() < limits::DESTINATIONS && self.probed.insert(to.ip()) {
                // Without the route the probe fails, as on a machine that is offline.
                self.namespace.route(to.ip()).ok();
            }
            return Ok(None);
        }
        Ok(errno(self.link()?.ask(to, Transport::Udp)?))
    }

    fn connect(&mut self, to: SocketAddr, stays_inside: bool) -> io::Result<Option<Errno>> {
        self.reached = Some((self.link()?.host_at(to.ip()), to.port()));
        if self.relayed.contains(&to) {
            return Ok(None);
        }
        if self.relayed.len() == limits::DESTINATIONS {
            let denial = limits::exceeded("connect", &to, limits::DESTINATIONS, "destinations");
            return Ok(Some(self.deny(denial)));
        }
        let verdict = self.link()?.ask(to, Transport::Tcp)?;
        if verdict != Verdict::Relay {
            // With nothing at the host's port, the tool's own server may be what is meant.
            return Ok(
                errno(verdict).filter(|errno| !(stays_inside && *errno == Errno::ECONNREFUSED))
            );
        }
        match self.namespace.listener(to) {
            Ok(listener) => self.link()?.listen(to, listener)?,
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => {
                return Ok((!stays_inside).then_some(Errno::EADDRINUSE));
            }
            Err(error) => return Err(error),
        }
        self.relayed.insert(to);
        Ok(None)
    }

    fn on_listen(&self, trap: &Notification) -> io::Result<Option<Errno>> {
        if self.plan.listen {
            return Ok(None);
        }
        let socket = match internet_socket(trap) {
            Ok(socket) => socket,
            Err(outcome) => return outcome,
        };
        let at: SocketAddr = rustix::net::getsockname(socket)?.try_into()?;
        Ok(Some(self.deny(NetworkDenial::Listen(at.into()))))
    }

    fn deny(&self, denial: impl Into<Denial>) -> Errno {
        let denial = denial.into();
        (self.report)(denial.violation());
        denial.errno()
    }
}

fn errno(verdict: Verdict) -> Option<Errno> {
    match verdict {
        Verdict::Relay | Verdict::Local => None,
        Verdict::Fail(errno @ 1..) if Errno::from_raw(errno) != Errno::UnknownErrno => {
            Some(Errno::from_raw(errno))
        }
        Verdict::Fail(_) => Some(Errno::ENETDOWN),
    }
}

/// The socket that a trapped call is made on if it is an IPv4 or IPv6 one, or else how the call goes on.
fn internet_socket(trap: &Notification) -> Result<OwnedFd, io::Result<Option<Errno>>> {
    match trap.look(|trap| trap.descriptor(trap.args[0] as i32)) {
        Ok(socket) => match socket_domain(&socket) {
            Ok(AddressFamily::INET | AddressFamily::INET6) => Ok(socket),
            _ => Err(Ok(None)),
        },
        Err(errno) if is_shortage(&errno.into()) => Err(Err(errno.into())),
        Err(errno) => Err(Ok(Some(errno))),
    }
}

/// Whether a send on a TCP socket also connects it.
fn asks_fast_open(trap: &Trap) -> bool {
    let flags = trap.args[if trap.nr == libc::SYS_sendmsg { 2 } else { 3 }];
    flags as i32 & libc::MSG_FASTOPEN != 0
}
