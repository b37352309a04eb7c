//! Typed messages, with descriptors, between Paddock's own processes.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};

use rustix::buffer::spare_capacity;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags,
    SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketFlags, SocketType, recv, recvmsg,
    sendmsg,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The listener traps `sendmsg` unless it has exactly these flags: a tool process sends the listener itself with them,
/// before anybody can answer. A program that does the same loses only the name of its refusal.
pub const UNTRAPPED_SEND: SendFlags = SendFlags::NOSIGNAL.union(SendFlags::CONFIRM);
/// The most JSON in a packet. A message that fits one is sent whole or not at all, on a non-blocking channel too.
const PACKET: usize = 8 << 10;
/// The kernel takes at most 253 descriptors in a packet.
const BATCH: usize = 250;
/// The most bytes in a packet of [`Channel::send_bytes`].
const RAW_PACKET: usize = 80 << 10;
const MAX_MESSAGE: usize = 256 << 20;

/// One end of a socket pair. A message is JSON in packets, each after a byte that says whether more follow.
pub struct Channel(OwnedFd);

// It is one `OwnedFd`, which is never replaced.
impl crate::sys::readiness::sealed::Owner for Channel {}

impl Channel {
    pub fn pair() -> io::Result<(Channel, Channel)> {
        let (kind, flags) = (SocketType::SEQPACKET, SocketFlags::CLOEXEC);
        let (ours, theirs) = rustix::net::socketpair(AddressFamily::UNIX, kind, flags, None)?;
        Ok((Channel(ours), Channel(theirs)))
    }

    /// The channel that a [`helper`](super::helper) was started with.
    pub fn from_stdin() -> io::Result<Channel> {
        io::stdin().as_fd().try_clone_to_owned().map(Channel)
    }

    pub fn send(&self, message: &impl Serialize, fds: &[BorrowedFd]) -> io::Result<()> {
        let json = serde_json::to_vec(message)?;
        let (mut pieces, mut batches) = (json.chunks(PACKET), fds.chunks(BATCH));
        let mut more = true;
        while more {
            let (piece, batch) =
                (pieces.next().unwrap_or_default(), batches.next().unwrap_or_default());
            more = pieces.len() + batches.len() > 0;
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(BATCH))];
            let mut control = SendAncillaryBuffer::new(&mut space);
            if !batch.is_empty() {
                control.push(SendAncillaryMessage::ScmRights(batch));
            }
            let flag = [u8::from(more)];
            let packet = [IoSlice::new(&flag), IoSlice::new(piece)];
            retry_on_intr(|| sendmsg(&self.0, &packet, &mut control, UNTRAPPED_SEND))?;
        }
        Ok(())
    }

    /// The next message. It fails with `UnexpectedEof` once the other end is closed.
    pub fn receive<T: DeserializeOwned>(&self) -> io::Result<(T, Vec<OwnedFd>)> {
        let (mut json, mut fds) = (Vec::new(), Vec::new());
        while self.receive_packet(&mut json, &mut fds)? {
            if json.len() > MAX_MESSAGE {
                return Err(io::ErrorKind::InvalidData.into());
            }
        }
        Ok((serde_json::from_slice(&json)?, fds))
    }

    /// The next message, which must be of one packet: for a non-blocking channel, or a peer that reads a tool's bytes.
    /// None once the other end is closed.
    pub fn receive_short<T: DeserializeOwned>(&self) -> io::Result<Option<(T, Vec<OwnedFd>)>> {
        let (mut json, mut fds) = (Vec::new(), Vec::new());
        match self.receive_packet(&mut json, &mut fds) {
            Ok(false) => Ok(Some((serde_json::from_slice(&json)?, fds))),
            Ok(true) => Err(io::ErrorKind::InvalidData.into()),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Sends bytes as they are, for [`Channel::receive_bytes`]. Each packet ends with whether more follow.
    pub fn send_bytes(&self, mut bytes: &[u8]) -> io::Result<()> {
        loop {
            let piece;
            (piece, bytes) = bytes.split_at(bytes.len().min(RAW_PACKET));
            let more = [u8::from(!bytes.is_empty())];
            let packet = [IoSlice::new(piece), IoSlice::new(&more)];
            retry_on_intr(|| sendmsg(&self.0, &packet, &mut Default::default(), UNTRAPPED_SEND))?;
            if bytes.is_empty() {
                return Ok(());
            }
        }
    }

    /// It fails with `InvalidData` past `most` bytes, and with `UnexpectedEof` once the other end is closed. It takes
    /// no descriptors, and no endless run of packets.
    pub fn receive_bytes(&self, most: usize) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        loop {
            bytes.reserve(RAW_PACKET + 1);
            let count = match recv(&self.0, spare_capacity(&mut bytes), RecvFlags::empty()) {
                Err(Errno::INTR | Errno::CONNRESET) => continue,
                Ok((0, _)) => return Err(io::ErrorKind::UnexpectedEof.into()),
                got => got?.0,
            };
            let more = bytes.pop() != Some(0);
            if bytes.len() > most || (more && count <= RAW_PACKET) {
                return Err(io::ErrorKind::InvalidData.into());
            }
            if !more {
                return Ok(bytes);
            }
        }
    }

    /// Whether the other end is closed.
    pub fn is_hung_up(&self) -> bool {
        let mut watched = [PollFd::new(self, PollFlags::empty())];
        poll(&mut watched, Some(&Timespec::default())).is_ok_and(|ready| ready > 0)
    }

    /// Says whether more follow.
    fn receive_packet(&self, json: &mut Vec<u8>, fds: &mut Vec<OwnedFd>) -> io::Result<bool> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(BATCH))];
        let (mut control, mut packet) = (RecvAncillaryBuffer::new(&mut space), [0; 1 + PACKET]);
        let got = loop {
            let buffers = &mut [IoSliceMut::new(&mut packet)];
            match recvmsg(&self.0, buffers, &mut control, RecvFlags::CMSG_CLOEXEC) {
                // A peer that ends with a message unread resets the connection once, ahead of what it sent.
                Err(Errno::INTR | Errno::CONNRESET) => {}
                got => break got?,
            }
        };
        for message in control.drain() {
            if let RecvAncillaryMessage::ScmRights(received) = message {
                fds.extend(received);
            }
        }
        let (more, piece) =
            packet[..got.bytes].split_first().ok_or(io::ErrorKind::UnexpectedEof)?;
        if got.flags.contains(ReturnFlags::CTRUNC) {
            return Err(Errno::MFILE.into());
        }
        json.extend_from_slice(piece);
        Ok(*more != 0)
    }
}

