//! A tool's standard input.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering;

use rustix::termios::{SpecialCodeIndex, tcgetattr};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::record::Record;
use crate::mask::MaskError;
use crate::supervisor::input::Receiver;
use crate::sys::readiness;

/// The writing end of a tool's stdin.
pub struct Stdin {
    /// `None` once the tool has closed its end.
    fd: Option<AsyncFd<OwnedFd>>,
    terminal: bool,
    in_mid_line: bool,
}

impl Stdin {
    pub fn new(fd: OwnedFd, terminal: bool) -> io::Result<Stdin> {
        let fd = Some(readiness::watch(fd, Interest::WRITABLE)?);
        Ok(Stdin { fd, terminal, in_mid_line: false })
    }

    /// Writes `first`, then each piece, calling `taken` with its length, then ends the input.
    /// Input that cannot be restored never ends, so that the tool does not take a part for the whole.
    pub async fn feed(
        &mut self,
        first: &[u8],
        pieces: &mut Receiver,
        record: &Record<'_>,
        taken: impl Fn(usize),
    ) -> Result<(), MaskError> {
        let mut restorer = record.masker().input_stream();
        self.write(first).await;
        while let Some(piece) = pieces.recv().await {
            let in_mid_line = piece.bytes.last().is_some_and(|last| !b"\r\n".contains(last));
            record.typing.store(self.terminal && in_mid_line, Ordering::Relaxed);
            let restored = record.compute(0, || restorer.push(&piece.bytes)).await?;
            self.write(&restored).await;
            if self.terminal {
                self.write(&restorer.finish()).await;
            }
            taken(piece.bytes.len());
        }
        self.write(&restorer.finish()).await;
        self.end().await;
        Ok(())
    }

    /// What the tool will never read is dropped.
    async fn write(&mut self, mut bytes: &[u8]) {
        if let Some(last) = bytes.last() {
            self.in_mid_line = !b"\r\n".contains(last);
        }
        while let Some(fd) = self.fd.as_ref().filter(|_| !bytes.is_empty()) {
            let open = match rustix::io::write(fd, bytes) {
                Ok(count) => {
                    bytes = &bytes[count..];
                    true
                }
                Err(rustix::io::Errno::AGAIN) => fd.writable().await.is_ok_and(|mut guard| {
                    guard.clear_ready();
                    !guard.ready().is_write_closed()
                }),
                Err(_) => false,
            };
            if !open {
                self.fd = None;
            }
        }
    }

    /// A terminal has no end, only a key that means one at the start of a line.
    async fn end(&mut self) {
        let modes = self.fd.as_ref().filter(|_| self.terminal).and_then(|fd| tcgetattr(fd).ok());
        if let Some(modes) = modes {
            let keys = [modes.special_codes[SpecialCodeIndex::VEOF]; 2];
            self.write(&keys[..1 + usize::from(self.in_mid_line)]).await;
        }
        self.fd = None;
    }
}
