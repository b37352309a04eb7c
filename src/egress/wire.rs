//! What the supervisor and the worker say to each other: one JSON value a packet, with descriptors.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketFlags, SocketType,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::policy::network::{Name, NetworkPlan};
use crate::protocol::{Contact, Violation};

const MAX_PACKET: usize = 8 << 10;
const MAX_DESCRIPTORS: usize = 3;

/// A new call, on the worker's stdin. It comes with the call's channel, its resolver socket and a file with a [`Setup`].
#[derive(Serialize, Deserialize)]
pub struct Attach;

/// What a call starts from. It is too large for a packet.
#[derive(Serialize, Deserialize)]
pub struct Setup {
    pub plan: Arc<NetworkPlan>,
    /// The names to which an earlier worker gave addresses, in order.
    pub names: Vec<Name>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Transport {
    Tcp,
    /// Or any other that is not TCP.
    Udp,
}

/// From the supervisor, on a call's channel.
#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    /// The tool is about to reach for this address. Answered by [`Event::Verdict`].
    Ask(SocketAddr, Transport),
    /// Serve the listening socket that comes with this.
    Listen(SocketAddr),
    /// The tool is gone. The worker says what is left to say and closes the channel.
    Finish,
}

/// From the worker, on a call's channel.
#[derive(Debug, Serialize, Deserialize)]
pub enum Event {
    Verdict(Verdict),
    /// This name has the next synthetic address.
    Named(Name),
    Refused(Violation),
    /// Traffic since the last such event for the same host and port.
    Traffic(Contact),
}

/// What becomes of a tool's attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Verdict {
    /// It needs a listener.
    Relay,
    /// It stays on the sandbox's own loopback.
    Local,
    /// It fails with this errno.
    Fail(i32),
}

/// Two connected ends.
pub fn pair() -> io::Result<(OwnedFd, OwnedFd)> {
    Ok(rustix::net::socketpair(
        AddressFamily::UNIX,
        SocketType::SEQPACKET,
        SocketFlags::CLOEXEC,
        None,
    )?)
}

pub fn send(
    socket: impl AsFd,
    message: &impl Serialize,
    descriptors: &[BorrowedFd],
) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !descriptors.is_empty() {
        control.push(SendAncillaryMessage::ScmRights(descriptors));
    }
    let packet = serde_json::to_vec(message)?;
    let data = [IoSlice::new(&packet)];
    rustix::io::retry_on_intr(|| {
        rustix::net::sendmsg(&socket, &data, &mut control, SendFlags::NOSIGNAL)
    })?;
    Ok(())
}

/// The next message and its descriptors, or None once the other end is closed.
pub fn receive<T: DeserializeOwned>(socket: impl AsFd) -> io::Result<Option<(T, Vec<OwnedFd>)>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let mut packet = [0; MAX_PACKET];
    let received = rustix::io::retry_on_intr(|| {
        rustix::net::recvmsg(
            &socket,
            &mut [IoSliceMut::new(&mut packet)],
            &mut control,
            RecvFlags::CMSG_CLOEXEC,
        )
    })?;
    let mut descriptors = Vec::new();
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(rights) = message {
            descriptors.extend(rights);
        }
    }
    match &packet[..received.bytes] {
        [] => Ok(None),
        packet => Ok(Some((serde_json::from_slice(packet)?, descriptors))),
    }
}
