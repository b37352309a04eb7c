//! Carrying the command's output to the caller.

use std::io::{self, Write};
use std::sync::atomic::{AtomicU64, Ordering};

use base64::Engine;

use super::Error;
use super::stdio::Patient;
use crate::wire::{OUTPUT_BASE64, Stream};

/// Lets another thread see that a write is not moving. The count is odd during a write.
#[derive(Default)]
pub(super) struct Progress(AtomicU64);

impl Progress {
    /// Which write is under way, if one is.
    pub fn current_write(&self) -> Option<u64> {
        Some(self.0.load(Ordering::Relaxed)).filter(|count| count % 2 == 1)
    }

    fn step(&self) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }
}

/// The caller's stdout and stderr.
pub(super) struct Outputs<'a> {
    progress: &'a Progress,
    decoded: Vec<u8>,
    /// Per stream: its reader has gone.
    broken: [bool; 2],
    /// Per stream: its last line is unfinished.
    open_line: [bool; 2],
    last: Stream,
    sent_controls: bool,
}

impl<'a> Outputs<'a> {
    pub fn new(progress: &'a Progress) -> Self {
        Outputs {
            progress,
            decoded: Vec::new(),
            broken: [false; 2],
            open_line: [false; 2],
            last: Stream::Stderr,
            sent_controls: false,
        }
    }

    /// Writes the `data` of one `tool-output`.
    pub fn deliver(&mut self, stream: Stream, data: &str) -> Result<(), Error> {
        let mut bytes = std::mem::take(&mut self.decoded);
        bytes.clear();
        OUTPUT_BASE64
            .decode_vec(data, &mut bytes)
            .map_err(|error| Error::Protocol(error.to_string()))?;
        // ESC, shift-out, and the first byte of a C1 control in UTF-8.
        self.sent_controls =
            self.sent_controls || memchr::memchr3(0x1b, 0x0e, 0xc2, &bytes).is_some();
        let written = self.write(stream, &bytes);
        self.decoded = bytes;
        written
    }

    /// Writes bytes as they are. Once a stream's reader has gone, they are dropped.
    pub fn write(&mut self, stream: Stream, bytes: &[u8]) -> Result<(), Error> {
        if self.broken[stream as usize] || bytes.is_empty() {
            return Ok(());
        }
        self.progress.step();
        let written = match stream {
            Stream::Stdout => Patient(io::stdout()).write_all(bytes),
            Stream::Stderr => Patient(io::stderr()).write_all(bytes),
        };
        self.progress.step();
        self.open_line[stream as usize] = !bytes.ends_with(b"\n");
        self.last = stream;
        match written {
            Err(error) if is_hang_up(&error) => self.broken[stream as usize] = true,
            written => written.map_err(Error::at("write the command's output"))?,
        }
        Ok(())
    }

    /// Writes Paddock's own lines to stderr, starting on a fresh line.
    pub fn say(&mut self, lines: &str) {
        if lines.is_empty() {
            return;
        }
        let before = if share_a_file() { self.last } else { Stream::Stderr };
        let fresh = if self.open_line[before as usize] { "\n" } else { "" };
        // With stderr unwritable, the exit status is all that is left to report with.
        let _ = self.write(Stream::Stderr, format!("{fresh}{lines}").as_bytes());
    }

    /// Whether output was lost because a reader had gone.
    pub fn is_broken(&self) -> bool {
        self.broken.contains(&true)
    }

    /// Whether the command may have changed how a terminal shows text.
    pub fn sent_controls(&self) -> bool {
        self.sent_controls
    }
}

fn is_hang_up(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset)
}

fn share_a_file() -> bool {
    match (rustix::fs::fstat(io::stdout()), rustix::fs::fstat(io::stderr())) {
        (Ok(out), Ok(err)) => (out.st_dev, out.st_ino) == (err.st_dev, err.st_ino),
        _ => false,
    }
}