impl From<OwnedFd> for Channel {
    fn from(fd: OwnedFd) -> Channel {
        Channel(fd)
    }
}

impl From<Channel> for OwnedFd {
    fn from(channel: Channel) -> OwnedFd {
        channel.0
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl AsRawFd for Channel {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_arrives_whole_with_its_descriptors_at_any_size() {
        let (ours, theirs) = Channel::pair().unwrap();
        for (bytes, count) in
            [(0, 0), (PACKET - 2, BATCH), (PACKET - 1, 1), (1, BATCH + 1), (5 * PACKET, 0)]
        {
            let text = "x".repeat(bytes);
            ours.send(&text, &vec![ours.as_fd(); count]).unwrap();
            let (got, fds) = theirs.receive::<String>().unwrap();
            assert_eq!((got, fds.len()), (text, count));
        }
    }

    #[test]
    fn bytes_arrive_whole_at_any_size_and_no_more_than_are_due() {
        let (ours, theirs) = Channel::pair().unwrap();
        for size in [0, 1, RAW_PACKET, RAW_PACKET + 1] {
            let bytes: Vec<u8> = (0..size).map(|index| index as u8).collect();
            ours.send_bytes(&bytes).unwrap();
            assert!(theirs.receive_bytes(size).unwrap() == bytes, "{size}");
        }
        ours.send_bytes(b"four").unwrap();
        assert_eq!(theirs.receive_bytes(3).unwrap_err().kind(), io::ErrorKind::InvalidData);
    }

    #[test]
    fn the_last_message_of_a_peer_that_left_one_unread_is_not_lost() {
        let (ours, theirs) = Channel::pair().unwrap();
        ours.send(&"unread", &[]).unwrap();
        theirs.send(&"last", &[]).unwrap();
        drop(theirs);
        assert_eq!(ours.receive::<String>().unwrap().0, "last");
        assert!(ours.receive_short::<String>().unwrap().is_none());
    }

    #[test]
    fn a_long_message_is_refused_where_a_short_one_is_due() {
        let (ours, theirs) = Channel::pair().unwrap();
        theirs.send(&"x".repeat(PACKET), &[]).unwrap();
        assert_eq!(ours.receive_short::<String>().unwrap_err().kind(), io::ErrorKind::InvalidData);
    }
}
