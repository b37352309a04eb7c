//! Typed messages, with descriptors, between Paddock's own processes.

use std::io::{self, IoSlice, IoSliceMut, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::io::retry_on_intr;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags, SendAncillaryBuffer,
    SendAncillaryMessage, recvmsg, sendmsg,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::monitor::sockets::UNTRAPPED_SEND;

/// The kernel takes at most 253 descriptors in one message.
const BATCH: usize = 250;
const HEADER: usize = 8;
const MAX_MESSAGE: usize = 256 << 20;

/// One end of a socket pair. A frame is its length, its count of descriptors, and JSON.
pub(super) struct Channel(UnixStream);

impl Channel {
    pub fn pair() -> io::Result<(Channel, Channel)> {
        UnixStream::pair().map(|(a, b)| (Channel(a), Channel(b)))
    }

    pub fn send(&self, message: &impl Serialize, fds: &[BorrowedFd]) -> io::Result<()> {
        let mut frame = vec![0; HEADER];
        serde_json::to_writer(&mut frame, message)?;
        let length = (frame.len() - HEADER) as u32;
        frame[..4].copy_from_slice(&length.to_ne_bytes());
        frame[4..HEADER].copy_from_slice(&(fds.len() as u32).to_ne_bytes());
        let mut batches = fds.chunks(BATCH);
        let mut sent = self.send_part(&frame, batches.next().unwrap_or_default())?;
        while sent < frame.len() {
            sent += self.send_part(&frame[sent..], &[])?;
        }
        batches.try_for_each(|batch| self.send_part(&[0], batch).map(drop))
    }

    fn send_part(&self, bytes: &[u8], fds: &[BorrowedFd]) -> io::Result<usize> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(BATCH))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if !fds.is_empty() {
            control.push(SendAncillaryMessage::ScmRights(fds));
        }
        Ok(retry_on_intr(|| {
            sendmsg(&self.0, &[IoSlice::new(bytes)], &mut control, UNTRAPPED_SEND)
        })?)
    }

    pub fn receive<T: DeserializeOwned>(&self) -> io::Result<(T, Vec<OwnedFd>)> {
        let (mut header, mut fds) = ([[0; 4]; 2], Vec::new());
        self.receive_part(header.as_flattened_mut(), &mut fds)?;
        let [length, count] = header.map(|field| u32::from_ne_bytes(field) as usize);
        if length > MAX_MESSAGE {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let mut body = vec![0; length];
        (&self.0).read_exact(&mut body)?;
        while fds.len() < count {
            self.receive_part(&mut [0], &mut fds)?;
        }
        Ok((serde_json::from_slice(&body)?, fds))
    }

    fn receive_part(&self, bytes: &mut [u8], fds: &mut Vec<OwnedFd>) -> io::Result<()> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(BATCH))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let flags = RecvFlags::CMSG_CLOEXEC | RecvFlags::WAITALL;
        let got =
            retry_on_intr(|| recvmsg(&self.0, &mut [IoSliceMut::new(bytes)], &mut control, flags))?;
        for message in control.drain() {
            if let RecvAncillaryMessage::ScmRights(received) = message {
                fds.extend(received);
            }
        }
        if got.flags.contains(ReturnFlags::CTRUNC) {
            return Err(rustix::io::Errno::MFILE.into());
        }
        if got.bytes < bytes.len() { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(()) }
    }
}

impl From<OwnedFd> for Channel {
    fn from(fd: OwnedFd) -> Channel {
        Channel(fd.into())
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
