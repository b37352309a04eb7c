//! Moving bytes one way between two sockets.

use std::io::{self, ErrorKind::WouldBlock};
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use rustix::net::sockopt::set_socket_linger;
use rustix::net::{Shutdown, shutdown};
use rustix::pipe::{PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with, splice};
use tokio::io::Interest;
use tokio::net::TcpStream;

const CHUNK: usize = 64 << 10;
/// A flow that has moved this much gets a pipe, and is no longer copied.
const BULK: u64 = 256 << 10;
const PIPE: usize = 1 << 20;

/// Which end of a flow failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Broken {
    Source,
    Sink,
}

/// One direction of a connection.
pub struct Flow<'a> {
    pub source: &'a TcpStream,
    pub sink: &'a TcpStream,
    pub count: &'a AtomicU64,
}

/// Readies a socket for relaying. Until a flow into it has ended, closing it is a reset, so that neither side takes a
/// cut stream for a whole one, even if the worker is killed.
pub fn prepare(stream: &TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    Ok(set_socket_linger(stream, Some(Duration::ZERO))?)
}

impl Flow<'_> {
    /// The next bytes, or none at the end. An idle connection holds no buffer.
    pub async fn read(&self) -> Result<Vec<u8>, Broken> {
        loop {
            tokio::task::coop::consume_budget().await;
            self.source.readable().await.map_err(|_| Broken::Source)?;
            let mut bytes = Vec::with_capacity(CHUNK);
            match self.source.try_read_buf(&mut bytes) {
                Ok(_) => return Ok(bytes),
                Err(error) if error.kind() == WouldBlock => {}
                Err(_) => return Err(Broken::Source),
            }
        }
    }

    pub async fn write(&self, mut bytes: &[u8]) -> Result<(), Broken> {
        while !bytes.is_empty() {
            let send =
                || Ok(rustix::net::send(self.sink, bytes, rustix::net::SendFlags::NOSIGNAL)?);
            let written =
                self.sink.async_io(Interest::WRITABLE, send).await.map_err(|_| Broken::Sink)?;
            self.count.fetch_add(written as u64, Relaxed);
            bytes = &bytes[written..];
        }
        Ok(())
    }

    /// Moves everything up to the source's end, and passes that end on.
    pub async fn run(&self) -> Result<(), Broken> {
        let mut moved = 0;
        loop {
            let bytes = self.read().await?;
            if bytes.is_empty() {
                return self.end();
            }
            self.write(&bytes).await?;
            moved += bytes.len() as u64;
            if moved >= BULK {
                match large_pipe() {
                    Ok(pipe) => return self.run_through(pipe).await,
                    // The kernel limits the pipe memory of one user.
                    Err(_) => moved = 0,
                }
            }
        }
    }

    /// Tells the sink that nothing follows.
    pub fn end(&self) -> Result<(), Broken> {
        set_socket_linger(self.sink, None)
            .and_then(|()| shutdown(self.sink, Shutdown::Write))
            .map_err(|_| Broken::Sink)
    }

    async fn run_through(&self, (out, into): (OwnedFd, OwnedFd)) -> Result<(), Broken> {
        let flags = SpliceFlags::MOVE | SpliceFlags::NONBLOCK;
        loop {
            tokio::task::coop::consume_budget().await;
            let fill = || Ok(splice(self.source, None, &into, None, PIPE, flags)?);
            let mut held =
                self.source.async_io(Interest::READABLE, fill).await.map_err(|_| Broken::Source)?;
            if held == 0 {
                return self.end();
            }
            while held > 0 {
                let drain = || Ok(splice(&out, None, self.sink, None, held, flags)?);
                let written = self
                    .sink
                    .async_io(Interest::WRITABLE, drain)
                    .await
                    .map_err(|_| Broken::Sink)?;
                self.count.fetch_add(written as u64, Relaxed);
                held -= written;
            }
        }
    }
}

fn large_pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    let pipe = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?;
    fcntl_setpipe_size(&pipe.1, PIPE)?;
    Ok(pipe)
}
