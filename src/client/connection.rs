//! One connection to a supervisor's socket.

use std::io::{self, BufRead, BufReader, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::{Arc, Mutex};

use super::Error;
use crate::sync::lock;
use crate::wire::{MAX_LINE, Reply, Request, ToolCall, ToolResult};

/// The C library would map a buffer of 128 KB apart, and unmap it again.
const READ_BUFFER: usize = 96 << 10;

/// A connection. Dropping both halves kills the calls made on it.
pub struct Connection {
    pub sender: Sender,
    pub receiver: Receiver,
}

impl Connection {
    /// Connects to the supervisor that listens on `socket`.
    pub fn open(socket: &Path) -> Result<Connection, Error> {
        let stream = UnixStream::connect(socket)
            .map_err(|cause| Error::Connect { socket: socket.into(), cause })?;
        let reading = stream.try_clone().map_err(Error::at("share the connection"))?;
        Ok(Connection {
            sender: Sender(Arc::new(Mutex::new(stream))),
            receiver: Receiver {
                stream: BufReader::with_capacity(READ_BUFFER, reading),
                line: Vec::new(),
            },
        })
    }

    /// Sends a request that names no call, and waits for its answer. An `error` is [`Error::Refused`].
    #[doc(hidden)]
    pub fn query(&mut self, request: &Request) -> Result<Reply, Error> {
        self.sender.write(&request)?;
        match self.receiver.read()? {
            Reply::Error(failure) => Err(Error::Refused(failure)),
            reply => Ok(reply),
        }
    }

    /// Makes a call that neither streams nor answers approvals, and waits for its result.
    #[doc(hidden)]
    pub fn call_tool(&mut self, call: ToolCall) -> Result<ToolResult, Error> {
        match self.query(&Request::ToolCall(Box::new(call)))? {
            Reply::ToolResult(result) => Ok(*result),
            _ => Err(Error::Protocol("the answer to a call is not its result".into())),
        }
    }
}

/// The writing half. Clones may send from several threads, and lines stay whole.
#[derive(Clone)]
pub struct Sender(Arc<Mutex<UnixStream>>);

impl Sender {
    /// Sends one line.
    #[doc(hidden)]
    pub fn write(&self, request: &impl serde::Serialize) -> Result<(), Error> {
        let mut line = serde_json::to_vec(request)
            .map_err(|error| Error::Invalid(format!("cannot send the request: {error}")))?;
        line.push(b'\n');
        if line.len() > MAX_LINE {
            return Err(Error::TooLong);
        }
        lock(&self.0).write_all(&line).map_err(lost)
    }

    /// Disconnects both halves, which kills the connection's calls and wakes a waiting [`Receiver`].
    pub fn disconnect(&self) {
        // The only failure is that the other side has disconnected first.
        let _ = lock(&self.0).shutdown(Shutdown::Both);
    }
}

/// The reading half.
pub struct Receiver {
    stream: BufReader<UnixStream>,
    line: Vec<u8>,
}

impl Receiver {
    /// Waits for the next line.
    #[doc(hidden)]
    pub fn read(&mut self) -> Result<Reply, Error> {
        self.line.clear();
        self.stream.read_until(b'\n', &mut self.line).map_err(lost)?;
        if !self.line.ends_with(b"\n") {
            return Err(Error::Disconnected);
        }
        serde_json::from_slice(&self.line).map_err(|error| Error::Protocol(error.to_string()))
    }

    /// The line last received, as the supervisor wrote it.
    pub fn last_line(&self) -> &[u8] {
        &self.line
    }

    /// Whether bytes wait here that polling the descriptor would not show.
    pub fn has_buffered(&self) -> bool {
        !self.stream.buffer().is_empty()
    }
}

impl AsFd for Receiver {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.stream.get_ref().as_fd()
    }
}

fn lost(cause: io::Error) -> Error {
    match cause.kind() {
        io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset => Error::Disconnected,
        _ => Error::Io { step: "talk to the supervisor".into(), cause },
    }
}
